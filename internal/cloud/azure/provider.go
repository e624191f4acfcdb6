// Package azure declares Microsoft Azure and AKS. Package reader below it reads a subscription.
package azure

import (
	"cmp"
	"net/netip"
	"regexp"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	corev1 "k8s.io/api/core/v1"
)

// Name is the cloud's name in flags and archives.
const Name snapshot.Provider = "azure"

const saveCluster = "az aks list > aks.json"

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: Name, Title: "Azure",
	ProviderID: regexp.MustCompile(`^azure://`), ListsClusters: true,
	RegionOf: func(node *snapshot.Node) string { return node.Labels[corev1.LabelTopologyRegion] },
	Subnets: cloud.SubnetRules{
		Regional: true, ReservedFirst: 4, ReservedLast: 1, LargestBits: 2, SmallestBits: 29,
		ExtraRange: netip.MustParsePrefix("100.64.0.0/10"),
	},
	Upgrade: upgrade,
	Errors: cloud.ErrorPhrases{
		Denied: phrase.Common("authorizationfailed"), OverQuota: phrase.Common("quotaexceeded"),
	},
	Replies: cloud.Replies{Decode: decode, Output: cloud.Output{
		Keys:  replyKeys,
		Kinds: []string{"Base", "Automatic"},
	}},
	Commands: cloud.Commands{
		WhoAmI:      "az login",
		SaveCluster: saveCluster,
		SaveSubnets: "az network vnet show --resource-group GROUP --name VNET > vnet.json; " +
			"az network vnet list-usage --resource-group GROUP --name VNET > usage.json",
		SaveVPC:      func(id string) string { return vnetCommand("show", id, "--name") + " > vnet.json" },
		ShowNetwork:  "az network vnet show --resource-group GROUP --name VNET > vnet.json",
		CreateSubnet: createSubnet,
		UseSubnet:    startNodesIn,
		MoreNodeAddresses: func(s *snapshot.Snapshot, _ *snapshot.Subnet) finding.Step {
			return finding.Cloud("Create a larger subnet, and add a node pool in it",
				poolCommand(s, "add", "POOL")+" --vnet-subnet-id SUBNET_ID", finding.Nothing)
		},
		Terraform: terraform,
	},
}

// resourceID matches a resource's subscription and group. Azure ignores the case of every part of an ID.
var resourceID = regexp.MustCompile(`(?i)/subscriptions/([^/]+)/resourceGroups/([^/]+)`)

// GroupOf returns the subscription and the resource group in an ID, such as a node's provider ID.
func GroupOf(id string) (subscription, group string) {
	if match := resourceID.FindStringSubmatch(id); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

func upgrade(s *snapshot.Snapshot, nodes []*snapshot.Node) (cloud.Surge, bool) {
	name := nodes[0].Labels.First("kubernetes.azure.com/agentpool", "agentpool")
	pool := cmp.Or(s.NodePool(name), &snapshot.NodePool{})
	surge := cloud.Surge{
		Nodes: cloud.NodesOf(pool.MaxSurge, len(nodes)),
		Rule:  "AKS adds extra nodes up to the pool's max surge, which is " + cmp.Or(pool.MaxSurge, "1"),
		Lower: func(most int) (finding.Step, bool) {
			command := poolCommand(s, "update", name) + " --max-surge " + strconv.Itoa(most)
			if most == 0 {
				return finding.Cloud("Upgrade with no extra node",
						command+" --max-unavailable 1", "each node is drained before a replacement is ready"),
					!pool.NeedsSurge
			}
			return finding.Cloud("Lower the max surge, which makes the upgrade slower", command, finding.Nothing), true
		},
	}
	if pool.BlueGreen {
		surge.Nodes, surge.Rule, surge.Lower = len(nodes), "A blue-green upgrade builds a whole second pool", nil
	}
	if surge.MayBeAny = pool.Name == ""; surge.MayBeAny {
		surge.Unread = snapshot.Gap{Summary: "The pool's max surge was not read.", Command: saveCluster}
	}
	return surge, name != ""
}
