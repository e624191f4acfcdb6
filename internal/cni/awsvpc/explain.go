package awsvpc

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// coolingTime is twice the 30 s for which a released address cannot be assigned.
	coolingTime = time.Minute
	// deletedUnseen allows for the cooling addresses of a few pods that are no longer in the API.
	deletedUnseen = 3
)

// nodeCheck is the checks of one node.
type nodeCheck struct {
	*nodeState
	*cni.Evaluation
}

func (a *allocator) Rules() []*cni.Rule {
	settings := cni.NewRule("settings", func(c *cni.Evaluation) { nodeCheck{a.state(c.Node), c}.checkSettings() })
	space := cni.NewRule("subnet", a.forIPv4(nodeCheck.checkSubnet), settings)
	limit := cni.NewRule("ENI limit", a.forIPv4(nodeCheck.checkLimit), space)
	limitError := cni.Fallback("ENI limit error", a.forIPv4(nodeCheck.checkLimitError), limit)
	usedUp := cni.NewRule("used up", a.forIPv4(nodeCheck.checkUsedUp), limitError)
	notOffered := cni.Fallback("not offered", a.forIPv4(nodeCheck.checkNotOffered), usedUp)
	datastore := cni.Fallback("datastore", a.forIPv4(nodeCheck.checkDatastore), notOffered)
	cordon := cni.Fallback("cordon", a.forIPv4(nodeCheck.checkCordon), datastore)
	return []*cni.Rule{cni.Fallback("unseen errors", a.forIPv4(nodeCheck.noteUnseenErrors), cordon)}
}

// forIPv4 skips a check on IPv6 nodes, which never run short. Each cause that it finds cites the pods' error.
func (a *allocator) forIPv4(check func(nodeCheck)) func(*cni.Evaluation) {
	return func(c *cni.Evaluation) {
		if q := (nodeCheck{a.state(c.Node), c}); !q.ipv6 {
			check(q)
			q.citePodError()
		}
	}
}

func (q nodeCheck) citePodError() {
	for _, f := range q.Causes {
		q.Cite(f, notAssigned)
	}
}

func (q nodeCheck) checkSubnet() {
	if q.checkPodSubnet() {
		q.checkSpace()
	}
	for _, f := range q.Causes {
		// With custom networking, ipamd exits when it cannot fill its pool at start.
		f.ExplainsAgentIf(q.config.CustomNetworking)
	}
}

func (q nodeCheck) noteUnseenErrors() {
	if q.IsHarmed() {
		q.Unsure(cni.CloudAPI, "EC2 errors appear only in ipamd.log on the node")
	}
}

// onlyBranchesWait reports that every stuck pod wants an interface of its own, and so nothing of ipamd's pool.
func (q nodeCheck) onlyBranchesWait() bool {
	return len(q.Stuck) > 0 && !slices.ContainsFunc(q.Stuck, func(pod *snapshot.Pod) bool { return pod.Requests[cni.BranchENI] == 0 })
}

// isUsedUp reports that pods have every address that the node holds.
func (q nodeCheck) isUsedUp() bool { return q.interfacesKnown && q.inUse.AtLeast(cni.Known(q.held)) }

// unaccounted returns how many of the node's addresses neither a pod nor the cooling period explains.
func (q nodeCheck) unaccounted() int {
	if !q.interfacesKnown || !q.inUse.Known {
		return 0
	}
	cooling := deletedUnseen
	for _, pod := range q.Snapshot.PodsOn(q.Node.Name) {
		if pod.IsTerminal() && q.Snapshot.Age(pod.Ready().Since) < coolingTime {
			cooling++
		}
	}
	return max(0, q.held-q.inUse.Value-cooling)
}

// isStarved reports a node that has no address for a pod that waits, or none for any pod.
func (q nodeCheck) isStarved() bool {
	switch {
	case q.IsHarmed() && q.HasMessage(noSpace):
		return true
	case q.onlyBranchesWait():
		return q.PastGrace
	case q.Waits():
		return q.isUsedUp() || q.seemsUsedUp()
	}
	// Auto Mode takes addresses only when pods come.
	isEmpty := q.interfacesKnown && q.held == 0 && q.inUse.Value == 0 && !isAutoMode(q.Node)
	takesPods := q.IsSettled() && !q.Node.Unschedulable
	return isEmpty && (q.Unnetworked || takesPods)
}

// seemsUsedUp reports a long wait that nothing but an empty pool accounts for.
func (q nodeCheck) seemsUsedUp() bool {
	_, hasError := q.SandboxError()
	nothingSaysOtherwise := !hasError && !q.interfacesKnown
	return q.PastGrace && q.unaccounted() == 0 && (q.HasMessage(noAddress) || nothingSaysOtherwise)
}

// hasNoSlot reports a node that can attach no more ENIs, and has no room on those that it has.
func (q nodeCheck) hasNoSlot() bool { return q.spare() == cni.Known(0) && len(q.openSlots) == 0 }

func (q nodeCheck) checkSettings() {
	lacksPrefixes := q.ipv6 && !q.settings.IsOn("ENABLE_PREFIX_DELEGATION")
	switch {
	case q.IsHarmed() && q.HasMessage(badSettings), q.Agent.IsDown() && lacksPrefixes:
		f := q.Fail(cni.Configuration, finding.CNIConfigInvalid, "rejected-settings", q.Subject(),
			"aws-node refuses to start, because its settings are invalid.")
		f.Add(finding.FromState, "aws-node runs with %s", q.mode())
		q.Cite(f, badSettings)
		f.Advise(finding.Read("See the settings, then correct them. "+
			"IPv6 needs prefix delegation, and prefix delegation needs a warm target",
			"kubectl -n kube-system set env daemonset/aws-node -c aws-node --list"))
		f.Explains |= cni.AgentDown
	case q.onlyBranchesWait() && q.HasMessage(badGroup):
		f := q.Fail(cni.Configuration, finding.CNIConfigInvalid, "security-group", q.Subject(), "EC2 rejects a security group that the pods' SecurityGroupPolicy names.")
		q.Cite(f, badGroup)
		f.Advise(finding.Read("See the policy, correct its security group IDs, then recreate the pods",
			text.Command("kubectl -n %s get securitygrouppolicies -o yaml", q.Stuck[0].NamespaceInCommand())))
	case q.IsHarmed() && q.HasMessage(notAnnotated):
		f := q.Fail(cni.Configuration, finding.CNIConfigInvalid, "annotation-refused", q.Subject(),
			"The pod has a branch ENI, but the API server refuses the annotation that tells the CNI about it.")
		q.Cite(f, notAnnotated)
		f.Advise(finding.Read("Find the webhook that changes or denies pod updates, and limit it to pod creation",
			"kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o yaml"))
	case q.lacksWindowsIPAM():
		q.failWindowsIPAM()
	case q.config.CapsPool() && q.Waits() && q.inUse.AtLeast(cni.Known(max(q.ceiling(), q.held))) && !q.inUse.AtLeast(q.limit()):
		f := q.Fail(cni.Configuration, finding.CNIConfigInvalid, "pool-capped", q.Subject(),
			"MINIMUM_IP_TARGET is set without WARM_IP_TARGET, so the node never takes more than %d IP addresses.",
			q.ceiling())
		f.Add(finding.FromState, "aws-node has MINIMUM_IP_TARGET=%d, and %s pods have an IP address",
			q.config.MinimumIP, q.inUse)
		f.Advise(letPoolGrow)
	}
	if q.ipv6 {
		q.Pass(cni.NodeLimit, "an IPv6 prefix has room for any number of pods")
	} else {
		q.citePodError()
	}
}

// lacksWindowsIPAM reports a Windows node on which pods wait. The controller takes an absent setting as off.
func (q nodeCheck) lacksWindowsIPAM() bool {
	setting := q.Snapshot.ConfigMap("amazon-vpc-cni")["enable-windows-ipam"]
	seemsOff := setting == "" && q.offersNoAddress() && (q.PastGrace || q.HasMessage(noWindowsAddress))
	return q.Node.IsWindows() && q.Waits() && (setting == "false" || seemsOff)
}

func (q nodeCheck) failWindowsIPAM() {
	f := q.Fail(cni.Configuration, finding.CNIConfigInvalid, "windows-ipam-off", q.Subject(),
		"IP address management (IPAM) for Windows nodes is turned off.")
	if q.Snapshot.ConfigMap("amazon-vpc-cni")["enable-windows-ipam"] == "false" {
		f.Add(finding.FromState, "ConfigMap amazon-vpc-cni has enable-windows-ipam: false")
	} else {
		f.Confidence = finding.Likely
		f.Add(finding.FromState, "%s offers no %s, and no enable-windows-ipam setting was found", q.NodeName(),
			windowsAddress)
	}
	f.Advise(finding.Cluster("Turn on Windows IPAM, then recreate the pods",
		`kubectl -n kube-system patch configmap amazon-vpc-cni -p '{"data":{"enable-windows-ipam":"true"}}' || `+
			"kubectl -n kube-system create configmap amazon-vpc-cni --from-literal enable-windows-ipam=true",
		finding.Nothing))
}

// checkPodSubnet reports whether the node has a subnet to draw from, as far as is known.
func (q nodeCheck) checkPodSubnet() bool {
	s, zone := q.Snapshot, cmp.Or(q.Node.Zone(), "its zone")
	problem, proven := q.podSubnetProblem()
	switch {
	case problem == "" && len(q.newSubnets) > 0:
		q.Pass(cni.PodSubnet, "new ENIs are created in %s", text.List(q.newSubnets, 2))
		return true
	case problem == "":
		if q.config.CustomNetworking || !q.configKnown {
			q.Unsure(cni.PodSubnet, "aws-node's settings or the ENIConfigs were not read")
		}
		return true
	case !q.IsHarmed() && (!q.IsSettled() || q.held > 0 || q.inUse.Value > 0):
		q.Mark(cni.PodSubnet, problem)
		return false
	}
	if other := q.configOfZone(); other != nil && q.config.CustomNetworking {
		f := q.Fail(cni.Configuration, finding.CNIConfigInvalid, "eniconfig-not-selected", q.Subject(),
			"The node does not use ENIConfig %s, which has the pod subnet for its zone.", other.Name)
		f.Explains |= cni.AgentDown
		f.Add(finding.FromState, "%s", problem)
		fix := finding.Cluster("Label the node so that it uses this ENIConfig",
			text.Command("kubectl label node %s %s --overwrite",
				q.NodeName(), "vpc.amazonaws.com/externalEniConfig="+other.Name), finding.Nothing)
		f.Steps = append(append(f.Steps, fix), q.RestartAgent("Restart aws-node on the node")...)
		f.Advise(setEnv(
			"Permanent fix: name each ENIConfig after its zone, and select it by the zone label",
			"ENI_CONFIG_LABEL_DEF=topology.kubernetes.io/zone"))
		return false
	}

	f := q.Fail(cni.PodSubnet, finding.PodSubnetMissing, "none", q.ZoneSubject(),
		"The CNI has no pod subnet in %s, so pods in that zone get no IP address.", zone)
	f.Explains |= cni.AgentDown
	if !proven {
		f.Confidence = finding.Likely
	}
	f.Add(finding.FromState, "%s", problem)
	if len(s.ENIConfigs) > 0 {
		names := cloud.Convert(s.ENIConfigs, func(config *snapshot.ENIConfig) string { return config.Name })
		f.Add(finding.FromState, "the ENIConfigs are %s", text.List(names, 4))
	}
	q.Cite(f, noENIConfig)
	f.Advise(cni.ProposeSubnet("Get the commands that add a pod subnet in this zone", q.Node.Zone()))
	f.Advise(q.RestartAgent("Then restart aws-node on the node")...)
	return false
}

// podSubnetProblem says why the node has no pod subnet, or "", and whether state proves it.
func (q nodeCheck) podSubnetProblem() (problem string, proven bool) {
	s := q.Snapshot
	switch {
	case !q.config.CustomNetworking && q.home != nil && len(q.newSubnets) == 0:
		return fmt.Sprintf("%s is tagged %s=0, and no other subnet of the zone is tagged for the CNI", q.home.ID, subnetRoleTag), true
	case q.eniConfig != nil && len(q.newSubnets) == 0:
		return fmt.Sprintf("ENIConfig %s names %s, which is in %s", q.eniConfigName, q.eniConfig.Subnet, s.Subnet(q.eniConfig.Subnet).Zone), true
	case q.eniConfig != nil && q.home != nil && q.podInterfaces == 0 && s.Subnet(q.eniConfig.Subnet) == nil && s.Coverage.Covers(snapshot.KindSubnet, ""):
		return fmt.Sprintf("ENIConfig %s names %s, which is not in the VPC", q.eniConfigName,
			cmp.Or(q.eniConfig.Subnet, "no subnet")), true
	case q.eniConfig != nil:
		return "", false
	case q.config.CustomNetworking && len(q.Node.Labels) > 0 && s.Coverage.Covers(KindENIConfig, ""):
		return fmt.Sprintf("custom networking is on, and %s selects ENIConfig %s, which does not exist", q.NodeName(), q.eniConfigName), true
	case q.IsHarmed() && q.HasMessage(noENIConfig):
		return "aws-node cannot find the node's ENIConfig", false
	}
	return "", false
}

// configOfZone returns another ENIConfig that would serve the node's zone, or nil.
func (q nodeCheck) configOfZone() *snapshot.ENIConfig {
	for _, config := range q.Snapshot.ENIConfigs {
		subnet := q.Snapshot.Subnet(config.Subnet)
		zone := config.Name
		if subnet != nil {
			zone = subnet.Zone
		}
		if zone == q.Node.Zone() && config != q.eniConfig {
			return config
		}
	}
	return nil
}

// reachableLimit is below the instance type's limit when slots hold less than they could.
func (q nodeCheck) reachableLimit() cni.Number {
	if q.hasNoSlot() {
		return cni.Known(q.held)
	}
	return q.limit()
}

// checkLimitError believes EC2's word on the limit, where the count does not show it.
func (q nodeCheck) checkLimitError() {
	mayWait := len(q.Stuck) > 0 || !q.Node.WasRead()
	if mayWait && !q.onlyBranchesWait() && q.HasMessage(noSlots) {
		q.failLimit(q.reachableLimit(), false)
	}
}

func (q nodeCheck) checkLimit() {
	limit := q.reachableLimit()
	// With neither the settings nor the interfaces in view, the node may be using prefixes.
	modeKnown := q.configKnown || q.interfacesKnown
	stoppedAtLimit := q.inUse.Value == limit.Value && q.PastGrace
	full := q.inUse.AtLeast(limit) && (modeKnown || stoppedAtLimit)
	switch {
	case q.onlyBranchesWait():
	case len(q.Stuck) > 0 && full:
		q.failLimit(limit, modeKnown)
	case !limit.Known:
		q.Unsure(cni.NodeLimit, "the limits of the node's instance type are not known")
	case !q.inUse.Known || !modeKnown:
		q.Unsure(cni.NodeLimit, "the node's pods or aws-node's settings were not read")
	default:
		q.Pass(cni.NodeLimit, "%s of %s IP addresses are in use", q.inUse, limit)
	}
}

func (q nodeCheck) failLimit(limit cni.Number, proven bool) {
	f := q.Fail(cni.NodeLimit, finding.NodeIPLimit, "eni-slots", q.Subject(),
		"The node has reached its IP address limit: its ENIs cannot hold another pod IP address.")
	if !proven {
		f.Confidence = finding.Likely
	}
	if limit.Known && q.inUse.Known {
		f.Add(finding.FromState, "%s (%s) allows %s pod IP addresses, and %s are in use", q.shape.Name, q.mode(),
			limit, q.inUse)
	}
	if q.stranded > 0 {
		f.Add(finding.FromCloud, "ENI slots are still taken by %s from before prefix delegation",
			text.Count(q.stranded, "secondary IP address"))
	}
	q.Cite(f, noSlots)
	if q.stranded > 0 {
		f.Advise(q.Drain("Drain and replace the node, so that all its ENI slots can hold prefixes"))
	}
	if maxPods := q.Node.MaxPods(); limit.Known && maxPods > limit.Value+eni.HostNetworkPods && q.stranded == 0 {
		f.Add(finding.FromState, "max-pods is %d, so the scheduler keeps sending pods", maxPods)
		f.Advise(finding.Plan(fmt.Sprintf("See the zone's capacity. Afterwards, set max-pods to %d in the "+
			"node group yourself, so that the scheduler stops at the limit. This takes effect as nodes are replaced",
			limit.Value+eni.HostNetworkPods),
			text.Command("podberth capacity --zone %s", cmp.Or(q.Node.Zone(), "ZONE"))))
	}
	if q.config.MaxENI > 0 && q.config.MaxENI < q.shape.Interfaces {
		f.Add(finding.FromState, "MAX_ENI=%d limits the node, although its instance type allows %d ENIs",
			q.config.MaxENI, q.shape.Interfaces)
		f.Advise(setEnv("Let nodes use all their ENIs", "MAX_ENI-"))
	} else {
		f.Advise(q.largerType()...)
	}
	if !q.config.Prefixes && (q.shape.SupportsPrefixes || q.shape.Interfaces == 0) {
		f.Advise(finding.Plan(
			"Or check whether the subnets have room for prefix delegation, which gives 16 IP addresses per ENI slot",
			"podberth capacity --set ENABLE_PREFIX_DELEGATION=true"))
	}
}

// largerType returns the step to the next size of the node's family, if there is one.
func (q nodeCheck) largerType() []finding.Step {
	larger, found := eni.Larger(q.shape)
	if !found {
		return nil
	}
	return []finding.Step{finding.Plan(fmt.Sprintf(
		"Check that a node of type %s fits, before you add such nodes. Each holds %d pod IP addresses", larger.Name,
		q.config.AddressLimit(larger)),
		text.Command("podberth capacity --add-nodes 1 --instance-type %s --zone %s", larger.Name,
			cmp.Or(q.Node.Zone(), "ZONE")))}
}

func (q nodeCheck) checkUsedUp() {
	cni.CheckUsedUp(q.Evaluation)
	for _, f := range q.Causes {
		if larger := q.largerType(); larger != nil {
			f.Steps = larger
		}
	}
}

func (q nodeCheck) checkNotOffered() {
	name := q.NotOffered()
	if name == "" {
		return
	}
	step := q.AskAgent("See why the node does not offer this resource")
	if name == cni.BranchENI {
		step = q.DescribeNode("See why the node has no trunk ENI. " +
			"It needs ENABLE_POD_ENI=true, room for one more ENI, and a Nitro instance type outside the t family")
	}
	q.Cite(q.FailNotOffered(name, step), noTrunk)
}

// waitsForPool reports a lasting wait for the pool of an ipamd that is running.
func (q nodeCheck) waitsForPool() bool {
	return q.PastGrace && !q.Agent.IsDown() && !q.onlyBranchesWait()
}

// checkCordon finds a pod, usually a DaemonSet's, on a node where ipamd adds no capacity because it is cordoned.
func (q nodeCheck) checkCordon() {
	isFrozen := q.Node.Unschedulable && q.configKnown && !q.settings.IsOn("AWS_MANAGE_ENIS_NON_SCHEDULABLE")
	if !isFrozen || len(q.Stuck) == 0 || !q.isUsedUp() || !q.waitsForPool() {
		return
	}
	f := q.Suspect(cni.Configuration, finding.CNIConfigInvalid, "cordoned", q.Subject(),
		"The node has used all its IP addresses, and aws-node adds no more while the node is cordoned.")
	f.Add(finding.FromState, "%s, and is cordoned", q.holding())
	f.Advise(
		finding.Read("See who cordoned the node, and uncordon it if that is safe", "podberth status"),
		setEnv("Or let aws-node add IP addresses to cordoned nodes", "AWS_MANAGE_ENIS_NON_SCHEDULABLE=true"))
}

// checkDatastore looks for addresses that ipamd has booked to pods that are gone.
// It would then have grown the pool to the node's limit, so only a full pool points to it.
func (q nodeCheck) checkDatastore() {
	atMaxPods := q.Node.MaxPods() > 0 && q.held >= q.Node.MaxPods()
	grown := q.hasNoSlot() || atMaxPods
	unused := q.held - q.inUse.Value
	if !grown || q.unaccounted() == 0 || !q.waitsForPool() || !q.HasMessage(noAddress) {
		return
	}
	f := q.Suspect(cni.Leaks, finding.IPLeak, "ipamd-datastore", q.Subject(),
		"aws-node reports no free IP address, although no pod uses %d of the node's %d IP addresses.", unused, q.held)
	f.Add(finding.FromCloud, "the node's ENIs hold %d pod IP addresses, and pods use %s", q.held, q.inUse)
	f.Advise(finding.Read("See which pods aws-node has assigned them to", q.OnHost("curl -s localhost:61679/v1/enis")))
	f.Advise(q.RestartAgent("Restart aws-node, which rebuilds its records")...)
	f.Advise(q.Drain("If the IP addresses are still not released, drain and replace the node"))
}

func setEnv(what, assignment string) finding.Step {
	return finding.Cluster(what, "kubectl -n kube-system set env daemonset/aws-node -c aws-node "+assignment,
		"restarts aws-node on every node; running pods keep their IP addresses")
}
