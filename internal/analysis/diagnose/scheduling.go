package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// networkTaints keep pods off a node for the reasons that we diagnose.
var networkTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable, "node.cilium.io/agent-not-ready",
	"tke.cloud.tencent.com/eni-ip-unavailable", "tke.cloud.tencent.com/direct-eni-ip-unavailable",
	"tke.cloud.tencent.com/direct-eni-unavailable", "tke.cloud.tencent.com/uninitialized",
}

// IsNetworkTaint reports a taint that stands for a node's health or network.
func IsNetworkTaint(key string) bool { return slices.Contains(networkTaints, key) }

var (
	insufficient = regexp.MustCompile(`Insufficient ([\w./-]*\w)`)
	// extenderRefusal is how TKE's scheduler extender says no; its spelling varies.
	extenderRefusal = regexp.MustCompile(`(?i)InsufficientIPOrENI|ENILimit\w*`)
)

// queue is unscheduled pods that ask the same of a node, with the nodes that fail them.
type queue struct {
	cni.Queue
	message string
	cases   []*nodeCase
}

// sortUnscheduled finds, for each kind of unscheduled pod, the nodes that would take it but for their network.
func (a *analysis) sortUnscheduled(pods []*snapshot.Pod) {
	type likeness struct{ controller, message string }
	byOwner, byDemand := map[likeness]*queue{}, map[string]*queue{}
	for _, pod := range pods {
		message := schedulerMessage(a.snapshot, pod)
		like := likeness{pod.Controller.UID, message}
		q := byOwner[like]
		if q == nil || pod.Controller.UID == "" || pod.IsDaemon() {
			demand := demandOf(pod) + message
			if q = byDemand[demand]; q == nil {
				q = &queue{Queue: cni.Queue{Resource: addressRequest(pod, message)}, message: message}
				byDemand[demand], a.queues = q, append(a.queues, q)
			}
			byOwner[like] = q
		}
		q.Pods = append(q.Pods, pod)
	}
	free := freeResources{snapshot: a.snapshot, used: map[*snapshot.Node]snapshot.Resources{}}
	for _, q := range a.queues {
		a.findCandidates(q, free)
	}
}

// countUnscheduled lists with the other pods those whose wait no node's network explains.
func (a *analysis) countUnscheduled() {
	for _, q := range a.queues {
		if slices.ContainsFunc(q.cases, func(c *nodeCase) bool { return c.accountsForPods }) {
			continue
		}
		reason := schedulingReason(q.message)
		for _, pod := range q.Pods {
			a.others[pod] = reason
		}
	}
}

func demandOf(pod *snapshot.Pod) string {
	var demand strings.Builder
	fmt.Fprint(&demand, pod.Placement.NodeSelector, pod.Placement.Affinity.String(), pod.Requests)
	for _, t := range pod.Placement.Tolerations {
		fmt.Fprint(&demand, t.Key, t.Operator, t.Value, t.Effect)
	}
	return demand.String()
}

func (a *analysis) findCandidates(q *queue, free freeResources) {
	pod := q.Pods[0]
	refused := q.Resource != "" && (addressRefusal(q.message, q.Resource) != "" || q.message == "")
	tainted := strings.Contains(q.message, "taint")
	if !refused && !tainted || pod.Conditions.Get(string(corev1.PodScheduled)).Reason == corev1.PodReasonSchedulingGated {
		return
	}
	byExtender := extenderRefusal.MatchString(q.message)
	lasting := a.hasLasted(pod.Created, cni.PodStartUp)
	selects := pod.Placement.Selector()
	for _, node := range a.snapshot.Nodes {
		short := q.Resource != "" && (byExtender || !free.has(node, q.Resource, max(1, pod.Requests[q.Resource])))
		if !short && len(node.Taints) == 0 {
			continue
		}
		taints := pod.Placement.Untolerated(node)
		otherTaint := slices.ContainsFunc(taints, func(t corev1.Taint) bool { return !IsNetworkTaint(t.Key) })
		if otherTaint || !short && len(taints) == 0 || node.Unschedulable || !selects(node) || !free.fitsCompute(node, pod) {
			continue
		}
		c := a.caseOf[node.Name]
		q.cases = append(q.cases, c)
		if short {
			c.Refused = append(c.Refused, &q.Queue)
			c.Persistent = c.Persistent || lasting && !c.IsJoining()
		} else {
			c.barred = append(c.barred, &q.Queue)
		}
	}
	if refused && q.message != "" && len(q.cases) == 0 && !a.snapshot.Coverage.Covers(snapshot.KindNode, "") {
		c := a.caseFor("")
		q.cases, c.Refused, c.Persistent = append(q.cases, c), append(c.Refused, &q.Queue), true
	}
}

// freeResources works out what is left on a node, once, and only for nodes that are asked about.
type freeResources struct {
	snapshot *snapshot.Snapshot
	used     map[*snapshot.Node]snapshot.Resources
}

func (f freeResources) left(node *snapshot.Node, name corev1.ResourceName) int64 {
	used := f.used[node]
	if used == nil {
		used = snapshot.Resources{}
		for _, pod := range f.snapshot.PodsOn(node.Name) {
			if !pod.IsTerminal() {
				for resource, amount := range pod.Requests {
					used[resource] += amount
				}
			}
		}
		if !f.snapshot.Coverage.CoversPodsOn(node.Name) && node.Allocated != nil {
			used = node.Allocated
		}
		f.used[node] = used
	}
	return node.Allocatable[name] - used[name]
}

// has reports that a node is known to have an amount to spare.
func (f freeResources) has(node *snapshot.Node, name corev1.ResourceName, amount int64) bool {
	return f.left(node, name) >= amount && (node.Allocated != nil || f.snapshot.Coverage.CoversPodsOn(node.Name))
}

// fitsCompute reports that an address is all that the node might lack.
func (f freeResources) fitsCompute(node *snapshot.Node, pod *snapshot.Pod) bool {
	for name, amount := range pod.Requests {
		if node.Allocatable[corev1.ResourceCPU] > 0 && f.left(node, name) < amount && !cni.IsAddressResource(name) {
			return false
		}
	}
	return true
}

// schedulerMessage returns why the scheduler last refused a pod, without what it says of preemption.
func schedulerMessage(s *snapshot.Snapshot, pod *snapshot.Pod) string {
	message := pod.Conditions.Get(string(corev1.PodScheduled)).Message
	if message == "" {
		for _, event := range s.EventsAbout(pod.Ref) {
			if event.Reason == "FailedScheduling" {
				message = event.Message
			}
		}
	}
	message, _, _ = strings.Cut(message, " preemption:")
	return message
}

// addressRequest returns the address resource that a pod requests, preferring one that the scheduler names.
func addressRequest(pod *snapshot.Pod, message string) corev1.ResourceName {
	for _, match := range insufficient.FindAllStringSubmatch(message, -1) {
		if name := corev1.ResourceName(match[1]); cni.IsAddressResource(name) {
			return name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pod.Requests)) {
		if cni.IsAddressResource(name) && pod.Requests[name] > 0 {
			return name
		}
	}
	if extenderRefusal.MatchString(message) {
		return "tke.cloud.tencent.com/eni-ip"
	}
	return ""
}

// addressRefusal returns the part of the scheduler's message that blames addresses, or "".
func addressRefusal(message string, name corev1.ResourceName) string {
	if phrase := "Insufficient " + string(name); strings.Contains(message, phrase) {
		return phrase
	}
	return extenderRefusal.FindString(message)
}

func schedulingReason(message string) string {
	var short []string
	for _, match := range insufficient.FindAllStringSubmatch(message, -1) {
		if !cni.IsAddressResource(corev1.ResourceName(match[1])) {
			short = append(short, match[1])
		}
	}
	switch {
	case len(short) > 0:
		return "insufficient " + strings.Join(short, " or ")
	case message == "":
		return "not scheduled yet"
	case strings.Contains(message, "Too many pods"):
		return "nodes at max-pods"
	case strings.Contains(strings.ToLower(message), "volume"):
		return "volumes"
	}
	return cmp.Or(insufficient.FindString(message), "taints, affinity or spread")
}
