// Package disruption says what evicting a pod would do to its budgets and its workload,
// and who is emptying a node. It is pure: it reads a snapshot and imports no client.
package disruption

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Cluster answers questions about one sealed snapshot, and remembers the costly answers. It is not safe for concurrent use.
type Cluster struct {
	snap       *snapshot.Snapshot
	namespaces map[string]*namespace
	// replicas holds the pods of each workload, by namespace.
	replicas map[string]map[snapshot.Ref][]*snapshot.Pod
	// attended holds the names of the maintenances that someone is driving.
	attended map[string]bool
}

// namespace holds the joins within one namespace.
type namespace struct {
	budgetsOf map[*snapshot.Pod][]*snapshot.Budget
	podsOf    map[*snapshot.Budget][]*snapshot.Pod
}

// In returns the questions that can be asked of a snapshot.
func In(snap *snapshot.Snapshot) *Cluster {
	return &Cluster{snap: snap, namespaces: map[string]*namespace{}, replicas: map[string]map[snapshot.Ref][]*snapshot.Pod{}}
}

func (c *Cluster) namespace(name string) *namespace {
	if known := c.namespaces[name]; known != nil {
		return known
	}
	ns := &namespace{
		budgetsOf: map[*snapshot.Pod][]*snapshot.Budget{},
		podsOf:    map[*snapshot.Budget][]*snapshot.Pod{},
	}
	pods, budgets := c.snap.PodsIn(name), c.snap.BudgetsIn(name)
	// A namespace may hold thousands of budgets and pods, so each budget looks only at the pods with one of its labels.
	byLabel := map[string]map[string][]*snapshot.Pod{}
	labelled := func(key, value string) []*snapshot.Pod {
		if byLabel[key] == nil {
			byValue := map[string][]*snapshot.Pod{}
			for _, pod := range pods {
				if value, found := pod.Labels[key]; found {
					byValue[value] = append(byValue[value], pod)
				}
			}
			byLabel[key] = byValue
		}
		return byLabel[key][value]
	}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Selector)
		if err != nil || budget.Selector == nil {
			continue // The API server, too, matches no pod with such a budget.
		}
		candidates := pods
		for key, value := range budget.Selector.MatchLabels {
			if fewer := labelled(key, value); len(fewer) < len(candidates) {
				candidates = fewer
			}
		}
		for _, pod := range candidates {
			if selector.Matches(labels.Set(pod.Labels)) {
				ns.budgetsOf[pod] = append(ns.budgetsOf[pod], budget)
				ns.podsOf[budget] = append(ns.podsOf[budget], pod)
			}
		}
	}
	c.namespaces[name] = ns
	return ns
}

// BudgetsOf returns the budgets that select a pod of the snapshot.
func (c *Cluster) BudgetsOf(pod *snapshot.Pod) []*snapshot.Budget {
	return c.namespace(pod.Namespace).budgetsOf[pod]
}

// PodsOf returns the pods that a budget of the snapshot selects.
func (c *Cluster) PodsOf(budget *snapshot.Budget) []*snapshot.Pod {
	return c.namespace(budget.Namespace).podsOf[budget]
}

// Obstacle is why the API server would refuse an eviction.
type Obstacle string

// The obstacles.
const (
	Overlap    Obstacle = "overlap"     // more than one budget selects the pod
	NeverOpens Obstacle = "never-opens" // the budget allows nothing even when every pod is healthy
	SyncFailed Obstacle = "sync-failed" // the disruption controller cannot count the budget's pods
	Unhealthy  Obstacle = "unhealthy"   // the pod is not Ready, and its budget protects it all the same
	Unsynced   Obstacle = "unsynced"    // the budget's status lags its spec
	Exhausted  Obstacle = "exhausted"   // the budget is used up until other pods are Ready
)

// Verdict is what the API server would answer to an eviction now.
type Verdict struct {
	// Obstacle is empty when the eviction would be allowed.
	Obstacle Obstacle
	// Budgets are those that decide: none, one, or all that overlap.
	Budgets []*snapshot.Budget
	// Why is a clause that names the budget, and Remedy says what would let the pod go.
	Why, Remedy string
}

// Allowed reports that the eviction would pass.
func (v Verdict) Allowed() bool { return v.Obstacle == "" }

// Permanent reports a refusal that waiting does not end.
func (v Verdict) Permanent() bool {
	return v.Obstacle == Overlap || v.Obstacle == NeverOpens || v.Obstacle == SyncFailed
}

// Eviction follows the API server's rules for the pods/eviction subresource. It knows nothing of webhooks.
func (c *Cluster) Eviction(pod *snapshot.Pod) Verdict {
	if pod.IsTerminal() || pod.Phase == corev1.PodPending || pod.IsDeleting() {
		return Verdict{}
	}
	budgets := c.BudgetsOf(pod)
	if len(budgets) == 0 {
		return Verdict{}
	}
	if len(budgets) > 1 {
		names := make([]string, len(budgets))
		for i, budget := range budgets {
			names[i] = budget.String()
		}
		return Verdict{
			Obstacle: Overlap, Budgets: budgets,
			Why: "PDBs " + text.List(names, 4) +
				" overlap, and the API server never evicts a pod that has more than one PDB",
			Remedy: "change the PDBs' selectors so that only one matches the pod, or delete all but one",
		}
	}
	budget := budgets[0]
	refuse := func(obstacle Obstacle, why, remedy string) Verdict {
		return Verdict{Obstacle: obstacle, Budgets: budgets, Why: "PDB " + budget.String() + " " + why, Remedy: remedy}
	}
	isWhole := budget.CurrentHealthy >= budget.DesiredHealthy && budget.DesiredHealthy > 0
	if !pod.IsReady() && (budget.AlwaysAllowUnhealthy || isWhole) || budget.Synced && budget.DisruptionsAllowed > 0 {
		return Verdict{Budgets: budgets}
	}
	healthy := fmt.Sprintf("%d healthy of %d required", budget.CurrentHealthy, budget.DesiredHealthy)
	never, isNever := c.NeverOpens(budget)
	switch {
	case budget.Synced && budget.Allowed.Reason == policyv1.SyncFailedReason:
		return refuse(SyncFailed, "cannot be computed: "+budget.Allowed.Message,
			"set minAvailable to a whole number, which works without reading the workload's scale")
	case !pod.IsReady() && budget.Synced:
		return refuse(Unhealthy, "protects this pod although it is not Ready ("+healthy+")",
			"fix the workload, or set unhealthyPodEvictionPolicy: AlwaysAllow in the PDB")
	case isNever:
		return refuse(NeverOpens, "can never allow an eviction: "+never,
			"set minAvailable to a whole number and run more replicas than that, or use maxUnavailable: 1")
	case !budget.Synced:
		return refuse(Unsynced, "was changed, and Kubernetes has not updated its status yet",
			"wait, and check kube-controller-manager if this lasts")
	case slices.Contains(budget.Disrupted, pod.Name):
		return refuse(Exhausted, "allows no disruption now ("+healthy+"), and still counts an earlier eviction of "+
			"this pod", "wait up to 2 minutes, until Kubernetes stops counting that eviction")
	}
	return refuse(Exhausted, "allows no disruption now ("+healthy+")", "wait until the PDB's other pods are Ready")
}

// NeverOpens reports a budget that allows no eviction even when all its pods are healthy, with the reason.
// A budget that protects no pod blocks nothing, and is not reported.
func (c *Cluster) NeverOpens(budget *snapshot.Budget) (why string, never bool) {
	if budget.Synced && budget.DisruptionsAllowed > 0 {
		return "", false
	}
	expected := c.expectedPods(budget)
	if expected == 0 {
		return "", false
	}
	switch {
	case budget.MaxUnavailable != nil:
		allowed, err := intstr.GetScaledValueFromIntOrPercent(budget.MaxUnavailable, expected, true)
		if err == nil && allowed <= 0 {
			return "maxUnavailable is " + budget.MaxUnavailable.String(), true
		}
	case budget.MinAvailable != nil:
		required, err := intstr.GetScaledValueFromIntOrPercent(budget.MinAvailable, expected, true)
		if err == nil && required >= expected {
			return "minAvailable is " + budget.MinAvailable.String() + " with " + text.Count(expected, "replica"), true
		}
	}
	return "", false
}

// expectedPods is how many pods the budget covers once its workloads are whole.
// The status alone will not do: under a whole-number minAvailable it counts only the pods that exist at this instant.
func (c *Cluster) expectedPods(budget *snapshot.Budget) int {
	selected := map[snapshot.Ref]int{}
	for _, pod := range c.PodsOf(budget) {
		if MustLeave(pod) {
			selected[c.Owner(pod)]++
		}
	}
	expected, allKnown := 0, true
	for owner, count := range selected {
		workload := c.snap.Workload(owner.Kind, owner.Key)
		allKnown = allKnown && workload != nil
		// A budget may select only some of a workload's pods, such as a database's primary.
		if workload != nil && count == c.countLive(owner) {
			count = workload.Replicas
		}
		expected += count
	}
	switch {
	case len(selected) == 0 && c.snap.Coverage.Covers(snapshot.KindPod, budget.Namespace):
		return 0
	case len(selected) > 0 && allKnown && c.snap.Coverage.Covers(snapshot.KindPod, budget.Namespace):
		return expected
	}
	return max(expected, budget.ExpectedPods, c.declaredReplicas(budget))
}

// declaredReplicas counts the replicas of the workloads whose own selector satisfies the budget's, for manifests without pods.
func (c *Cluster) declaredReplicas(budget *snapshot.Budget) int {
	selector, err := metav1.LabelSelectorAsSelector(budget.Selector)
	if err != nil || budget.Synced {
		return 0
	}
	replicas := 0
	for _, workload := range c.snap.Workloads {
		isTop := workload.Controller.Kind == "" && workload.Kind != snapshot.KindDaemonSet
		if isTop && workload.Namespace == budget.Namespace && workload.Selector != nil && selector.Matches(labels.Set(workload.Selector.MatchLabels)) {
			replicas += workload.Replicas
		}
	}
	return replicas
}
