// Package component judges whether the pods of a networking component work.
package component

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// StartUp is how long a healthy agent or controller may take to turn Ready.
	StartUp = 2 * time.Minute
	// CrashLoop is more restarts than an agent needs while the rest of a new node comes up.
	CrashLoop = 3
	// longestBackOff is twice the kubelet's longest wait between restarts.
	longestBackOff = 10 * time.Minute
)

// The ways in which a component is down.
const (
	Crashing      = "crash-loop"
	OutOfMemory   = "out-of-memory"
	CannotStart   = "cannot-start"
	Unschedulable = "unschedulable"
	Unready       = "unready"
	Missing       = "missing"
	RuntimeKills  = "killed-by-runtime"
)

// InBrief words each of them, to follow the name of a component.
var InBrief = map[string]string{
	Crashing: "is crash-looping", OutOfMemory: "keeps running out of memory", CannotStart: "cannot start",
	Unready: "is not ready", Unschedulable: "cannot be scheduled",
	RuntimeKills: "is killed again and again by the container runtime",
}

func newFault(variant, details string) cni.Fault {
	return cni.Fault{Variant: variant, Text: InBrief[variant] + details}
}

// FaultOf says what is wrong with a component's pod. It is zero for one that works or is only starting.
func FaultOf(s *snapshot.Snapshot, pod *snapshot.Pod) cni.Fault {
	since := cmp.Or(pod.Ready().Since, pod.Created)
	lasting := s.HasLasted(since, StartUp)
	switch {
	case pod.Phase != "" && pod.IsDeleting() && s.HasLasted(pod.Deleted, cni.PodStartUp):
		return cni.Fault{Variant: Unready, Text: "is stuck terminating"}
	case pod.Phase == "", pod.IsDeleting(), pod.IsReady():
		return cni.Fault{}
	}
	for _, container := range pod.Containers {
		if fault := containerFault(s, container, lasting); fault.Variant != "" {
			return fault
		}
	}
	switch {
	case !lasting:
		return cni.Fault{}
	case pod.Node == "" && !pod.IsScheduled():
		return newFault(Unschedulable, "")
	}
	return cni.Fault{Variant: Unready, Text: "has not been ready" + s.For(since)}
}

func containerFault(s *snapshot.Snapshot, container snapshot.Container, lasting bool) cni.Fault {
	exit, restarts := cmp.Or(container.LastExit, &snapshot.Exit{}), text.Count(container.Restarts, "restart")
	backsOff := container.Waiting == "CrashLoopBackOff" && (lasting || container.Restarts >= CrashLoop)
	failedLately := exit.Code != 0 && exit.Reason != "Unknown" && !s.HasLasted(exit.At, longestBackOff)
	looping := backsOff || !container.Ready && container.Restarts >= CrashLoop && failedLately
	switch {
	case looping && exit.Reason == "OOMKilled":
		return newFault(OutOfMemory, " ("+restarts+")")
	case looping && container.LastExit != nil:
		return newFault(Crashing, fmt.Sprintf(" (%s, last exit code %d)", restarts, exit.Code))
	case looping:
		return newFault(Crashing, " ("+restarts+")")
	case slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"},
		container.Waiting),
		lasting && slices.Contains([]string{"ErrImagePull", "CreateContainerError", "RunContainerError"},
			container.Waiting):
		return newFault(CannotStart, ": "+container.Waiting)
	}
	return cni.Fault{}
}
