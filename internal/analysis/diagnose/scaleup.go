package diagnose

import (
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

var scaleUpSummaries = map[finding.Code]string{
	finding.ClusterCIDRExhausted: "The autoscaler cannot add a node for the pod: no range is left for another node.",
	finding.SubnetExhausted:      "The autoscaler cannot add a node: the subnet has no room for its addresses.",
}

// checkScaleUps finds pods that wait for a node which could not be created for lack of addresses.
// No Node appears then, so the autoscaler's event on the pod is the only trace.
func (a *nodeAnalysis) checkScaleUps() {
	for _, q := range a.queues {
		for _, pod := range q.Pods {
			retried := false
			for _, event := range slices.Backward(a.snapshot.EventsAbout(pod.Ref)) {
				if retried && a.snapshot.Age(event.Last) > eventLife {
					break // It has tried again since, and that has not failed.
				}
				retried = retried || event.Reason == "TriggeredScaleUp"
				if event.Reason == "FailedScaleUp" && a.blameScaleUp(pod, event) {
					delete(a.others, pod)
					break
				}
			}
		}
	}
}

func (a *nodeAnalysis) blameScaleUp(pod *snapshot.Pod, event *snapshot.Event) bool {
	message := cni.NewMessage(finding.FromEvent, event.Reason, event.Message)
	i := slices.IndexFunc(symptoms.ScaleUps, func(known cni.ScaleUpError) bool { return message.Says(known.Phrases) })
	if i < 0 {
		return false
	}
	known := symptoms.ScaleUps[i]
	f := finding.New(known.Code, "scale-up", pod.Subject(), "%s", scaleUpSummaries[known.Code])
	if name := subnetIn(event.Message, known.Subnet); name != "" {
		f.Subject = finding.About(string(snapshot.KindSubnet), "", name)
	}
	f.Evidence = append(f.Evidence, message.Evidence(known.Phrases.List()...))
	f.Affected, f.Waiting = []finding.Subject{pod.Subject()}, 1
	f.Advise(known.Step)
	a.findings.add(f)
	return true
}
