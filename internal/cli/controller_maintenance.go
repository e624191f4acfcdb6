package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/podberth/podberth/internal/act/maintenance"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/cloud"
)

// maintenanceFeatures returns the controller's node work.
func maintenanceFeatures() []controllerFeature { return []controllerFeature{&maintenanceFeature{}} }

type maintenanceFeature struct {
	guard maintenance.GuardOptions
	flags *pflag.FlagSet
}

func (f *maintenanceFeature) addFlags(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar((*string)(&f.guard.Mode), "shutdown-guard", string(maintenance.GuardReport),
		"What to do when a kubelet forgets a graceful shutdown: report, resume (cordon and drain the node) or off")
	flags.DurationVar(&f.guard.Hold, "shutdown-guard-hold", 30*time.Minute, "How long a resumed drain keeps its node")
	flags.IntVar(&f.guard.MaxNodes, "shutdown-guard-max-nodes", 3, "How many nodes resumed drains keep at once")
}

func (f *maintenanceFeature) setup(_ context.Context, env *controllerEnv) error {
	switch modes := []maintenance.GuardMode{maintenance.GuardReport, maintenance.GuardResume, maintenance.GuardOff}; {
	case !slices.Contains(modes, f.guard.Mode):
		return fmt.Errorf("--shutdown-guard is %q: use report, resume or off", f.guard.Mode)
	case f.guard.Hold <= 0 || f.guard.MaxNodes < 1:
		return errors.New("--shutdown-guard-hold and --shutdown-guard-max-nodes must be above zero")
	case env.monitorOnly && f.guard.Mode == maintenance.GuardResume:
		return errors.New("a controller with --monitor-only drains nothing: drop it, or --shutdown-guard=resume")
	case env.monitorOnly:
		return nil
	}
	cluster, err := maintenance.Connect(env.evictions.Config(), env.app.clock)
	if err != nil {
		return err
	}
	env.evictions.Add(maintenance.NodeController{
		Cluster: cluster, Guard: f.guard, Evidence: wholeCluster(collect.Request{Cluster: env.config, Cloud: f.cloud()}),
	})
	return nil
}

// cloud returns the cloud that the monitor's flags name, for a drain that waits for addresses.
func (f *maintenanceFeature) cloud() cloud.Options {
	var options cloud.Options
	own := pflag.NewFlagSet("cloud", pflag.ContinueOnError)
	options.AddFlags(own)
	own.VisitAll(func(flag *pflag.Flag) {
		if given := f.flags.Lookup(flag.Name); given != nil && given.Changed {
			_ = flag.Value.Set(given.Value.String()) // The same kind of flag has just accepted it.
		}
	})
	return options
}
