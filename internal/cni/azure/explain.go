package azure

import (
	"cmp"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// whyFull returns how Azure says that a node's pod subnet is full, or "".
func (a *allocator) whyFull(record *snapshot.NodeIPAM) string {
	if record == nil || record.Overlay {
		return ""
	}
	if subnetFull.In(record.Error) {
		return "NodeNetworkConfig " + record.Name + " has status " + record.Error
	}
	for _, name := range a.exhausted {
		if subnet := strings.ToLower(record.Subnet); subnet != "" && (name == subnet || strings.HasPrefix(name, subnet+"_") || strings.HasPrefix(name, subnet+"-")) {
			return "ClusterSubnetState " + name + " is exhausted"
		}
	}
	return ""
}

func (a *allocator) Rules() []*cni.Rule {
	subnet := cni.NewRule("subnet", a.checkSubnet)
	limit := cni.NewRule("node limit", a.checkLimit)
	return cni.WithResourceRules(cni.Fallback("leak", a.checkLeak, subnet, limit))
}

// isShort reports pods that wait on a node which has no address to give.
func isShort(c *cni.Evaluation, count cni.Count) bool {
	return c.Waits() && (count.InUse.AtLeast(count.Held) || c.HasMessage(noAddress))
}

func (a *allocator) checkSubnet(c *cni.Evaluation) {
	count, record := a.Count(c.Node), a.records[c.Node.Name]
	isFull := a.whyFull(record) != "" || c.HasMessage(subnetFull)
	pool := a.subnets.Pool(count.NewNode.Pool)
	switch {
	case isFull && (isShort(c, count) || count.Held == cni.Known(0)):
		a.failSubnet(c, record)
	case pool != nil && pool.Free.Known && count.Step > 0 && pool.Free.Value < batchSize && isShort(c, count) &&
		!count.InUse.AtLeast(count.Limit):
		f := c.FailExhausted(pool)
		f.Zone = ""
		c.Cite(f, noAddress)
		f.Advise(cni.FindRange(""))
	case pool != nil && pool.Free.Known:
		c.Pass(cni.SubnetAddresses, "%s has %s free", pool.ID, pool.Free)
	case record != nil && !record.Overlay && record.Requested > record.Held:
		c.Unsure(cni.SubnetAddresses, "the node asks for %d IP addresses and has %d, but its Azure subnet was not read",
			record.Requested, record.Held)
	case record == nil && (a.isDynamic(c.Node) || count.Mode == ""):
		c.Unsure(cni.SubnetAddresses, "the node's NodeNetworkConfig was not read")
	}
}

func (a *allocator) checkLimit(c *cni.Evaluation) {
	switch count := a.Count(c.Node); {
	case isShort(c, count) && count.InUse.AtLeast(count.Limit):
		f := c.Fail(cni.NodeLimit, finding.NodeIPLimit, "azure", c.Subject(),
			"The node has reached its IP address limit: pods use all %s.", count.Limit)
		f.Add(finding.FromState, "%s pods have an IP address (IP allocation mode: %s)", count.InUse, count.Mode)
		c.Cite(f, noAddress)
		f.Advise(finding.Cloud("Add nodes, or add a node pool with a higher --max-pods",
			"az aks nodepool add --resource-group GROUP --cluster-name CLUSTER --name POOL --max-pods 110", finding.Nothing))
	case count.Limit.Known && count.InUse.Known:
		c.Pass(cni.NodeLimit, "%s of %s IP addresses are in use", count.InUse, count.Limit)
	default:
		c.Unsure(cni.NodeLimit, "the node or some of its pods were not read")
		c.Unsure(cni.Leaks, "the node or some of its pods were not read")
	}
}

func (a *allocator) failSubnet(c *cni.Evaluation, record *snapshot.NodeIPAM) {
	record = cmp.Or(record, &snapshot.NodeIPAM{})
	f := c.Fail(cni.SubnetAddresses, finding.SubnetExhausted, "azure", c.SubnetSubject(record.Subnet), "Azure reports that the pod subnet is full.")
	f.Zone = ""
	if why := a.whyFull(record); why != "" {
		f.Add(finding.FromState, "%s; the node asks for %d IP addresses and has %d", why, record.Requested, record.Held)
	}
	c.Cite(f, subnetFull, noAddress)
	f.Advise(AddPoolInNewSubnet())
	f.ExplainsAgentIf(record.Held == 0)
}

func (a *allocator) checkLeak(c *cni.Evaluation) {
	count := a.Count(c.Node)
	// Pods that are starting or stopping hold a few addresses that the API does not show.
	unseen := max(2, count.Held.Value/20)
	hasUnused := count.Held.Known && count.InUse.Known && count.Held.Value-count.InUse.Value > unseen
	if !hasUnused || !isShort(c, count) || !c.PastGrace || c.Agent.IsDown() {
		return
	}
	f := c.Fail(cni.Leaks, finding.IPLeak, "azure-state", c.Subject(),
		"Azure CNI has leaked IP addresses: it reports all %s on the node as taken, but pods use only %s.", count.Held,
		count.InUse)
	f.Add(finding.FromState, "%s has %s IP addresses in %s mode, used by %s", c.NodeName(), count.Held, count.Mode,
		text.Count(count.InUse.Value, "pod"))
	c.Cite(f, noAddress)
	f.Advise(finding.Read("See what the CNI has assigned them to", c.OnHost("sudo cat /var/run/azure-vnet*.json")))
	if c.Agent.Role == Agent {
		f.Advise(c.RestartAgent("Restart azure-cns, which rebuilds its records")...)
	}
	drain := c.Drain("Drain the node")
	f.Advise(drain, finding.Host("As a last resort, drain and reboot the node, which clears the CNI's state",
		drain.Command+" && "+c.OnHost("sudo systemctl reboot"), "stops every pod still on the node"))
}
