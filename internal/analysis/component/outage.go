package component

import (
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Outage is a central component that has no working pod.
type Outage struct {
	// Pod is one that is down, and Fault says how. If there is no pod at all, Workload is the one that should have it.
	Pod      *snapshot.Pod
	Fault    cni.Fault
	Workload *snapshot.Workload
}

// Works reports a ready pod on a node that is not known to be dead.
func Works(s *snapshot.Snapshot, pod *snapshot.Pod) bool {
	return pod.IsReady() && !s.IsOnSilentNode(pod)
}

// OutageOf returns nil for a component that works, is only starting, or was not read.
func OutageOf(s *snapshot.Snapshot, role snapshot.Role) *Outage {
	pods, workloads := s.PodsOfRole(role), s.WorkloadsOfRole(role)
	if slices.ContainsFunc(pods, func(pod *snapshot.Pod) bool { return Works(s, pod) }) {
		return nil
	}
	for _, pod := range pods {
		fault := FaultOf(s, pod)
		if pod.IsReady() {
			fault = cni.Fault{Variant: Unready, Text: "is on " + pod.Node + ", which has stopped reporting"}
		}
		if fault.Variant == "" || pod.IsTerminal() && len(pods) > 1 {
			continue
		}
		// One saved pod says nothing of its siblings.
		if !s.Coverage.Covers(snapshot.KindPod, pod.Namespace) && len(workloads) > 0 && workloads[0].Ready > 0 {
			return nil
		}
		return &Outage{Pod: pod, Fault: fault}
	}
	if len(pods) > 0 || len(workloads) == 0 {
		return nil
	}
	workload := workloads[0]
	if workload.Created.IsZero() || !s.Coverage.Covers(snapshot.KindPod, workload.Namespace) ||
		workload.Replicas > 0 && (workload.Ready > 0 || !s.HasLasted(workload.Created, StartUp)) {
		return nil
	}
	return &Outage{Workload: workload}
}
