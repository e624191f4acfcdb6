package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// The checks that belong to an object, and not to its node.
const (
	creation   cni.Topic = "pod creation"
	scheduling cni.Topic = "scheduling"
	podAddress cni.Topic = "pod address"
	kubeProxy  cni.Topic = "kube-proxy"
	endpoints  cni.Topic = "endpoints"
	drainable  cni.Topic = "drain"
)

// walk returns the checks for the target, in the order in which they must pass.
func (a *analysis) walk(v *view, d *Diagnosis) []cni.Check {
	failure := func(topic cni.Topic, matches func(finding.Finding) bool) (cni.Check, bool) {
		if i := slices.IndexFunc(d.Findings, matches); i >= 0 {
			return cni.Check{Topic: topic, Result: cni.Failed, Detail: d.Findings[i].Summary}, true
		}
		return cni.Check{}, false
	}
	var checks []cni.Check
	if check, failed := failure(creation, func(f finding.Finding) bool { return f.Variant == "webhook" }); failed {
		checks = append(checks, check)
	}
	if v.Target.Kind == snapshot.KindNode {
		checks = append(checks, a.nodeChecks(v)...)
	} else {
		live := slices.DeleteFunc(slices.Clone(v.pods), func(pod *snapshot.Pod) bool {
			return v.Target.Kind != snapshot.KindPod && (pod.IsTerminal() || pod.IsDeleting())
		})
		checks = append(append(checks, a.schedulingCheck(v, live)), a.nodeChecks(v)...)
		if len(live) > 0 {
			checks = append(checks, addressCheck(live))
		}
	}
	if check, failed := failure(kubeProxy, func(f finding.Finding) bool { return f.Code == finding.ProxyDown }); failed {
		checks = append(checks, check)
	}
	if check, failed := failure(endpoints, func(f finding.Finding) bool { return f.Code == finding.StaleEndpoint }); failed {
		checks = append(checks, check)
	} else if v.Target.Kind != snapshot.KindNode {
		checks = append(checks, a.endpointsCheck(v))
	}
	if check, failed := failure(drainable, func(f finding.Finding) bool { return f.Code == finding.DrainBlocked }); failed {
		checks = append(checks, check)
	}
	return checks
}

// nodeChecks merges the checks of the target's nodes, keeping the worst result of each.
func (a *analysis) nodeChecks(v *view) []cni.Check {
	severity := map[cni.Result]int{cni.Passed: 0, cni.Unknown: 1, cni.Failed: 2}
	var merged []cni.Check
	for _, c := range a.cases {
		for _, check := range c.Checks {
			// Whether a node has further addresses is nothing to a pod that has its own.
			bears := v.waitsOn[c.Node.Name] ||
				v.runsOn[c.Node.Name] && slices.Contains([]cni.Topic{cni.NodeHealth, cni.AgentHealth, cni.NodeNetwork}, check.Topic)
			if !bears {
				continue
			}
			if i := slices.IndexFunc(merged, func(other cni.Check) bool { return other.Topic == check.Topic }); i < 0 {
				merged = append(merged, check)
			} else if severity[check.Result] > severity[merged[i].Result] {
				merged[i] = check
			}
		}
	}
	slices.SortStableFunc(merged, func(x, y cni.Check) int { return x.Topic.Rank() - y.Topic.Rank() })
	return merged
}

func (a *analysis) schedulingCheck(v *view, pods []*snapshot.Pod) cni.Check {
	check := cni.Check{Topic: scheduling, Result: cni.Passed}
	unscheduled := slices.DeleteFunc(slices.Clone(pods), func(pod *snapshot.Pod) bool { return pod.Node != "" })
	switch {
	case len(pods) == 0 && a.snapshot.Coverage.Covers(snapshot.KindPod, v.Namespace):
		check.Result, check.Detail = cni.Unknown, "it selects no running pod"
	case len(pods) == 0:
		check.Result, check.Detail = cni.Unknown, "its pods were not read"
	case len(unscheduled) > 0:
		message := schedulerMessage(a.snapshot, unscheduled[0])
		check.Result, check.Detail = cni.Failed, fmt.Sprintf("%s has no node: %s", unscheduled[0].Name, text.Shorten(message, 200))
		if message == "" {
			check.Result, check.Detail = cni.Unknown, unscheduled[0].Name+" has no node, and the scheduler has not said why"
		}
	case len(pods) == 1:
		check.Detail = pods[0].Name + " is on " + pods[0].Node
	default:
		check.Detail = "all " + text.Count(len(pods), "pod") + " have a node"
	}
	return check
}

func addressCheck(pods []*snapshot.Pod) cni.Check {
	check := cni.Check{Topic: podAddress, Result: cni.Passed}
	without := slices.DeleteFunc(slices.Clone(pods), func(pod *snapshot.Pod) bool { return pod.HoldsAddress() || pod.HostNetwork })
	switch first := pods[0]; {
	case first.IsTerminal():
		check.Result, check.Detail = cni.Unknown, "the pod has ended, and holds none"
	case len(without) > 0:
		check.Result, check.Detail = cni.Failed, fmt.Sprintf("%d of %s %s none", len(without), text.Count(len(pods), "pod"), text.Agree(len(without), "has", "have"))
		if len(pods) == 1 {
			check.Detail = "it has none"
		}
	case len(pods) == 1 && len(first.IPs) > 0:
		check.Detail = first.IPs[0].String()
	default:
		check.Detail = "every pod has one"
	}
	return check
}

func (a *analysis) endpointsCheck(v *view) cni.Check {
	s := a.snapshot
	ready := map[netip.Addr]bool{}
	listed := false
	for _, set := range s.EndpointSets {
		ofTarget := v.Target.Kind == snapshot.KindService && set.Namespace == v.Namespace && set.Service == v.Target.Name
		listed = listed || ofTarget
		for _, endpoint := range set.Endpoints {
			if endpoint.Ready && (ofTarget || v.Target.Kind != snapshot.KindService && v.subjects[endpoint.Pod.Subject()]) {
				ready[endpoint.Address] = true
			}
		}
	}
	switch {
	case !listed && !s.Coverage.Covers(snapshot.KindEndpointSlice, v.Namespace) && !s.Coverage.Covers(snapshot.KindEndpoints, v.Namespace):
		return cni.Check{Topic: endpoints, Result: cni.Unknown, Detail: "the EndpointSlices were not read"}
	case v.Target.Kind == snapshot.KindService && !s.Coverage.Covers(snapshot.KindPod, v.Namespace):
		return cni.Check{Topic: endpoints, Result: cni.Unknown, Detail: "the pods that they name were not all read"}
	case len(ready) == 0:
		return cni.Check{Topic: endpoints, Result: cni.Passed, Detail: "none is ready, so none is stale"}
	}
	return cni.Check{Topic: endpoints, Result: cni.Passed, Detail: fmt.Sprintf(
		"%d ready, none stale; this does not prove that kube-proxy or a load balancer agrees", len(ready))}
}
