package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// taint leaves a node as the controller does once it has moved the stuck pods.
func (i incident) taint(record string) {
	node := i.Nodes[0]
	node.Taints = append(node.Taints, corev1.Taint{Key: disruption.NoAddresses, Effect: corev1.TaintEffectNoSchedule})
	node.Annotations = snapshot.Labels{disruption.NoAddresses: fmt.Sprintf(record, node.UID)}
	i.dropPending()
	i.Events = nil
}

func TestAFindingLastsAsLongAsItsTaint(t *testing.T) {
	const base, record = "k3s-host-local-leak", `{"version":1,"nodeUID":%q,"code":"ip-leak","subject":"Node/stored"}`
	runVariations(t, []variation{
		{"with its record", base, func(i incident) { i.taint(record) }, []string{"ip-leak/tainted Node/stored"}},
		{"with a damaged record", base, func(i incident) { i.taint(record[:30]) }, []string{"?"}},
		{"with the record alone", base, func(i incident) { i.taint(record); i.Nodes[0].Taints = nil }, nil},
	})
}

func TestKarpenterSkipsTheNodeOfAClosedBudget(t *testing.T) {
	for _, pool := range []string{"", "default"} {
		i := load(t, "drain-single-replica-pdb")
		for _, node := range i.Nodes {
			node.Unschedulable, node.Labels = false, snapshot.Labels{"karpenter.sh/nodepool": pool}
		}
		isTold := slices.ContainsFunc(i.diagnose().Risks, func(f finding.Finding) bool {
			return strings.Contains(f.Summary, "Karpenter will skip") &&
				strings.Contains(fmt.Sprint(f.Steps), "podberth.dev/protect=surge")
		})
		if isTold != (pool != "") {
			t.Errorf("with the NodePool %q, the owner is told: %t", pool, isTold)
		}
	}
}
