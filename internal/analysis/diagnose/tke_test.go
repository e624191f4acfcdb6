package diagnose_test

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni/tke"
	"github.com/podberth/podberth/internal/snapshot"
)

const eniIP corev1.ResourceName = "tke.cloud.tencent.com/eni-ip"

func TestTKE(t *testing.T) {
	healIPAMD := func(i incident) { i.heal(i.pod("tke-eni-ipamd")) }
	runVariations(t, []variation{
		{"a used-up allocatable below capacity is not the node's limit", "tke-subnet-exhausted", incident.dropCloud, []string{"?"}},
		{"a node at capacity needs no cloud", "tke-eni-ip-limit", incident.dropCloud, []string{"node-ip-limit/at-capacity Node/172.19.0.2"}},
		{"the resource's key comes from the pods", "tke-eni-ip-limit", func(i incident) {
			rename := func(r snapshot.Resources) {
				if amount, found := r[eniIP]; found {
					delete(r, eniIP)
					r["tke.cloud.tencent.com/direct-eni"] = amount
				}
			}
			for _, node := range i.Nodes {
				rename(node.Capacity)
				rename(node.Allocatable)
			}
			for _, pod := range i.Pods {
				rename(pod.Requests)
			}
			setCondition(&i.PodsOn("")[0].Conditions, snapshot.Condition{Type: "PodScheduled", Message: "1 Insufficient tke.cloud.tencent.com/direct-eni."})
		}, []string{"node-ip-limit/at-capacity Node/172.19.0.2"}},
		{"a full node that also lacks memory is not the cause", "tke-eni-ip-limit", func(i incident) {
			i.node("172.19.0.2").Allocatable[corev1.ResourceMemory] = 1
		}, nil},
		{"nor is one that lacks a GPU", "tke-eni-ip-limit", func(i incident) { i.PodsOn("")[0].Requests = snapshot.Resources{eniIP: 1, "nvidia.com/gpu": 1} }, nil},
		{"pod subnets from the ConfigMap", "tke-pod-subnet-missing", func(i incident) {
			i.Cloud.Cluster = nil
			i.Add(&snapshot.ConfigMap{
				Meta: meta(snapshot.KindConfigMap, "kube-system", "tke-eni-ipamd"), Settings: snapshot.Settings{"TKE_ENI_IPAMD_SUBNET_ID": "subnet-qu1ctaie"},
			})
		}, []string{"pod-subnet-missing/none Zone/ap-guangzhou-4"}},
		{"a pod subnet that was not read may be the zone's", "tke-pod-subnet-missing", func(i incident) {
			i.Cloud.Cluster.PodSubnets = append(i.Cloud.Cluster.PodSubnets, "subnet-on-page-2")
		}, []string{"?"}},
		{"a full subnet and a dead ipamd are both reported", "tke-subnet-exhausted", func(i incident) { i.crash(i.pod("tke-eni-ipamd")) },
			[]string{exhausted, "ipam-unhealthy/crash-loop Pod/kube-system/tke-eni-ipamd"}},
		{"ipamd scaled to zero", "tke-ipamd-crashloop", func(i incident) {
			i.Pods = without(i.Pods, "tke-eni-ipamd")
			i.WorkloadsOfRole(tke.IPAMD)[0].Replicas = 0
		}, []string{"ipam-unhealthy/missing Deployment/kube-system/tke-eni-ipamd"}},
		{"the interface quota, from ipamd's log", "tke-ipamd-crashloop", func(i incident) {
			healIPAMD(i)
			i.logs(i.pod("tke-eni-ipamd"), "failed to create eni: ENILimitExceed")
		}, []string{"cloud-api-error/quota Node/172.21.4.2"}},
		{"a dead agent", "tke-ipamd-crashloop", func(i incident) {
			healIPAMD(i)
			i.crash(i.agentOn("172.21.4.2"))
		}, []string{"cni-agent-down/crash-loop Node/172.21.4.2"}},
		{"addresses retained for fixed-IP pods", "tke-subnet-exhausted", func(i incident) {
			subnet := i.Subnet("subnet-ddho4n5i")
			subnet.Available, subnet.CIDR = 1, netip.MustParsePrefix("172.21.40.0/27")
			i.Add(&snapshot.AddressClaim{
				Meta: meta(tke.KindVpcIP, "", "172.21.40.20"), Address: netip.MustParseAddr("172.21.40.20"),
			})
		}, []string{"ip-leak/retained-addresses Subnet/subnet-ddho4n5i"}},
		{"the webhook refuses pods", "tke-ipamd-crashloop", func(i incident) {
			healIPAMD(i)
			i.dropPending()
			i.event(meta(snapshot.KindReplicaSet, "games", "new").Ref, "FailedCreate",
				`Error creating: Internal error occurred: failed calling webhook "add-pod-eni-ip-limit-webhook.tke.cloud.tencent.com": connection refused`)
		}, []string{"ipam-unhealthy/webhook Pod/kube-system/tke-eni-ipamd"}},
		{"another webhook is not ours", "tke-ipamd-crashloop", func(i incident) {
			healIPAMD(i)
			i.dropPending()
			i.event(meta(snapshot.KindReplicaSet, "games", "new").Ref, "FailedCreate", `failed calling webhook "deny.policy.example.com": timeout`)
		}, nil},
	})
}
