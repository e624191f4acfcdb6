// Package cilium is Cilium's IPAM in its cluster-pool, kubernetes, multi-pool and cloud modes.
package cilium

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/cloud/aws"
	azurecloud "github.com/podberth/podberth/internal/cloud/azure"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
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
func detect(s *snapshot.Snapshot) cni.Detector {
	a := &allocator{
		snapshot: s, agents: cni.NewAgents(s, Agent), config: s.ConfigMap("cilium-config"),
		records: map[string]*snapshot.NodeIPAM{}, subnets: cni.NewSubnets(s, aws.Provider),
	}
	chained := !slices.Contains([]string{"", "none", "portmap"}, a.config["cni-chaining-mode"])
	if chained || a.config["ipam"] == "delegated-plugin" {
		return cni.Detector{}
	}
	for _, record := range s.NodeIPAMs {
		if record.Kind == KindCiliumNode {
			a.records[record.Name] = record
		}
	}
	a.mode = cmp.Or(mode(a.config["ipam"]), loggedMode(s), a.inferMode())
	if a.mode == "" {
		a.mode, a.isModeGuessed = clusterPool, true
	}
	authority, withoutAgent := cni.MayAllocate, cni.NoSign
	if !a.agents.Exist() {
		withoutAgent = max(cni.If(len(a.records) > 0 || a.config != nil, cni.ByRecord),
			cni.SignInMessages(s, []string{"cilium-cni", "subsys="}, []string{"postIpamFailure"}))
	} else if a.config != nil {
		authority = cni.TakesOver // The agent moves other CNIs' configuration files out of the way.
	}
	return cni.Detector{
		Match: func(node *snapshot.Node) cni.Match {
			return cni.Match{Sign: max(withoutAgent, a.agents.Sign(node)), Authority: authority}
		},
		Ranges: a.podRanges,
		Allocator: func(nodes []*snapshot.Node) cni.Allocator {
			a.served = nodes
			a.countClusters()
			return a
		},
	}
}

func (a *allocator) podRanges(node *snapshot.Node) (cidrs []netip.Prefix, known bool) {
	switch record := a.records[node.Name]; {
	case a.mode == kubernetes:
		return node.PodCIDRs, node.HasPodCIDR()
	case a.mode == awsENI:
		return a.subnets.Ranges(node)
	case record != nil:
		return record.PodCIDRs, len(record.PodCIDRs) > 0
	}
	return nil, a.snapshot.Coverage.Covers(KindCiliumNode, "")
}

func (a *allocator) inferMode() mode {
	for _, record := range a.snapshot.NodeIPAMs {
		switch {
		case record.Kind != KindCiliumNode:
		case len(record.Pools) > 0:
			return multiPool
		case record.Held > 0 && a.snapshot.AnyNode(azurecloud.Provider.Runs):
			return azure
		case record.Held > 0:
			return awsENI
		}
	}
	if len(a.records) == 0 && a.snapshot.AnyNode(gcp.Provider.Runs) {
		return kubernetes
	}
	if len(a.records) > 0 {
		return clusterPool
	}
	return ""
}

var (
	modeFlag   = phrase.Common("--ipam='")
	modeInLine = regexp.MustCompile(`--ipam='([a-z-]+)'`)
)

// loggedMode returns the mode among the flags that an agent logs when it starts, or "".
func loggedMode(s *snapshot.Snapshot) mode {
	for _, log := range s.Logs {
		for _, line := range log.Lines {
			if match := modeInLine.FindStringSubmatch(line.Text); match != nil && modeFlag.In(line.Text) {
				return mode(match[1])
			}
		}
	}
	return ""
}

func (a *allocator) Name() string {
	if a.isModeGuessed {
		return "Cilium (mode not known)"
	}
	return "Cilium (" + string(a.mode) + ")"
}

// kubectl starts a command for the namespace in which Cilium runs.
func (a *allocator) kubectl() string {
	return text.Command("kubectl -n %s", cmp.Or(a.agents.Namespace(), "kube-system"))
}

func (a *allocator) Controllers() []snapshot.Role {
	if a.mode == kubernetes {
		return nil
	}
	return []snapshot.Role{Operator}
}
