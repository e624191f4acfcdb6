package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/act/maintenance/command"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/report"
)

type releaseOptions struct {
	command.ReleaseOptions
	selector string
	output   *outputFlag
}

func newReleaseCommand(app *app) *cobra.Command {
	o := &releaseOptions{}
	cmd := &cobra.Command{
		Use:   "release NODE...",
		Short: "End or cancel a maintenance, and restore the node",
		Long: `Uncordon nodes, withdraw the drain's eviction requests, and undo any --surge that
has not finished. It undoes only what podberth did: a node that was cordoned before
stays cordoned. It needs no controller.
It also removes the taint podberth.dev/no-addresses.

Several drains can keep one node cordoned. In that case, those that were created as
a NodeMaintenance or with --name continue. To end them, pass --maintenance or --all.`,
		Example: `  podberth release worker-1
  podberth release -l pool=old
  podberth release --maintenance kernel-update
  podberth release worker-1 --all`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, app, args) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.selector, "selector", "l", "", "Release the nodes that match this label `SELECTOR`")
	flags.StringVar(&o.Maintenance, "maintenance", "",
		"End only the maintenance with this `NAME`; if you give no nodes, end it on all of its nodes")
	flags.BoolVar(&o.All, "all", false,
		"End every maintenance of the nodes, including NodeMaintenances and those with a --name")
	flags.BoolVar(&o.Leftovers, "leftovers", false,
		"Clean up nodes that were uncordoned with kubectl while no controller was running")
	flags.BoolVar(&o.DryRun, "dry-run", false, "Show which maintenances would end, and change nothing")
	flags.DurationVar(&o.Timeout, "timeout", 2*time.Minute, "How long to wait for rollbacks; 0 means no limit")
	cmd.MarkFlagsMutuallyExclusive("maintenance", "all", "leftovers")
	o.output = addOutputFlag(cmd)
	return cmd
}

func (o *releaseOptions) run(cmd *cobra.Command, app *app, args []string) error {
	ctx := cmd.Context()
	if len(args) == 0 && strings.TrimSpace(o.selector) == "" && o.Maintenance == "" && !o.Leftovers {
		return fmt.Errorf("name a node, or pass --selector or --maintenance; see '%s --help'", cmd.CommandPath())
	}
	if o.Timeout < 0 {
		return fmt.Errorf("--timeout is %s: use a duration such as 10m, or 0 for none", o.Timeout)
	}
	names, err := nodeNames(args, o.selector)
	if err != nil {
		return err
	}
	target, err := connectMaintenance(app)
	if err != nil {
		return err
	}
	nodes, err := target.FindNodes(ctx, names, o.selector, 0)
	if err != nil {
		return err
	}
	o.SkipIdle = len(names) == 0
	released, err := command.Release(ctx, target, nodes, o.ReleaseOptions)
	if ctx.Err() != nil {
		return notReached(errors.New("interrupted: run the same command to finish the release"))
	}
	if err != nil {
		return err
	}
	if len(released.Nodes) == 0 {
		fmt.Fprintln(app.ErrOut,
			"podberth: no matching node is under maintenance; podberth status lists the nodes that are")
	}
	if o.output.format.IsData() {
		err = report.Data(app.Out, o.output.format, released)
	} else {
		err = report.Release(app.Out, released)
	}
	isUnreleased := func(node result.ReleasedNode) bool {
		return node.Waiting != "" || len(node.Ended) == 0 && len(node.HeldBy) > 0 && o.Maintenance == ""
	}
	if err == nil && slices.ContainsFunc(released.Nodes, isUnreleased) {
		return exitWith(exitNotReached)
	}
	if err == nil && released.MayMissMaintenance {
		const hidden = "you lack permission to list NodeMaintenances, " +
			"so one that has not started yet could still cordon and drain its nodes"
		isUntouched := func(node result.ReleasedNode) bool {
			return len(node.Ended) == 0 && !node.ShutdownDismissed && !node.TaintRemoved
		}
		if len(released.Nodes) == 0 || slices.ContainsFunc(released.Nodes, isUntouched) {
			return notReached(errors.New(hidden + ": ask someone with the role podberth-maintainer to run this release"))
		}
		fmt.Fprintln(app.ErrOut, "podberth:", hidden)
	}
	return err
}
