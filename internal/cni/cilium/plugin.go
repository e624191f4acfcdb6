// Package cilium is Cilium's IPAM in its cluster-pool, kubernetes, multi-pool and cloud modes.
package cilium

import (
	"cmp"
	"slices"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

type mode string

const (
	clusterPool mode = "cluster-pool"
	kubernetes  mode = "kubernetes"
	multiPool   mode = "multi-pool"
	awsENI      mode = "eni"
	azure       mode = "azure"
)

const (
	// ownAddresses are what the agent takes on each node, for its router and its health endpoint.
	ownAddresses = 2
	// rangeEnds are the first and last address of each range.
	rangeEnds = 2
	// preAllocate is how many addresses a node keeps ready in the cloud modes.
	preAllocate = 8
	// defaultPool serves the pods that name no pool, in multi-pool mode.
	defaultPool = "default"
)

// The roles of Cilium's components.
const (
	Agent    snapshot.Role = "cilium"
	Operator snapshot.Role = "cilium-operator"
)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "cilium",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent, Aliases: []string{"cilium-agent", "anetd"}},
		{Role: Operator, Kind: cni.Controller},
	},
	ConfigMaps: map[string][]cni.Setting{
		"cilium-config": cni.WholeKeys("ipam", "cluster-pool-ipv4-cidr", "cluster-pool-ipv4-mask-size",
			"cni-chaining-mode",
			"enable-endpoint-health-checking", "aws-enable-prefix-delegation"),
	},
	Annotations:    []string{"ipam.cilium.io/ip-pool"},
	Resources:      resources,
	NeedsAllEvents: phrase.Common("range is full"),
	Symptoms:       symptoms,
	Planning:       planning,
	Detect:         detect,
}

// detect recognises Cilium, unless it is chained behind another CNI or delegates addresses to one.
func detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{
		snapshot: s, agents: cni.NewAgents(s, snapshot.Cilium), config: s.ConfigMap("cilium-config"),
		records: map[string]*snapshot.NodeIPAM{}, subnets: cni.NewSubnets(s, aws.Provider),
	}
	for _, record := range s.NodeIPAMs {
		if record.Kind == snapshot.KindCiliumNode {
			a.records[record.Name] = record
		}
	}
	// CRs and the ConfigMap outlive an uninstall, so they count only where no other agent runs.
	leftover := slices.ContainsFunc([]snapshot.Role{snapshot.CalicoNode, snapshot.Flannel, snapshot.Canal, snapshot.KubeRouter}, s.Runs)
	present := a.agents.Exist() || !leftover && (len(a.records) > 0 || a.config != nil) || cni.Mentions(s, "cilium-cni", "postIpamFailure", "subsys=")
	if chained := cmp.Or(a.config["cni-chaining-mode"], "none"); !present || chained != "none" && chained != "portmap" || a.config["ipam"] == "delegated-plugin" {
		return nil
	}
	a.mode = cmp.Or(mode(a.config["ipam"]), a.inferMode())
	a.countClusters()
	return a
}

func (a *allocator) inferMode() mode {
	s := a.snapshot
	for _, record := range s.NodeIPAMs {
		switch {
		case len(record.Pools) > 0:
			return multiPool
		case record.Held > 0 && slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return n.Provider() == snapshot.Azure }):
			return azure
		case record.Held > 0:
			return awsENI
		}
	}
	if len(a.records) == 0 && slices.ContainsFunc(s.Nodes, func(n *snapshot.Node) bool { return n.Provider() == snapshot.GCE }) {
		return kubernetes
	}
	return clusterPool
}

func (a *allocator) Name() string { return "Cilium (" + string(a.mode) + ")" }

func (a *allocator) Controllers() []snapshot.Role {
	if a.mode == kubernetes {
		return nil
	}
	return []snapshot.Role{snapshot.CiliumOperator}
}

func (a *allocator) Manages(node *snapshot.Node) bool {
	return a.agents.Serve(node) || !a.agents.Exist()
}
