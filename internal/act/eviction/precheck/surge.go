package precheck

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

// Surge checks that each replacement can be created and scheduled while its pod still runs. The pods are of one
// Deployment, in the order in which they leave. They surge one at a time, so a quota needs room for only one more.
func (c Checker) Surge(ctx context.Context, pods ...*corev1.Pod) []Problem {
	problems, pod := c.checkPlacements(pods), pods[0]
	if slices.ContainsFunc(pods, isDetached) {
		return problems
	}
	quotas, err := c.Kube.CoreV1().ResourceQuotas(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return append(problems, unchecked("whether a ResourceQuota allows a surge's extra pod", err)...)
	}
	for _, quota := range quotas.Items {
		problems = append(problems, checkQuota(pod, &quota)...)
	}
	return problems
}

// isDetached reports a pod whose replacement may exist already, and must not be counted twice.
func isDetached(pod *corev1.Pod) bool {
	state, err := record.Decode(string(pod.UID), pod.Annotations)
	return err == nil && state.IsDetached()
}

func checkQuota(pod *corev1.Pod, quota *corev1.ResourceQuota) []Problem {
	usage := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), "count/pods": resource.MustParse("1")}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		usage[name], usage["requests."+name] = amount, amount
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		usage["limits."+name] = amount
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
		hard, used, total := quota.Status.Hard[name], quota.Status.Used[name], usage[name].DeepCopy()
		if total.Add(used); total.Cmp(hard) <= 0 || total.Equal(used) {
			continue
		}
		summary := fmt.Sprintf("ResourceQuota %s/%s has no room for a surge's extra pod: %s of %s %s are used",
			quota.Namespace, quota.Name, &used, &hard, name)
		remedy := fmt.Sprintf("raise the quota for %s to at least %s", name, &total)
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			return []Problem{{Warns, summary, "if its scopes include the pod, " + remedy}}
		}
		return []Problem{{Blocks, summary, remedy}}
	}
	return nil
}

// rule is a scheduling constraint that keeps the replacement out of some domains of a topology key.
type rule struct {
	name, key string
	allows    func(*snapshot.Node) bool
}

// checkPlacements leaves a lack of nodes or of room to the drain's own forecast, in which the old pods have gone.
func (c Checker) checkPlacements(pods []*corev1.Pod) []Problem {
	c.moved = map[string]string{}
	for _, pod := range pods {
		if isDetached(pod) {
			c.moved[string(pod.UID)] = ""
		}
	}
	if !c.Snapshot.Coverage.Covers(snapshot.KindNode, "") {
		return nil // That forecast also says what could not be read.
	}
	for _, pod := range pods {
		if isDetached(pod) {
			continue
		} else if problems := c.place(pod); problems != nil {
			return problems
		}
	}
	return nil
}

// place moves a pod to the first node that its rules allow, or says why there is none.
func (c Checker) place(object *corev1.Pod) []Problem {
	pod, facts := extract.Pod(object), disruption.In(c.Snapshot)
	selects := pod.Placement.Selector()
	isOpen := func(node *snapshot.Node) bool {
		isLeaving := c.IsLeaving(node.Name) || facts.IsLeaving(node)
		return !isLeaving && node.Ready().IsTrue() && len(pod.Placement.Untolerated(node)) == 0
	}
	nodes := slices.DeleteFunc(slices.Clone(c.Snapshot.Nodes), func(node *snapshot.Node) bool {
		return !selects(node) || !isOpen(node)
	})
	rules := slices.Concat(c.antiAffinity(object, pod), c.spread(object, pod, isOpen))
	// Rules about single nodes come last, because only they can be met by one more node.
	for _, perNode := range []bool{false, true} {
		for _, r := range rules {
			if perNode != (r.key == corev1.LabelHostname) || len(nodes) == 0 {
				continue
			}
			if nodes = slices.DeleteFunc(nodes, func(n *snapshot.Node) bool { return !r.allows(n) }); len(nodes) > 0 {
				continue
			}
			owner := facts.Owner(pod).Subject()
			const format = "a surge of %s would wait forever: while the old pod runs, its %s on %s rules out every node"
			remedy := "add a node that this rule allows, or relax the rule"
			problem := Problem{Blocks, fmt.Sprintf(format, owner, r.name, r.key), remedy}
			if len(c.moved) > 0 {
				problem.Summary += ", once " + text.Count(len(c.moved), "other replica") + " " +
					text.Agree(len(c.moved), "has", "have") + " moved"
			}
			// Under several rules, the scheduler may find better nodes for the earlier replacements.
			if perNode && c.MayAddNode || len(c.moved) > 0 && len(rules) > 1 {
				problem.Severity = Warns
			}
			return []Problem{problem}
		}
	}
	if len(nodes) > 0 {
		c.moved[pod.UID] = nodes[0].Name
	}
	return nil
}

// countByDomain counts the matching pods of a pod's namespace that will be there when its replacement is scheduled.
// Its own ReplicaSet's pods stay until they are replaced, but others leave a node that is drained.
func (c Checker) countByDomain(
	pod *snapshot.Pod, key string, matches func(*snapshot.Pod, *snapshot.Node) bool,
) map[string]int32 {
	counts := map[string]int32{}
	for _, other := range c.Snapshot.PodsIn(pod.Namespace) {
		node := c.Snapshot.Node(other.Node)
		if to, hasMoved := c.moved[other.UID]; hasMoved {
			node = c.Snapshot.Node(to)
		}
		if node == nil || other.IsTerminal() || other.IsDeleting() || !matches(other, node) {
			continue
		}
		stays := c.IsAlone || other.Controller == pod.Controller || !c.IsLeaving(node.Name)
		if domain, found := node.Labels[key]; found && stays {
			counts[domain]++
		}
	}
	return counts
}

// antiAffinity counts the old pod with its hash. A term that selects by the hash no longer matches the old pod, but
// the old pod's copy of that term still repels the replacement.
func (c Checker) antiAffinity(object *corev1.Pod, pod *snapshot.Pod) (rules []rule) {
	anti := ptr.Deref(object.Spec.Affinity, corev1.Affinity{}).PodAntiAffinity
	for _, term := range ptr.Deref(anti, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		byName := map[string]string{corev1.LabelMetadataName: pod.Namespace}
		namesOthers := len(term.Namespaces) > 0 || term.NamespaceSelector != nil
		if namesOthers && !slices.Contains(term.Namespaces, pod.Namespace) &&
			!podutil.Selects(term.NamespaceSelector, byName) {
			continue
		}
		counts := c.countByDomain(pod, term.TopologyKey, func(other *snapshot.Pod, _ *snapshot.Node) bool {
			return podutil.Selects(term.LabelSelector, other.Labels)
		})
		rules = append(rules, rule{"required anti-affinity", term.TopologyKey, func(node *snapshot.Node) bool {
			return counts[node.Labels[term.TopologyKey]] == 0
		}})
	}
	return rules
}

// spread follows the scheduler, for which a cordoned node's domain still counts unless taints are honoured.
func (c Checker) spread(object *corev1.Pod, pod *snapshot.Pod, isOpen func(*snapshot.Node) bool) (rules []rule) {
	const honor = corev1.NodeInclusionPolicyHonor
	selects, detached := pod.Placement.Selector(), maps.Clone(object.Labels)
	delete(detached, appsv1.DefaultDeploymentUniqueLabelKey)
	for _, s := range object.Spec.TopologySpreadConstraints {
		if s.WhenUnsatisfiable != corev1.DoNotSchedule || !podutil.Selects(s.LabelSelector, object.Labels) {
			continue
		}
		isCounted := func(node *snapshot.Node) bool {
			return node.Labels[s.TopologyKey] != "" &&
				(ptr.Deref(s.NodeAffinityPolicy, honor) != honor || selects(node)) &&
				(ptr.Deref(s.NodeTaintsPolicy, "") != honor || isOpen(node))
		}
		counts := c.countByDomain(pod, s.TopologyKey, func(other *snapshot.Pod, node *snapshot.Node) bool {
			labels := other.Labels
			if other.UID == pod.UID {
				labels = detached
			}
			differs := func(key string) bool { return pod.Labels[key] != "" && labels[key] != pod.Labels[key] }
			return isCounted(node) && podutil.Selects(s.LabelSelector, labels) &&
				!slices.ContainsFunc(s.MatchLabelKeys, differs)
		})
		for _, node := range c.Snapshot.Nodes {
			if isCounted(node) {
				counts[node.Labels[s.TopologyKey]] += 0 // An empty domain counts too.
			}
		}
		var fewest int32
		if len(counts) >= int(ptr.Deref(s.MinDomains, 1)) {
			fewest = slices.Min(slices.Collect(maps.Values(counts)))
		}
		rules = append(rules, rule{"topology spread", s.TopologyKey, func(node *snapshot.Node) bool {
			return isCounted(node) && counts[node.Labels[s.TopologyKey]]+1-fewest <= s.MaxSkew
		}})
	}
	return rules
}
