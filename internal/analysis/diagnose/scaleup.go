package diagnose

import (
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/azure"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	noNodeRange   = []string{"ip_space_exhausted", "ip space exhausted", "ip space of"}
	noNodeAddress = []string{"subnetisfull", "insufficientfreeaddressesinsubnet", "not enough free addresses in subnet"}
	subnetName    = regexp.MustCompile(`subnet-[0-9a-f]{8,17}|Subnet ([\w.-]+) with`)
)

// checkScaleUps finds pods that wait for a node which could not be created for lack of addresses.
// No Node appears then, so the autoscaler's event on the pod is the only trace.
func (a *analysis) checkScaleUps() {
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

func (a *analysis) blameScaleUp(pod *snapshot.Pod, event *snapshot.Event) bool {
	message := cni.NewMessage(finding.FromEvent, event.Reason, event.Message)
	var f *finding.Finding
	switch {
	case message.Says(noNodeRange...):
		f = newFinding(finding.ClusterCIDRExhausted, "scale-up", pod.Subject(), "The autoscaler cannot add a node for the pod: no range is left for another node.")
		f.Steps = append(f.Steps, hostlocal.AddGKERange())
	case message.Says(noNodeAddress...):
		f = newFinding(finding.SubnetExhausted, "scale-up", pod.Subject(), "The autoscaler cannot add a node: the subnet has no room for its addresses.")
		if match := subnetName.FindStringSubmatch(event.Message); match != nil {
			name := match[0]
			if match[1] != "" {
				name = match[1]
			}
			f.Subject = finding.About(string(snapshot.KindSubnet), "", name)
		}
		step := finding.Cloud("Add a subnet, and give it to the node group; this finds a free range", "podberth capacity --propose-subnet", finding.Nothing)
		if message.Says("subnetisfull") {
			step = azure.AddPoolInNewSubnet()
		}
		f.Steps = append(f.Steps, step)
	default:
		return false
	}
	f.Evidence = append(f.Evidence, message.Evidence(slices.Concat(noNodeRange, noNodeAddress)...))
	e := a.findings.add(f)
	e.Affected, e.Waiting = append(e.Affected, pod.Subject()), e.Waiting+1
	return true
}
