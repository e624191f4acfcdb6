package hostlocal

import (
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// turnover covers a pod's usual grace period, a kubelet that reports late, and the next try of a pod that waits.
const turnover = 2 * time.Minute

// countUnreported counts the pods that show no address, but may have held one when the plugin last
// refused: those that are starting, and those that have just stopped. They must not be taken for a leak.
func countUnreported(c *cni.Case) int {
	s := c.Snapshot
	count := 0
	present := map[snapshot.Ref]bool{}
	for _, pod := range s.PodsOn(c.Node.Name) {
		present[pod.Ref] = true
		if !pod.HostNetwork && !pod.HoldsAddress() && mayHaveLease(s, pod) {
			count++
		}
	}
	// A deleted pod leaves only its events, one for each container.
	for _, event := range s.Events {
		if event.Reason == "Killing" && event.Host == c.Node.Name && s.Age(event.Last) < turnover && !present[event.About] {
			present[event.About] = true
			count++
		}
	}
	return count
}

func mayHaveLease(s *snapshot.Snapshot, pod *snapshot.Pod) bool {
	changed := pod.Created
	for _, condition := range pod.Conditions {
		changed = snapshot.Latest(changed, condition.Since)
	}
	isRecent := !changed.IsZero() && s.Age(changed) < turnover
	if pod.IsTerminal() {
		return isRecent
	}
	for _, event := range slices.Backward(s.EventsAbout(pod.Ref)) {
		switch event.Reason {
		case "Pulling", "Pulled", "Created", "Started":
			// The kubelet reports a pod's address only after it has pulled the images, which can take minutes.
			return true
		case "FailedCreatePodSandBox", "NetworkNotReady", "FailedMount", "FailedAttachVolume":
			return false
		}
	}
	return isRecent
}
