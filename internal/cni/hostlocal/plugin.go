// Package hostlocal is allocation from a range per node, as under kubenet, flannel, GKE and
// Calico with host-local. Other allocators that give each node a range use its checks too.
package hostlocal

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud/gcp"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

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

// detect recognises the networks that use host-local. A podCIDR alone makes it a guess.
func detect(s *snapshot.Snapshot) cni.Detector {
	roles := slices.DeleteFunc([]snapshot.Role{Canal, Flannel, Kindnet, TKEBridge, KubeRouter},
		func(role snapshot.Role) bool { return !s.Runs(role) })
	agents := map[snapshot.Role]*cni.Agents{}
	for _, role := range roles {
		agents[role] = cni.NewAgents(s, role)
	}
	name, ofCluster := withoutAgent(s)
	match := func(node *snapshot.Node) cni.Match {
		best := cni.Match{Sign: max(ofCluster, cni.If(hasFlannel(node), cni.ByRecord)), Authority: cni.Allocates}
		for _, role := range roles {
			switch sign := agents[role].Sign(node); {
			case sign == cni.NoSign && best.Sign < cni.ByPlatform:
				best = cni.Match{Sign: cni.ByPlatform, Authority: cni.RarelyAllocates}
			case sign > best.Sign && role == KubeRouter: // Other CNIs use it for BGP or policy.
				best = cni.Match{Sign: sign, Authority: cni.RarelyAllocates}
			case sign > best.Sign:
				best = cni.Match{Sign: sign, Authority: cni.Allocates}
			}
		}
		return best
	}
	if len(roles) > 0 {
		return Under(s, roles[0], match)
	}
	return detector(s, name, match)
}

// Under returns the detector of a CNI that, as this cluster runs it, leaves addresses to host-local.
func Under(s *snapshot.Snapshot, agent snapshot.Role, match func(*snapshot.Node) cni.Match) cni.Detector {
	return detector(s, "host-local under "+string(agent), match)
}

func detector(s *snapshot.Snapshot, name string, match func(*snapshot.Node) cni.Match) cni.Detector {
	return cni.Detector{
		Match:  match,
		Ranges: func(node *snapshot.Node) ([]netip.Prefix, bool) { return node.PodCIDRs, node.HasPodCIDR() },
		Allocator: func([]*snapshot.Node) cni.Allocator {
			return &allocator{snapshot: s, name: cmp.Or(name, "node ranges (assumed)"), assumed: name == "",
				cluster: KubernetesCluster(s)}
		},
	}
}

// withoutAgent finds the networks that have no agent, or none in view. The name is "" for a guess.
func withoutAgent(s *snapshot.Snapshot) (name string, sign cni.Sign) {
	sign = cni.SignInMessages(s, []string{"flannel"},
		[]string{"in range set", "pod cidr not assigned", "PodCIDR is empty", "no remaining CIDRs"})
	switch {
	case s.AnyNode(isGKE):
		return "host-local under GKE", max(sign, cni.ByPlatform)
	case s.AnyNode(hasFlannel):
		return "host-local under flannel", max(sign, cni.ByPlatform)
	case s.AnyNode(hasCloudRoute):
		return "host-local under kubenet", max(sign, cni.ByPlatform)
	case sign != cni.NoSign:
		return "host-local", sign
	}
	hasRanges := s.AnyNode((*snapshot.Node).HasPodCIDR) || slices.ContainsFunc(s.Events, isRangeShortage)
	return "", cni.If(hasRanges, cni.ByGuess)
}

func hasFlannel(node *snapshot.Node) bool { return node.Annotations[flannelAnnotation] != "" }

func hasCloudRoute(node *snapshot.Node) bool {
	condition := node.NetworkUnavailable()
	return condition.Reason == "RouteCreated" || strings.HasPrefix(condition.Message, "RouteController")
}

func isRangeShortage(e *snapshot.Event) bool { return e.Reason == "CIDRNotAvailable" }

func isGKE(node *snapshot.Node) bool { return node.Labels[gcp.PoolLabel] != "" }

func (a *allocator) Name() string { return a.name }

func (*allocator) Controllers() []snapshot.Role { return nil }

// NeedsPodCIDR implements cni.PodCIDRUser.
func (a *allocator) NeedsPodCIDR() bool { return !a.assumed }
