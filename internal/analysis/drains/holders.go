package drains

import (
	"slices"
	"time"

	lifecycle "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// This file finds what holds a pod on its node, other than a PodDisruptionBudget.

// overdueAfter is how long past its grace period a pod may take to go.
const overdueAfter = 5 * time.Minute

// checkTerminating reports a pod that is being deleted, and files a finding if that is long overdue.
func (a *analysis) checkTerminating(node *snapshot.Node, pod *snapshot.Pod) bool {
	if !pod.IsDeleting() || pod.IsDaemon() || pod.IsMirror() {
		return false
	}
	// A node that is down has a finding of its own, and none of its pods can end.
	if !a.snapshot.HasLasted(pod.Deleted, overdueAfter) || !node.Ready().IsTrue() && len(pod.Finalizers) == 0 {
		return true
	}
	f := a.stuckTerminating(pod)
	f.Summary, f.Zone = "Node "+node.Name+" cannot be drained: "+f.Summary, node.Zone()
	f.Add(finding.FromState, "%s has been Terminating%s beyond its grace period", pod.Name, a.snapshot.For(pod.Deleted))
	a.Findings = append(a.Findings, f)
	return true
}

func (a *analysis) stuckTerminating(pod *snapshot.Pod) *finding.Finding {
	f := held("terminating", pod.Key,
		"a pod is stuck in Terminating, because the kubelet cannot stop it or release its volumes or network.")
	f.Advise(finding.Read("See the pod's events and finalizers. You can also pass this output with -f",
		kubectl("describe pod", pod.Key)))
	if len(pod.Finalizers) > 0 {
		f.Variant = "finalizer"
		f.Summary = "a pod is stuck in Terminating until its finalizer " + text.List(pod.Finalizers, 2) + " is removed."
		f.Steps[0].Text = "Find the controller that owns the finalizer, and repair it"
		patch := `[{"op":"test","path":"/metadata/uid","value":"` + pod.UID + `"},` +
			`{"op":"test","path":"/metadata/finalizers/0","value":"` + pod.Finalizers[0] + `"},` +
			`{"op":"remove","path":"/metadata/finalizers/0"}]`
		f.Advise(finding.Cluster("If that controller no longer exists, remove the finalizer",
			kubectl("patch pod", pod.Key)+text.Command(" --type json -p %s", patch),
			"the finalizer's cleanup never runs"))
	}
	return f
}

func held(variant string, pod snapshot.Key, summary string) *finding.Finding {
	subject := finding.About(string(snapshot.KindPod), pod.Namespace, pod.Name)
	f := finding.New(finding.DrainBlocked, variant, subject, "%s", summary)
	f.Affected = []finding.Subject{subject}
	return f
}

// kubectl returns a command such as "describe pod" for an object, whose namespace a pasted table may have left out.
func kubectl(action string, object snapshot.Key) string {
	if object.Namespace == "" {
		return text.Command("kubectl "+action+" %s", object.Name)
	}
	return text.Command("kubectl -n %s "+action+" %s", object.Namespace, object.Name)
}

// checkOtherHolders looks at a pod that no budget holds, and that is still on a node which has long been draining.
// Neither a webhook's answer nor a responder's work shows in the objects, so the question stays open.
func (a *analysis) checkOtherHolders(node *snapshot.Node, pod *snapshot.Pod) {
	activities := a.disruption.Activities(node)
	if len(activities) == 0 || !a.snapshot.HasLasted(activities[0].Since, overdueAfter) {
		return
	}
	var f *finding.Finding
	responders, webhooks := pod.Annotations[lifecycle.RespondersAnnotation], a.evictionWebhooks(pod.Namespace)
	switch {
	case responders != "" && activities[0].State == disruption.Draining:
		f = held("responder", pod.Key,
			"A pod is still on a draining node. One of its eviction responders may be delaying the eviction.")
		f.Add(finding.FromState, "%s has the responders %s", pod.Name, text.Shorten(responders, 100))
		f.Advise(finding.Read("See which responder is handling the pod, and its last message", "podberth status"))
	case len(webhooks) > 0 && (activities[0].Hold == nil || activities[0].State == disruption.Draining):
		f = held("webhook", pod.Key,
			"A pod is still on a cordoned node, although no PDB blocks its eviction. "+
				"An admission webhook may be denying it.")
		f.Add(finding.FromState, "webhook %s intercepts evictions", text.List(webhooks, 2))
		f.Advise(askServer(node))
	default:
		return
	}
	f.Zone = node.Zone()
	f.Add(finding.FromState, "%s is cordoned or being drained (%s%s)", node.Name, activities[0].Marker,
		a.snapshot.For(activities[0].Since))
	a.Open = append(a.Open, f)
}

func askServer(node *snapshot.Node) finding.Step {
	return finding.Read("Ask the API server whether it would evict the node's pods",
		text.Command("podberth drain %s --ignore-daemonsets --dry-run=server", node.NameInCommand()))
}

func (a *analysis) evictionWebhooks(namespace string) (names []string) {
	for _, config := range a.snapshot.Webhooks {
		for _, webhook := range config.Webhooks {
			if webhook.MayBlockEvictions(snapshot.Namespace{Name: namespace}) {
				names = append(names, webhook.Name)
			}
		}
	}
	return names
}

// checkTables takes what pasted tables show of a drain: pods that are Terminating, and budgets that allow nothing.
func (a *analysis) checkTables() {
	for _, pod := range a.snapshot.Pods {
		if pod.Reason == snapshot.ListedAsTerminating {
			f := a.stuckTerminating(pod)
			f.Summary = "A pod is Terminating. If its grace period is over, a finalizer or the kubelet is holding " +
				"it, and that blocks any drain."
			f.Add(finding.FromState, "the table shows %s as Terminating", pod.Name)
			a.Open = append(a.Open, f)
		}
	}
	for _, budget := range a.snapshot.Budgets {
		isFromTable := budget.Selector == nil && budget.Synced && budget.UID == ""
		isAboutIt := func(f *finding.Finding) bool { return f.Subject == budget.Subject() }
		if isFromTable && budget.DisruptionsAllowed == 0 && !slices.ContainsFunc(a.Findings, isAboutIt) {
			f := finding.New(finding.DrainBlocked, "closed", budget.Subject(),
				"A PDB allows no disruption now, so a drain would wait for its pods.")
			f.Add(finding.FromState, "the table shows 0 allowed disruptions for %s", budget.Name)
			f.Advise(finding.Read("See whether the PDB is waiting for an unready pod, or can never allow an eviction",
				kubectl("describe pdb", budget.Key)))
			a.Open = append(a.Open, f)
		}
	}
}
