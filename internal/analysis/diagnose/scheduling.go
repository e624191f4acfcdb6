package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// queue is unscheduled pods that ask the same of a node, with the nodes that fail them.
type queue struct {
	cni.Queue
	cases []*nodeCase
}

// sortUnscheduled finds, for each kind of unscheduled pod, the nodes that would take it but for their network.
func (a *nodeAnalysis) sortUnscheduled(pods []*snapshot.Pod) {
	type likeness struct{ controller, message string }
	byOwner, byDemand := map[likeness]*queue{}, map[string]*queue{}
	for _, pod := range pods {
		message := schedulerMessage(a.snapshot, pod)
		like := likeness{pod.Controller.UID, message}
		q := byOwner[like]
		if q == nil || pod.Controller.UID == "" || pod.IsDaemon() {
			demand := demandOf(pod) + message
			if q = byDemand[demand]; q == nil {
				refusal := symptoms.ParseRefusal(message)
				q = &queue{Queue: cni.Queue{Resource: addressRequest(pod, refusal), Refusal: refusal}}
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
func (a *nodeAnalysis) countUnscheduled() {
	for _, q := range a.queues {
		if slices.ContainsFunc(q.cases, func(c *nodeCase) bool { return c.accountsForPods }) {
			continue
		}
		reason := q.Refusal.Brief()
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

func (a *nodeAnalysis) findCandidates(q *queue, free freeResources) {
	pod := q.Pods[0]
	refused := q.Resource != "" && (q.Refusal.Blaming(q.Resource) != "" || q.Refusal.Message == "")
	tainted := q.Refusal.Tainted
	if !refused && !tainted || pod.Conditions.Get(string(corev1.PodScheduled)).Reason == corev1.PodReasonSchedulingGated {
		return
	}
	byExtender := q.Refusal.ExtenderSays != ""
	lasting := a.snapshot.HasLasted(pod.Created, cni.PodStartUp)
	selects := pod.Placement.Selector()
	for _, node := range a.snapshot.Nodes {
		short := q.Resource != "" && (byExtender || !free.has(node, q.Resource, max(1, pod.Requests[q.Resource])))
		if !isKeptOffByNetwork(pod, node, short) || !selects(node) || !free.fitsCompute(node, pod) {
			continue
		}
		c := a.caseOf[node.Name]
		q.cases = append(q.cases, c)
		if short {
			c.Refused = append(c.Refused, &q.Queue)
			c.waitedLong = c.waitedLong || lasting && !c.IsJoining()
		} else {
			c.barred = append(c.barred, &q.Queue)
		}
	}
	if refused && q.Refusal.Message != "" && len(q.cases) == 0 && !a.snapshot.Coverage.Covers(snapshot.KindNode, "") {
		c := a.caseFor("")
		q.cases, c.Refused, c.waitedLong = append(q.cases, c), append(c.Refused, &q.Queue), true
	}
}

// isKeptOffByNetwork reports a node that is short of addresses or has a network taint, and has no other taint.
func isKeptOffByNetwork(pod *snapshot.Pod, node *snapshot.Node, isShort bool) bool {
	taints := pod.Placement.Untolerated(node)
	return (isShort || len(taints) > 0) && !node.Unschedulable &&
		!slices.ContainsFunc(taints, func(t corev1.Taint) bool { return !symptoms.IsNetworkTaint(t.Key) })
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

// schedulerMessage returns why the scheduler last refused a pod.
func schedulerMessage(s *snapshot.Snapshot, pod *snapshot.Pod) string {
	message := pod.Conditions.Get(string(corev1.PodScheduled)).Message
	if message == "" {
		for _, event := range s.EventsAbout(pod.Ref) {
			if event.Reason == "FailedScheduling" {
				message = event.Message
			}
		}
	}
	return message
}

// addressRequest returns the address resource that a pod requests, preferring one that the scheduler names.
func addressRequest(pod *snapshot.Pod, refusal cni.Refusal) corev1.ResourceName {
	if len(refusal.Addresses) > 0 {
		return refusal.Addresses[0]
	}
	for _, name := range slices.Sorted(maps.Keys(pod.Requests)) {
		if cni.IsAddressResource(name) && pod.Requests[name] > 0 {
			return name
		}
	}
	return refusal.ExtenderResource
}
