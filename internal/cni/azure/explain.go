package azure

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	noAddress  = []string{"no available addresses", "not enough ips available", "no ips available", "waiting on azure cns"}
	subnetFull = []string{"subnetisfull", "subnetfull"}
)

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
