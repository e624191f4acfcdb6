package drains

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// slow is the variant for what drainers say of any drain that takes a while. The pods, if read, know better.
const slow = "slow"

// refusals are how drainers say that a pod would not go.
var refusals = []struct {
	phrases          phrase.Set
	variant, summary string
}{
	{phrase.Network("more than one PodDisruptionBudget"), "overlap",
		"Several PDBs select a pod, so the API server never evicts it."},
	{
		phrase.Network("violate the pod's disruption budget", "prevents pod evictions", "pdb prevents",
			"Eviction blocked by Too many Requests"),
		"refused", "A PDB does not allow a pod's eviction, so the drain is waiting.",
	},
	{
		phrase.Network("PodEvictionFailure", "Reached max retries while trying to evict", "PodDrainFailure"),
		"upgrade", "A node upgrade failed because a pod could not be evicted. " +
			"The cause is usually a PDB, or a pod that tolerates every taint.",
	},
	{
		phrase.Network("error when evicting pod", "error when waiting for pod", "There are pending pods in node",
			"failed when evicting pod"),
		"error", "A drain could not evict a pod, or the pod did not stop in time.",
	},
	{
		phrase.Network("Failed to drain node", "Failed to drain the node", "timed out waiting for evictions",
			"drain did not complete within"),
		slow, "The tool that drains a node reports that pods are still on it. " +
			"The cause is usually a PDB, or a pod that does not stop.",
	},
}

var (
	// namedPod matches kubectl's pods/"name" -n "namespace", and its older pod "name".
	namedPod       = regexp.MustCompile(`pods?[/ ]\\?"([a-z0-9][a-z0-9.-]*)\\?"(?: -n \\?"([a-z0-9-]+))?`)
	denyingWebhook = regexp.MustCompile(`admission webhook \\?"([\w.-]+)`)
)

// IsRefusal reports a line that is about a drain, and not about a node's network.
func IsRefusal(line string) bool {
	for _, refusal := range refusals {
		if refusal.phrases.In(line) {
			return true
		}
	}
	return false
}

// checkRefusals reads a drainer's own errors, for the pods that the objects do not speak for.
func (a *analysis) checkRefusals() {
	for _, log := range a.snapshot.Logs {
		for _, line := range slices.Backward(log.Lines) {
			a.checkRefusal(finding.FromLog, line.Text)
		}
	}
	for _, event := range a.snapshot.Events {
		if event.Pasted {
			a.checkRefusal(finding.FromEvent, event.Message)
		} else if event.Warning && event.About.Kind == snapshot.KindNode && IsRefusal(event.Message) {
			a.checkDrainersEvent(event)
		}
	}
}

// checkDrainersEvent takes a drainer's word for a node on which the objects show nothing that holds a pod.
func (a *analysis) checkDrainersEvent(event *snapshot.Event) {
	s, node := a.snapshot, a.snapshot.Node(event.About.Name)
	if node == nil || s.HasLasted(event.Last, 2*overdueAfter) {
		return
	}
	// An autoscaler may warn during every drain, so its word counts only once the drain is overdue.
	began := event.First
	if node.IsDeleting() {
		began = node.Deleted
	}
	isExplained := slices.ContainsFunc(slices.Concat(a.Findings, a.Open), func(f *finding.Finding) bool {
		return f.Subject == node.Subject() || slices.ContainsFunc(s.PodsOn(node.Name), func(pod *snapshot.Pod) bool {
			return slices.Contains(f.Affected, pod.Subject())
		})
	})
	if isExplained || strings.Contains(event.Message, "waiting to be evicted") && !s.HasLasted(began, overdueAfter) {
		return
	}
	f := finding.New(finding.DrainBlocked, slow, node.Subject(),
		"The tool that drains this node reports that it cannot finish. The Kubernetes objects do not show why.")
	f.Zone = node.Zone()
	f.Add(finding.FromEvent, `%s: "%s"`, event.Reason, text.Shorten(event.Message, 240))
	f.Advise(askServer(node))
	a.Open = append(a.Open, f)
}

func (a *analysis) checkRefusal(source finding.Source, line string) {
	for _, refusal := range refusals {
		if !refusal.phrases.In(line) || refusal.variant == slow && a.snapshot.Coverage.Spans(snapshot.KindPod) {
			continue
		}
		f := finding.New(finding.DrainBlocked, refusal.variant, finding.Unnamed, "%s", refusal.summary)
		budgets := "kubectl get pdb -A"
		if match := namedPod.FindStringSubmatch(line); match != nil {
			pod := snapshot.Key{Namespace: match[2], Name: match[1]}
			if a.snapshot.Coverage.Covers(snapshot.KindPod, pod.Namespace) && a.snapshot.Pod(pod) == nil {
				return // It has gone since.
			}
			f = held(refusal.variant, pod, refusal.summary)
			if pod.Namespace != "" {
				budgets = text.Command("kubectl -n %s get pdb", pod.Namespace)
			}
		}
		if slices.ContainsFunc(a.Findings, func(other *finding.Finding) bool {
			return other.Subject == f.Subject || slices.Contains(other.Affected, f.Subject) ||
				f.Subject == finding.Unnamed
		}) {
			return
		}
		step := finding.Read("Find the PDB that allows 0 disruptions. "+
			"If an operator manages it, it may protect data, so change it through the operator", budgets)
		if match := denyingWebhook.FindStringSubmatch(line); match != nil {
			f.Variant, f.Summary = "webhook", "Admission webhook "+match[1]+" denies a pod's eviction."
			step = finding.Read(
				"See who owns the webhook. Some webhooks move the pod themselves, and a later drain then succeeds",
				"kubectl get validatingwebhookconfigurations")
		}
		f.Confidence = finding.Likely
		f.Add(source, `"%s"`, text.Shorten(line, 240))
		f.Advise(step)
		a.Findings = append(a.Findings, f)
		return
	}
}
