// Package calico is Calico's own IPAM: pools, cut into blocks that nodes claim and may borrow from.
package calico

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	defaultMaxBlocks = 20
	// windowsReserved is what Calico keeps of each block on a Windows node: the first three and the last.
	windowsReserved = 4
)

// Agent is the role of Calico's DaemonSet.
const Agent snapshot.Role = "calico-node"

var tunnelAnnotations = []string{"projectcalico.org/IPv4VXLANTunnelAddr", "projectcalico.org/IPv4IPIPTunnelAddr"}

var ipamType = cni.FirstGroup(`"ipam"\s*:\s*\{[^}]*?"type"\s*:\s*"([^"]+)"`)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "calico",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent,
			Settings: []string{"USE_POD_CIDR", "CALICO_NETWORKING_BACKEND", "CALICO_MANAGE_CNI"}},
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

// detect recognises Calico by its agent, pools and blocks. Its settings say whether it uses its own IPAM,
// uses host-local, or only enforces policy.
func detect(s *snapshot.Snapshot) cni.Detector {
	agents := cni.NewAgents(s, Agent)
	settings := cmp.Or(agents.Component(&snapshot.Node{}), &snapshot.Component{}).Settings
	ipam := cmp.Or(s.ConfigMap("calico-config")["ipam"], s.ConfigMap("cni-config")["ipam"])
	backend, hasBlocks := settings["CALICO_NETWORKING_BACKEND"], len(s.IPAMBlocks) > 0
	installed := cni.If(agents.Exist(), cni.ByPlatform)
	switch {
	case ipam == "calico-ipam":
	case ipam == "host-local", ipam == "" && settings.IsOn("USE_POD_CIDR"):
		return hostlocal.Under(s, Agent, func(node *snapshot.Node) cni.Match {
			return cni.Match{Sign: max(installed, agents.Sign(node)), Authority: cni.MayAllocate}
		})
	case ipam != "", backend == "none" && !hasBlocks:
		// It only enforces policy. Calico's own manifests for that use host-local, but another CNI is as likely.
		return hostlocal.Under(s, Agent, func(*snapshot.Node) cni.Match { return cni.Match{Sign: installed} })
	}

	authority := cni.MayAllocate
	if ipam != "" || backend != "" || hasBlocks {
		authority = cni.Allocates
	}
	hasPools := slices.ContainsFunc(s.IPPools, isIPv4Pool)
	ofCluster := max(installed, cni.If(hasBlocks || hasPools, cni.ByRecord),
		cni.SignInMessages(s, []string{`type="calico"`}, []string{"IPAM allocated only", "requested IPv4 addresses",
			"no configured Calico pools", "qualified ippool", "no IPs available in pools", "per host block limit"}))
	blocks, listed := blocksByNode(s), s.Coverage.Covers(KindIPAMBlock, "")
	return cni.Detector{
		Match: func(node *snapshot.Node) cni.Match {
			hasTunnel := node.Annotations.First(tunnelAnnotations...) != ""
			return cni.Match{
				Sign: max(ofCluster, agents.Sign(node), cni.If(hasTunnel, cni.ByRecord)), Authority: authority,
			}
		},
		// Blocks and not pools, because the default pool is also a common range for a VPC.
		Ranges:    func(node *snapshot.Node) ([]netip.Prefix, bool) { return blocks[node.Name], listed },
		Allocator: func([]*snapshot.Node) cni.Allocator { return newAllocator(s) },
	}
}

func isIPv4Pool(pool *snapshot.IPPool) bool {
	return pool.Kind == KindIPPool && len(cni.IPv4(pool.CIDRs)) > 0
}

// blocksByNode returns the blocks that each node owns or has borrowed from.
func blocksByNode(s *snapshot.Snapshot) map[string][]netip.Prefix {
	blocks := map[string][]netip.Prefix{}
	for _, block := range s.IPAMBlocks {
		blocks[block.Node] = append(blocks[block.Node], block.CIDR)
		for _, allocation := range block.Allocations {
			if allocation.Node != block.Node {
				blocks[allocation.Node] = append(blocks[allocation.Node], block.CIDR)
			}
		}
	}
	return blocks
}

func newAllocator(s *snapshot.Snapshot) *allocator {
	a := &allocator{snapshot: s, maxBlocks: defaultMaxBlocks, counted: s.Coverage.Covers(KindIPAMBlock, "")}
	for _, object := range s.IPPools {
		if isIPv4Pool(object) {
			a.pools = append(a.pools, a.newPool(object))
		}
	}
	for _, config := range s.IPAMConfigs {
		a.strict, a.maxBlocks = config.StrictAffinity, cmp.Or(config.MaxBlocksPerHost, defaultMaxBlocks)
	}
	return a
}

func (*allocator) Name() string { return "Calico" }

func (*allocator) Controllers() []snapshot.Role { return nil }
