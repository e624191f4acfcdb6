package report_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/test/eksfixture"
)

// markup is a name that would show, load or run something if it were not escaped.
const markup = `"><img src=/loaded><script>document.title='ran'</script>` + "\x1b[2J\u202e"

// startBrowser starts headless Chromium, or skips the test where there is none.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a browser")
	}
	names := []string{os.Getenv("PODBERTH_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"}
	found := slices.IndexFunc(names, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if found < 0 {
		t.Skip("no Chromium on PATH: install it, or name it in PODBERTH_CHROMIUM")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(names[found]), chromedp.DisableGPU, chromedp.WindowSize(1050, 1400),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func evaluate[T any](ctx context.Context, t *testing.T, script string) T {
	t.Helper()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script))
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return value
}

func act(ctx context.Context, t *testing.T, action chromedp.Action[chromedp.Void]) {
	t.Helper()
	if err := chromedp.Do(ctx, action); err != nil {
		t.Fatal(err)
	}
}

// fragmentedCluster has a node with a hostile name in block 1, which is the cheapest to free, and a pod that waits.
func fragmentedCluster() *eksfixture.Cluster {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/25", "zone"+markup)
	subnet.AddNode(markup, "m5.large", 110, 16, 17).Run(1)
	subnet.AddNode("dear", "m5.large", 110, 32, 33, 34).Run(2)
	subnet.AddNode("starved", "m5.large", 110, 4).Run(1)
	subnet.Balancer(48, 64, 80, 96)
	return c
}

func TestHTMLInABrowser(t *testing.T) {
	ctx := startBrowser(t)
	var page bytes.Buffer
	results, err := overview.Around(overview.Answer{}, fragmentedCluster().Network())
	if err != nil {
		t.Fatal(err)
	}
	if err := report.WriteOverview(&page, "Capacity", results); err != nil {
		t.Fatal(err)
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write(page.Bytes())
	}))
	defer server.Close()
	act(ctx, t, chromedp.Navigate(server.URL))
	// A headless window does not have the focus by itself.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatal(err)
	}

	body := evaluate[string](ctx, t, "document.body.innerText")
	for _, want := range []string{"subnet-fragmented", "0 more pods can get an IP address", "Replacing 1 node",
		`<script>document.title='ran'</script>\x1b[2J\u202e`} {
		if !strings.Contains(body, want) {
			t.Errorf("the page does not show %q:\n%s", want, body)
		}
	}
	if active := evaluate[int](ctx, t, `document.querySelectorAll("script, img, iframe, a, link[rel=stylesheet]").length`); active > 0 || strings.ContainsAny(page.String(), "\x1b\u202e") {
		t.Errorf("text from the cluster did not stay text: %d active elements", active)
	}

	const shown = `[...document.querySelectorAll(".holders")].filter(e => e.checkVisibility()).map(e => e.innerText).join("|")`
	block := func(cidr string) string { return fmt.Sprintf(`document.querySelector('[data-cidr="%s"]')`, cidr) }
	if got := evaluate[string](ctx, t, shown); got != "" {
		t.Errorf("holders show before any hover: %q", got)
	}
	if got := evaluate[string](ctx, t, block("10.0.0.48/28")+".focus(); "+shown); !strings.Contains(got, "load balancer: 1") {
		t.Errorf("a focused block shows %q", got)
	}
	centre := evaluate[[]float64](ctx, t, "(r => [r.x + r.width/2, r.y + r.height/2])("+block("10.0.0.32/28")+".getBoundingClientRect())")
	act(ctx, t, chromedp.MouseEvent(input.DispatchMouseEventType("mouseMoved"), centre[0], centre[1]))
	if got := evaluate[string](ctx, t, shown); !strings.Contains(got, "node dear: 3") || strings.Contains(got, "|") {
		t.Errorf("a hovered block shows %q", got)
	}
	outlined := `[...document.querySelectorAll("[data-cidr]")].filter(e => getComputedStyle(e).boxShadow != "none").map(e => e.dataset.cidr)`
	if got := evaluate[[]string](ctx, t, outlined); !slices.Equal(got, []string{"10.0.0.16/28"}) {
		t.Errorf("the blocks that stand out are %v, want the plan's", got)
	}

	for scheme, isDark := range map[string]bool{"light": false, "dark": true} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		if _, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, media); err != nil {
			t.Fatal(err)
		}
		reds := evaluate[[]int](ctx, t, `["backgroundColor", "color"].map(p => +getComputedStyle(document.body)[p].match(/\d+/)[0])`)
		if (reds[0] < 64) != isDark || (reds[1] > 192) != isDark {
			t.Errorf("in the %s scheme the page's red is %d and the text's %d", scheme, reds[0], reds[1])
		}
		saveScreenshot(ctx, t, scheme)
	}
	act(ctx, t, chromedp.EmulateViewport(380, 800))
	if evaluate[bool](ctx, t, "document.documentElement.scrollWidth > innerWidth") {
		t.Error("the page is wider than a phone")
	}
	if requests.Load() != 1 {
		t.Errorf("the page made %d requests beyond its own", requests.Load()-1)
	}
}

// saveScreenshot keeps a picture to look at, in the folder that PODBERTH_SCREENSHOTS names.
func saveScreenshot(ctx context.Context, t *testing.T, name string) {
	t.Helper()
	folder := os.Getenv("PODBERTH_SCREENSHOTS")
	if folder == "" {
		return
	}
	picture, err := chromedp.Run(ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestPlanTextStaysText(t *testing.T) {
	c := fragmentedCluster()
	plan, err := defrag.Make(c.Network(), defrag.Request{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := report.Defrag(&out, report.Terminal{Width: 80}, c.Snapshot, plan); err != nil {
		t.Fatal(err)
	}
	warning, verdict := strings.Index(out.String(), "nowhere to go"), strings.Index(out.String(), "Replacing 1 node")
	if strings.ContainsAny(out.String(), "\x1b\u202e") || warning < 0 || warning > verdict {
		t.Errorf("want the warning first, and no control characters:\n%q", out.String())
	}
}
