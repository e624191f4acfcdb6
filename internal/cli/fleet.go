package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// clustersAtOnce is above the size of most fleets, so that a slow cluster seldom keeps another waiting.
const clustersAtOnce = 32

// fleetFlags choose several contexts of the kubeconfig.
type fleetFlags struct {
	app      *app
	all      bool
	patterns []string
	timeout  time.Duration
}

func addFleetFlags(app *app, cmd *cobra.Command) *fleetFlags {
	f, flags := &fleetFlags{app: app}, cmd.Flags()
	flags.BoolVar(&f.all, "all-contexts", false, "Read every context of the kubeconfig, and print a row for each")
	flags.StringSliceVar(&f.patterns, "contexts", nil,
		"Read the contexts that match a `GLOB` such as 'prod-*' (repeatable)")
	flags.DurationVar(&f.timeout, "cluster-timeout", 2*time.Minute,
		"The time limit for each cluster, when several contexts are read")
	return f
}

func (f *fleetFlags) isAsked(cmd *cobra.Command) bool {
	return f.all || cmd.Flags().Changed("contexts")
}

// ofOneCluster are the flags that mean a single cluster, or would send one cluster's credentials to all.
var ofOneCluster = []string{
	"context", "cluster", "server", "user", "token", "client-certificate", "client-key", "certificate-authority",
	"tls-server-name", "filename", "demo", "vpc", "tke-cluster", "pod-range", "watch", "add-subnet", "propose-subnet",
	"emit", "selector",
}

// contexts checks the flags, and returns the chosen contexts.
func (f *fleetFlags) contexts(cmd *cobra.Command) ([]string, error) {
	if i := slices.IndexFunc(ofOneCluster, cmd.Flags().Changed); i >= 0 {
		return nil, fmt.Errorf(
			"--%s works with only one cluster: leave it out, or leave out --all-contexts and --contexts",
			ofOneCluster[i])
	}
	raw, err := f.app.kubeFlags.ToRawKubeConfigLoader().RawConfig()
	names := slices.Sorted(maps.Keys(raw.Contexts))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	case cmd.Flags().NArg() > 0:
		return nil, fmt.Errorf("%q can be looked up in only one cluster: choose the cluster with --context",
			cmd.Flags().Arg(0))
	case f.all == (len(f.patterns) > 0):
		return nil, errors.New("pass either --all-contexts, or --contexts with a pattern")
	case f.timeout <= 0:
		return nil, errors.New("pass --cluster-timeout with a time above 0, such as 2m")
	case len(names) == 0:
		return nil, errors.New("the kubeconfig has no context: set KUBECONFIG, or pass --kubeconfig")
	case f.all:
		return names, nil
	}
	chosen := sets.New[string]()
	for _, pattern := range f.patterns {
		matching := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return !text.Matches(pattern, name)
		})
		if chosen.Insert(matching...); len(matching) == 0 {
			return nil, fmt.Errorf("no context matches %q: the kubeconfig has %s", pattern, text.List(names, 8))
		}
	}
	return sets.List(chosen), nil
}

// inContext returns the app as it would be with --context. It shows no progress and no notes of its own.
func (a *app) inContext(name string) *app {
	other, given := *a, a.kubeFlags
	other.ErrOut, other.kubeFlags = io.Discard, genericclioptions.NewConfigFlags(true)
	flags := other.kubeFlags
	flags.Context, flags.KubeConfig, flags.Namespace, flags.Timeout = &name, given.KubeConfig, given.Namespace,
		given.Timeout
	flags.Impersonate, flags.ImpersonateUID, flags.ImpersonateGroup = given.Impersonate, given.ImpersonateUID,
		given.ImpersonateGroup
	flags.ImpersonateUserExtra, flags.Insecure = given.ImpersonateUserExtra, given.Insecure
	flags.DisableCompression = given.DisableCompression
	return &other
}

// fleetCommand is how one command reads a cluster of a fleet, and shows the whole.
type fleetCommand[T any] struct {
	kind string
	read func(context.Context, *app) (fleet.Cluster[T], error)
	// unread returns the command's object with only a gap.
	unread func(snapshot.Gap) *T
	write  func(*fleet.Fleet[T]) error
}

// run reads the clusters side by side. It keeps only their results, so that their snapshots can be freed.
func (c fleetCommand[T]) run(cmd *cobra.Command, f *fleetFlags) error {
	names, err := f.contexts(cmd)
	if err != nil {
		return err
	}
	clusters, progress := make([]fleet.Cluster[T], len(names)), f.app.progress()
	var group errgroup.Group
	var done atomic.Int32
	group.SetLimit(clustersAtOnce)
	fmt.Fprintf(progress, "Reading %s...", text.Count(len(names), "cluster"))
	for i, name := range names {
		group.Go(func() error {
			clusters[i] = c.readInTime(cmd.Context(), f.app.inContext(name), f.timeout)
			fmt.Fprintf(progress, "\r\x1b[KRead %d of %s...", done.Add(1), text.Count(len(names), "cluster"))
			return nil
		})
	}
	_ = group.Wait() // A failure is a row.
	fmt.Fprint(progress, "\r\x1b[K")
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	joined := fleet.Join(c.kind, clusters)
	if err := c.write(joined); err != nil {
		return err
	}
	return exitFor(joined.Worst())
}

// readInTime does not wait for a reading that is past its time, since nothing can interrupt a credential plugin.
func (c fleetCommand[T]) readInTime(ctx context.Context, app *app, timeout time.Duration) fleet.Cluster[T] {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type reading struct {
		cluster fleet.Cluster[T]
		err     error
	}
	done, connection := make(chan reading, 1), app.connectionFlags()
	go func() {
		cluster, err := c.read(ctx, app)
		done <- reading{cluster, err}
	}()
	var r reading
	select {
	case r = <-done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		r.err = fmt.Errorf("the cluster did not answer within %s\nAllow more time with --cluster-timeout", timeout)
	}
	if r.err != nil {
		summary, remedy, _ := strings.Cut(r.err.Error(), "\n")
		gap := snapshot.Gap{Kind: "Cluster", Summary: text.Sentence(summary), Remedy: remedy, MayHideCause: true}
		r.cluster = fleet.Cluster[T]{Error: gap.Summary, Outcome: fleet.Unread, Result: c.unread(gap)}
	}
	r.cluster.Context, r.cluster.Connection = *app.kubeFlags.Context, connection
	return r.cluster
}

// writeFleet prints a fleet as data, or else its overview.
func writeFleet[T any](app *app, format report.Format, f *fleet.Fleet[T], overview *report.Overview) error {
	if format.IsData() {
		return report.Data(app.Out, format, f)
	}
	return overview.Write(app.Out, app.terminal(), format)
}

// forFleet checks the flags, and returns them for each cluster's app. The clusters share what is read of their cloud.
func (e *evidenceFlags) forFleet() (func(*app) *evidenceFlags, error) {
	shared := &cloud.Shared{}
	_, err := e.requestOfFlags()
	return func(app *app) *evidenceFlags {
		own := *e
		own.app, own.cloud.Shared = app, shared
		return &own
	}, err
}

func exitFor(outcome fleet.Outcome) error {
	return exitWith(map[fleet.Outcome]int{fleet.Bad: exitNotReached, fleet.Unread: exitGap,
		fleet.Open: exitGap}[outcome])
}
