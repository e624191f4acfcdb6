package awsvpc

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	defaultConfigKey = "k8s.amazonaws.com/eniConfig"
	subnetRoleTag    = "kubernetes.io/role/cni"
	clusterTag       = "cluster.k8s.amazonaws.com/name"
	clusterTagPrefix = "cni.networking.k8s.aws/cluster/"

	// windowsAddress is the resource in which the control plane reports a Windows node's limit.
	windowsAddress corev1.ResourceName = "vpc.amazonaws.com/PrivateIPv4Address"

	showWindowsSettings = "kubectl -n kube-system get configmap amazon-vpc-cni -o yaml"
)

// nodeState is what ipamd sees on one node.
type nodeState struct {
	*allocator
	node *snapshot.Node
	// settings include the overrides of a what-if.
	settings, overrides snapshot.Settings
	// version is nil when the image does not tell; that is taken as the newest.
	version *version.Version
	// configKnown is false when no agent is in view, and defaults stand in.
	configKnown bool
	config      eni.Config
	ipv6        bool
	shape       snapshot.InstanceType
	home        *snapshot.Subnet
	// eniConfigName is the one that the node selects under custom networking.
	eniConfigName string
	eniConfig     *snapshot.ENIConfig

	inUse           cni.Number
	interfacesKnown bool
	// held are the addresses that can serve pods; stranded are single addresses that prefix mode no longer uses.
	held, prefixes, stranded int
	podInterfaces, unusable  int
	openSlots                map[string]int
	newSubnets               []string
}

func (a *allocator) state(node *snapshot.Node) *nodeState {
	if a.nodes[node] == nil {
		a.nodes[node] = a.newState(node, nil)
	}
	return a.nodes[node]
}

func (a *allocator) newState(node *snapshot.Node, overrides snapshot.Settings) *nodeState {
	n := &nodeState{allocator: a, node: node, overrides: overrides, home: a.subnets.Home(node)}
	n.inUse = cni.AddressesInUse(a.snapshot, node, cni.BranchENI)
	n.shape, _ = eni.Shape(a.snapshot, node.InstanceType())
	n.readSettings()
	n.chooseSubnets()
	n.readInterfaces()
	return n
}

func (n *nodeState) readSettings() {
	ownsSettings := !n.node.IsWindows() && !isAutoMode(n.node)
	if component := n.agents.Component(n.node); component != nil && ownsSettings {
		n.settings, n.configKnown = overridden(component.Settings, n.overrides), true
		n.version, _ = version.ParseGeneric(component.Tag())
	}
	n.config, n.ipv6 = eni.ParseConfig(n.settings), n.settings.IsOn("ENABLE_IPv6") || n.hasIPv6Pods()
	// From 1.20.4, ipamd keeps no slot for a trunk that the instance type cannot have.
	if n.isAtLeast("1.20.4") && n.hasShape() && !n.mayHaveTrunk() {
		n.config.PodENI = false
	}
	if vpc := n.settings["VPC_ID"]; n.home != nil && vpc != "" && n.home.VPC != "" && n.home.VPC != vpc && len(n.snapshot.InterfacesOf(n.node)) == 0 {
		n.home = nil
	}
	holdsPrefix := slices.ContainsFunc(n.snapshot.InterfacesOf(n.node), func(e *snapshot.Interface) bool { return len(e.Prefixes) > 0 })
	if _, set := n.settings["ENABLE_PREFIX_DELEGATION"]; !set && holdsPrefix || n.isAutoModeWithPrefixes() {
		n.config.Prefixes = true
	}
	if n.node.IsWindows() {
		n.config.MaxENI = 1
		offersPrefixes := n.shape.Interfaces > 0 && int(n.node.Capacity[windowsAddress]) > eni.Slots(n.shape)
		n.config.Prefixes = holdsPrefix || offersPrefixes || n.snapshot.ConfigMap("amazon-vpc-cni").IsOn("enable-windows-prefix-delegation")
	}
	// Instances older than Nitro stay on single addresses, whatever the setting.
	if n.shape.Interfaces > 0 && !n.shape.SupportsPrefixes && !holdsPrefix {
		n.config.Prefixes = false
	}
}

// hasIPv6Pods tells an IPv6 cluster whose aws-node is not in view, as under Auto Mode.
func (n *nodeState) hasIPv6Pods() bool {
	for _, pod := range n.snapshot.PodsOn(n.node.Name) {
		if pod.HoldsAddress() && len(pod.IPs) > 0 {
			return pod.IPs[0].Is6()
		}
	}
	return !n.configKnown && len(n.node.InternalIPs) > 0 && n.node.InternalIPs[0].Is6()
}

// mayHaveTrunk is true of Nitro types outside the t family, and of any node that shows that it has one.
func (n *nodeState) mayHaveTrunk() bool {
	isBurstable := strings.HasPrefix(n.shape.Name, "t") && !strings.HasPrefix(n.shape.Name, "trn")
	return n.node.Capacity[cni.BranchENI] > 0 || n.shape.SupportsPrefixes && !isBurstable
}

// isUnmanaged reports a further ENI that ipamd leaves alone.
func (n *nodeState) isUnmanaged(e *snapshot.Interface) bool {
	needsTag := n.isTurnedOff("MANAGE_UNTAGGED_ENI")
	return e.DeviceIndex > 0 && (e.Tags["node.k8s.amazonaws.com/no_manage"] == "true" ||
		needsTag && e.Tags["node.k8s.amazonaws.com/instance_id"] != n.node.InstanceID())
}

func (n *nodeState) isAtLeast(release string) bool {
	return n.version == nil || n.version.AtLeast(version.MustParseGeneric(release))
}

// chooseSubnets works out where a new interface may go.
func (n *nodeState) chooseSubnets() {
	if ids, _ := n.autoModePodSubnets(); len(ids) > 0 {
		n.newSubnets = ids
		return
	}
	if n.config.CustomNetworking {
		n.eniConfigName = cmp.Or(n.node.Labels["vpc.amazonaws.com/externalEniConfig"],
			n.node.Annotations[cmp.Or(n.settings["ENI_CONFIG_ANNOTATION_DEF"], defaultConfigKey)],
			n.node.Labels[cmp.Or(n.settings["ENI_CONFIG_LABEL_DEF"], defaultConfigKey)], "default")
		if i := slices.IndexFunc(n.snapshot.ENIConfigs, func(c *snapshot.ENIConfig) bool { return c.Name == n.eniConfigName }); i >= 0 {
			n.eniConfig = n.snapshot.ENIConfigs[i]
			if subnet := n.snapshot.Subnet(n.eniConfig.Subnet); subnet == nil || n.isInZone(subnet) {
				n.newSubnets = []string{n.eniConfig.Subnet}
			}
		}
		return
	}
	if n.home == nil {
		return
	}
	discovers := n.canDiscover() && !n.isDiscoveryOff()
	for _, subnet := range n.snapshot.Cloud.Subnets {
		role, tagged := subnet.Tags[subnetRoleTag]
		optsIn := tagged && (role != "" || !n.isAtLeast("1.22.1"))
		discovered := discovers && optsIn && subnet.VPC == n.home.VPC && subnet.Zone == n.home.Zone
		excluded := discovers && (n.isExcluded(subnet) || !n.isForThisCluster(subnet))
		if (subnet == n.home || discovered) && !excluded {
			n.newSubnets = append(n.newSubnets, subnet.ID)
		}
	}
	slices.SortStableFunc(n.newSubnets, func(a, b string) int { return n.snapshot.Subnet(b).Available - n.snapshot.Subnet(a).Available })
}

// canDiscover reports an aws-node that is new enough to look for tagged subnets.
func (n *nodeState) canDiscover() bool { return n.configKnown && n.isAtLeast("1.18.0") }

func (n *nodeState) isDiscoveryOff() bool { return n.isTurnedOff("ENABLE_SUBNET_DISCOVERY") }

// isTurnedOff is for a setting that is on by default.
func (n *nodeState) isTurnedOff(name string) bool {
	_, isSet := n.settings[name]
	return isSet && !n.settings.IsOn(name)
}

func (n *nodeState) isInZone(subnet *snapshot.Subnet) bool {
	return n.node.Zone() == "" || subnet.Zone == "" || subnet.Zone == n.node.Zone()
}

func (n *nodeState) isExcluded(subnet *snapshot.Subnet) bool {
	return subnet != nil && subnet.Tags[subnetRoleTag] == "0" && n.isAtLeast("1.22.1")
}

func (n *nodeState) isForThisCluster(subnet *snapshot.Subnet) bool {
	restricted := false
	for key := range subnet.Tags {
		if strings.HasPrefix(key, clusterTagPrefix) {
			restricted = true
		}
	}
	_, ours := subnet.Tags[clusterTagPrefix+n.settings["CLUSTER_NAME"]]
	return !restricted || ours || n.settings["CLUSTER_NAME"] == "" || !n.isAtLeast("1.22.1")
}

func (n *nodeState) readInterfaces() {
	s := n.snapshot
	interfaces := n.afterReturns(s.InterfacesOf(n.node))
	n.interfacesKnown = len(interfaces) > 0 && !slices.ContainsFunc(n.newSubnets, func(id string) bool {
		// A saved list shows nothing of an empty subnet, which is no reason to distrust it.
		subnet := s.Subnet(id)
		return subnet != nil && !s.Coverage.CoversSubnet(snapshot.KindInterface, id) &&
			subnet.Available < cni.Size(subnet.CIDR)-aws.Provider.Subnets.Reserved()
	})
	n.openSlots = map[string]int{}
	for _, e := range interfaces {
		switch {
		case e.Card != 0, e.Type == "branch", n.config.CustomNetworking && e.DeviceIndex == 0, e.Type == "trunk" && n.config.PodENI:
			// Not counted in the limit either.
		case e.Type == "trunk", e.Type == "efa-only", n.isUnmanaged(e), n.isExcluded(s.Subnet(e.Subnet)):
			n.unusable++
		default:
			n.podInterfaces++
			n.prefixes += len(e.Prefixes)
			n.stranded += len(e.Secondaries)
			if open := eni.Slots(n.shape) - len(e.Secondaries) - len(e.Prefixes); open > 0 || n.shape.Interfaces == 0 {
				n.openSlots[e.Subnet] += max(open, 0)
			}
		}
	}
	if !n.config.Prefixes {
		n.held, n.stranded = n.stranded, 0
		return
	}
	n.held = n.prefixes*eni.PrefixSize + n.podsOnSingleAddresses(interfaces)
}

func (n *nodeState) podsOnSingleAddresses(interfaces []*snapshot.Interface) int {
	count := 0
	for _, pod := range n.snapshot.PodsOn(n.node.Name) {
		if n.stranded > 0 && pod.HoldsAddress() && len(pod.IPs) > 0 &&
			slices.ContainsFunc(interfaces, func(e *snapshot.Interface) bool { return slices.Contains(e.Secondaries, pod.IPs[0]) }) {
			count++
		}
	}
	return count
}

func (n *nodeState) step() int {
	if n.config.Prefixes {
		return eni.PrefixSize
	}
	return 1
}

// spare returns how many more interfaces the node can attach for pods.
func (n *nodeState) spare() cni.Number {
	if n.shape.Interfaces == 0 || !n.interfacesKnown {
		return cni.Number{}
	}
	return cni.Known(max(0, n.config.PodInterfaces(n.shape)-n.podInterfaces-n.unusable))
}

// limit returns how many pod addresses the node's slots can hold.
func (n *nodeState) limit() cni.Number {
	if n.shape.Interfaces == 0 || n.ipv6 {
		return cni.Number{}
	}
	limit := n.config.AddressLimit(n.shape) - n.unusable*eni.Slots(n.shape)*n.step()
	return cni.Known(max(limit, 0))
}

// ceiling returns where the pool stops under MINIMUM_IP_TARGET alone.
func (n *nodeState) ceiling() int { return (n.config.MinimumIP + n.step() - 1) / n.step() * n.step() }

// sources returns the subnets from which the node can take more now.
func (n *nodeState) sources() []string {
	ids := slices.Sorted(maps.Keys(n.openSlots))
	// An older ipamd keeps trying to fill an interface, and never moves on to another subnet.
	if spare := n.spare(); (!spare.Known || spare.Value > 0) && (len(ids) == 0 || n.isAtLeast("1.18.3")) {
		for _, id := range n.newSubnets {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// podSubnets returns every subnet that holds, or could hold, the node's pod addresses.
func (n *nodeState) podSubnets() []string {
	return cni.AppendSubnetsInUse(slices.Clone(n.newSubnets), n.snapshot, n.node)
}

func (n *nodeState) mode() string {
	mode := "secondary addresses"
	switch {
	case n.ipv6:
		return "IPv6 prefix"
	case n.config.Prefixes:
		mode = "prefix delegation"
	}
	if n.config.CustomNetworking {
		mode += ", custom networking"
	}
	return mode
}

func (n *nodeState) hasShape() bool { return eni.Slots(n.shape) > 0 }

// isTunable reports a node whose IPv4 addresses aws-node's settings decide.
func (n *nodeState) isTunable() bool { return n.configKnown && !n.ipv6 }

func (n *nodeState) hasAgentPod() bool { return n.isTunable() && n.agents.Pod(n.node) != nil }

func (n *nodeState) canSwitchToPrefixes() bool {
	return n.hasShape() && n.shape.SupportsPrefixes && !n.config.Prefixes
}

// isModeUnknown reports that neither aws-node nor the ENIs tell whether the node uses prefixes.
func (n *nodeState) isModeUnknown() bool { return !n.agents.Exist() && !n.interfacesKnown }

// offersNoAddress reports a Windows node for which the control plane has set no limit.
func (n *nodeState) offersNoAddress() bool {
	return n.node.IsWindows() && !isAutoMode(n.node) && n.node.Capacity[windowsAddress] == 0
}

func (n *nodeState) count() cni.Count {
	count := cni.Count{Mode: n.mode(), InUse: n.inUse, BranchResource: cni.BranchENI}
	if n.ipv6 {
		count.Limit, count.LimitedBy = cni.Known(n.node.MaxPods()), cni.LimitMaxPods
		count.Held = count.Limit
		return count
	}
	count.Limit, count.LimitedBy, count.Growth, count.PlanNode = n.limit(), cni.LimitENISlots, n.growth(), n.planNode
	count.ModeUnknown, count.HasPrefixMode = n.isModeUnknown(), true
	if n.config.CapsPool() && count.Limit.Known && n.ceiling() < count.Limit.Value {
		count.Limit, count.LimitedBy = cni.Known(max(n.ceiling(), n.held)), cni.LimitWarmTargets
	}
	if n.interfacesKnown {
		count.Held = cni.Known(n.held)
	}
	if n.hasShape() && len(n.newSubnets) > 0 {
		count.NewNode.Pool = n.newSubnets[0]
	}
	if n.canSwitchToPrefixes() {
		count.RaiseLimit = tryPrefixes
	}
	if !n.configKnown {
		n.addGap(&count)
	}
	return count
}

// addGap says why the count of a node whose settings the evidence does not show is not certain.
func (n *nodeState) addGap(count *cni.Count) {
	switch {
	case isAutoMode(n.node):
		count.Gap = n.autoModeGap()
	case !n.node.IsWindows():
		count.Gap = snapshot.Gap{
			Kind: snapshot.KindDaemonSet, Summary: "aws-node's settings were not read, so it is not known how many " +
				"IP addresses a new node takes.",
			Remedy:  "Run this and pass the file with -f:",
			Command: "kubectl -n kube-system get daemonset aws-node -o yaml > aws-node.yaml",
		}
	case n.offersNoAddress():
		count.Limit, count.LimitedBy = cni.Number{}, ""
		count.Gap = snapshot.Gap{
			Kind:    snapshot.KindConfigMap,
			Summary: "A Windows node offers no " + string(windowsAddress) + ", so its pods may get no IP address.",
			Remedy:  "Check that enable-windows-ipam is true.", Command: showWindowsSettings,
		}
	default:
		count.Limit = cni.Known(int(n.node.Capacity[windowsAddress]))
		count.Gap = snapshot.Gap{
			Kind: snapshot.KindConfigMap, Summary: "podberth does not read the warm targets of Windows nodes, so the " +
				"number of new nodes that fit is shown as a range.",
			Remedy: "You can rely on the lower number, whatever the targets are.", Command: showWindowsSettings,
		}
	}
}
