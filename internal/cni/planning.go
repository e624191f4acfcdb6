package cni

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Planning names the settings that `capacity --set` can try, for a CNI whose allocator is a Tuner.
type Planning struct {
	// Switches take true or false, and Numbers a whole number.
	Switches, Numbers []string
	// Owner completes "NAME is a setting of", for a cluster that the settings do not apply to.
	Owner string
}

// Assignments returns some settings as NAME=VALUE, by name.
func Assignments(settings snapshot.Settings) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, name+"="+settings[name])
	}
	return list
}

// Tuner is an allocator that can say what other settings would do.
type Tuner interface {
	// Tune counts some of its nodes again, under some of its own settings. It changes no evidence.
	// It returns nil if the CNI, as this cluster runs it, has no such settings.
	Tune(settings snapshot.Settings, nodes []*snapshot.Node) *Tuning
}

// Tuning is the effect of new settings, once the agents have restarted.
type Tuning struct {
	// Agent names what reads the settings. Settings are those that were asked for, and any that they need.
	Agent    string
	Settings snapshot.Settings
	// Counts are those of the nodes that the settings reach, by name.
	Counts map[string]Count
	// Pools are those whose free addresses the restart itself changes.
	Pools []*Pool
	Notes []string
	// Refusal says why the settings cannot work, however many addresses are free. LimitedBy goes with it.
	Refusal   string
	LimitedBy Limit
	// Apply puts the settings in force.
	Apply finding.Step
	// Terraform is the same as HCL, for a CNI that a cloud installs as an add-on.
	Terraform string
}

// TuneWarm returns the tuning for a CNI whose only setting is the least number of addresses that a node keeps ready.
func TuneWarm(a Allocator, settings snapshot.Settings, nodes []*snapshot.Node, apply finding.Step) *Tuning {
	tuning := &Tuning{Agent: a.Name(), Settings: settings, Counts: map[string]Count{}, Apply: apply}
	for _, value := range settings {
		warm, _ := strconv.Atoi(value) // The what-if has checked it.
		for _, node := range nodes {
			if count := a.Count(node); count.InCloudSubnets {
				count.Warm = KeepWarm(warm)
				tuning.Counts[node.Name] = count
			}
		}
	}
	return tuning
}

// RangeAdviser is an allocator that knows how to give its CNI a further subnet or pod range.
type RangeAdviser interface {
	RangeAdvice() RangeAdvice
}

// RangeAdvice is how a CNI, in the mode that this cluster runs, gets a further subnet or pod range.
type RangeAdvice struct {
	// Steps returns what to run, given the CNI's nodes in the zone. It is nil where the mode allows no further range.
	Steps func(cloud.NewSubnet, []*snapshot.Node) []finding.Step
	// Terraform, if set, returns the same as HCL.
	Terraform func(cloud.NewSubnet, []*snapshot.Node) string
	// Cloud is set where the range is a subnet of that cloud, and nil where it is the cluster's own.
	Cloud *cloud.Provider
	// ForPrefixes means that new nodes will take /28 blocks, whatever today's nodes do.
	ForPrefixes bool
}

// SubnetAdvice is the advice for a CNI that needs only the cloud's own commands to use a further subnet.
func SubnetAdvice(s *snapshot.Snapshot, provider *cloud.Provider) RangeAdvice {
	commands := provider.Commands
	if commands.CreateSubnet == nil || commands.UseSubnet == nil {
		return RangeAdvice{Cloud: provider}
	}
	advice := RangeAdvice{Cloud: provider, Terraform: CloudTerraform(s, provider)}
	advice.Steps = func(subnet cloud.NewSubnet, nodes []*snapshot.Node) []finding.Step {
		use := commands.UseSubnet(s, exampleNode(s, nodes), subnet)
		if subnet.ID != "" {
			return []finding.Step{use}
		}
		return append(commands.CreateSubnet(s, subnet), use)
	}
	return advice
}

func exampleNode(s *snapshot.Snapshot, nodes []*snapshot.Node) *snapshot.Node {
	return slices.Concat(nodes, s.Nodes, []*snapshot.Node{{}})[0]
}

// CloudTerraform returns a cloud's own HCL for a further subnet or range, or nil if it has none.
func CloudTerraform(s *snapshot.Snapshot, provider *cloud.Provider) func(cloud.NewSubnet, []*snapshot.Node) string {
	if provider.Commands.Terraform == nil {
		return nil
	}
	return func(subnet cloud.NewSubnet, nodes []*snapshot.Node) string {
		return provider.Commands.Terraform(s, exampleNode(s, nodes), subnet)
	}
}

// RiskFinder is an allocator with risks of its own, such as unwise settings.
type RiskFinder interface {
	// Risks judges the nodes that it serves or, where the evidence has no nodes, its manifests.
	Risks(nodes []*snapshot.Node, scarce []ScarcePool) []finding.Finding
}

// ScarcePool is a pool with few free addresses, whose nodes have no roomier one.
type ScarcePool struct {
	*Pool
	// Usable is its free addresses, with those in prefix reservations.
	Usable int
	// Demand is how many addresses the pods have or wait for, on each node that uses the pool.
	Demand map[*snapshot.Node]int
}

// NewRisk returns a confirmed risk with its summary.
func NewRisk(code finding.Code, variant string, subject finding.Subject, zone, summary string) finding.Finding {
	return finding.Finding{
		Code: code, Variant: variant, Subject: subject, Zone: zone, Confidence: finding.Confirmed, Summary: summary,
	}
}

// Risk returns a confirmed risk about the pool. The summary is the pool's name and then the formatted words.
func (p *Pool) Risk(code finding.Code, variant, format string, args ...any) finding.Finding {
	kinds := map[PoolKind]string{CloudSubnet: "Subnet", IPPool: "IPPool", ClusterRange: "ClusterRange"}
	subject := finding.About(kinds[p.Kind], "", p.ID)
	return NewRisk(code, variant, subject, p.Zone, p.Describe()+" "+fmt.Sprintf(format, args...))
}

// PrefixFloorBits is the smallest subnet that suits prefix delegation.
const PrefixFloorBits = 24

// TooSmallForPrefixes returns the risk of prefix delegation in a subnet below PrefixFloorBits.
func (p *Pool) TooSmallForPrefixes() finding.Finding {
	risk := p.Risk(finding.SubnetTooSmall, "below-24",
		"is too small for prefix delegation, which needs a /24 or larger.")
	risk.Add(finding.FromCloud, "it has only %s, and one IP address in use makes a whole block unavailable",
		text.Count(p.Blocks.Value, "usable /28 block"))
	risk.Advise(FindRange(p.Zone))
	return risk
}

// SaveCluster is the command that saves what every count needs.
const SaveCluster = "kubectl get nodes,pods,daemonsets -A -o yaml > cluster.yaml"

// FindRange returns the step that looks for a further pod subnet.
func FindRange(zone string) finding.Step {
	return finding.Plan("Find a free CIDR for another pod subnet, and get the commands that add it",
		CapacityCommand(" --propose-subnet", zone))
}

// CapacityCommand returns `podberth capacity` with some flags, for a zone or, with "", for the cluster.
func CapacityCommand(flags, zone string) string {
	if zone == "" {
		return "podberth capacity" + flags
	}
	return "podberth capacity" + flags + text.Command(" --zone %s", zone)
}
