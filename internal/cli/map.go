package cli

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/report"
)

type mapOptions struct {
	*app
	evidence *evidenceFlags
	output   *outputFlag
	block    string
}

func newMapCommand(app *app) *cobra.Command {
	o := &mapOptions{app: app}
	cmd := &cobra.Command{
		Use:   "map [SUBNET]",
		Short: "Show what uses each /28 block of a subnet",
		Long: `Show each /28 block of an AWS subnet: how many of its IP addresses are used, and by what.
Prefix delegation needs blocks that are completely free, so this also lists the owners
that keep the most blocks from being free.

SUBNET is an ID, a name or a CIDR. Without it, every subnet that the cluster uses is shown.`,
		Example: `  podberth map
  podberth map subnet-0436f2e3
  podberth map --block 10.143.0.48/28
  podberth map -f evidence/ -o html > map.html`,
		Args: cobra.MaximumNArgs(1),
		RunE: o.run,
	}
	o.evidence, o.output = addEvidenceFlags(app, cmd), addOutputFlag(cmd, report.HTML)
	cmd.Flags().StringVar(&o.block, "block", "",
		"List each IP address in the block at this `CIDR` or IP address, with its ENI, owner and pod")
	return cmd
}

func (o *mapOptions) run(cmd *cobra.Command, args []string) error {
	var only netip.Prefix
	if cmd.Flags().Changed("block") {
		if _, err := netip.ParseAddr(o.block); err == nil && !strings.Contains(o.block, ":") {
			o.block += "/32"
		}
		var err error
		if only, err = blocks.ParseCIDR(o.block); err != nil {
			return fmt.Errorf("--block: %w", err)
		}
	}
	network, err := loadNetwork(cmd, o.evidence)
	if err != nil {
		return err
	}
	s, model := network.Snapshot, capacity.New(network)
	accounts, err := model.Accounts(strings.Join(args, ""), only)
	if err != nil {
		return err
	}
	result := &report.SubnetMap{
		APIVersion: finding.APIVersion, Kind: "SubnetMap", ObservedAt: s.ObservedAt,
		Gaps: o.evidence.aim(s).gaps(model.MapGaps()),
	}
	if o.output.format == report.HTML {
		return o.evidence.writeHTML("Subnet map", overview.Answer{Subnets: accounts}, network)
	}
	for _, account := range accounts {
		result.Subnets = append(result.Subnets, blocks.Draw(s, account, only))
	}
	if o.output.format.IsData() {
		return report.Data(o.Out, o.output.format, result)
	}
	return report.Map(o.Out, o.terminal(), s, result)
}
