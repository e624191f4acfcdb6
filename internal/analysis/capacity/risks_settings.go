package capacity

import (
	"fmt"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// A subnet is scarce with less than one part in scarcePart free.
	scarcePart = 4
	// leanWarmIP is the WARM_IP_TARGET that we advise. Less makes a burst of pods wait on EC2.
	leanWarmIP = 3

	// Above these, a manifest's warm targets are too large for any but a vast subnet.
	mostWarmENIs, mostWarmPrefixes, mostWarmIPs = 2, 3, 48
)

// subnetSizeRisks finds subnets that are too small for prefix delegation.
func (m *Model) subnetSizeRisks(users map[string][]*site) []finding.Finding {
	var risks []finding.Finding
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool, sites := m.pools[id], slices.DeleteFunc(slices.Clone(users[id]), func(st *site) bool { return !st.usesPrefixes() })
		if len(sites) == 0 || len(pool.CIDRs) == 0 {
			continue
		}
		if pool.CIDRs[0].Bits() > prefixFloorBits {
			risks = append(risks, belowFloor(pool))
			continue
		}
		delegable, largest := m.delegableFor(sites)
		needed, pods := 0, m.totalDemand()
		for _, st := range sites {
			needed += st.ENI.Config.Holding(st.ENI.Shape, st.demand()).Prefixes
		}
		// Replacing nodes needs room for a further quarter of them.
		var why string
		switch floor := floorBits(pods, true); {
		case pool != largest:
			continue
		case needed+needed/4 > delegable:
			why = fmt.Sprintf("today's pods need %s, which leaves too few of %d for new nodes", text.Count(needed, "prefix"), delegable)
		case (delegable+2)*eni.PrefixSize < 1<<(32-floor):
			why = fmt.Sprintf("a cluster of %d pods calls for /%d or larger", pods, floor)
		default:
			continue
		}
		risk := newRisk(finding.SubnetTooSmall, "for-cluster", poolSubject(pool), pool.Zone, "%s is too small for this cluster under prefix delegation.", pool.Describe())
		risk.Add(finding.FromState, "%s", why)
		risk.Steps = append(risk.Steps, proposeStep(pool.Zone))
		risks = append(risks, risk)
	}
	return risks
}

// delegableFor returns the delegable blocks of all subnets that some nodes use, and the largest of those subnets.
func (m *Model) delegableFor(sites []*site) (blocks int, largest *cni.Pool) {
	var ids []string
	for _, st := range sites {
		ids = append(ids, m.poolsOf(st)...)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		pool := m.pools[id]
		if blocks += pool.Blocks.Value; largest == nil || pool.Blocks.Value > largest.Blocks.Value {
			largest = pool
		}
	}
	return blocks, largest
}

func belowFloor(pool *cni.Pool) finding.Finding {
	risk := newRisk(finding.SubnetTooSmall, "below-24", poolSubject(pool), pool.Zone, "%s is smaller than /24, too small for prefix delegation.", pool.Describe())
	risk.Add(finding.FromCloud, "it has %s, and any single address spoils one", text.Count(pool.Blocks.Value, "delegable /28 block"))
	risk.Steps = append(risk.Steps, proposeStep(pool.Zone))
	return risk
}

// maxPodsRisks finds nodes on which the scheduler may place more pods than they have addresses for.
func (m *Model) maxPodsRisks() []finding.Finding {
	var risks []finding.Finding
	for _, st := range m.sites {
		hostNetwork := max(eni.HostNetworkPods, st.hostNetwork)
		if st.LimitedBy == cni.LimitNodeRange && st.InUse.Known {
			// Only on EKS can two such pods be taken for granted. Each slot too many strands a pod without an address.
			hostNetwork = st.hostNetwork
		}
		safe := st.Limit.Value + hostNetwork
		isOwnLimit := st.LimitedBy == cni.LimitENISlots || st.LimitedBy == cni.LimitNodeRange && st.Limit.Value > 0
		if !st.Limit.Known || !isOwnLimit || st.node.MaxPods() <= safe || isGatedByResource(st.node) || st.ENI != nil && !m.knowsMode(st) {
			continue
		}
		risk := newRisk(finding.MaxPodsAboveLimit, string(st.LimitedBy), st.node.Subject(), st.node.Zone(),
			"max-pods is %d, but the node has addresses for %s.", st.node.MaxPods(), text.Count(st.Limit.Value, "pod"))
		risk.Add(finding.FromState, "its limit is set by its %s, under %s", Describe(st.LimitedBy), st.Mode)
		risk.Steps = append(risk.Steps, finding.Cloud(
			fmt.Sprintf("Set the kubelet's maxPods to %d in the node group, which allows for %d host-network pods; this lists each node's limit", safe, hostNetwork),
			capacityCommand(" --nodes", st.node.Zone()), "takes effect as nodes are replaced"))
		if st.hasShape() && !st.usesPrefixes() && st.ENI.Shape.SupportsPrefixes {
			risk.Steps = append(risk.Steps, finding.Read("Or see whether the subnets can take prefix delegation", "podberth capacity --set ENABLE_PREFIX_DELEGATION=true"))
		}
		risks = append(risks, risk)
	}
	return risks
}

// knowsMode is false when neither aws-node nor the interfaces tell whether a node uses prefixes.
func (m *Model) knowsMode(st *site) bool { return m.awsNodes.Exist() || st.Held.Known }

// isGatedByResource reports a node on which the scheduler itself stops at the address limit. Branch interfaces gate only their own pods.
func isGatedByResource(node *snapshot.Node) bool {
	for name := range node.Capacity {
		if name != cni.BranchENI && hasAddressResource(snapshot.Resources{name: 0}) {
			return true
		}
	}
	return false
}

func (m *Model) warmPoolRisks(users map[string][]*site) []finding.Finding {
	var risks []finding.Finding
	if i := slices.IndexFunc(m.sites, func(st *site) bool { return st.ENI != nil && st.ENI.Config.CapsPool() }); i >= 0 {
		risks = append(risks, capsPool(m.agentSubject(m.sites[i].node), m.sites[i].ENI.Config))
	}
	for _, id := range slices.Sorted(maps.Keys(users)) {
		pool := m.pools[id]
		if free := m.usable(pool); !free.Known || free.Value*scarcePart >= pool.Size.Value || !m.isRoomiest(pool, users[id]) {
			continue
		}
		warm, saved := 0, 0
		for _, st := range users[id] {
			if st.hasShape() && st.usage().AddressesWarm.Known && st.runsAWSNode() && m.awsNodes.Pod(st.node) != nil {
				lean := st.ENI.Config
				lean.WarmIP, lean.MinimumIP = leanWarmIP, 0
				// What a node holds beyond its present targets is left by churn, and other targets would not return it.
				held := min(st.Held.Value, st.ENI.Config.Holding(st.ENI.Shape, st.demand()).Addresses)
				warm += st.usage().AddressesWarm.Value
				saved += max(0, held-lean.Holding(st.ENI.Shape, st.demand()).Addresses)
			}
		}
		if saved*lowPart < pool.Size.Value {
			continue
		}
		risk := newRisk(finding.WarmPoolUnwise, "hoards", poolSubject(pool), pool.Zone,
			"Nodes keep %d addresses of %s warm, while %s are free.", warm, pool.Describe(), m.usable(pool))
		risk.Add(finding.FromCloud, "WARM_IP_TARGET=%d would return about %d of them", leanWarmIP, saved)
		risk.Steps = leanSteps()
		risks = append(risks, risk)
	}
	return risks
}

func (m *Model) agentSubject(node *snapshot.Node) finding.Subject {
	if daemonSet := m.awsNodes.DaemonSet(node); daemonSet != nil {
		return daemonSet.Subject()
	}
	return finding.About(string(snapshot.KindDaemonSet), "kube-system", string(snapshot.AWSNode))
}

func capsPool(subject finding.Subject, config eni.Config) finding.Finding {
	risk := newRisk(finding.WarmPoolUnwise, "caps-pool", subject, "", "MINIMUM_IP_TARGET is set without WARM_IP_TARGET, so a node's pool never grows past it.")
	risk.Add(finding.FromState, "aws-node has MINIMUM_IP_TARGET=%d", config.MinimumIP)
	risk.Steps = append(risk.Steps, setEnv("Let the pool grow", fmt.Sprintf("WARM_IP_TARGET=%d", leanWarmIP)))
	return risk
}

func leanSteps() []finding.Step {
	warm, minimum := fmt.Sprintf("WARM_IP_TARGET=%d", leanWarmIP), fmt.Sprintf("MINIMUM_IP_TARGET=%d", leanWarmIP)
	return []finding.Step{
		finding.Read("See what leaner targets would return", text.Command("podberth capacity --set %s --set %s", warm, minimum)),
		setEnv("Set them; nodes then call EC2 more often", warm, minimum),
	}
}

func setEnv(what string, assignments ...string) finding.Step {
	return finding.Cluster(what, "kubectl -n kube-system set env daemonset/aws-node -c aws-node "+text.Words(assignments),
		"restarts aws-node on every node; running pods keep their addresses")
}

// manifestRisks judges aws-node's settings alone, for evidence that has no nodes.
func (m *Model) manifestRisks() []finding.Finding {
	if len(m.snapshot.Nodes) > 0 {
		return nil
	}
	var risks []finding.Finding
	for _, daemonSet := range m.snapshot.WorkloadsOfRole(snapshot.AWSNode) {
		if daemonSet.Component.Settings.IsOn("ENABLE_IPv6") {
			continue
		}
		config := eni.ParseConfig(daemonSet.Component.Settings)
		risks = append(risks, manifestWarmRisks(daemonSet.Subject(), config)...)
		risks = append(risks, manifestMaxPodsRisks(daemonSet.Subject(), config)...)
		for _, pool := range m.likelyPodSubnets() {
			if config.Prefixes && pool.CIDRs[0].Bits() > prefixFloorBits {
				risk := belowFloor(pool)
				risk.Confidence = finding.Likely
				risks = append(risks, risk)
			}
		}
	}
	return risks
}

func manifestWarmRisks(subject finding.Subject, config eni.Config) []finding.Finding {
	var excess string
	switch {
	case config.CapsPool():
		return []finding.Finding{capsPool(subject, config)}
	case lacksPrefixTarget(config):
		risk := newRisk(finding.WarmPoolUnwise, "no-target", subject, "", "Prefix delegation is on with no warm target, and aws-node refuses to start that way.")
		risk.Add(finding.FromState, "none of WARM_PREFIX_TARGET, WARM_IP_TARGET and MINIMUM_IP_TARGET is above 0")
		risk.Steps = append(risk.Steps, setEnv("Keep one prefix warm", "WARM_PREFIX_TARGET=1"))
		return []finding.Finding{risk}
	case config.WarmIP > mostWarmIPs:
		excess = fmt.Sprintf("WARM_IP_TARGET=%d", config.WarmIP)
	case !config.HasIPTargets() && config.Prefixes && config.WarmPrefix > mostWarmPrefixes:
		excess = fmt.Sprintf("WARM_PREFIX_TARGET=%d", config.WarmPrefix)
	case !config.HasIPTargets() && !config.Prefixes && config.WarmENI > mostWarmENIs:
		excess = fmt.Sprintf("WARM_ENI_TARGET=%d", config.WarmENI)
	default:
		return nil
	}
	risk := newRisk(finding.WarmPoolUnwise, "large-target", subject, "", "%s makes each node hold many addresses that no pod uses.", excess)
	risk.Confidence, risk.Steps = finding.Likely, leanSteps()
	risk.Add(finding.FromState, "aws-node has %s; with no nodes in the evidence, whether the subnets can afford that is not known", excess)
	return []finding.Finding{risk}
}

func lacksPrefixTarget(config eni.Config) bool {
	return config.Prefixes && config.WarmPrefix == 0 && !config.HasIPTargets()
}

func manifestMaxPodsRisks(subject finding.Subject, config eni.Config) []finding.Finding {
	example, _ := eni.Shape(&snapshot.Snapshot{}, "m5.large")
	limit := config.AddressLimit(example)
	if limit+eni.HostNetworkPods >= eni.DefaultMaxPods(example) {
		return nil
	}
	risk := newRisk(finding.MaxPodsAboveLimit, "default-max-pods", subject, "", "These settings take interfaces away from pods, and the default max-pods does not allow for that.")
	risk.Confidence = finding.Likely
	risk.Add(finding.FromState, "an %s would have addresses for %d pods, and a default max-pods of %d", example.Name, limit, eni.DefaultMaxPods(example))
	risk.Steps = append(risk.Steps, finding.Read("Add the nodes to the evidence, so that their own max-pods is checked", "kubectl get nodes -o yaml > nodes.yaml"))
	return []finding.Finding{risk}
}

// likelyPodSubnets returns the subnets that are named or tagged for pods or, failing that, all that could be.
func (m *Model) likelyPodSubnets() []*cni.Pool {
	var named, possible []*cni.Pool
	for _, subnet := range m.snapshot.Cloud.Subnets {
		pool := m.pools[subnet.ID]
		isNamed := slices.ContainsFunc(m.snapshot.ENIConfigs, func(c *snapshot.ENIConfig) bool { return c.Subnet == subnet.ID })
		switch role, tagged := subnet.Tags[cniRoleTag]; {
		case pool == nil || role == "0":
		case isNamed || tagged:
			named = append(named, pool)
		case m.otherPurpose(subnet) == "":
			possible = append(possible, pool)
		}
	}
	if len(named) > 0 {
		return named
	}
	return possible
}
