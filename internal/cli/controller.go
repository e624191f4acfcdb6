package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/act/verify"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/shutdown"
	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/controller"
)

const (
	staleEndpoints = "stale-endpoints"
	nodeAddresses  = "node-addresses"
	// The heap is mostly the cluster's facts, which last, and the controller is mostly idle. So we save memory.
	controllerGCPercent = 35
	testPodTimeout      = 30 * time.Second
)

type controllerOptions struct {
	controller.Options
	evidence            *evidenceFlags
	repairs             []string
	repairAfter         time.Duration
	nodeRepair          repair.NodeOptions
	logFormat, logLevel string
}

func newControllerCommand(app *app) *cobra.Command {
	o := &controllerOptions{}
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller, which evicts pods, drains nodes and serves metrics",
		Long: `Run the controller. It carries out EvictionRequests and NodeMaintenances, monitors
the cluster, and serves metrics.

Evictions and drains need the CRDs, which 'podberth install' applies. With
--monitor-only the controller needs no CRDs, and 'podberth evict' and 'podberth drain'
do their own work. With --repair or --metrics-bind-address it also starts without
the CRDs, and begins to evict and drain once they are installed.`,
		Example: `  podberth install && podberth controller
  podberth controller --monitor-only --metrics-bind-address=127.0.0.1:8080
  podberth controller --eviction-api=native --leader-election-namespace=podberth`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), app, cmd.Flags()) },
	}
	o.evidence = addLiveEvidenceFlags(app, cmd)
	o.addFlags(cmd.Flags())
	return cmd
}

func (o *controllerOptions) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.MonitorOnly, "monitor-only", false,
		"Monitor the cluster, but do not evict pods or drain nodes; needs no CRDs")
	flags.BoolVar(&o.LeaderElect, "leader-elect", true, "Elect one replica to do the work")
	flags.StringVar(&o.LeaderNamespace, "leader-election-namespace", "",
		"Namespace of the leader election Lease (default: this pod's namespace, or else the kubeconfig context's)")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", "0",
		"Address that serves /metrics, such as :8080; 0 turns it off")
	flags.StringVar(&o.HealthAddress, "health-probe-bind-address", "0",
		"Address that serves /healthz and /readyz, such as :8081; 0 turns it off")
	flags.StringVar(&o.logFormat, "log-format", "json", "Format of the log on stderr: json or text")
	flags.StringVar(&o.logLevel, "log-level", "info", "Lowest level to log: debug, info or error")

	flags.StringVar((*string)(&o.EvictionAPI), "eviction-api", string(store.CRD),
		"Where requests and evictions are kept: crd (podberth's own) or native (lifecycle.k8s.io)")
	flags.DurationVar(&o.HeartbeatDeadline, "heartbeat-deadline", api.HeartbeatDeadline,
		"How long a responder (a step before an eviction) may report no progress before the next one starts; a "+
			"shorter time needs --eviction-api=crd")
	flags.StringVar((*string)(&o.Guard.Mode), "shutdown-guard", string(shutdown.Report),
		"What to do when a kubelet restarts during a graceful node shutdown and accepts pods again: report, resume "+
			"(cordon and drain the node) or off")
	flags.DurationVar(&o.Guard.Hold, "shutdown-guard-hold", 30*time.Minute,
		"With --shutdown-guard=resume, how long the node stays cordoned")
	flags.IntVar(&o.Guard.MaxNodes, "shutdown-guard-max-nodes", 3,
		"With --shutdown-guard=resume, how many nodes it may keep cordoned at once")

	flags.DurationVar(&o.Monitor.Interval, "monitor-interval", 30*time.Second, "Pause between analyses of the cluster")
	flags.DurationVar(&o.Monitor.CloudInterval, "cloud-interval", 5*time.Minute,
		"Average time between reads of the cloud API, which share a rate limit with the CNI")
	flags.BoolVar(&o.Monitor.Events, "finding-events", true, "Write an Event when a finding appears or clears")
	flags.StringSliceVar(&o.repairs, "repair", nil,
		"What to repair automatically: "+staleEndpoints+", "+nodeAddresses+" or both (default: nothing)")
	flags.DurationVar(&o.repairAfter, "repair-after", repair.DefaultAfter,
		"How long a fault must last before --repair acts on it")
	flags.IntVar(&o.nodeRepair.MaxNodes, "repair-max-nodes", 5,
		"How many nodes --repair="+nodeAddresses+" keeps tainted at once")
	flags.IntVar(&o.nodeRepair.MaxPerZone, "repair-max-nodes-per-zone", 2,
		"How many nodes --repair="+nodeAddresses+" keeps tainted at once in one zone")
	flags.StringVar(&o.TestPods.Image, "repair-image", verify.DefaultImage,
		"Image of the pods that test a tainted node; they run in the leader election namespace")
	flags.StringVar(&o.Webhook.Address, "webhook-bind-address", "0",
		"Address that serves the webhook on evictions at /evictions/TOKEN, such as :9782; 0 turns it off")
	flags.StringVar(&o.Webhook.CertDir, "webhook-cert-dir", "", "Directory with the webhook's tls.crt and tls.key")
	flags.StringVar(&o.Webhook.TokenFile, "webhook-token-file", "", "File with the secret TOKEN of the webhook's path")
	flags.DurationVar(&o.Webhook.MaxWait, "protect-max-wait", 10*time.Minute,
		"How long the webhook delays an eviction for a surge; this limit does not apply to other responders")
}

func (o *controllerOptions) validateEvictions() error {
	modes := []shutdown.Mode{shutdown.Report, shutdown.Resume, shutdown.Off}
	switch {
	case o.EvictionAPI != store.CRD && o.EvictionAPI != store.Native:
		return fmt.Errorf("--eviction-api is %q: use crd or native", o.EvictionAPI)
	case o.HeartbeatDeadline < time.Second || o.HeartbeatDeadline > api.HeartbeatDeadline:
		return fmt.Errorf("--heartbeat-deadline is %s: use a value from 1s to 20m", o.HeartbeatDeadline)
	case o.EvictionAPI == store.Native && o.HeartbeatDeadline != api.HeartbeatDeadline:
		return errors.New("the native API fixes the heartbeat deadline at 20 minutes: " +
			"drop --heartbeat-deadline, or use --eviction-api=crd")
	case !slices.Contains(modes, o.Guard.Mode):
		return fmt.Errorf("--shutdown-guard is %q: use report, resume or off", o.Guard.Mode)
	case o.Guard.Hold <= 0 || o.Guard.MaxNodes < 1:
		return errors.New("--shutdown-guard-hold and --shutdown-guard-max-nodes must be above zero")
	case o.MonitorOnly && o.Guard.Mode == shutdown.Resume:
		return errors.New("--shutdown-guard=resume cannot be combined with --monitor-only: leave one out")
	}
	return nil
}

func (o *controllerOptions) validateWebhook() error {
	switch {
	case o.Webhook.MaxWait <= 0:
		return errors.New("--protect-max-wait must be above zero")
	case !o.Webhook.IsOn() && o.Webhook.CertDir+o.Webhook.TokenFile != "":
		return errors.New("--webhook-cert-dir and --webhook-token-file need --webhook-bind-address")
	case !o.Webhook.IsOn():
		return nil
	case o.MonitorOnly:
		return errors.New("--webhook-bind-address cannot be combined with --monitor-only: leave one out")
	}
	return o.Webhook.Validate()
}

func (o *controllerOptions) validateMonitoring() error {
	if o.nodeRepair.MaxNodes < 1 || o.nodeRepair.MaxPerZone < 1 {
		return errors.New("--repair-max-nodes and --repair-max-nodes-per-zone must be above zero")
	}
	if o.Monitor.Interval <= 0 || o.Monitor.CloudInterval <= 0 || o.repairAfter <= 0 {
		return errors.New("--monitor-interval, --cloud-interval and --repair-after must be above zero")
	}
	for _, name := range o.repairs {
		if name != staleEndpoints && name != nodeAddresses {
			return fmt.Errorf("--repair is %q: use %s, %s or both", name, staleEndpoints, nodeAddresses)
		}
	}
	return nil
}

func (o *controllerOptions) logger(app *app) (logr.Logger, error) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "error": slog.LevelError}
	level, known := levels[o.logLevel]
	if !known {
		return logr.Logger{}, fmt.Errorf("--log-level is %q: use debug, info or error", o.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: level}); o.logFormat {
	case "json":
		return logr.FromSlogHandler(slog.NewJSONHandler(app.ErrOut, options)), nil
	case "text":
		return logr.FromSlogHandler(slog.NewTextHandler(app.ErrOut, options)), nil
	}
	return logr.Logger{}, fmt.Errorf("--log-format is %q: use json or text", o.logFormat)
}

func (o *controllerOptions) run(ctx context.Context, app *app, flags *pflag.FlagSet) error {
	log, err := o.logger(app)
	if err := errors.Join(o.validateEvictions(), o.validateMonitoring(), o.validateWebhook(), err); err != nil {
		return err
	}
	ctrllog.SetLogger(log)
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	request, err := o.evidence.request()
	if err != nil {
		return err
	}
	o.Config, o.Clock, o.Evidence = request.Cluster, app.clock, wholeCluster(request)
	// Outside a cluster the context's namespace is where the user works, and not the controller's own.
	if o.Webhook.OwnNamespace = o.LeaderNamespace; os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		o.Webhook.OwnNamespace = cmp.Or(o.LeaderNamespace, request.Scope.Home)
	}
	o.LeaderNamespace = cmp.Or(o.LeaderNamespace, request.Scope.Home)
	o.Monitor.Cloud, o.Monitor.PodRanges = request.Cloud, request.PodRanges
	if slices.Contains(o.repairs, staleEndpoints) {
		o.Repair = &repair.AutomaticOptions{After: o.repairAfter}
	}
	if slices.Contains(o.repairs, nodeAddresses) {
		o.RepairNodes, o.nodeRepair.After = &o.nodeRepair, o.repairAfter
		o.TestPods.Namespace, o.TestPods.Timeout = o.LeaderNamespace, testPodTimeout
	}
	needsCRDs := slices.ContainsFunc([]string{"eviction-api", "heartbeat-deadline", "shutdown-guard"}, flags.Changed)
	o.MayLackCRDs = !o.MonitorOnly && !needsCRDs && !o.Webhook.IsOn() &&
		(flags.Changed("repair") || o.MetricsAddress != "0")
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(controllerGCPercent)
	}
	return controller.Run(logr.NewContext(ctx, log), o.Options)
}
