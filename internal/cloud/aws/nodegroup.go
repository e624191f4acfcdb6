package aws

import (
	"cmp"
	"slices"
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
		Cluster string   `json:"clusterName"`
		Subnets []string `json:"subnets"`
		Scaling struct {
			Max int `json:"maxSize"`
		} `json:"scalingConfig"`
		Update struct {
			Nodes    int    `json:"maxUnavailable"`
			Percent  int    `json:"maxUnavailablePercentage"`
			Strategy string `json:"updateStrategy"`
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
		Name: group.Name, Cluster: group.Cluster, Subnets: group.Subnets, MaxNodes: group.Scaling.Max,
		MaxUnavailable: strconv.Itoa(max(1, group.Update.Nodes)),
	}
	if group.Update.Strategy == "MINIMAL" {
		pool.MaxSurge = "0"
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
	name, cluster, zones := NodeGroupOf(nodes[0]), ClusterName(s), cloud.Zones(nodes)
	pool := s.NodePool(name)
	if pool == nil || cluster != "" && cmp.Or(pool.Cluster, cluster) != cluster {
		pool = &snapshot.NodePool{}
	}
	if pool.MaxSurge == "0" {
		return cloud.Surge{Rule: "With the update strategy MINIMAL, EKS terminates old nodes before it starts " +
			"new ones"}, true
	}
	group := text.Command(" --cluster-name %s --nodegroup-name %s", cmp.Or(cluster, "CLUSTER"), name)
	surge := cloud.Surge{
		InEveryZone: true, Rule: "EKS adds up to two nodes for each zone, or maxUnavailable (" +
			cmp.Or(pool.MaxUnavailable, "1") + ") if that is more, and the upgrade fails if a zone gets no new node",
	}
	for _, id := range pool.Subnets {
		if subnet := s.Subnet(id); subnet != nil {
			zones[subnet.Zone]++
		} else {
			surge.MayBeAny = true
			surge.Unread = snapshot.Gap{Summary: "The node group's subnet " + id + " was not read.",
				Command: saveSubnets}
		}
	}
	least := 2 * len(zones)
	surge.Nodes = max(least, min(cloud.NodesOf(pool.MaxUnavailable, len(nodes)), mostUnavailable))
	surge.Lower = func(most int) (finding.Step, bool) {
		update := CLI(s) + " eks update-nodegroup-config" + group + " --update-config maxUnavailable="
		if most < least {
			return finding.Cloud("Upgrade with no extra node", update+"1,updateStrategy=MINIMAL",
				"each node is removed before its replacement starts"), true
		}
		return finding.Cloud("Lower maxUnavailable, which makes the upgrade slower", update+strconv.Itoa(most),
			finding.Nothing), true
	}
	if pool.Name == "" {
		surge.AtMost, surge.MayBeAny = min(len(nodes), mostUnavailable), hasTightZoneBeside(s, zones)
		surge.Unread = snapshot.Gap{
			Summary: "The node group was not read, so this assumes the default maxUnavailable and the zones of the " +
				"current nodes.",
			Command: CLI(s) + " eks describe-nodegroup" + group + " > nodegroup.json",
		}
	}
	return surge, name != ""
}

// hasTightZoneBeside reports a nearly full subnet in a further zone, which an unread node group may span too.
func hasTightZoneBeside(s *snapshot.Snapshot, zones map[string]int) bool {
	const twoNodes = 64
	return slices.ContainsFunc(s.Cloud.Subnets, func(subnet *snapshot.Subnet) bool {
		return zones[subnet.Zone] == 0 && subnet.Available < twoNodes && otherPurpose(s, subnet) == ""
	})
}
