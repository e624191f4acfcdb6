// Package tke is Tencent's VPC-CNI: shared and exclusive interfaces, with or without fixed addresses.
package tke

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	keyPrefix = "tke.cloud.tencent.com/"
	// defaultWarm is how many addresses a node keeps ready in shared mode.
	defaultWarm = 5
)

// The roles of VPC-CNI's components.
const (
	Agent     snapshot.Role = "tke-eni-agent"
	IPAMD     snapshot.Role = "tke-eni-ipamd"
	Scheduler snapshot.Role = "tke-eni-ip-scheduler"
	Webhook   snapshot.Role = "add-pod-eni-ip-limit-webhook"
)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "tke-vpc",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent},
		{Role: IPAMD, Kind: cni.Controller, Settings: []string{
			"TKE_ENI_IPAMD_SUBNET_ID", "TKE_ENI_IPAMD_VPC_ID", "TKE_ENI_IPAMD_CLUSTER_ID",
			"--cluster-id", "--clusterid", "--clusterId", "--clusterID",
			"--ip-min-warm-target", "--ip-max-warm-target", "--claim-expired-duration", "--enable-quick-release",
		}},
		{Role: Scheduler, Kind: cni.Controller},
		{Role: Webhook, Kind: cni.Controller},
	},
	ConfigMaps: map[string][]cni.Setting{
		"tke-eni-ipamd": cni.WholeKeys("TKE_ENI_IPAMD_SUBNET_ID", "TKE_ENI_IPAMD_VPC_ID", "TKE_ENI_IPAMD_CLUSTER_ID"),
	},
	Annotations:        []string{keyPrefix + "vpc-ip-claim-delete-policy"},
	NetworkAnnotations: []string{keyPrefix + "networks"},
	Resources:          resources,
	Symptoms:           symptoms,
	Planning:           planning,
	Detect:             detect,
}

// detect recognises VPC-CNI by its components, or by nodes or pods that deal in its resources.
func detect(s *snapshot.Snapshot) cni.Detector {
	a := &allocator{
		snapshot: s, agents: cni.NewAgents(s, Agent), subnets: cni.NewSubnets(s, tencent.Provider),
		demand: map[corev1.ResourceName]int{},
	}
	for _, pod := range s.Pods {
		for name := range pod.Requests {
			if isOurs(name) {
				a.demand[name]++
			}
		}
	}
	offered := s.AnyNode(func(node *snapshot.Node) bool { return len(resourcesOf(node)) > 0 })
	ofCluster := max(cni.If(offered || s.Runs(IPAMD), cni.ByRecord), cni.If(len(a.demand) > 0, cni.ByDeclaration),
		cni.SignInMessages(s, []string{keyPrefix}, []string{"InsufficientIP"}))
	return cni.Detector{
		// TKE adds VPC-CNI to a cluster that keeps its GlobalRouter agent.
		Match: func(node *snapshot.Node) cni.Match {
			return cni.Match{Sign: a.sign(node, ofCluster), Authority: cni.TakesOver}
		},
		Allocator: func(nodes []*snapshot.Node) cni.Allocator {
			a.served = nodes
			a.readPodSubnets()
			return a
		},
	}
}

func (a *allocator) sign(node *snapshot.Node, ofCluster cni.Sign) cni.Sign {
	wanted := len(a.demand) > 0
	switch agent := a.agents.Sign(node); {
	case len(resourcesOf(node)) > 0:
		return cni.ByDeclaration
	case node.HasPodCIDR() && !wanted:
		return cni.NoSign // It is a GlobalRouter node, and no pod asks for VPC-CNI.
	case a.agents.Exist():
		return max(agent, cni.If(wanted && agent != cni.NoSign, cni.ByDeclaration))
	case !node.WasRead() && node.Name != "" && !wanted:
		return cni.NoSign // Nothing ties a node that was not read to the one message that pointed here.
	}
	return cni.If(!node.HasPodCIDR() || tencent.Provider.Runs(node), ofCluster)
}

func isOurs(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), keyPrefix) && cni.IsAddressResource(name)
}

func resourcesOf(node *snapshot.Node) []corev1.ResourceName {
	var names []corev1.ResourceName
	for name := range node.Capacity {
		if isOurs(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (a *allocator) readPodSubnets() {
	s := a.snapshot
	if s.Cloud.Cluster != nil && s.Coverage.Touches(snapshot.KindPodSubnets) {
		a.podSubnets, a.podSubnetsKnown = s.Cloud.Cluster.PodSubnets, true
		return
	}
	if list := s.ConfigMap("tke-eni-ipamd")["TKE_ENI_IPAMD_SUBNET_ID"]; list != "" {
		a.podSubnets, a.podSubnetsKnown = strings.FieldsFunc(list, func(r rune) bool { return r == ':' || r == ',' }), true
	}
}

func (*allocator) Name() string { return "TKE VPC-CNI" }

func (*allocator) Controllers() []snapshot.Role {
	return []snapshot.Role{IPAMD, Scheduler, Webhook}
}
