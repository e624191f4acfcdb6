// Package hostlocal is allocation from a range per node, as under kubenet, flannel, GKE and
// Calico with host-local. Other allocators that give each node a range use its checks too.
package hostlocal

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Reserved is what host-local keeps of a node's range: network, gateway and broadcast.
const Reserved = 3

// Assumed is the allocator's name where only the nodes' ranges point to it.
const Assumed = "node ranges (assumed)"

type allocator struct {
	snapshot *snapshot.Snapshot
	name     string
	cluster  *Cluster
}

// Detect recognises the networks that use host-local. Failing that, it assumes that nodes which have ranges use them.
func Detect(s *snapshot.Snapshot) cni.Allocator {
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

func (a *allocator) rangeOf(node *snapshot.Node) Range {
	return Range{CIDRs: node.PodCIDRs, Reserved: Reserved, InUse: cni.AddressesInUse(a.snapshot, node), Assumed: a.name == Assumed}
}

func (a *allocator) Count(node *snapshot.Node) cni.Count { return a.rangeOf(node).Count(a.cluster) }

func (a *allocator) Pools() []*cni.Pool { return []*cni.Pool{a.cluster.Pool} }

func (a *allocator) Gaps() []snapshot.Gap { return a.cluster.Gaps() }

func (a *allocator) Explain(c *cni.Case) {
	r := a.rangeOf(c.Node)
	CheckAssigned(c, r, a.cluster)
	CheckRange(c, r)
	a.checkFlannelNetwork(c)
	c.CheckResources()
}

// checkFlannelNetwork finds a node range outside flannel's own network, which flannel refuses.
func (a *allocator) checkFlannelNetwork(c *cni.Case) {
	refusal := []string{"does not contain", "does not fall within"}
	network, err := netip.ParsePrefix(a.snapshot.ConfigMap("kube-flannel-cfg")["podRange"])
	own := cni.IPv4(c.Node.PodCIDRs)
	outside := err == nil && len(own) > 0 && !network.Contains(own[0].Addr())
	if c.Agent.Role != snapshot.Flannel || !c.Agent.IsDown() || !outside && !c.Heard(refusal...) {
		return
	}
	f := c.Fail(cni.Configuration, finding.CNIConfigInvalid, "flannel-network", c.Subject(), "The node's range lies outside flannel's network, so flannel will not start.")
	if outside {
		f.Add(finding.FromState, "podCIDR is %s, and net-conf.json has Network %s", own[0], network)
	}
	c.Cite(f, refusal...)
	namespace := "kube-flannel"
	if c.Agent.Pod != nil {
		namespace = c.Agent.Pod.Namespace
	}
	f.Steps = append(f.Steps, finding.Cluster("Set Network in net-conf.json to the cluster's pod range",
		text.Command("kubectl -n %s edit configmap kube-flannel-cfg", namespace), finding.Nothing))
	f.Steps = append(f.Steps, c.RestartAgent("Restart flannel there")...)
	c.AgentExplained = true
}

// KubernetesCluster returns the range from which the controller manager gives nodes theirs.
func KubernetesCluster(s *snapshot.Snapshot) *Cluster {
	var settings snapshot.Settings
	var managerSeen bool
	for _, pod := range s.PodsOfRole(snapshot.ControllerManager) {
		settings, managerSeen = pod.Component.Settings, true
	}
	// flannel's network is its own setting, but it must hold every node's range.
	listed := cmp.Or(settings["--cluster-cidr"], s.ConfigMap("kubeadm-config")["podRange"], s.ConfigMap("kube-flannel-cfg")["podRange"],
		s.ConfigMap("canal-config")["podRange"], s.ConfigMap("rke2-canal-config")["podRange"])
	cidrs := s.PodRanges
	if len(cidrs) == 0 {
		cidrs = ParseRanges(listed)
	}
	if tke := s.Cloud.TKE; len(cidrs) == 0 && tke != nil && tke.PodRange.IsValid() {
		cidrs = []netip.Prefix{tke.PodRange}
	}
	var taken []netip.Prefix
	for _, node := range s.Nodes {
		taken = append(taken, node.PodCIDRs...)
	}
	bits, _ := strconv.Atoi(cmp.Or(settings["--node-cidr-mask-size-ipv4"], settings["--node-cidr-mask-size"])) // 0 lets the nodes tell.
	cluster := NewCluster("cluster-range", cidrs, bits, taken, s.Coverage.Covers(snapshot.KindNode, ""))
	// In a managed cloud the cloud controller may be the one that allocates.
	cluster.Disabled = managerSeen && !settings.IsOn("--allocate-node-cidrs") && !slices.ContainsFunc(s.PodsOfRole(snapshot.CloudController),
		func(pod *snapshot.Pod) bool { return pod.Component.Settings.IsOn("--allocate-node-cidrs") })
	cluster.LookUp = "kubectl cluster-info dump | grep -m1 -e --cluster-cidr"
	cluster.Widen = finding.Host("Widen --cluster-cidr on each controller manager, keeping the old range inside it; the CNI's and kube-proxy's copies too",
		"sudoedit /etc/kubernetes/manifests/kube-controller-manager.yaml", "restarts the controller manager")
	if slices.ContainsFunc(s.Nodes, isGKE) {
		cluster.LookUp = "gcloud container clusters describe CLUSTER --format='value(clusterIpv4Cidr)'"
		cluster.Widen = AddGKERange()
	}
	return cluster
}

// AddGKERange returns the step that gives a GKE cluster a further pod range.
func AddGKERange() finding.Step {
	return finding.Cloud("Add a node pool with a pod range of its own; a lower --max-pods-per-node makes it last longer",
		"gcloud container node-pools create POOL --cluster CLUSTER --create-pod-ipv4-range range=/18", finding.Nothing)
}
