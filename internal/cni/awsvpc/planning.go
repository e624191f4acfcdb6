package awsvpc

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cloud/aws"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	prefixSetting     = "ENABLE_PREFIX_DELEGATION"
	warmENISetting    = "WARM_ENI_TARGET"
	warmPrefixSetting = "WARM_PREFIX_TARGET"
)

var planning = cni.Planning{
	Switches: []string{prefixSetting},
	Numbers:  []string{warmENISetting, warmPrefixSetting, "WARM_IP_TARGET", "MINIMUM_IP_TARGET"},
	Owner: "the AWS VPC CNI, but the cluster data shows no aws-node on any node. " +
		"If the cluster runs it, run this and pass the file with -f:\n" + cni.SaveCluster,
}

// Tune implements cni.Tuner. The settings do not reach Windows, Auto Mode or IPv6 nodes.
func (a *allocator) Tune(settings snapshot.Settings, nodes []*snapshot.Node) *cni.Tuning {
	if !a.agents.Exist() {
		return nil
	}
	tuning := &cni.Tuning{Agent: "aws-node", Settings: settings, Counts: map[string]cni.Count{}}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *snapshot.Node) bool { return !a.state(node).isTunable() })
	if len(nodes) == 0 {
		return tuning
	}
	checkTargets(tuning, eni.ParseConfig(overridden(a.state(nodes[0]).settings, settings)))
	restarted := *a
	if settings.IsOn(prefixSetting) {
		tuning.Pools = restarted.returnUnusedSingles(nodes)
		a.checkNitro(tuning, nodes)
	}
	for _, node := range nodes {
		tuning.Counts[node.Name] = restarted.newState(node, tuning.Settings).count()
	}
	tuning.Apply = setEnv(
		"Apply the setting. Also set it in the EKS add-on or Helm chart, which would otherwise undo it",
		text.Words(cni.Assignments(tuning.Settings)))
	tuning.Terraform = aws.AddOnValues(a.snapshot, tuning.Settings)
	return tuning
}

// overridden returns some settings with others laid over them.
func overridden(settings, overrides snapshot.Settings) snapshot.Settings {
	if len(overrides) == 0 {
		return settings
	}
	merged := snapshot.Settings{}
	maps.Copy(merged, settings)
	maps.Copy(merged, overrides)
	return merged
}

// checkTargets supplies the warm target that prefix delegation needs, and names the targets that ipamd would ignore.
func checkTargets(tuning *cni.Tuning, config eni.Config) {
	notef := func(format string, args ...any) { tuning.Notes = append(tuning.Notes, fmt.Sprintf(format, args...)) }
	if config.LacksPrefixTarget() {
		if tuning.Settings[warmPrefixSetting] != "" {
			tuning.Refusal = "aws-node refuses to start with prefix delegation and no warm target above 0."
			tuning.LimitedBy = cni.LimitWarmTargets
			return
		}
		tuning.Settings[warmPrefixSetting] = "1"
		notef("This also assumes WARM_PREFIX_TARGET=1, because aws-node refuses to start with prefix delegation and " +
			"no warm target.")
	}
	for _, name := range []string{warmENISetting, warmPrefixSetting} {
		switch {
		case tuning.Settings[name] == "":
		case config.HasIPTargets():
			notef("%s has no effect while WARM_IP_TARGET or MINIMUM_IP_TARGET is above 0.", name)
		case name == warmPrefixSetting && !config.Prefixes:
			notef("%s has no effect without prefix delegation.", name)
		case name == warmENISetting && config.Prefixes:
			notef("%s has no effect on nodes that use prefixes.", name)
		}
	}
}

// checkNitro names the nodes whose instance type cannot have prefixes.
func (a *allocator) checkNitro(tuning *cni.Tuning, nodes []*snapshot.Node) {
	var types []string
	for _, node := range nodes {
		if n := a.state(node); n.hasShape() && !n.shape.SupportsPrefixes {
			types = append(types, node.InstanceType())
		}
	}
	switch listed := text.List(slices.Compact(slices.Sorted(slices.Values(types))), 3); {
	case len(types) == 0 || tuning.Refusal != "":
	case len(types) == len(nodes):
		tuning.Refusal = "No node would use prefixes. " +
			"They need a Nitro or bare metal instance type, and the nodes are " + listed + "."
		tuning.LimitedBy = cni.LimitENISlots
	default:
		tuning.Notes = append(tuning.Notes, text.Count(len(types), "node")+" of type "+listed+
			" cannot use prefixes, and would keep using single IP addresses.")
	}
}

// returnUnusedSingles does what ipamd does when it starts in prefix mode. It returns the subnets that gain addresses.
func (a *allocator) returnUnusedSingles(nodes []*snapshot.Node) (pools []*cni.Pool) {
	s, returned := a.snapshot, map[string]int{}
	a.shrunk = map[*snapshot.Interface]*snapshot.Interface{}
	for _, node := range nodes {
		if n := a.state(node); !n.canSwitchToPrefixes() || !n.inUse.Known {
			continue
		}
		for _, attached := range s.InterfacesOf(node) {
			after := *attached
			after.Secondaries = slices.DeleteFunc(slices.Clone(attached.Secondaries), func(address netip.Addr) bool {
				return !slices.ContainsFunc(s.PodsOn(node.Name), func(pod *snapshot.Pod) bool {
					return pod.HoldsAddress() && slices.Contains(pod.IPs, address)
				})
			})
			a.shrunk[attached] = &after
			returned[attached.Subnet] += len(attached.Secondaries) - len(after.Secondaries)
		}
	}
	for _, pool := range a.subnets.Pools(slices.Collect(maps.Keys(returned))) {
		after := *pool.Map.Subnet
		after.Available += returned[pool.ID]
		pools = append(pools, a.subnets.NewPool(&after, a.afterReturns(s.InterfacesIn(pool.ID))))
	}
	return pools
}

// afterReturns returns some ENIs without the addresses that they give back in a what-if.
func (a *allocator) afterReturns(enis []*snapshot.Interface) []*snapshot.Interface {
	enis = slices.Clone(enis)
	for i, attached := range enis {
		enis[i] = cmp.Or(a.shrunk[attached], attached)
	}
	return enis
}
