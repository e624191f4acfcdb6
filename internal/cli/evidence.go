package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/apiserver"
	"github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/demo"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// filesGCPercent spends some CPU to keep the decoded objects' garbage from doubling the heap. A read without files
// keeps Go's default, because this setting makes it miss its time target.
const filesGCPercent = 50

// evidenceFlags say where a command finds its evidence.
type evidenceFlags struct {
	app           *app
	files         []string
	live, demo    bool
	now           string
	allNamespaces bool
	podRanges     []string
	cloud         cloud.Options
}

// addLiveEvidenceFlags is for commands that act, and so must see the live cluster.
func addLiveEvidenceFlags(app *app, cmd *cobra.Command) *evidenceFlags {
	e := &evidenceFlags{app: app}
	e.cloud.AddFlags(cmd.Flags())
	cmd.Flags().StringSliceVar(&e.podRanges, "pod-range", nil,
		"The cluster's pod `CIDR`, if a managed control plane does not show it (repeatable)")
	return e
}

// addEvidenceFlags is for commands that only read.
func addEvidenceFlags(app *app, cmd *cobra.Command) *evidenceFlags {
	e := addLiveEvidenceFlags(app, cmd)
	flags := cmd.Flags()
	flags.StringArrayVarP(&e.files, "filename", "f", nil, "Read saved evidence at `PATH` instead of the cluster: a file, folder or archive, or - for stdin (repeatable)")
	flags.BoolVar(&e.live, "live", false, "With -f, read the cluster too")
	flags.BoolVar(&e.demo, "demo", false, "Read a built-in sample incident, and exit 0 whatever it shows")
	flags.StringVar(&e.now, "now", "", "Use this `TIME` as the present, such as 2026-03-01T04:30:00Z "+
		"(default: the server's clock, or the newest heartbeat in the files)")
	flags.BoolVarP(&e.allNamespaces, "all-namespaces", "A", false, "Look at all namespaces, even with -n (the default without -n)")
	return e
}

func (e *evidenceFlags) readsCluster() bool { return !e.demo && (e.live || len(e.files) == 0) }

// namespace returns the namespace that the user narrowed the report to, or "".
func (e *evidenceFlags) namespace() string {
	if e.allNamespaces {
		return ""
	}
	return *e.app.kubeFlags.Namespace
}

// load reads the evidence for one object, or for the whole cluster if target is zero.
func (e *evidenceFlags) load(ctx context.Context, target snapshot.Ref) (*collect.Evidence, error) {
	request, err := e.request()
	if err != nil {
		return nil, err
	}
	request.Scope.Target = target
	if len(e.files) > 0 && os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(filesGCPercent))
	}
	if request.Cluster != nil {
		fmt.Fprintf(e.app.progress(), "Reading %s...", text.Shorten(text.Clean(request.Context), 60))
	}
	evidence, err := collect.Load(ctx, request)
	if request.Cluster != nil {
		fmt.Fprint(e.app.progress(), "\r\x1b[K")
	}
	if err != nil {
		return nil, err
	}
	for _, note := range evidence.Notes {
		fmt.Fprintln(e.app.ErrOut, "podberth:", text.Clean(note))
	}
	return evidence, nil
}

// requestOfFlags checks the flags.
func (e *evidenceFlags) requestOfFlags() (collect.Request, error) {
	request := collect.Request{Files: e.files, Stdin: e.app.In, Cloud: e.cloud}
	if e.demo && (e.live || len(e.files) > 0) {
		return request, errors.New("--demo reads its own incident: leave out -f and --live")
	}
	if err := e.cloud.Validate(); err != nil {
		return request, err
	}
	var err error
	if e.now != "" {
		if request.Now, err = time.Parse(time.RFC3339, e.now); err != nil {
			return request, fmt.Errorf("--now %q is not a time such as 2026-03-01T04:30:00Z", e.now)
		}
	}
	for _, value := range e.podRanges {
		podRange, err := netip.ParsePrefix(strings.TrimSpace(value))
		if err != nil {
			return request, fmt.Errorf("--pod-range %q is not a CIDR such as 10.244.0.0/16", value)
		}
		request.PodRanges = append(request.PodRanges, podRange.Masked())
	}
	if namespace := *e.app.kubeFlags.Namespace; namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return request, fmt.Errorf("-n %q is not a valid name for a namespace", namespace)
	}
	if e.demo {
		request.Demo = demo.Files()
	}
	return request, nil
}

// request checks the flags, and reads the kubeconfig only if the cluster is needed.
func (e *evidenceFlags) request() (collect.Request, error) {
	request, err := e.requestOfFlags()
	if err != nil || !e.readsCluster() {
		return request, err
	}

	if request.Cluster, err = e.app.restConfig(); err != nil {
		return request, err
	}
	request.Context = e.contextName(request.Cluster.Host)
	request.Scope = apiserver.Scope{Namespace: e.namespace()}
	request.Scope.Home, err = e.app.namespace()
	return request, err
}

// contextName names the cluster that is really read: --server and --cluster override the context's.
func (e *evidenceFlags) contextName(host string) string {
	flags := e.app.kubeFlags
	raw, err := flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil || *flags.APIServer != "" {
		return host
	}
	return cmp.Or(*flags.ClusterName, *flags.Context, raw.CurrentContext, host)
}
