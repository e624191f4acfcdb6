package diagnose_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

func TestRisks(t *testing.T) {
	flannel := func(i incident) *snapshot.Workload { return i.WorkloadsOfRole(hostlocal.Flannel)[0] }
	cordon := func(since time.Duration) func(incident) {
		return func(i incident) { i.node("birch").Unschedulable, i.node("birch").CordonedAt = true, i.ago(since) }
	}
	surge := func(expiresIn time.Duration) func(incident) {
		return func(i incident) {
			pod := i.pod("wiki")
			pod.Annotations = snapshot.Labels{record.Key: fmt.Sprintf(`{"version":1,"podUID":%q,"expiresAt":%q,"surge":{"released":true}}`,
				pod.UID, i.ago(-expiresIn).Format(time.RFC3339))}
		}
	}
	kubelet := func(version string) func(incident) {
		return func(i incident) { i.node("birch").KubeletVersion = version }
	}
	for _, v := range []variation{
		{"a healthy cluster", healthy, func(incident) {}, nil},
		{"agents behind their DaemonSet", healthy, func(i incident) { flannel(i).Component.Image = "flannel:v9" }, []string{"cni-drift/differs DaemonSet/"}},
		{"a rollout under way", healthy, func(i incident) {
			agent := i.agentOn("alder")
			flannel(i).Component.Image, agent.Component.Image, agent.Created = "flannel:v9", "mirror.example/flannel:v9", i.ago(time.Minute)
		}, nil},
		{"an image that is not pinned", healthy, func(i incident) {
			i.Pods, flannel(i).Component.Image = without(i.Pods, "kube-flannel"), "localhost:5000/flannel"
		}, []string{"cni-drift/unpinned"}},
		{"a cordon from this morning", healthy, cordon(3 * time.Hour), nil},
		{"a cordon from last week", healthy, cordon(7 * 24 * time.Hour), []string{"cordon-forgotten/unattended Node/birch"}},
		{"a surge under way", healthy, surge(time.Minute), nil},
		{"a surge that was left", healthy, surge(-time.Hour), []string{"surge-abandoned/released Pod/tools/wiki"}},
		{"the last kubelet with the bug", healthy, kubelet("v1.23.7-eks-1"), []string{"known-bug/shutdown-1.23.8 Node/birch"}},
		{"the first without it", healthy, kubelet("v1.23.8"), nil},
		{"budgets that overlap before any drain", "drain-overlapping-pdbs", func(i incident) {
			for _, node := range i.Nodes {
				node.Unschedulable, node.Taints = false, nil
			}
		}, []string{"budget-undrainable/overlap PodDisruptionBudget/pay/backend-default", "budget-undrainable/overlap PodDisruptionBudget/pay/settler"}},
		{"a budget that blocks now is no longer a risk", "drain-single-replica-pdb", func(incident) {},
			[]string{"budget-undrainable/never-opens PodDisruptionBudget/istio-system/istio-ingressgateway"}},
	} {
		t.Run(v.name, func(t *testing.T) {
			i := load(t, v.base)
			v.change(i)
			if diff := cmp.Diff(v.want, brief(i.diagnose().Risks, v.want)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
