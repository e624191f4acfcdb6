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
	routing    cni.Topic = "endpoints"
	drainable  cni.Topic = "drain"
)

// walk returns the checks for the target, in the order in which they must pass.
func (v *view) walk(d *Diagnosis) []cni.Check {
	var checks []cni.Check
	fails := func(topic cni.Topic, code finding.Code, variant string) bool {
		i := slices.IndexFunc(d.Findings, func(f finding.Finding) bool {
			return f.Code == code && (variant == "" || f.Variant == variant)
		})
		if i >= 0 {
			checks = append(checks, cni.Check{Topic: topic, Result: cni.Failed, Detail: d.Findings[i].Summary})
		}
		return i >= 0
	}
	isRefused := fails(creation, finding.IPAMUnhealthy, "webhook")
	if v.Target.Kind == snapshot.KindNode {
		checks = append(checks, v.nodeChecks()...)
	} else {
		live := slices.DeleteFunc(slices.Clone(v.pods), func(pod *snapshot.Pod) bool {
			return v.Target.Kind != snapshot.KindPod && (pod.IsTerminal() || pod.IsDeleting())
		})
		if check, isShort := v.creationCheck(len(live)); isShort && !isRefused {
			checks = append(checks, check)
		}
		checks = append(append(checks, v.schedulingCheck(live)), v.nodeChecks()...)
		if len(live) > 0 {
			checks = append(checks, v.addressCheck(live))
		}
	}
	fails(kubeProxy, finding.ProxyDown, "")
	if !fails(routing, finding.StaleEndpoint, "") && v.Target.Kind != snapshot.KindNode {
		checks = append(checks, v.endpointsCheck())
	}
	fails(drainable, finding.DrainBlocked, "")
	return checks
}

// creationCheck reports a workload that has fewer pods than it wants, because no check of its pods can show that.
func (v *view) creationCheck(pods int) (_ cni.Check, isShort bool) {
	s := v.snapshot
	workload := s.Workload(v.Target.Kind, v.Target.Key)
	if workload == nil || pods >= workload.Replicas || !s.Coverage.Covers(snapshot.KindPod, v.Namespace) {
		return cni.Check{}, false
	}
	check := cni.Check{Topic: creation, Result: cni.Unknown}
	check.Detail = fmt.Sprintf("it has %d of the %s that it wants", pods, text.Count(workload.Replicas, "pod"))
	why := ""
	if workload.CreateFailure.IsTrue() {
		why = workload.CreateFailure.Message
	}
	for _, event := range s.EventsAbout(workload.Ref) {
		if event.Reason == "FailedCreate" && isNews(s, event) {
			why = event.Message
		}
	}
	if why != "" {
		check.Detail += ": " + text.Shorten(why, 200)
	}
	// A StatefulSet makes its pods one by one, so some may be missing without a fault.
	if why != "" || pods == 0 {
		check.Result = cni.Failed
	}
	return check, true
}

// nodeChecks merges the checks of the target's nodes, keeping the worst result of each.
func (v *view) nodeChecks() []cni.Check {
	// Whether a node has further addresses is nothing to a pod that has its own.
	isOfAddresses := func(check cni.Check) bool {
		return !slices.Contains([]cni.Topic{cni.NodeHealth, cni.AgentHealth, cni.NodeNetwork}, check.Topic)
	}
	var merged []cni.Check
	nodes := map[cni.Topic]int{}
	for _, c := range v.nodes.cases {
		var checks []cni.Check
		if v.waitsOn[c.Node.Name] {
			checks = c.Checks
		} else if v.runsOn[c.Node.Name] {
			checks = slices.DeleteFunc(slices.Clone(c.Checks), isOfAddresses)
		}
		for _, check := range cni.MergeChecks(nil, checks) {
			nodes[check.Topic]++
		}
		merged = cni.MergeChecks(merged, checks)
	}
	for i, check := range merged {
		// One node's detail would read as if the others had not been checked.
		if check.Result == cni.Passed && nodes[check.Topic] > 1 {
			merged[i].Detail = fmt.Sprintf("passed on %d nodes", nodes[check.Topic])
		}
	}
	return merged
}

func (v *view) schedulingCheck(pods []*snapshot.Pod) cni.Check {
	check := cni.Check{Topic: scheduling, Result: cni.Passed}
	unscheduled := slices.DeleteFunc(slices.Clone(pods), func(pod *snapshot.Pod) bool { return pod.Node != "" })
	switch {
	case len(pods) == 0 && v.snapshot.Coverage.Covers(snapshot.KindPod, v.Namespace):
		check.Result, check.Detail = cni.Unknown, "it has no running pod"
	case len(pods) == 0:
		check.Result, check.Detail = cni.Unknown, "its pods were not read"
	case len(unscheduled) > 0:
		message := symptoms.ParseRefusal(schedulerMessage(v.snapshot, unscheduled[0])).Message
		check.Result, check.Detail = cni.Failed,
			fmt.Sprintf("%s is not scheduled: %s", unscheduled[0].Name, text.Shorten(message, 200))
		if message == "" {
			check.Result = cni.Unknown
			check.Detail = unscheduled[0].Name + " is not scheduled, and the scheduler has not said why"
		}
	case len(pods) == 1:
		check.Detail = pods[0].Name + " is on " + pods[0].Node
	default:
		check.Detail = "all " + text.Count(len(pods), "pod") + " are scheduled"
	}
	return check
}

func (v *view) addressCheck(pods []*snapshot.Pod) cni.Check {
	check := cni.Check{Topic: podAddress, Result: cni.Passed}
	without := slices.DeleteFunc(slices.Clone(pods), func(pod *snapshot.Pod) bool { return pod.HoldsAddress() || pod.HostNetwork })
	switch first := pods[0]; {
	case first.IsTerminal():
		check.Result, check.Detail = cni.Unknown, "the pod has ended, so it has no IP address"
	case len(without) > 0 && !slices.ContainsFunc(without, v.isOverdue):
		check.Result, check.Detail = cni.Unknown, text.Count(len(without), "pod")+" still starting"
	case len(without) > 0:
		check.Result, check.Detail = cni.Failed, fmt.Sprintf("%d of %s %s no IP address",
			len(without), text.Count(len(pods), "pod"), text.Agree(len(without), "has", "have"))
		if len(pods) == 1 {
			check.Detail = "the pod has no IP address"
		}
	case len(pods) == 1 && len(first.IPs) > 0:
		check.Detail = first.IPs[0].String()
	default:
		check.Detail = "every pod has an IP address"
	}
	return check
}

// isOverdue reports a pod that waits for more than an ordinary start.
func (v *view) isOverdue(pod *snapshot.Pod) bool {
	isUntried := pod.Node == "" && schedulerMessage(v.snapshot, pod) == "" &&
		!v.snapshot.HasLasted(pod.Created, cni.PodStartUp)
	return !isUntried && v.nodes.others[pod] != reasonStarting
}

func (v *view) endpointsCheck() cni.Check {
	s := v.snapshot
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
		return cni.Check{Topic: routing, Result: cni.Unknown, Detail: "the EndpointSlices were not read"}
	case v.Target.Kind == snapshot.KindService && !s.Coverage.Covers(snapshot.KindPod, v.Namespace):
		return cni.Check{Topic: routing, Result: cni.Unknown, Detail: "some pods behind it were not read"}
	case len(ready) == 0:
		return cni.Check{Topic: routing, Result: cni.Passed, Detail: "no ready endpoint was found, so none is stale"}
	}
	return cni.Check{Topic: routing, Result: cni.Passed, Detail: fmt.Sprintf(
		"%d ready, none stale; kube-proxy's rules and load balancers were not checked", len(ready))}
}

// stepsForService offers a test with real traffic, since no object shows a lost route or a proxy that has stopped
// working.
func (v *view) stepsForService(d *Diagnosis) []finding.Step {
	if v.Target.Kind != snapshot.KindService || d.HasFailedCheck() || len(d.Findings)+len(d.Undecided) > 0 {
		return nil
	}
	var steps []finding.Step
	const advice = "If requests still fail, test the network with real traffic, " +
		"on this node and on the node of a client that fails"
	for _, set := range v.snapshot.EndpointSets {
		if set.Namespace != v.Namespace || set.Service != v.Target.Name {
			continue
		}
		for _, endpoint := range set.Endpoints {
			node := v.snapshot.Node(endpoint.Node)
			switch {
			case !endpoint.Ready:
			case node != nil && !node.IsWindows() && !node.IsVirtual():
				return []finding.Step{verifyConnectivity(advice, node.NameInCommand())}
			default:
				steps = []finding.Step{verifyConnectivity(advice, "NODE")}
			}
		}
	}
	return steps
}
