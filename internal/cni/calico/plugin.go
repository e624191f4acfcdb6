// Package calico is Calico's own IPAM: pools, cut into blocks that nodes claim and may borrow from.
package calico

import (
	"cmp"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	defaultMaxBlocks = 20
	// windowsReserved is what Calico keeps of each block on a Windows node: the first three and the last.
	windowsReserved = 4
)

// Agent is the role of Calico's DaemonSet.
const Agent snapshot.Role = "calico-node"

var ipamType = cni.FirstGroup(`"ipam"\s*:\s*\{[^}]*?"type"\s*:\s*"([^"]+)"`)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "calico",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent,
			Settings: []string{"USE_POD_CIDR", "CALICO_NETWORKING_BACKEND", "CALICO_IPV4POOL_CIDR"}},
	},
	ConfigMaps: map[string][]cni.Setting{
		"calico-config": {{Name: "ipam", Key: "cni_network_config", Read: ipamType}},
		"cni-config":    {{Name: "ipam", Key: "config", Read: ipamType}}, // written by the Tigera operator
	},
	Annotations: []string{"cni.projectcalico.org/ipv4pools", "projectcalico.org/IPv4"},
	Resources:   resources,
	Symptoms:    symptoms,
	Detect:      detect,
}

// detect recognises Calico, unless it leaves addresses to host-local.
func detect(s *snapshot.Snapshot) cni.Allocator {
	a := &allocator{snapshot: s, maxBlocks: defaultMaxBlocks, counted: s.Coverage.Covers(snapshot.KindIPAMBlock, "")}
	for _, object := range s.IPPools {
		if object.Kind == snapshot.KindIPPool && len(cni.IPv4(object.CIDRs)) > 0 {
			a.pools = append(a.pools, a.newPool(object))
		}
	}
	present := s.Runs(snapshot.CalicoNode) || len(s.IPAMBlocks) > 0 || len(a.pools) > 0 && !runsOtherAgent(s) ||
		cni.Mentions(s, `type="calico"`, "IPAM allocated only", "requested IPv4 addresses")
	if !present || usesHostLocal(s) {
		return nil
	}
	for _, config := range s.IPAMConfigs {
		a.strict, a.maxBlocks = config.StrictAffinity, cmp.Or(config.MaxBlocksPerHost, defaultMaxBlocks)
	}
	return a
}

func runsOtherAgent(s *snapshot.Snapshot) bool {
	return slices.ContainsFunc([]snapshot.Role{snapshot.Flannel, snapshot.KubeRouter, snapshot.OtherAgent}, s.Runs)
}

func usesHostLocal(s *snapshot.Snapshot) bool {
	if ipam := cmp.Or(s.ConfigMap("calico-config")["ipam"], s.ConfigMap("cni-config")["ipam"]); ipam != "" {
		return ipam != "calico-ipam"
	}
	component := cni.NewAgents(s, snapshot.CalicoNode).Component(&snapshot.Node{})
	switch {
	case s.Runs(snapshot.Canal), component != nil && component.Settings.IsOn("USE_POD_CIDR"):
		return true
	case len(s.IPAMBlocks) > 0:
		return false
	}
	// With no networking backend it only enforces policy.
	return component != nil && component.Settings["CALICO_NETWORKING_BACKEND"] == "none" || runsOtherAgent(s) && component == nil
}

func (*allocator) Name() string { return "Calico" }

func (*allocator) Controllers() []snapshot.Role { return nil }

func (*allocator) Manages(*snapshot.Node) bool { return true }
