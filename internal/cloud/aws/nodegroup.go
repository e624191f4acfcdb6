package aws

import (
	"cmp"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// nodeGroupReply is what aws eks describe-nodegroup prints.
type nodeGroupReply struct {
	Group struct {
		Name    string   `json:"nodegroupName"`
		Subnets []string `json:"subnets"`
		Scaling struct {
			Max int `json:"maxSize"`
		} `json:"scalingConfig"`
		Update struct {
			Nodes   int `json:"maxUnavailable"`
			Percent int `json:"maxUnavailablePercentage"`
		} `json:"updateConfig"`
	} `json:"nodegroup"`
}

func decodeNodeGroup(document cloud.Document) (*cloud.Reply, error) {
	var in nodeGroupReply
	if err := document.Unmarshal(&in); err != nil || in.Group.Name == "" {
		return nil, err
	}
	group := in.Group
	pool := &snapshot.NodePool{
		Name: group.Name, Subnets: group.Subnets, MaxNodes: group.Scaling.Max,
		MaxUnavailable: strconv.Itoa(max(1, group.Update.Nodes)),
	}
	if group.Update.Percent > 0 {
		pool.MaxUnavailable = strconv.Itoa(group.Update.Percent) + "%"
	}
	return &cloud.Reply{
		Kind: snapshot.KindNodePools, Cloud: snapshot.Cloud{Provider: Name, NodePools: []*snapshot.NodePool{pool}},
	}, nil
}

// NodeGroupOf returns the name of a node's managed node group, or "".
func NodeGroupOf(node *snapshot.Node) string { return node.Labels[nodeGroupLabel] }

// upgrade follows the scale-up phase of a managed node group's update.
func upgrade(s *snapshot.Snapshot, nodes []*snapshot.Node) (cloud.Surge, bool) {
	const mostUnavailable = 100
	name, zones := NodeGroupOf(nodes[0]), cloud.Zones(nodes)
	pool := cmp.Or(s.NodePool(name), &snapshot.NodePool{})
	for _, id := range pool.Subnets {
		if subnet := s.Subnet(id); subnet != nil {
			zones[subnet.Zone]++
		}
	}
	group := text.Command(" --cluster-name %s --nodegroup-name %s", cmp.Or(ClusterName(s), "CLUSTER"), name)
	least := 2 * len(zones)
	surge := cloud.Surge{
		Nodes: max(least, min(cloud.NodesOf(pool.MaxUnavailable, len(nodes)), mostUnavailable)), InEveryZone: true,
		Rule: "EKS adds up to two nodes for each zone, or maxUnavailable (" + cmp.Or(pool.MaxUnavailable, "1") +
			") if that is more, and fails if a zone gets none",
		Lower: func(most int) (finding.Step, bool) {
			return finding.Cloud("Lower maxUnavailable, which makes the upgrade slower", CLI(s)+" eks update-nodegroup-config"+
				group+" --update-config maxUnavailable="+strconv.Itoa(most), finding.Nothing), most >= least
		},
	}
	if pool.Name == "" {
		surge.Unread = snapshot.Gap{
			Summary: "The node group was not read, so this assumes the default maxUnavailable and the zones of today's nodes.",
			Command: CLI(s) + " eks describe-nodegroup" + group + " > nodegroup.json",
		}
	}
	return surge, name != ""
}
