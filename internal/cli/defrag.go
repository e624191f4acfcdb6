package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/report"
)

type defragOptions struct {
	*app
	evidence *evidenceFlags
	output   *outputFlag
	request  defrag.Request
	keep     []string
}

func newDefragCommand(app *app) *cobra.Command {
	o := &defragOptions{app: app}
	cmd := &cobra.Command{
		Use:   "defrag",
		Short: "Plan which nodes to replace to free /28 blocks in a subnet",
		Long: `Plan how to free /28 blocks for prefix delegation in a fragmented AWS subnet. It chooses the
nodes to replace that move the fewest pods, and prints the commands. It changes nothing itself.

It exits 1 if not enough blocks can be freed. It then says how many can be, and what holds the rest.`,
		Example: `  podberth defrag
  podberth defrag --subnet subnet-0436f2e3 --blocks 8
  podberth defrag --blocks 8 --keep workload=database
  podberth defrag -f evidence/ --blocks 8 -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd); err != nil {
				return err
			}
			return o.run(cmd)
		},
	}
	o.evidence, o.output = addEvidenceFlags(app, cmd), addOutputFlag(cmd, report.HTML)
	flags := cmd.Flags()
	flags.StringVar(&o.request.Subnet, "subnet", "", "The subnet's `ID`, name or CIDR (default: the only fragmented one)")
	flags.IntVar(&o.request.Blocks, "blocks", 0,
		"Plan for `N` free /28 blocks in total (default: what the waiting pods need)")
	flags.StringArrayVar(&o.keep, "keep", nil, "Never replace the nodes that this label `SELECTOR` matches (repeatable)")
	return cmd
}

func (o *defragOptions) complete(cmd *cobra.Command) error {
	if cmd.Flags().Changed("blocks") && o.request.Blocks < 1 {
		return errors.New("pass --blocks with 1 or more, or leave it out to plan for what the waiting pods need")
	}
	for _, typed := range o.keep {
		selector, err := labels.Parse(typed)
		if err != nil || selector.Empty() {
			return fmt.Errorf("--keep %q is not a label selector: pass one such as workload=database or kubernetes.io/hostname=NODE", typed)
		}
		o.request.Keep = append(o.request.Keep, selector)
	}
	return nil
}

func (o *defragOptions) run(cmd *cobra.Command) error {
	network, err := loadNetwork(cmd, o.evidence)
	if err != nil {
		return err
	}
	plan, err := defrag.Make(network, o.request)
	if err != nil {
		return err
	}
	o.evidence.aim(network.Snapshot).plan(plan)
	switch {
	case o.output.format.IsData():
		err = report.Data(o.Out, o.output.format, plan)
	case o.output.format == report.HTML:
		err = o.evidence.writeHTML("Defragmentation plan", overview.Answer{Plan: plan}, network)
	default:
		err = report.Defrag(o.Out, o.terminal(), network.Snapshot, plan)
	}
	if err != nil || plan.Feasible || o.evidence.demo {
		return err
	}
	return exitWith(exitNotReached)
}
