package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/process"
)

// controllerFeature is one part of the controller's work.
type controllerFeature interface {
	addFlags(*pflag.FlagSet)
	// setup adds the feature to the manager, which has not started yet.
	setup(context.Context, *controllerEnv) error
}

// managerConfigurer is a feature that needs a say in the manager's scheme or cache.
type managerConfigurer interface {
	configure(*manager.Options) error
}

// controllerEnv is what features share.
type controllerEnv struct {
	app     *app
	manager manager.Manager
	config  *rest.Config
	kube    kubernetes.Interface
	// namespace is the controller's own, where its leader election is held.
	namespace string
	// identity names this replica.
	identity    string
	monitorOnly bool
	// evictions is nil when monitorOnly.
	evictions *eviction.Service
	// cleanups undo what a feature has set up outside the manager, once that has stopped.
	cleanups []func()
}

type controllerOptions struct {
	evictionAPI       string
	heartbeatDeadline time.Duration
	monitorOnly       bool
	leaderElect       bool
	leaderNamespace   string
	metricsAddress    string
	healthAddress     string
	logFormat         string
	logLevel          string
	features          []controllerFeature
}

func newControllerCommand(app *app) *cobra.Command {
	o := &controllerOptions{features: slices.Concat(maintenanceFeatures(), monitorFeatures())}
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the eviction, maintenance and monitoring reconcilers",
		Long: `Run the reconcilers for eviction requests and node maintenances, and serve metrics.

Eviction and maintenance need the CRDs of 'podberth install'. With --monitor-only
the controller needs none, and leaves evictions and drains to the commands. Given
--repair or a metrics address, it does the same until the CRDs are installed.`,
		Example: `  podberth install && podberth controller
  podberth controller --monitor-only --metrics-bind-address=127.0.0.1:8080
  podberth controller --eviction-api=native --leader-election-namespace=podberth`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), app, cmd.Flags()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.evictionAPI, "eviction-api", string(store.CRD), "Where requests and evictions are kept: crd (podberth's own) or native (lifecycle.k8s.io)")
	flags.DurationVar(&o.heartbeatDeadline, "heartbeat-deadline", api.HeartbeatDeadline, "How long a responder may be silent before the next takes over; only the crd backend can shorten it")
	flags.BoolVar(&o.monitorOnly, "monitor-only", false, "Only monitor: need no CRDs, and do no eviction or maintenance work")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Elect one replica to do the work")
	flags.StringVar(&o.leaderNamespace, "leader-election-namespace", "", "Namespace of the election's Lease (default: the pod's own, or outside a cluster the context's)")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "0", "Address that serves /metrics, such as :8080; 0 serves none")
	flags.StringVar(&o.healthAddress, "health-probe-bind-address", "0", "Address that serves /healthz and /readyz, such as :8081; 0 serves none")
	flags.StringVar(&o.logFormat, "log-format", "json", "Format of the log on stderr: json or text")
	flags.StringVar(&o.logLevel, "log-level", "info", "Least level that is logged: debug, info or error")
	for _, feature := range o.features {
		feature.addFlags(flags)
	}
	return cmd
}

func (o *controllerOptions) validate() error {
	switch chosen := store.API(o.evictionAPI); {
	case chosen != store.CRD && chosen != store.Native:
		return fmt.Errorf("--eviction-api is %q: use crd or native", o.evictionAPI)
	case o.heartbeatDeadline < time.Second || o.heartbeatDeadline > api.HeartbeatDeadline:
		return fmt.Errorf("--heartbeat-deadline is %s: use a value from 1s to 20m", o.heartbeatDeadline)
	case chosen == store.Native && o.heartbeatDeadline != api.HeartbeatDeadline:
		return errors.New("the native API fixes the heartbeat deadline at 20 minutes: drop --heartbeat-deadline, or use --eviction-api=crd")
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
	if err := errors.Join(o.validate(), err); err != nil {
		return err
	}
	ctrllog.SetLogger(log)
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	ctx = logr.NewContext(ctx, log)
	if o.mayLackCRDs(flags) {
		if err := o.monitorUntilInstalled(ctx, app, log); err != nil || ctx.Err() != nil {
			return err
		}
	}
	return o.serve(ctx, app, log, o.monitorOnly)
}

// serve runs the features until ctx ends.
func (o *controllerOptions) serve(ctx context.Context, app *app, log logr.Logger, monitorOnly bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	env, err := o.newEnv(ctx, app, log)
	if err != nil {
		return err
	}
	env.monitorOnly = monitorOnly
	defer func() {
		for _, undo := range env.cleanups {
			undo()
		}
	}()
	if err := errors.Join(env.manager.AddHealthzCheck("alive", healthz.Ping), env.manager.AddReadyzCheck("alive", healthz.Ping)); err != nil {
		return fmt.Errorf("add the health checks: %w", err)
	}
	if !monitorOnly {
		if err := o.setupEviction(ctx, env); err != nil {
			return err
		}
	}
	for _, feature := range o.features {
		if err := feature.setup(ctx, env); err != nil {
			return err
		}
	}
	if err := env.manager.Start(ctx); err != nil {
		return fmt.Errorf("run the controller: %w", err)
	}
	return nil
}

func (o *controllerOptions) newEnv(ctx context.Context, app *app, log logr.Logger) (*controllerEnv, error) {
	config, err := app.restConfig()
	if err != nil {
		return nil, err
	}
	env := &controllerEnv{app: app, config: config, namespace: o.leaderNamespace, identity: process.NewIdentity()}
	if env.namespace == "" {
		if env.namespace, err = app.namespace(); err != nil {
			return nil, err
		}
	}
	if env.kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	options := manager.Options{
		Scheme: runtime.NewScheme(), Logger: log,
		BaseContext:            func() context.Context { return context.WithoutCancel(ctx) },
		Cache:                  cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:                metricsserver.Options{BindAddress: o.metricsAddress},
		HealthProbeBindAddress: o.healthAddress,
		LeaderElection:         o.leaderElect, LeaderElectionNamespace: env.namespace,
		LeaderElectionID: "podberth-controller", LeaderElectionReleaseOnCancel: true,
	}
	if o.monitorOnly {
		// A monitor must never keep a full controller from leading.
		options.LeaderElectionID = "podberth-monitor"
	}
	err = scheme.AddToScheme(options.Scheme)
	for _, feature := range o.features {
		if configurer, ok := feature.(managerConfigurer); ok && err == nil {
			err = configurer.configure(&options)
		}
	}
	if err == nil {
		env.manager, err = manager.New(config, options)
	}
	if err != nil {
		return nil, fmt.Errorf("set up the controller: %w", err)
	}
	return env, nil
}

func (o *controllerOptions) setupEviction(ctx context.Context, env *controllerEnv) error {
	service, err := eviction.NewService(ctx, env.config, eviction.ServiceOptions{
		API: store.API(o.evictionAPI), HeartbeatDeadline: o.heartbeatDeadline, Identity: env.identity, Clock: env.app.clock,
		// Pods on the host's network share its name but not its process IDs, so an elected controller waits for the Lease.
		IsDead: func(identity string) bool { return !o.leaderElect && process.HasEnded(identity) },
	})
	if err != nil {
		return err
	}
	env.evictions = service
	ready := func(request *http.Request) error { return service.Ready(request.Context()) }
	if err := errors.Join(env.manager.Add(service), env.manager.AddReadyzCheck("eviction", ready)); err != nil {
		return fmt.Errorf("set up eviction: %w", err)
	}
	return nil
}
