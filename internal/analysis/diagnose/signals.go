package diagnose

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// What the monitor counts, judged as a diagnosis judges it.

// CloudFailures returns the ways in which a cloud refuses a call.
func CloudFailures() []string { return []string{"denied", "quota", "throttled"} }

// FailureIn reports whether an event tells of a pod that got no address or network, and of which of CloudFailures, if any.
func FailureIn(event *snapshot.Event) (allocation bool, cloud string) {
	if !event.Warning {
		return false, ""
	}
	allocation = isNetworkFailure(event) || event.Reason == "FailedScheduling" && addressRequest(&snapshot.Pod{}, event.Message) != ""
	// Volumes and load balancers call the cloud too.
	if !allocation && event.Reason != "MissingIAMPermissions" && event.About.Kind != snapshot.KindNode && event.About.Kind != snapshot.KindNodeENIConfig {
		return false, ""
	}
	message := cni.NewMessage(finding.FromEvent, event.Reason, event.Message)
	for i, phrases := range [][]string{denied, overQuota, throttled} {
		if message.Says(phrases...) {
			return allocation, CloudFailures()[i]
		}
	}
	return allocation, ""
}

// IsCrashLooping reports a component's pod that keeps ending, and is not merely starting.
func IsCrashLooping(s *snapshot.Snapshot, pod *snapshot.Pod) bool {
	variant, _ := (&analysis{snapshot: s}).faultOf(pod)
	return variant == crashing || variant == outOfMemory
}
