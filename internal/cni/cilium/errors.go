package cilium

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	rangesExhausted = phrase.Network("CIDR ranges are exhausted")
	poolFull        = phrase.Join(rangesExhausted, phrase.Common("pool empty"))
	noAddress       = phrase.Join(phrase.Network("no more IPs available", "no IPs currently available"),
		rangesExhausted)
	clusterFull = phrase.Join(phrase.Common("allocator full"), phrase.Network("no remaining CIDRs"))
	subnetFull  = phrase.Network("InsufficientFreeAddressesInSubnet", "no matching subnet available",
		"SubnetIsFull")
)

var symptoms = cni.Symptoms{
	LogMarks: []string{
		"subsys=ipam", "subsys=daemon", "subsys=cilium", "module=agent.", "module=operator.", "postipamfailure",
	},
	Taints: []string{"node.cilium.io/agent-not-ready"},
	Agents: []cni.AgentErrors{{
		Name:  "Cilium",
		Roles: []snapshot.Role{Agent},
		Local: phrase.Common("unable to connect to Cilium", "cilium.sock"),
	}},
}

// Messages returns the error that the operator has left on the node's CiliumNode.
func (a *allocator) Messages(node *snapshot.Node) []cni.Message {
	record := a.records[node.Name]
	if record == nil || record.Error == "" {
		return nil
	}
	return []cni.Message{cni.StateMessage("CiliumNode "+record.Name+" has this error from the Cilium operator:",
		record.Error)}
}
