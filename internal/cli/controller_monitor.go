package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/monitor"
)

const (
	staleEndpoints = "stale-endpoints"
	// The heap is mostly the cluster's facts, which last, and the controller is mostly idle: memory is the dearer.
	controllerGCPercent = 35
)

// monitorFeatures returns the controller's monitoring.
func monitorFeatures() []controllerFeature { return []controllerFeature{&monitorFeature{}} }

type monitorFeature struct {
	evidence    evidenceFlags
	options     monitor.Options
	repairs     []string
	repairAfter time.Duration
}

func (f *monitorFeature) addFlags(flags *pflag.FlagSet) {
	f.evidence.cloud.AddFlags(flags)
	flags.StringSliceVar(&f.evidence.podRanges, "pod-range", nil, "The cluster's pod range as a `CIDR`, where a managed control plane hides it (repeatable)")
	flags.DurationVar(&f.options.Interval, "monitor-interval", 30*time.Second, "Pause between analyses of the cluster")
	flags.DurationVar(&f.options.CloudInterval, "cloud-interval", 5*time.Minute, "Mean time between readings of the cloud, whose rate limit the CNI shares")
	flags.BoolVar(&f.options.Events, "finding-events", true, "Write an Event when a finding appears or clears")
	flags.StringSliceVar(&f.repairs, "repair", nil, "What to repair unaided: "+staleEndpoints+" (default: nothing)")
	flags.DurationVar(&f.repairAfter, "repair-after", repair.DefaultAfter, "How long a fault must last before --repair acts on it")
}

func (f *monitorFeature) setup(_ context.Context, env *controllerEnv) error {
	if f.options.Interval <= 0 || f.options.CloudInterval <= 0 || f.repairAfter <= 0 {
		return errors.New("--monitor-interval, --cloud-interval and --repair-after must be above zero")
	}
	for _, name := range f.repairs {
		if name != staleEndpoints {
			return fmt.Errorf("--repair is %q: the only repair that is made unaided is %s", name, staleEndpoints)
		}
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(controllerGCPercent)
	}
	f.evidence.app = env.app
	request, err := f.evidence.request()
	if err != nil {
		return err
	}
	options := f.options
	options.Cloud, options.PodRanges, options.Identity, options.Clock = request.Cloud, request.PodRanges, env.identity, env.app.clock
	if env.evictions != nil {
		options.Evictions = env.evictions.Summaries
	}
	if len(f.repairs) > 0 {
		if options.Repairer, err = repair.NewAutomatic(env.config, env.app.clock, repair.AutomaticOptions{After: f.repairAfter}); err != nil {
			return err
		}
	}
	watcher, err := monitor.New(env.config, options)
	if err != nil {
		return err
	}
	// These two fail only if a library has registered them already.
	_ = metrics.Registry.Register(collectors.NewGoCollector())
	_ = metrics.Registry.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	env.cleanups = append(env.cleanups, func() { metrics.Registry.Unregister(watcher) })
	if err := errors.Join(metrics.Registry.Register(watcher), env.manager.Add(watcher)); err != nil {
		return fmt.Errorf("set up monitoring: %w", err)
	}
	return nil
}
