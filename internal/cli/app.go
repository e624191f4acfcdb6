package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // OIDC logins, as in kubectl
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/kube/stall"
	"github.com/podberth/podberth/internal/report"
)

// stallLimit is just above the 34 s that an API server allows a write and its webhooks.
const stallLimit = 35 * time.Second

// app is what every command shares: streams, a clock and kubectl's connection flags.
type app struct {
	genericiooptions.IOStreams
	clock     clock.WithTicker
	kubeFlags *genericclioptions.ConfigFlags
	strict    *strictFlags
}

func newApp(streams genericiooptions.IOStreams) *app {
	return &app{
		IOStreams: streams, clock: clock.RealClock{}, kubeFlags: genericclioptions.NewConfigFlags(true),
		strict: &strictFlags{stderr: streams.ErrOut, warnings: sets.New[string]()},
	}
}

// restConfig returns the connection that the flags and the kubeconfig describe.
func (a *app) restConfig() (*rest.Config, error) {
	config, err := a.kubeFlags.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) || err == nil && a.isImplicitServer(config) {
		return nil, fmt.Errorf("no cluster is configured: set KUBECONFIG, or pass --kubeconfig or --context")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config = rest.CopyConfig(config)
	config.UserAgent = "podberth"
	// The server's priority and fairness throttles us; client-go's 5 a second would stall a drain.
	config.QPS, config.Burst = 200, 400
	config.WarningHandlerWithContext = a.strict
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return stall.Guard(next, max(stallLimit, config.Timeout))
	})
	return config, a.strict.checkServerVersion(config)
}

// isImplicitServer reports client-go's fallback to localhost:8080, which nobody asked for.
func (a *app) isImplicitServer(config *rest.Config) bool {
	if *a.kubeFlags.APIServer != "" || config.Host != "http://localhost:8080" {
		return false
	}
	raw, err := a.kubeFlags.ToRawKubeConfigLoader().RawConfig()
	return err == nil && raw.CurrentContext == "" && *a.kubeFlags.Context == ""
}

// namespace returns -n, or else the context's namespace.
func (a *app) namespace() (string, error) {
	namespace, _, err := a.kubeFlags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return "", fmt.Errorf("read the kubeconfig's namespace: %w", err)
	}
	return namespace, nil
}

// terminal describes stdout to the text renderers.
func (a *app) terminal() report.Terminal {
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		return describeStream(a.Out, columns)
	}
	return describeStream(a.Out, report.DefaultWidth)
}

// errorTerminal describes stderr. It has no width unless it is a terminal.
func (a *app) errorTerminal() report.Terminal {
	if !isTerminal(a.ErrOut) {
		return report.Terminal{}
	}
	return describeStream(a.ErrOut, report.DefaultWidth)
}

// describeStream uses the given width for a stream that has none of its own.
func describeStream(stream io.Writer, width int) report.Terminal {
	terminal := report.Terminal{Width: width}
	if file, ok := stream.(*os.File); ok && isTerminal(file) {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			terminal.Width = width
		}
		terminal.Color = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return terminal
}

// progress returns where progress goes: stderr on a terminal, otherwise nowhere.
func (a *app) progress() io.Writer {
	if isTerminal(a.ErrOut) {
		return a.ErrOut
	}
	return io.Discard
}

// isTerminal takes a reader or a writer.
func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
