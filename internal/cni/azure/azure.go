// Package azure is Azure CNI: addresses from the node's subnet, from a pod subnet, or from an overlay.
package azure

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// reservedAddresses is what Azure keeps of each subnet.
	reservedAddresses = 5
	// overlayLimit is what a node's /24 serves, which is also the highest max-pods.
	overlayLimit = 250
	// batchSize is how many addresses a node takes at a time from a pod subnet.
	batchSize = 16
	// overlayRange is the pool from which each overlay node takes a /24.
	overlayRange     = "overlay-range"
	overlayRangeSize = 256
)

var (
	noAddress  = []string{"no available addresses", "not enough ips available", "no ips available", "waiting on azure cns"}
	subnetFull = []string{"subnetisfull", "subnetfull"}
)

type allocator struct {
	snapshot *snapshot.Snapshot
	records  map[string]*snapshot.NodeIPAM
	// exhausted are the ClusterSubnetStates that say so. Each name begins with its subnet's.
	exhausted []string
	// overlay is nil where no node uses one.
	overlay *cni.Pool
}

// Detect recognises Azure CNI by its components, its node records, or Azure nodes that have no range.
func Detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{snapshot: s, records: map[string]*snapshot.NodeIPAM{}}
	for _, record := range s.NodeIPAMs {
		if record.Kind == snapshot.KindNodeNetworkConfig {
			a.records[record.Name] = record
		}
		if record.Kind == snapshot.KindSubnetState {
			a.exhausted = append(a.exhausted, record.Name)
		}
	}
	labelled := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return n.Labels["kubernetes.azure.com/podnetwork-type"] != "" })
	onAzure := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return n.Provider() == snapshot.Azure })
	otherwise := slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return len(n.PodCIDRs) > 0 }) ||
		s.Runs(snapshot.Cilium) || s.Runs(snapshot.Flannel) || len(s.IPAMBlocks) > 0
	if len(a.records) > 0 || labelled || s.Runs(snapshot.AzureCNS) || s.Runs(snapshot.AzureMonitor) || onAzure && !otherwise ||
		cni.Mentions(s, "azure-vnet", "Azure CNS", "No available addresses") {
		a.countOverlay()
		return a
	}
	return nil
}

func (*allocator) Name() string { return "Azure CNI" }

func (*allocator) Controllers() []snapshot.Role { return nil }

func (*allocator) Manages(*snapshot.Node) bool { return true }

// isDynamic reports a node whose addresses come through a NodeNetworkConfig.
func (a *allocator) isDynamic(node *snapshot.Node) bool {
	return a.records[node.Name] != nil || node.Labels.First("kubernetes.azure.com/podnetwork-type", "kubernetes.azure.com/podnetwork-subnet") != ""
}

func (a *allocator) isOverlay(node *snapshot.Node) bool {
	record := a.records[node.Name]
	return record != nil && record.Overlay || node.Labels["kubernetes.azure.com/podnetwork-type"] == "overlay"
}

// countOverlay counts the /24s that are left of the pod range, which the user or a node's record names.
func (a *allocator) countOverlay() {
	s, nodes := a.snapshot, 0
	cidrs := cni.IPv4(s.PodRanges)
	for _, node := range s.Nodes {
		if node.IsVirtual() || !a.isOverlay(node) {
			continue
		}
		nodes++
		if record := a.records[node.Name]; len(cidrs) == 0 && record != nil && record.SubnetCIDR.Addr().Is4() && cni.Size(record.SubnetCIDR) > overlayRangeSize {
			cidrs = []netip.Prefix{record.SubnetCIDR}
		}
	}
	if nodes == 0 {
		return
	}
	a.overlay = &cni.Pool{ID: overlayRange, Kind: cni.ClusterRange, CIDRs: cidrs, BlockSize: overlayRangeSize}
	ranges := 0
	for _, cidr := range cidrs {
		ranges += cni.Size(cidr) / overlayRangeSize
	}
	if len(cidrs) > 0 {
		a.overlay.Size, a.overlay.Blocks = cni.Known(ranges*overlayRangeSize), cni.Known(ranges)
	}
	if free := max(0, ranges-nodes); len(cidrs) > 0 && s.Coverage.Covers(snapshot.KindNode, "") {
		a.overlay.Free, a.overlay.FreeBlocks = cni.Known(free*overlayRangeSize), cni.Known(free)
	}
}

func (a *allocator) Count(node *snapshot.Node) cni.Count {
	count := cni.Count{InUse: cni.AddressesInUse(a.snapshot, node), Doubt: snapshot.Gap{
		Kind: snapshot.KindSubnet, Summary: "Azure's subnets are not read, so what is free in them is unknown.",
		Remedy: "This shows their use.", Command: "az network vnet list-usage --resource-group GROUP --name VNET -o table",
	}}
	record := a.records[node.Name]
	switch {
	case a.isOverlay(node):
		count.Mode, count.Limit, count.LimitedBy = "overlay", cni.Known(overlayLimit), cni.LimitNodeRange
		count.Held, count.NewNode, count.Doubt = count.Limit, cni.Footprint{Pool: overlayRange, Blocks: 1}, snapshot.Gap{}
		if a.overlay == nil || len(a.overlay.CIDRs) == 0 {
			count.Doubt = hostlocal.RangeGap("az aks show --resource-group GROUP --name CLUSTER --query networkProfile.podCidr")
		}
	case record != nil:
		count.Mode, count.Limit, count.LimitedBy = "pod subnet", cni.Known(cmp.Or(record.Max, overlayLimit)), cni.LimitENISlots
		count.Held, count.Pools, count.Step = cni.Known(record.Held), []string{record.Subnet}, batchSize
		count.NewNode = cni.Footprint{Pool: record.Subnet, Addresses: batchSize + 1}
	case a.isDynamic(node):
		count.Mode, count.PoolsUnknown = "pod subnet", true
	case node.MaxPods() > 0:
		// The node is created with an address for each pod that it may run.
		count.Mode, count.Limit, count.LimitedBy = "node subnet", cni.Known(node.MaxPods()), cni.LimitMaxPods
		count.Held = count.Limit
	}
	return count
}

// Pools returns the overlay's range and the pod subnets. What else uses a subnet is not in the cluster, so Free is known only when Azure says that it is zero.
func (a *allocator) Pools() []*cni.Pool {
	var pools []*cni.Pool
	if a.overlay != nil {
		pools = append(pools, a.overlay)
	}
	for _, record := range a.snapshot.NodeIPAMs {
		if record.Kind != snapshot.KindNodeNetworkConfig || record.Overlay || record.Subnet == "" {
			continue
		}
		i := slices.IndexFunc(pools, func(p *cni.Pool) bool { return p.ID == record.Subnet })
		if i < 0 {
			i, pools = len(pools), append(pools, &cni.Pool{ID: record.Subnet, Kind: cni.CloudSubnet})
		}
		if record.SubnetCIDR.IsValid() {
			pools[i].CIDRs, pools[i].Size = []netip.Prefix{record.SubnetCIDR}, cni.Known(cni.Size(record.SubnetCIDR)-reservedAddresses)
		}
		if a.whyFull(record) != "" {
			pools[i].Free = cni.Known(0)
		}
	}
	return pools
}

// whyFull returns how Azure says that a node's pod subnet is full, or "".
func (a *allocator) whyFull(record *snapshot.NodeIPAM) string {
	if record == nil || record.Overlay {
		return ""
	}
	if cni.NewMessage(finding.FromState, "", record.Error).Says(subnetFull...) {
		return "NodeNetworkConfig " + record.Name + " has status " + record.Error
	}
	for _, name := range a.exhausted {
		if subnet := strings.ToLower(record.Subnet); subnet != "" && (name == subnet || strings.HasPrefix(name, subnet+"_") || strings.HasPrefix(name, subnet+"-")) {
			return "ClusterSubnetState " + name + " is exhausted"
		}
	}
	return ""
}

func (a *allocator) Gaps() []snapshot.Gap {
	s := a.snapshot
	if len(a.records) > 0 || s.Coverage.Touches(snapshot.KindNodeNetworkConfig) || !slices.ContainsFunc(s.Nodes, a.isDynamic) {
		return nil
	}
	return []snapshot.Gap{{
		Kind: snapshot.KindNodeNetworkConfig, Summary: "Azure's node records were not read, so a full pod subnet would not show.",
		Remedy: "Add this file with -f.", Command: "kubectl get nodenetworkconfigs -A -o yaml > nnc.yaml", MayHideCause: true,
	}}
}

func (a *allocator) Explain(c *cni.Case) {
	count, record := a.Count(c.Node), a.records[c.Node.Name]
	short := c.Waits() && (count.InUse.AtLeast(count.Held) || c.Heard(noAddress...))
	// Pods that are starting or stopping hold a few addresses that the API does not show.
	unused := count.Held.Value - count.InUse.Value - max(2, count.Held.Value/20)

	switch {
	case (a.whyFull(record) != "" || c.Heard(subnetFull...)) && (short || count.Held == cni.Known(0)):
		a.failSubnet(c, record)
	case record != nil && !record.Overlay && record.Requested > record.Held:
		c.Unsure(cni.SubnetAddresses, "the node asks for %d addresses and has %d; Azure's subnet is not read", record.Requested, record.Held)
	case record == nil && (a.isDynamic(c.Node) || count.Mode == ""):
		c.Unsure(cni.SubnetAddresses, "the node's NodeNetworkConfig was not read")
	}
	switch {
	case short && count.InUse.AtLeast(count.Limit):
		f := c.Fail(cni.NodeLimit, finding.NodeIPLimit, "azure", c.Subject(), "Pods hold all %s addresses that the node can have.", count.Limit)
		f.Add(finding.FromState, "%s pods have an address, in %s mode", count.InUse, count.Mode)
		c.Cite(f, noAddress...)
		f.Steps = append(f.Steps, finding.Cloud("Add nodes, or a pool with a higher --max-pods",
			"az aks nodepool add --resource-group GROUP --cluster-name CLUSTER --name POOL --max-pods 110", finding.Nothing))
	case short && c.Persistent && count.Held.Known && count.InUse.Known && unused > 0 && !c.Agent.IsDown() && !c.IsExplained():
		failLeak(c, count)
	case count.Limit.Known && count.InUse.Known:
		c.Pass(cni.NodeLimit, "%s of %s addresses are in use", count.InUse, count.Limit)
	default:
		c.Unsure(cni.NodeLimit, "the node and all its pods were not read")
		c.Unsure(cni.Leaks, "the node and all its pods were not read")
	}
	c.CheckResources()
}

func (a *allocator) failSubnet(c *cni.Case, record *snapshot.NodeIPAM) {
	record = cmp.Or(record, &snapshot.NodeIPAM{})
	f := c.Fail(cni.SubnetAddresses, finding.SubnetExhausted, "azure", c.SubnetSubject(record.Subnet), "Azure reports that the pod subnet is full.")
	f.Zone = ""
	if why := a.whyFull(record); why != "" {
		f.Add(finding.FromState, "%s; the node asks for %d addresses and has %d", why, record.Requested, record.Held)
	}
	c.Cite(f, slices.Concat(subnetFull, noAddress)...)
	f.Steps = append(f.Steps, AddPoolInNewSubnet())
	c.AgentExplained = record.Held == 0
}

// AddPoolInNewSubnet returns the step that gives an AKS cluster more addresses.
func AddPoolInNewSubnet() finding.Step {
	return finding.Cloud("Add a node pool in a new, larger subnet; a pool's subnet cannot change",
		"az aks nodepool add --resource-group GROUP --cluster-name CLUSTER --name POOL --vnet-subnet-id NODE_SUBNET_ID --pod-subnet-id POD_SUBNET_ID", finding.Nothing)
}

func failLeak(c *cni.Case, count cni.Count) {
	f := c.Fail(cni.Leaks, finding.IPLeak, "azure-state", c.Subject(),
		"Azure CNI says that the node's %s addresses are taken, but pods hold only %s.", count.Held, count.InUse)
	f.Add(finding.FromState, "%s has %s addresses in %s mode, and %s with one", c.NodeName(), count.Held, count.Mode, text.Count(count.InUse.Value, "pod"))
	c.Cite(f, noAddress...)
	c.Pass(cni.NodeLimit, "%s of %s addresses are in use", count.InUse, count.Limit)
	f.Steps = append(f.Steps, finding.Read("See what the CNI has them booked to", c.OnHost("sudo cat /var/run/azure-vnet*.json")))
	if c.Agent.Role == snapshot.AzureCNS {
		f.Steps = append(f.Steps, c.RestartAgent("Restart azure-cns, which rebuilds its records")...)
	}
	f.Steps = append(f.Steps, c.Drain("Drain the node"),
		finding.Host("Last: reboot it, which clears the CNI's state", c.OnHost("sudo systemctl reboot"), "stops every pod still on the node"))
}
