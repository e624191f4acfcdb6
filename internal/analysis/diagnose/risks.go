package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// rolloutPause is how long a DaemonSet's rollout may go without a new pod before it counts as stuck.
const rolloutPause = 15 * time.Minute

// openRisks leaves out the risks that a finding says have come true.
func (l *findingSet) openRisks(risks []finding.Finding) []finding.Finding {
	isFinding := func(code finding.Code, subject finding.Subject) bool { return l.find(code, subject) != nil }
	outOfRanges := slices.ContainsFunc(l.entries, func(e *entry) bool { return e.Code == finding.ClusterCIDRExhausted })
	risks = slices.DeleteFunc(risks, func(risk finding.Finding) bool {
		switch {
		case risk.Code == finding.HeadroomLow && risk.Zone == "" && outOfRanges:
			return true
		case risk.Variant == string(disruption.Overlap):
			return slices.ContainsFunc(risk.Affected, func(pod finding.Subject) bool { return isFinding(finding.DrainBlocked, pod) })
		}
		return slices.ContainsFunc(supersededBy[risk.Code], func(code finding.Code) bool { return isFinding(code, risk.Subject) })
	})
	finding.Sort(risks)
	return risks
}

// supersededBy gives, for a risk, the findings that say that it has come true.
var supersededBy = map[finding.Code][]finding.Code{
	finding.HeadroomLow:       {finding.PodSubnetMissing, finding.SubnetExhausted, finding.SubnetFragmented, finding.PoolExhausted, finding.IPLeak},
	finding.MaxPodsAboveLimit: {finding.NodeIPLimit, finding.PoolExhausted},
	finding.BudgetUndrainable: {finding.DrainBlocked},
}

func driftRisks(s *snapshot.Snapshot, plugins cni.Plugins) []finding.Finding {
	var risks []finding.Finding
	for _, daemonSet := range s.Workloads {
		wanted := daemonSet.Component
		if daemonSet.Kind != snapshot.KindDaemonSet || !plugins.IsAgent(wanted) || wanted.Image == "" {
			continue
		}
		f := finding.New(finding.CNIDrift, "unpinned", daemonSet.Subject(),
			"The CNI's image is not pinned to a version, so a new node may get a different one.")
		if tag := wanted.Tag(); slices.Contains([]string{"", "latest", "master", "main", "stable"}, tag) && !strings.Contains(wanted.Image, "@") {
			f.Add(finding.FromState, "its image is %s", wanted.Image)
			f.Advise(finding.Cluster("Pin the image to the version that runs now",
				text.Command("kubectl -n %s edit daemonset %s", daemonSet.Namespace, daemonSet.Name), "restarts the agent on every node"))
		}
		addDrift(s, f, daemonSet)
		if len(f.Evidence) > 0 {
			risks = append(risks, *f)
		}
	}
	return risks
}

func addDrift(s *snapshot.Snapshot, f *finding.Finding, daemonSet *snapshot.Workload) {
	var drifted []*snapshot.Pod
	var newest time.Time
	for _, pod := range s.PodsOfRole(daemonSet.Component.Role) {
		if pod.Controller.Key != daemonSet.Key || pod.IsDeleting() {
			continue
		}
		if difference(pod.Component, daemonSet.Component) != "" {
			drifted = append(drifted, pod)
		} else {
			newest = snapshot.Latest(newest, pod.Created)
		}
	}
	rollingOut := daemonSet.Strategy != "OnDelete" && !s.HasLasted(newest, rolloutPause)
	if len(drifted) == 0 || rollingOut {
		return
	}
	f.Variant = "differs"
	f.Summary = fmt.Sprintf("%s %s from the DaemonSet, so a restart will change how %s IP addresses.",
		text.Count(len(drifted), "running agent"),
		text.Agree(len(drifted), "differs", "differ"), text.Agree(len(drifted), "its node allocates", "their nodes allocate"))
	f.Add(finding.FromState, "%s has %s", drifted[0].Name, difference(drifted[0].Component, daemonSet.Component))
	f.Affected = snapshot.Subjects(drifted)
	f.Advise(cni.DeletePod("Restart these agents one at a time, at a quiet time", drifted[0],
		"new pods on the node wait until the agent is ready"))
}

// difference names the first way in which a running agent departs from its template, or "".
// Only tags are compared, since admission may rewrite the registry.
func difference(running, wanted *snapshot.Component) string {
	if running.Tag() != wanted.Tag() && running.Tag() != "" {
		return fmt.Sprintf("version %s, but the DaemonSet has %s", running.Tag(), cmp.Or(wanted.Tag(), "none"))
	}
	for _, name := range sets.List(sets.KeySet(running.Settings).Union(sets.KeySet(wanted.Settings))) {
		if running.Settings[name] != wanted.Settings[name] {
			return fmt.Sprintf("%s=%s, but the DaemonSet has %s", name, cmp.Or(running.Settings[name], "(unset)"),
				cmp.Or(wanted.Settings[name], "no value for it"))
		}
	}
	return ""
}
