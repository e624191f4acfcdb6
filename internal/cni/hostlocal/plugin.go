// Package hostlocal is allocation from a range per node, as under kubenet, flannel, GKE and
// Calico with host-local. Other allocators that give each node a range use its checks too.
package hostlocal

import (
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Assumed is the allocator's name where only the nodes' ranges point to it.
const Assumed = "node ranges (assumed)"

// The roles of the agents that leave addresses to host-local.
const (
	Canal      snapshot.Role = "canal"
	Flannel    snapshot.Role = "flannel"
	KubeRouter snapshot.Role = "kube-router"
	Kindnet    snapshot.Role = "kindnet"
	Netd       snapshot.Role = "netd"
	TKEBridge  snapshot.Role = "tke-bridge-agent"
)

const flannelAnnotation = "flannel.alpha.coreos.com/backend-type"

var flannelNetwork = cni.Setting{
	Name: "podRange", Key: "net-conf.json", Read: cni.FirstGroup(`"Network"\s*:\s*"([^"]+)"`),
}

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "host-local",
	Components: []cni.Component{
		{Role: Canal, Kind: cni.NodeAgent, Aliases: []string{"rke2-canal"}},
		{Role: Flannel, Kind: cni.NodeAgent, Aliases: []string{"kube-flannel", "kube-flannel-ds"}},
		{Role: KubeRouter, Kind: cni.NodeAgent},
		{Role: Kindnet, Kind: cni.NodeAgent},
		{Role: Netd, Kind: cni.NodeAgent},
		{Role: TKEBridge, Kind: cni.NodeAgent},
	},
	ConfigMaps: map[string][]cni.Setting{
		"canal-config":      {flannelNetwork},
		"rke2-canal-config": {flannelNetwork},
		"kube-flannel-cfg":  {flannelNetwork},
		"kubeadm-config": {
			{Name: "podRange", Key: "ClusterConfiguration", Read: cni.FirstGroup(`podSubnet:[ "']*([0-9a-fA-F.:/,]+)`)},
		},
	},
	Annotations: []string{flannelAnnotation},
	// Pods of any namespace may just have left a full range, and only their Events tell that from a leak.
	NeedsAllEvents: phrase.Common("no IP addresses available in"),
	Symptoms:       symptoms,
	Detect:         detect,
}

// detect recognises the networks that use host-local. Failing that, it assumes that nodes which have ranges use them.
func detect(s *snapshot.Snapshot) cni.Allocator {
	name := nameOf(s)
	if name == "" {
		return nil
	}
	return &allocator{snapshot: s, name: name, cluster: KubernetesCluster(s)}
}

func nameOf(s *snapshot.Snapshot) string {
	anyNode := func(test func(*snapshot.Node) bool) bool { return slices.ContainsFunc(s.Nodes, test) }
	for _, role := range []snapshot.Role{snapshot.Canal, snapshot.Flannel, snapshot.CalicoNode, snapshot.KubeRouter, snapshot.Kindnet, snapshot.TKEBridge} {
		if s.Runs(role) {
			return "host-local under " + string(role)
		}
	}
	switch {
	case anyNode(isGKE):
		return "host-local under GKE"
	case s.Runs(snapshot.OtherAgent), s.Runs(snapshot.Terway):
		return ""
	case anyNode(func(n *snapshot.Node) bool { return n.Annotations["flannel.alpha.coreos.com/backend-type"] != "" }):
		return "host-local under flannel"
	case anyNode(func(n *snapshot.Node) bool { return n.NetworkUnavailable().Reason == "RouteCreated" }),
		anyNode(func(n *snapshot.Node) bool {
			return strings.HasPrefix(n.NetworkUnavailable().Message, "RouteController")
		}):
		return "host-local under kubenet"
	case cni.Mentions(s, "in range set", "pod cidr not assigned", "flannel"):
		return "host-local"
	case anyNode(func(n *snapshot.Node) bool { return len(n.PodCIDRs) > 0 }), slices.ContainsFunc(s.Events, isRangeShortage):
		return Assumed
	}
	return ""
}

func isRangeShortage(e *snapshot.Event) bool { return e.Reason == "CIDRNotAvailable" }

func isGKE(node *snapshot.Node) bool { return node.Labels["cloud.google.com/gke-nodepool"] != "" }

func (a *allocator) Name() string { return a.name }

func (*allocator) Controllers() []snapshot.Role { return nil }

func (*allocator) Manages(*snapshot.Node) bool { return true }
