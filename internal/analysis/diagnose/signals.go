package diagnose

import (
	"slices"

	"github.com/podberth/podberth/internal/analysis/component"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// What the monitor counts, judged as a diagnosis judges it.

// CloudFailures returns the ways in which a cloud refuses a call.
func CloudFailures() []string {
	return []string{string(cni.Denied), string(cni.OverQuota), string(cni.Throttled)}
}

// FailureIn reports whether an event tells of a pod that got no address or network, and of which of CloudFailures, if any.
func FailureIn(event *snapshot.Event) (allocation bool, cloud string) {
	if !event.Warning {
		return false, ""
	}
	allocation = isNetworkFailure(event) ||
		event.Reason == "FailedScheduling" && symptoms.ParseRefusal(event.Message).LacksAddresses()
	// Volumes and load balancers call the cloud too.
	ofNode := event.About.Kind == snapshot.KindNode || slices.Contains(symptoms.NodeRecords, event.About.Kind)
	if !allocation && !ofNode && !symptoms.Denials.In(event.Reason) {
		return false, ""
	}
	message := cni.NewMessage(finding.FromEvent, event.Reason, event.Message)
	for i, phrases := range []phrase.Set{cloudErrors.Denied, cloudErrors.OverQuota, cloudErrors.Throttled} {
		if message.Says(phrases) {
			return allocation, CloudFailures()[i]
		}
	}
	return allocation, ""
}

// IsCrashLooping reports a component's pod that keeps ending, and is not merely starting.
func IsCrashLooping(s *snapshot.Snapshot, pod *snapshot.Pod) bool {
	variant := component.FaultOf(s, pod).Variant
	return variant == component.Crashing || variant == component.OutOfMemory
}
