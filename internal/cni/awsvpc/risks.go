package awsvpc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// leanWarmIP is the WARM_IP_TARGET that we advise. Less makes a burst of pods wait on EC2.
	leanWarmIP = 3
	// Leaner targets are worth advising if they return one part in hoardedPart of a subnet.
	hoardedPart = 10
	// Above these, a manifest's warm targets are too large for any but a vast subnet.
	mostWarmENIs, mostWarmPrefixes, mostWarmIPs = 2, 3, 48
)

var (
	letPoolGrow = setEnv("Let nodes take more IP addresses when they need them",
		fmt.Sprintf("WARM_IP_TARGET=%d", leanWarmIP))
	leanTargets = fmt.Sprintf("WARM_IP_TARGET=%d MINIMUM_IP_TARGET=%[1]d", leanWarmIP)
)

// Risks implements cni.RiskFinder.
func (a *allocator) Risks(nodes []*snapshot.Node, scarce []cni.ScarcePool) []finding.Finding {
	if len(a.snapshot.Nodes) == 0 {
		return a.manifestRisks()
	}
	var risks []finding.Finding
	isCapped := func(node *snapshot.Node) bool { return a.state(node).isTunable() && a.state(node).config.CapsPool() }
	if i := slices.IndexFunc(nodes, isCapped); i >= 0 {
		subject := finding.About(string(snapshot.KindDaemonSet), "kube-system", string(Agent))
		if daemonSet := a.agents.DaemonSet(nodes[i]); daemonSet != nil {
			subject = daemonSet.Subject()
		}
		risks = append(risks, capsPool(subject, a.state(nodes[i]).config))
	}
	for _, pool := range scarce {
		if warm, surplus := a.hoarded(nodes, pool); surplus*hoardedPart >= pool.Size.Value {
			risk := cni.NewRisk(finding.WarmPoolUnwise, "hoards", finding.About("Subnet", "", pool.ID), pool.Zone,
				fmt.Sprintf("Nodes hold %d unused (warm) IP addresses of %s, and %d are free.",
					warm, pool.Describe(), pool.Usable))
			risk.Add(finding.FromCloud, "WARM_IP_TARGET=%d would release about %d of them", leanWarmIP, surplus)
			risk.Steps = leanSteps()
			risks = append(risks, risk)
		}
	}
	return risks
}

// hoarded returns how many unused addresses a pool's nodes hold, and how many of those lean targets would return.
func (a *allocator) hoarded(nodes []*snapshot.Node, pool cni.ScarcePool) (warm, surplus int) {
	for _, node := range nodes {
		n := a.state(node)
		demand, usesPool := pool.Demand[node]
		if !usesPool || !n.hasShape() || !n.interfacesKnown || !n.inUse.Known || !n.hasAgentPod() {
			continue
		}
		lean := n.config
		lean.WarmIP, lean.MinimumIP = leanWarmIP, 0
		// What a node holds beyond its present targets is left by churn, and other targets would not return it.
		held := min(n.held, n.config.Holding(n.shape, demand).Addresses)
		warm += max(0, n.held-n.inUse.Value)
		surplus += max(0, held-lean.Holding(n.shape, demand).Addresses)
	}
	return warm, surplus
}

func capsPool(subject finding.Subject, config eni.Config) finding.Finding {
	risk := cni.NewRisk(finding.WarmPoolUnwise, "caps-pool", subject, "",
		"MINIMUM_IP_TARGET is set without WARM_IP_TARGET, so a node never gets more IP addresses than that minimum.")
	risk.Add(finding.FromState, "aws-node has MINIMUM_IP_TARGET=%d", config.MinimumIP)
	risk.Advise(letPoolGrow)
	return risk
}

func leanSteps() []finding.Step {
	return []finding.Step{
		finding.Plan("See how many IP addresses lower warm targets would release",
			"podberth capacity --set "+strings.ReplaceAll(leanTargets, " ", " --set ")),
		setEnv("Set the lower targets. Nodes then call EC2 more often", leanTargets),
	}
}

// manifestRisks judges aws-node's settings alone, for evidence that has no nodes.
func (a *allocator) manifestRisks() []finding.Finding {
	var risks []finding.Finding
	for _, daemonSet := range a.snapshot.WorkloadsOfRole(Agent) {
		if daemonSet.Component.Settings.IsOn("ENABLE_IPv6") {
			continue
		}
		config := eni.ParseConfig(daemonSet.Component.Settings)
		risks = append(risks, manifestWarmRisks(daemonSet.Subject(), config)...)
		risks = append(risks, manifestMaxPodsRisks(daemonSet.Subject(), config)...)
		for _, pool := range a.likelyPodSubnets() {
			if config.Prefixes && pool.CIDRs[0].Bits() > cni.PrefixFloorBits {
				risk := pool.TooSmallForPrefixes()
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
	case config.LacksPrefixTarget():
		risk := cni.NewRisk(finding.WarmPoolUnwise, "no-target", subject, "",
			"Prefix delegation is on with no warm target, so aws-node will refuse to start.")
		risk.Add(finding.FromState, "none of WARM_PREFIX_TARGET, WARM_IP_TARGET and MINIMUM_IP_TARGET is above 0")
		risk.Advise(setEnv("Keep one prefix warm", "WARM_PREFIX_TARGET=1"))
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
	risk := cni.NewRisk(finding.WarmPoolUnwise, "large-target", subject, "",
		excess+" makes each node hold many IP addresses that no pod uses.")
	risk.Confidence, risk.Steps = finding.Likely, leanSteps()
	risk.Add(finding.FromState,
		"aws-node has %s. No nodes were read, so it is not known whether the subnets have room for that", excess)
	return []finding.Finding{risk}
}

func manifestMaxPodsRisks(subject finding.Subject, config eni.Config) []finding.Finding {
	example, _ := eni.Shape(&snapshot.Snapshot{}, "m5.large")
	limit, maxPods := config.AddressLimit(example), eni.DefaultMaxPods(example)
	if limit+eni.HostNetworkPods >= maxPods {
		return nil
	}
	risk := cni.NewRisk(finding.MaxPodsAboveLimit, "default-max-pods", subject, "",
		"These settings leave fewer ENIs for pods, so the default max-pods is too high.")
	risk.Confidence = finding.Likely
	risk.Add(finding.FromState, "an %s would have IP addresses for %d pods, and a default max-pods of %d",
		example.Name, limit, maxPods)
	risk.Advise(
		finding.Read("Save the nodes and pass them with -f, so that their real max-pods is checked",
			"kubectl get nodes -o yaml > nodes.yaml"))
	return []finding.Finding{risk}
}

// likelyPodSubnets returns the subnets that are named or tagged for pods or, failing that, all that could be.
func (a *allocator) likelyPodSubnets() []*cni.Pool {
	var named, possible []string
	for _, subnet := range a.snapshot.Cloud.Subnets {
		namesIt := func(config *snapshot.ENIConfig) bool { return config.Subnet == subnet.ID }
		switch role, tagged := subnet.Tags[subnetRoleTag]; {
		case role == "0":
		case tagged || slices.ContainsFunc(a.snapshot.ENIConfigs, namesIt):
			named = append(named, subnet.ID)
		case aws.Provider.Subnets.OtherPurpose(a.snapshot, subnet) == "":
			possible = append(possible, subnet.ID)
		}
	}
	if pools := a.subnets.Pools(named); len(pools) > 0 {
		return pools
	}
	return a.subnets.Pools(possible)
}
