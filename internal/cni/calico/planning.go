package calico

import (
	"fmt"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// RangeAdvice implements cni.RangeAdviser.
func (a *allocator) RangeAdvice() cni.RangeAdvice { return cni.RangeAdvice{Steps: a.addPool} }

func (a *allocator) addPool(r cloud.NewSubnet, nodes []*snapshot.Node) []finding.Step {
	model := a.poolToCopy(r.Zone, nodes)
	edit := fmt.Sprintf(`{apiVersion, kind, metadata: {name: %q}, spec: (.spec + {cidr: %q})}`, r.Name, r.CIDR)
	create := text.Command("calicoctl get ippool %s -o json | jq %s | calicoctl create -f -", model, edit)
	return []finding.Step{
		finding.Cluster("Create an IP pool with the settings of "+model+
			". If you use the Tigera operator, add the pool to the Installation instead", create, finding.Nothing),
		finding.Read(
			"Check that kube-proxy's clusterCIDR contains the new pool. If not, traffic from the pool is masqueraded",
			"kubectl -n kube-system get configmap kube-proxy -o yaml | grep clusterCIDR"),
	}
}

// poolToCopy names a pool that serves the zone, because the new pool copies its node selector.
func (a *allocator) poolToCopy(zone string, nodes []*snapshot.Node) string {
	for _, node := range nodes {
		if pools := a.poolsOf(node); len(pools) > 0 && zone != "" {
			return pools[0].ID
		}
	}
	if pools := a.Pools(); len(pools) > 0 {
		return pools[0].ID
	}
	return "default-ipv4-ippool"
}
