package fix

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/podberth/podberth/test/lab"
)

func TestBadInput(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for line, want := range map[string]string{
		"fix --only stale":                  "stale-endpoint",
		"fix --yes --only=":                 "--only needs a code",
		"fix web":                           "svc/NAME",
		"fix node/absent":                   "absent",
		"fix -n a svc/b/web":                "give the namespace only once",
		"fix --timeout=0":                   "--timeout",
		"verify":                            "--zone ZONE or --node NAME",
		"verify --zone a --node b":          "either",
		"verify worker":                     "--node NAME",
		"verify --node absent":              `no node "absent"`,
		"verify --zone absent":              "zone",
		"verify --node a --image=":          "--image",
		"verify --node a --timeout=-1s":     "--timeout",
		"verify --node=a,b --image=busybox": "--node",
	} {
		if result := s.proxy.Podberth(strings.Fields(line)...).Expect(t, 2); !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: want %q in %s", line, want, result)
		}
	}
	s.expectNoWrites()
}

func TestInterruptStopsBeforeTheNextStep(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	_, pod := s.failWhileRouted("web")
	nudging := s.proxy.Inject(request(http.MethodPatch, "/services/web"), 1, lab.Stall)
	running := s.proxy.Podberth("fix", "-n", s.ns, "--yes", "-o", "json").Start(t)
	lab.Until(t, "the nudge", func() bool { return nudging.Hits() == 1 })
	running.Interrupt(t)
	r := parse(t, running.Wait(t)).steps("nudge-service failed", "delete-terminal-pod not-run").states("stale-endpoint unconfirmed")
	if r.ExitCode != 1 || !s.stands(pod) {
		t.Errorf("want exit code 1 and the pod kept, got %s", r.Result)
	}
}

func TestTerminalIsAsked(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.failWhileRouted("web")
	answer := func(typed string) string {
		cmd := exec.CommandContext(t.Context(), lab.Binary(t), "fix", "-n", s.ns)
		cmd.Env = append(lab.Environment(t), "KUBECONFIG="+s.proxy.Kubeconfig)
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 80})
		if err != nil {
			t.Fatal(err)
		}
		defer terminal.Close()
		if _, err := io.WriteString(terminal, typed); err != nil {
			t.Fatal(err)
		}
		screen, _ := io.ReadAll(terminal) // A terminal ends with an error.
		_ = cmd.Wait()                    // The screen and the cluster tell more than the exit code.
		return string(screen)
	}
	for _, no := range []string{"\n", "no\n", "\x04"} {
		if screen := answer(no); !strings.Contains(screen, "Apply 2 steps to lab? [y/N]") || !strings.Contains(screen, "Nothing was changed") {
			t.Errorf("%q gave %s", no, screen)
		}
	}
	s.expectNoWrites()
	if screen := answer("y\n"); s.routes("web") != 0 {
		t.Errorf("a yes repaired nothing: %s", screen)
	}
}
