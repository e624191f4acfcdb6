// Package ovn is OVN-Kubernetes, the CNI of OpenShift and OKD. It gives each node a subnet of the cluster network.
package ovn

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// The roles of OVN-Kubernetes' components.
const (
	Agent        snapshot.Role = "ovnkube-node"
	ControlPlane snapshot.Role = "ovnkube-control-plane"
)

const (
	subnetsAnnotation = "k8s.ovn.org/node-subnets"
	// reserved are a node subnet's network and broadcast addresses, its gateway and its management port.
	reserved           = 4
	openShiftNamespace = "openshift-ovn-kubernetes"
	// networkSetting holds entries such as 10.128.0.0/14/23, where the last number is the size of a node's subnet.
	networkSetting = "cluster-subnets"
)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "ovn-kubernetes",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent, Container: "ovnkube-controller"},
		{Role: ControlPlane, Kind: cni.Controller, Aliases: []string{"ovnkube-master", "ovnkube-cluster-manager"}},
	},
	ConfigMaps: map[string][]cni.Setting{
		"ovn-config": {{Name: networkSetting, Key: "net_cidr"}},
		"ovnkube-config": {
			{
				Name: networkSetting, Key: "ovnkube.conf",
				Read: cni.FirstGroup(`(?m)^\s*cluster-subnets\s*=\s*"?([^"\n]+)`),
			},
		},
	},
	Annotations: []string{subnetsAnnotation},
	Symptoms:    symptoms,
	Detect:      detect,
}

type allocator struct {
	snapshot *snapshot.Snapshot
	agents   *cni.Agents
	cluster  *hostlocal.Cluster
}

func detect(s *snapshot.Snapshot) cni.Detector {
	a := &allocator{snapshot: s, agents: cni.NewAgents(s, Agent)}
	inMessages := cni.SignInMessages(s, []string{"ovn-k8s-cni-overlay", "ovn-kubernetes"},
		[]string{"failed to assign pod addresses"})
	return cni.Detector{
		Match: func(node *snapshot.Node) cni.Match {
			sign := max(a.agents.Sign(node), inMessages, cni.If(len(subnetsOf(node)) > 0, cni.ByRecord))
			return cni.Match{Sign: sign, Authority: cni.Allocates}
		},
		Ranges: func(node *snapshot.Node) ([]netip.Prefix, bool) {
			subnets := subnetsOf(node)
			return subnets, len(subnets) > 0
		},
		Allocator: func([]*snapshot.Node) cni.Allocator {
			a.countCluster()
			return a
		},
	}
}

// subnetsOf returns a node's subnets of the default network. Older releases write one subnet without a list.
func subnetsOf(node *snapshot.Node) []netip.Prefix {
	var networks struct{ Default json.RawMessage }
	if json.Unmarshal([]byte(node.Annotations[subnetsAnnotation]), &networks) != nil {
		return nil
	}
	return snapshot.ParsePrefixes(cidrPattern.FindAllString(string(networks.Default), -1)...)
}

var (
	cidrPattern  = regexp.MustCompile(`[0-9a-fA-F.:]+/\d+`)
	networkEntry = regexp.MustCompile(`(\d+\.\d+\.\d+\.\d+/\d+)(?:/(\d+))?`)
)

func (a *allocator) countCluster() {
	s, nodeBits := a.snapshot, 0
	var cidrs, taken []netip.Prefix
	listed := cmp.Or(s.ConfigMap("ovnkube-config")[networkSetting], s.ConfigMap("ovn-config")[networkSetting])
	for _, entry := range networkEntry.FindAllStringSubmatch(listed, -1) {
		cidrs = append(cidrs, snapshot.ParsePrefixes(entry[1])...)
		nodeBits, _ = strconv.Atoi(entry[2]) // 0 lets the nodes tell.
	}
	if len(s.PodRanges) > 0 {
		cidrs = s.PodRanges
	}
	for _, node := range s.Nodes {
		taken = append(taken, subnetsOf(node)...)
	}
	a.cluster = hostlocal.NewCluster("cluster-network", cidrs, nodeBits, taken,
		s.Coverage.Covers(snapshot.KindNode, ""))
	namespace := cmp.Or(a.agents.Namespace(), "ovn-kubernetes")
	a.cluster.LookUp = text.Command("kubectl -n %s get configmap ovn-config -o 'jsonpath={.data.net_cidr}'", namespace)
	a.cluster.Widen = finding.Cluster(
		"Append a CIDR to net_cidr in the ConfigMap and in your Helm values, and restart the ovnkube pods. "+
			"Never change the existing CIDRs",
		text.Command("kubectl -n %s edit configmap ovn-config", namespace), "new pods wait while ovnkube restarts")
	if a.isOpenShift() {
		a.cluster.LookUp = "kubectl get network.config.openshift.io cluster -o 'jsonpath={.spec.clusterNetwork}'"
		a.cluster.Widen = finding.Cluster(
			"Expand spec.clusterNetwork with a shorter mask. Keep its address and hostPrefix. "+
				"You cannot shrink it again",
			"kubectl edit network.config.openshift.io cluster", "restarts ovnkube on every node, one after another")
	}
}

func (a *allocator) isOpenShift() bool {
	return a.agents.Namespace() == openShiftNamespace || slices.ContainsFunc(a.snapshot.Nodes,
		func(node *snapshot.Node) bool { return node.Labels["node.openshift.io/os_id"] != "" })
}

func (*allocator) Name() string { return "OVN-Kubernetes" }

func (*allocator) Controllers() []snapshot.Role { return []snapshot.Role{ControlPlane} }

func (a *allocator) rangeOf(node *snapshot.Node) hostlocal.Range {
	// A node without the annotation may have been saved without it, so its limit is unknown and not zero.
	return hostlocal.Range{
		CIDRs: subnetsOf(node), Reserved: reserved, InUse: cni.AddressesInUse(a.snapshot, node), Assumed: true,
	}
}

func (a *allocator) Count(node *snapshot.Node) cni.Count { return a.rangeOf(node).Count(a.cluster) }

func (a *allocator) Pools() []*cni.Pool { return []*cni.Pool{a.cluster.Pool} }

func (a *allocator) Gaps() []snapshot.Gap { return a.cluster.Gaps() }

// RangeAdvice implements cni.RangeAdviser. OpenShift can widen its range, but cannot take a further one.
func (a *allocator) RangeAdvice() cni.RangeAdvice {
	if a.isOpenShift() {
		return cni.RangeAdvice{}
	}
	return cni.RangeAdvice{Steps: func(added cloud.NewSubnet, _ []*snapshot.Node) []finding.Step {
		step := a.cluster.Widen
		step.Text += ". The entry is " + added.CIDR.String() + "/" + strconv.Itoa(a.cluster.NodeBits)
		return []finding.Step{step}
	}}
}
