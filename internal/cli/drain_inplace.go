package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/command"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

// thenFlags are --then and what goes with it.
type thenFlags struct {
	command       string
	waitForReboot bool
}

func addThenFlags(cmd *cobra.Command) *thenFlags {
	f := &thenFlags{}
	cmd.Flags().StringVar(&f.command, "then", "", "Run this shell `COMMAND` on this machine after each node is "+
		"drained, with PODBERTH_NODE set, and release the node once it is Ready again")
	cmd.Flags().BoolVar(&f.waitForReboot, "wait-for-reboot", false,
		"With --then, release a node only after it has rebooted (it has a new boot ID)")
	return f
}

// completeInPlace checks --max-unavailable and --then.
func (o *drainOptions) completeInPlace(cmd *cobra.Command) error {
	isGiven := cmd.Flags().Changed
	switch {
	case o.plan.MaxUnavailable < 0:
		return fmt.Errorf("--max-unavailable is %d: use 1 or more, or 0 for no limit", o.plan.MaxUnavailable)
	case isGiven("then") && strings.TrimSpace(o.then.command) == "":
		return errors.New("--then is empty: give the command to run for each drained node")
	case o.then.waitForReboot && o.then.command == "":
		return errors.New("--wait-for-reboot works only with --then: add --then with the command that reboots the node")
	case o.then.command != "" && o.plan.MaxUnavailable == 0:
		o.plan.MaxUnavailable = o.plan.MaxParallel
	}
	o.plan.CordonFirst = o.plan.MaxUnavailable == 0
	return nil
}

// inheritCap keeps an unfinished drain from cordoning all its nodes because a flag was forgotten.
func (o *drainOptions) inheritCap(cmd *cobra.Command, log io.Writer, unfinished command.Unfinished) {
	if o.plan.MaxUnavailable == 0 && !cmd.Flags().Changed("max-unavailable") && unfinished.MaxUnavailable > 0 {
		o.plan.MaxUnavailable, o.plan.CordonFirst = unfinished.MaxUnavailable, false
		fmt.Fprintf(log, "podberth: keeping --max-unavailable=%d from the unfinished drain; "+
			"to change that, pass --max-unavailable=0\n", unfinished.MaxUnavailable)
	}
}

// leaveOutFinished takes the nodes that an interrupted run has finished with out of the order.
func (o *drainOptions) leaveOutFinished(ctx context.Context, app *app, c *cluster.Cluster, order *plan.Order) error {
	if o.plan.MaxUnavailable == 0 {
		return nil
	}
	if o.then.command != "" {
		if err := command.CheckThen(ctx, c, *order); err != nil {
			return err
		}
	}
	finished, err := command.Finished(ctx, c, *order, o.then.command != "", o.dryRun != "none")
	for _, node := range finished {
		fmt.Fprintf(app.ErrOut, "podberth: leaving out node %s, which this maintenance has released already\n",
			text.Clean(node.Name))
		order.Done = append(order.Done, disruption.ShortUID(string(node.UID)))
	}
	order.Nodes = slices.DeleteFunc(order.Nodes, func(n *corev1.Node) bool { return slices.Contains(finished, n) })
	return err
}

// describeInPlace ends a dry run with what its lines do not show.
func (o *drainOptions) describeInPlace(out io.Writer, suffix string) {
	if o.plan.MaxUnavailable == 0 {
		return
	}
	until := "you release it"
	if o.then.command != "" {
		until = "your command has run and the node is Ready again"
	}
	fmt.Fprintf(out, "at most %s cordoned at a time, each until %s %s\n",
		text.Count(int(o.plan.MaxUnavailable), "node"), until, suffix)
}

// thenOptions is nil without --then.
func (o *drainOptions) thenOptions(app *app) *command.Then {
	if o.then.command == "" {
		return nil
	}
	run := func(ctx context.Context, node string) error {
		cmd := exec.CommandContext(ctx, "sh", "-c", o.then.command)
		if runtime.GOOS == "windows" {
			cmd = exec.CommandContext(ctx, "cmd", "/C", o.then.command)
		}
		// The node's name travels in the environment, so that no shell reads it as code.
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "PODBERTH_NODE="+node), app.Out, app.ErrOut
		if o.output.format.IsData() {
			cmd.Stdout = app.ErrOut
		}
		if o.plan.MaxUnavailable == 1 {
			cmd.Stdin = app.In
		}
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 5*time.Second
		return cmd.Run()
	}
	return &command.Then{Run: run, WaitForReboot: o.then.waitForReboot}
}
