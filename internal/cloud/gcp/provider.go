// Package gcp declares Google Cloud and GKE. Package reader below it reads a project.
package gcp

import (
	"cmp"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	corev1 "k8s.io/api/core/v1"
)

// Name is the cloud's name in flags and archives.
const Name snapshot.Provider = "gcp"

// PoolLabel names a GKE node's pool.
const PoolLabel = "cloud.google.com/gke-nodepool"

const saveCluster = "gcloud container clusters list --format=json > gke.json"

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: Name, Title: "Google Cloud",
	ProviderID: regexp.MustCompile(`^gce://`), RegionOf: regionOfNode, ListsClusters: true,
	// These hold for a subnet's primary range. A secondary range has no reserved addresses.
	Subnets: cloud.SubnetRules{Regional: true, ReservedFirst: 2, ReservedLast: 2, LargestBits: 4, SmallestBits: 29},
	Upgrade: upgrade,
	Replies: cloud.Replies{Decode: decode, Output: cloud.Output{
		Keys: []string{"nodePools", "ipCidrRange"}, Kinds: []string{"compute#subnetwork"},
	}},
	Commands: cloud.Commands{
		WhoAmI:      "gcloud auth application-default login",
		SaveCluster: saveCluster,
		SaveSubnets: "gcloud compute networks subnets list --view=WITH_UTILIZATION --format=json > subnets.json",
		MachineState: func(node *snapshot.Node) string {
			return text.Command("gcloud compute instances describe %s --zone %s --format='value(status)'",
				node.InstanceID(), node.Zone())
		},
		AddPodRange:       addPodRange,
		MoreNodeAddresses: expandSubnet,
		Terraform:         terraform,
	},
}

func regionOfNode(node *snapshot.Node) string {
	zone := node.Zone()
	return cmp.Or(node.Labels[corev1.LabelTopologyRegion], zone[:max(0, strings.LastIndex(zone, "-"))])
}

// ProjectOf returns the project of a node, whose provider ID is gce://PROJECT/ZONE/NAME.
func ProjectOf(node *snapshot.Node) string {
	project, _, _ := strings.Cut(strings.TrimPrefix(node.ProviderID, "gce://"), "/")
	return project
}

// NodeBits returns the size of the range that GKE gives a node: at least twice its max-pods.
func NodeBits(maxPods int) int { return 32 - bits.Len(uint(2*max(maxPods, 8)-1)) }

// upgrade follows GKE, which upgrades one zone at a time.
func upgrade(s *snapshot.Snapshot, nodes []*snapshot.Node) (cloud.Surge, bool) {
	name := nodes[0].Labels[PoolLabel]
	pool := cmp.Or(s.NodePool(name), &snapshot.NodePool{})
	surge := cloud.Surge{
		Nodes: cloud.NodesOf(pool.MaxSurge, slices.Max(slices.Collect(maps.Values(cloud.Zones(nodes))))),
		Rule:  "GKE upgrades one zone at a time, with a max surge of " + cmp.Or(pool.MaxSurge, "1"),
		Lower: func(most int) (finding.Step, bool) {
			what, disrupts, unavailable := "Lower the max surge, which makes the upgrade slower", finding.Nothing, "0"
			if most == 0 {
				what, unavailable = "Upgrade with no extra node", "1"
				disrupts = "each node is removed before its replacement starts"
			}
			if pool.BlueGreen {
				what = "Switch from blue-green to a surge upgrade that fits. A surge upgrade has no quick rollback"
			}
			return finding.Cloud(what, poolCommand(s, "update", name)+text.Command(
				" --enable-surge-upgrade --max-surge-upgrade %s --max-unavailable-upgrade %s",
				strconv.Itoa(most), unavailable), disrupts), true
		},
	}
	if pool.BlueGreen {
		surge.Nodes, surge.Rule = len(nodes), "A blue-green upgrade builds a whole second pool"
	}
	if surge.MayBeAny = pool.Name == ""; surge.MayBeAny {
		surge.Unread = snapshot.Gap{
			Summary: "The pool's upgrade settings were not read.",
			Command: saveCluster,
		}
	}
	return surge, name != ""
}
