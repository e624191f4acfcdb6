package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/command"
	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

type fixCommand struct {
	*app
	options     repair.Options
	evidence    *evidenceFlags
	output      *outputFlag
	only        []string
	yes, dryRun bool
}

func newFixCommand(app *app) *cobra.Command {
	c := &fixCommand{app: app}
	cmd := &cobra.Command{
		Use:   "fix [KIND/NAME]",
		Short: "Apply the in-cluster repairs that a diagnosis proposes",
		Long: `Diagnose the cluster, show the repairs that are safe now and what each one disrupts,
and ask before applying them. Each step is checked again just before it runs. If a
step fails, the steps that depend on it are skipped. A second diagnosis then shows
what is fixed. Changes to your cloud account are only printed, never run.

With no terminal and no --yes, nothing is changed.

Exit codes: 0 nothing is wrong any more, 1 a cause remains or only the plan was
shown, 2 could not run, 3 no cause was found but one cannot be ruled out.`,
		Example: `  # See the plan
  podberth fix --dry-run

  # One node, or one Service
  podberth fix node/worker-3
  podberth fix -n shop svc/web

  # In a script
  podberth fix --only stale-endpoint --yes -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&c.yes, "yes", "y", false, "Apply the plan without asking")
	flags.BoolVar(&c.dryRun, "dry-run", false, "Show the plan, and change nothing")
	flags.StringSliceVar(&c.only, "only", nil, "Repair only findings with this `CODE` (repeatable)")
	flags.BoolVar(&c.options.MarkUnready, "mark-unready", false, "Allow a Ready pod on a dead node to be marked unready, so that it gets no traffic")
	flags.DurationVar(&c.options.Timeout, "timeout", 2*time.Minute, "How long one step may take to show its effect")
	c.evidence = addLiveEvidenceFlags(app, cmd)
	flags.BoolVarP(&c.evidence.allNamespaces, "all-namespaces", "A", false, "Repair in all namespaces, even with -n (the default without -n)")
	c.output = addOutputFlag(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("only", cobra.FixedCompletions(fixCodes(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// fixCodes returns every finding's code, since any may call for first aid, and the one risk that has a repair.
func fixCodes() []string { return codeNames(append(finding.FindingCodes(), finding.SurgeAbandoned)) }

func codeNames(codes []finding.Code) (names []string) {
	for _, code := range codes {
		names = append(names, string(code))
	}
	return names
}

func (c *fixCommand) complete(args []string) (err error) {
	o := &c.options
	if o.Timeout < time.Second {
		return fmt.Errorf("--timeout is %s: use at least 1s, such as 2m", o.Timeout)
	}
	for _, code := range c.only {
		if code = strings.TrimSpace(code); !slices.Contains(fixCodes(), code) {
			return fmt.Errorf("--only %q is not a code that fix knows; use one of %s", code, strings.Join(fixCodes(), ", "))
		}
		o.Only = append(o.Only, finding.Code(code))
	}
	// An empty variable in a script must not widen the run to everything.
	if c.only != nil && len(o.Only) == 0 {
		return errors.New("--only needs a code, such as stale-endpoint")
	}
	if len(args) == 1 {
		if o.Target, err = c.evidence.target(args[0]); err != nil {
			return err
		}
		if chosen := c.evidence.namespace(); chosen != "" && o.Target.Namespace != "" && chosen != o.Target.Namespace {
			return fmt.Errorf("%s is not in namespace %s, which was given with -n: give the namespace only once",
				args[0], chosen)
		}
	}
	if o.Evidence, err = c.evidence.request(); err != nil {
		return err
	}
	nodes, err := cluster.Connect(o.Evidence.Cluster, c.clock)
	o.Cordon, o.Uncordon = command.FirstAid{Cluster: nodes}.Cordon, command.FirstAid{Cluster: nodes}.Undo
	return err
}

func (c *fixCommand) run(ctx context.Context, args []string) error {
	if err := c.complete(args); err != nil {
		return err
	}
	fixer, err := repair.New(c.options, c.clock)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.progress(), "Reading %s...", text.Shorten(text.Clean(c.options.Evidence.Context), 60))
	plan, err := fixer.Plan(ctx)
	fmt.Fprint(c.progress(), "\r\x1b[K")
	if err != nil {
		return err
	}

	c.evidence.aim(&snapshot.Snapshot{}).fix(plan)
	// Under -o json stdout holds one object, and whoever is asked must still see the plan.
	out, mayApply := c.Out, len(plan.Steps) > 0 && !c.dryRun
	if c.output.format.IsData() {
		if out = c.progress(); mayApply && !c.yes && isTerminal(c.In) {
			out = c.ErrOut
		}
	}
	if err := report.FixPlan(out, c.terminal(), plan); err != nil {
		return err
	}
	switch {
	case len(plan.Steps) > 0 && c.dryRun:
		fmt.Fprintln(out, "\nThis was a dry run, so nothing was changed.")
	case !mayApply:
	case !c.yes && !isTerminal(c.In):
		fmt.Fprintln(c.ErrOut, "\npodberth: nothing was changed, "+
			"because there is no terminal to ask for confirmation; pass --yes to apply the plan")
	case !c.yes && !c.confirm(ctx, plan):
		fmt.Fprintln(c.ErrOut, "Nothing was changed.")
	default:
		if err := c.apply(ctx, out, fixer, plan); err != nil {
			return err
		}
	}
	return c.conclude(plan)
}

func (c *fixCommand) apply(ctx context.Context, out io.Writer, fixer *repair.Fixer, plan *fixresult.Report) error {
	planned := len(plan.Refused)
	fmt.Fprintln(out)
	fixer.Apply(ctx, plan, func(number int, step fixresult.Step) {
		if step.Status == fixresult.Planned {
			fmt.Fprintf(c.progress(), "  %d. working...", number)
			return
		}
		fmt.Fprint(c.progress(), "\r\x1b[K")
		report.FixStep(out, c.terminal(), number, step)
	})
	c.evidence.aim(&snapshot.Snapshot{}).fix(plan)
	return report.FixResult(out, c.terminal(), plan, plan.Refused[planned:])
}

func (c *fixCommand) conclude(plan *fixresult.Report) error {
	if c.output.format.IsData() {
		if err := report.Data(c.Out, c.output.format, plan); err != nil {
			return err
		}
	}
	switch {
	case !plan.Reached():
		return exitWith(exitNotReached)
	case plan.IsInconclusive():
		return exitWith(exitGap)
	}
	return nil
}

// confirm takes anything but a yes, Ctrl-C included, for a no.
func (c *fixCommand) confirm(ctx context.Context, plan *fixresult.Report) bool {
	fmt.Fprintf(c.ErrOut, "\nApply %s to %s? [y/N] ", text.Count(len(plan.Steps), "step"), text.Clean(plan.Context))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(c.In).ReadString('\n') // The end of input is a no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		fmt.Fprintln(c.ErrOut)
		return false
	}
}
