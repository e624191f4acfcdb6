package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/finding"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
)

// mostNodesToAdd and mostPodsToAdd are far beyond any cluster. They keep a slip of the finger from running for minutes.
const (
	mostNodesToAdd = 100_000
	mostPodsToAdd  = 1_000_000
)

type capacityOptions struct {
	*app
	evidence *evidenceFlags
	output   *outputFlag

	change                  capacity.Change
	settings                []string
	addSubnet               string
	propose                 bool
	allNodes                bool
	fleet                   *fleetFlags
	nodePool, upgrade, emit string
	scale                   []string
}

func newCapacityCommand(app *app) *cobra.Command {
	o := &capacityOptions{app: app}
	cmd := &cobra.Command{
		Use:   "capacity",
		Short: "Show how many more pods and nodes can get IP addresses, and answer what-if questions",
		Long: `Show how many more pods can get an IP address in each zone, subnet, node pool and node,
which limit is reached first, and how many more nodes fit. It counts only IP addresses,
except that --scale also counts CPU and memory.

A what-if question, such as --add-pods or --upgrade, exits 0 for yes and 1 for no.
It exits 3 if there is not enough evidence to answer.`,
		Example: `  podberth capacity
  podberth capacity --upgrade workers
  podberth capacity -n shop --scale deploy/web=3x --scale deploy/cart=40
  podberth capacity --add-pods 200 --zone eu-west-1a
  podberth capacity --add-nodes 6 --instance-type m6i.2xlarge
  podberth capacity --set ENABLE_PREFIX_DELEGATION=true
  podberth capacity --add-subnet 100.64.0.0/22 --zone eu-west-1a
  podberth capacity --propose-subnet --zone eu-west-1a --emit terraform
  podberth capacity --all-contexts -o csv > fleet.csv
  podberth capacity -f evidence/ -o html > capacity.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd); err != nil {
				return err
			}
			return o.run(cmd)
		},
	}
	o.evidence, o.output = addEvidenceFlags(app, cmd), addOutputFlag(cmd, report.Markdown, report.CSV, report.HTML)
	o.fleet = addFleetFlags(app, cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.change.Zone, "zone", "", "Look at this `ZONE` only")
	flags.StringVar(&o.nodePool, "node-pool", "", "Look at this node `POOL` only")
	flags.StringVar(&o.upgrade, "upgrade", "",
		"Ask whether there are enough IP addresses to upgrade this node `POOL`")
	flags.StringArrayVar(&o.scale, "scale", nil,
		"Ask whether a workload can grow, as `deploy/NAME=N` or sts/NAME=3x (repeatable)")
	flags.StringVar(&o.emit, "emit", "", "Print the new subnet or setting as code in this `FORMAT`: terraform")
	flags.BoolVar(&o.allNodes, "nodes", false, "List every node, not only those with the least room")
	flags.IntVar(&o.change.Pods, "add-pods", 0, "Ask whether `N` more pods can get IP addresses")
	flags.IntVar(&o.change.Nodes, "add-nodes", 0, "Ask whether `N` more nodes can get IP addresses")
	flags.StringVar(&o.change.InstanceType, "instance-type", "",
		"The `TYPE` of the added nodes (default: the most common type where they are added)")
	flags.IntVar(&o.change.PodsPerNode.Value, "pods-per-node", 0,
		"How many pods each added node runs (default: as many as the current nodes)")
	flags.StringArrayVar(&o.settings, "set", nil, "Ask whether a CNI setting fits, as `NAME=VALUE` (repeatable): "+
		strings.Join(capacity.SettingNames(all.Plugins), ", "))
	flags.StringVar(&o.addSubnet, "add-subnet", "", "Check a proposed pod subnet, given as a `CIDR|ID`")
	flags.BoolVar(&o.propose, "propose-subnet", false,
		"Find a free CIDR for a pod subnet, and print the commands that add it")
	return cmd
}

func (o *capacityOptions) complete(cmd *cobra.Command) (err error) {
	given := cmd.Flags().Changed
	o.change.PodsPerNode.Known = given("pods-per-node")
	switch asksSubnet := given("add-subnet") || o.propose; {
	case given("add-pods") && (o.change.Pods < 1 || o.change.Pods > mostPodsToAdd):
		return fmt.Errorf("pass --add-pods with a number from 1 to %d", mostPodsToAdd)
	case given("add-nodes") && (o.change.Nodes < 1 || o.change.Nodes > mostNodesToAdd):
		return fmt.Errorf("pass --add-nodes with a number from 1 to %d", mostNodesToAdd)
	case o.change.PodsPerNode.Value < 0 || o.change.PodsPerNode.Value > mostPodsToAdd:
		return fmt.Errorf("pass --pods-per-node with a number from 0 to %d", mostPodsToAdd)
	case !given("add-nodes") && (given("instance-type") || given("pods-per-node")):
		return errors.New("--instance-type and --pods-per-node describe added nodes: pass --add-nodes N too")
	case given("add-subnet") && o.propose:
		return errors.New("--add-subnet checks a CIDR and --propose-subnet finds one: pass only one of them")
	case asksSubnet && (given("add-nodes") || given("set")):
		return errors.New("--add-subnet and --propose-subnet size a subnet from the current nodes and --add-pods: " +
			"leave out --add-nodes and --set")
	}
	if o.change.Settings, err = capacity.ParseSettings(all.Plugins, o.settings); err != nil {
		return fmt.Errorf("--set: %w", err)
	}
	return o.completeQuestion(given)
}

func (o *capacityOptions) run(cmd *cobra.Command) error {
	if o.fleet.isAsked(cmd) {
		return o.runFleet(cmd)
	}
	cluster, network, err := o.read(cmd.Context(), o.evidence)
	if err != nil {
		return err
	}
	switch result := cluster.Result; {
	case o.emit != "":
		err = o.writeTerraform(result.WhatIf)
	case o.output.format.IsData():
		err = report.Data(o.Out, o.output.format, result)
	case o.output.format == report.HTML:
		err = o.evidence.writeHTML("Capacity", overview.Answer{Capacity: result}, network)
	case o.output.format == report.Markdown:
		err = report.CapacityMarkdown(o.Out, network.Snapshot, result)
	case o.output.format == report.CSV:
		err = report.CapacityCSV(o.Out, fleet.Join("", []fleet.Cluster[capacity.Report]{cluster}))
	default:
		err = report.Capacity(o.Out, o.terminal(), network.Snapshot, result, o.allNodes)
	}
	if err != nil || o.evidence.demo {
		return err
	}
	return exitFor(cluster.Outcome)
}

// read counts one cluster, and answers the question.
func (o *capacityOptions) read(
	ctx context.Context, flags *evidenceFlags,
) (cluster fleet.Cluster[capacity.Report], _ *cni.Network, _ error) {
	scalings, err := flags.scalings(o.scale)
	if err != nil {
		return cluster, nil, err
	}
	evidence, err := flags.load(ctx, snapshot.Ref{})
	if err != nil {
		return cluster, nil, err
	}
	network := all.Detect(evidence.Snapshot)
	model := capacity.New(network)
	if err := cmp.Or(model.CheckPodRanges(), model.Narrow(cmp.Or(o.upgrade, o.nodePool))); err != nil {
		return cluster, nil, err
	}
	result, err := model.Report(o.change.Zone)
	if err != nil {
		return cluster, nil, err
	}
	verdict, err := o.ask(model, scalings)
	if err != nil {
		return cluster, nil, err
	}
	result.SetWhatIf(verdict)
	flags.aim(network.Snapshot).capacity(result)
	return fleet.Cluster[capacity.Report]{
		Context: network.Snapshot.Source.Context, Result: result, Outcome: fleet.OfCapacity(result),
		Ranges:   model.CloudRanges(),
		Severity: -result.Total.PodsAtLeast,
	}, network, nil
}

func (o *capacityOptions) runFleet(cmd *cobra.Command) error {
	evidenceOf, err := o.evidence.forFleet()
	if err != nil {
		return err
	}
	return fleetCommand[capacity.Report]{
		kind: "FleetCapacity",
		read: func(ctx context.Context, app *app) (fleet.Cluster[capacity.Report], error) {
			cluster, _, err := o.read(ctx, evidenceOf(app))
			return cluster, err
		},
		unread: func(gap snapshot.Gap) *capacity.Report {
			return &capacity.Report{APIVersion: finding.APIVersion, Kind: "Capacity", Gaps: []snapshot.Gap{gap}}
		},
		write: func(f *fleet.Fleet[capacity.Report]) error {
			if o.output.format == report.CSV {
				return report.CapacityCSV(o.Out, f)
			}
			isWhatIf := o.addsOrSets() || o.upgrade != "" || len(o.scale) > 0
			return writeFleet(o.app, o.output.format, f, report.FleetCapacity(f, isWhatIf))
		},
	}.run(cmd, o.fleet)
}

// loadNetwork reads the whole cluster's evidence and detects its allocators.
func loadNetwork(cmd *cobra.Command, flags *evidenceFlags) (*cni.Network, error) {
	evidence, err := flags.load(cmd.Context(), snapshot.Ref{})
	if err != nil {
		return nil, err
	}
	return all.Detect(evidence.Snapshot), nil
}
