package hostlocal

import (
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// turnover covers a pod's usual grace period, a kubelet that reports late, and the next try of a pod that waits.
const turnover = 2 * time.Minute

// countUnreported counts the pods that show no address, but may have held one when the plugin last
// refused: those that are starting, and those that have just stopped. They must not be taken for a leak.
func countUnreported(c *cni.Evaluation) int {
	s := c.Snapshot
	count := 0
	seen := map[snapshot.Ref]bool{}
	for _, pod := range s.PodsOn(c.Node.Name) {
		seen[pod.Ref] = true
		changed := pod.Created
		for _, condition := range pod.Conditions {
			changed = snapshot.Latest(changed, condition.Since)
		}
		isRecent := !changed.IsZero() && s.Age(changed) < turnover
		mayHold := isRecent
		if !pod.IsTerminal() {
			// A refused pod keeps getting events. One that has none may be on a slow node, with its sandbox half made.
			mayHold = hasSandbox(s, pod.Ref, isRecent || s.Coverage.Covers(snapshot.KindEvent, pod.Namespace))
		}
		if mayHold && !pod.HostNetwork && !pod.HoldsAddress() {
			count++
		}
	}
	// A pod that was deleted, or was bound after the pods were listed, shows only in events.
	assigned := " to " + c.Node.Name
	for _, event := range s.Events {
		isHere := event.Host == c.Node.Name || event.Reason == "Scheduled" && strings.HasSuffix(event.Message, assigned)
		if isHere && event.About.Kind == snapshot.KindPod && s.Age(event.Last) < turnover && !seen[event.About] {
			seen[event.About] = true
			if hasSandbox(s, event.About, true) {
				count++
			}
		}
	}
	return count
}

// hasSandbox reports whether a pod's newest events show that it got a sandbox. If they do not say, it returns otherwise.
func hasSandbox(s *snapshot.Snapshot, pod snapshot.Ref, otherwise bool) bool {
	for _, event := range slices.Backward(s.EventsAbout(pod)) {
		switch event.Reason {
		case "Pulling", "Pulled", "Created", "Started", "Killing":
			// The kubelet reports a pod's address only after it has pulled the images, which can take minutes.
			return true
		case "FailedCreatePodSandBox", "NetworkNotReady", "FailedMount", "FailedAttachVolume":
			return false
		}
	}
	return otherwise
}

// provesLeak reports that pods cannot account for a full range. A first refusal is proof only if
// most of the range is unexplained, and the events of all namespaces show that no pod has just left.
func provesLeak(c *cni.Evaluation, r Range, tolerance int) bool {
	unexplained := r.Limit() - r.InUse.Value - countUnreported(c)
	if c.PastGrace {
		return unexplained > tolerance
	}
	return unexplained > r.Limit()/2 && c.Snapshot.Coverage.Spans(snapshot.KindEvent)
}
