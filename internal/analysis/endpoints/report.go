package endpoints

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// shownFaults bounds the entries that one finding quotes.
const shownFaults = 4

var faultWords = map[faultKind]struct{ variant, summary string }{
	orphanSlice: {"orphan-slice",
		"An EndpointSlice still lists ready IP addresses, although its Service was deleted."},
	leftoverMirror: {"leftover-mirror",
		"A mirrored EndpointSlice is no longer updated, and still sends traffic to old IP addresses."},
	selectorRemoved: {"selector-removed",
		"The Service's selector was removed. Its old EndpointSlice still routes traffic, and is no longer updated."},
	terminalPod: {"terminal-pod", "The Service sends traffic to a pod that has terminated."},
	gonePod:     {"pod-gone", "The Service sends traffic to an IP address that its pod no longer has."},
	deadNode:    {"dead-node", "The Service sends traffic to a pod on a dead node."},
	dyingNode:   {"node-shutting-down", "The Service sends traffic to a pod on a node that is shutting down."},
	outOfDate: {"out-of-date",
		"The Service's endpoints are out of date, and send traffic to a pod that should not get any."},
	noController: {"controller-stuck", "The EndpointSlice controller is not keeping the Service up to date."},
	unlistedPod:  {"pod-unlisted", "The Service has a ready pod, but its endpoints list no ready pod."},
	stuckUnready: {"stuck-unready", "A healthy pod gets no traffic. " +
		"It was marked not Ready while its node was down, and was never marked Ready again."},
}

func serviceSubject(namespace, name string) finding.Subject {
	return finding.About(string(snapshot.KindService), namespace, name)
}

// report makes one finding of a Service's faults, leaving out what may be only propagation lag.
func (a *analysis) report(service snapshot.Key, faults []endpointFault) {
	s, subject := a.snapshot, serviceSubject(service.Namespace, service.Name)
	a.Suspects = append(a.Suspects, service)
	rechecked := slices.Contains(s.Rechecked, service)
	faults = slices.DeleteFunc(faults, func(fault endpointFault) bool {
		// The node controller takes longer over a node's pods than a second look waits.
		seenTwice := rechecked && (fault.kind != deadNode && fault.kind != dyingNode ||
			s.HasLasted(fault.changed, propagation/4))
		return !seenTwice && !s.ClockGuessed && !s.HasLasted(fault.changed, propagation)
	})
	if len(faults) == 0 {
		a.Notes = append(a.Notes, finding.NewNote(subject,
			"The endpoints of %s do not yet show a change from the last minute. If traffic fails, diagnose again.",
			service))
		return
	}
	slices.SortStableFunc(faults, func(x, y endpointFault) int { return cmp.Compare(x.kind, y.kind) })
	kind := faults[0].kind
	f := finding.New(finding.StaleEndpoint, faultWords[kind].variant, subject, "%s", faultWords[kind].summary)
	if len(faults) == 1 && kind == selectorRemoved || !rechecked && !s.HasLasted(faults[0].changed, propagation) {
		f.Confidence = finding.Likely
	}
	a.describeEndpoints(f, faults)
	if !slices.ContainsFunc(faults, func(fault endpointFault) bool { return fault.kind == outOfDate }) && kind > selectorRemoved && kind < noController {
		f.RuledOut = append(f.RuledOut, "graceful termination", "publishNotReadyAddresses")
	}
	if f.Confidence == finding.Confirmed {
		f.RuledOut = append(f.RuledOut, "propagation lag")
	}
	if event := a.syncComplaint(snapshot.Ref{Kind: snapshot.KindService, Key: service}); event != nil {
		f.Add(finding.FromEvent, `%s: "%s"`, event.Reason, text.Shorten(event.Message, 140))
		faults = append(faults, endpointFault{kind: noController})
	}
	a.adviseEndpoints(f, service, faults)
	a.Findings = append(a.Findings, f)
}

func (a *analysis) describeEndpoints(f *finding.Finding, faults []endpointFault) {
	// An entry usually stands in both a slice and the Endpoints; it is quoted once.
	described, isReused := map[snapshot.Endpoint]bool{}, false
	for _, fault := range faults {
		if fault.endpoint.Pod.Name == "" {
			f.Add(finding.FromState, "EndpointSlice %s %s", fault.set.Name, fault.why)
			continue
		}
		f.Affected = append(f.Affected, fault.endpoint.Pod.Subject())
		key := snapshot.Endpoint{Address: fault.endpoint.Address, Pod: fault.endpoint.Pod}
		if described[key] {
			continue
		}
		if described[key] = true; len(described) > shownFaults {
			continue
		}
		f.Add(finding.FromState, "pod %s %s", fault.endpoint.Pod.Name, fault.why)
		if !fault.endpoint.Ready {
			continue
		}
		var where []string
		for _, other := range faults {
			if other.set != nil && other.endpoint.Address == key.Address && other.endpoint.Pod == key.Pod {
				where = append(where, string(other.set.Kind)+" "+other.set.Name)
			}
		}
		f.Add(finding.FromState, "%s is listed as ready in %s", key.Address, text.List(slices.Compact(where), 2))
		if holder := a.newHolderOf(key.Address, fault); holder != nil {
			f.Add(finding.FromState, "%s now belongs to pod %s, which gets this Service's traffic", key.Address,
				holder.Key)
			isReused = true
		}
	}
	if isReused {
		f.Summary += " Its IP address now belongs to another pod."
	}
	if len(described) > shownFaults {
		f.Add(finding.FromState, "and %d more", len(described)-shownFaults)
	}
}

// newHolderOf returns the live pod that has taken over a dead entry's address, or nil.
func (a *analysis) newHolderOf(address netip.Addr, fault endpointFault) *snapshot.Pod {
	if fault.kind > gonePod {
		return nil
	}
	if a.holders == nil {
		a.holders = map[netip.Addr]*snapshot.Pod{}
		for _, pod := range a.snapshot.Pods {
			for _, ip := range pod.IPs {
				if pod.HoldsAddress() {
					a.holders[ip] = pod
				}
			}
		}
	}
	if holder := a.holders[address]; holder != nil && holder.Key != fault.endpoint.Pod.Key {
		return holder
	}
	return nil
}

// adviseEndpoints adds the repairs and the steps, gentlest first.
func (a *analysis) adviseEndpoints(f *finding.Finding, key snapshot.Key, faults []endpointFault) {
	service := a.snapshot.Service(key)
	abandoned := service != nil && len(service.Selector) == 0
	fix := text.Command("podberth fix -n %s %s", key.Namespace, "svc/"+key.Name)
	propose := func(action finding.Action, target snapshot.Ref, step finding.Step) {
		repair := target.Repair(action)
		if slices.Contains(f.Repairs, repair) {
			return
		}
		if !slices.ContainsFunc(f.Repairs, func(other finding.Repair) bool { return other.Action == action }) {
			f.Advise(step)
		}
		f.Repairs = append(f.Repairs, repair)
	}
	advise := func(step finding.Step) {
		if !slices.Contains(f.Steps, step) {
			f.Advise(step)
		}
	}
	remove := func(what string, object snapshot.Ref, disrupts string) finding.Step {
		return finding.Cluster(what, text.Command("kubectl -n %s delete %s %s", object.Namespace, strings.ToLower(string(object.Kind)), object.Name), disrupts)
	}
	leftovers := map[*snapshot.EndpointSet]bool{}
	var lastResorts []*snapshot.EndpointSet
	for _, fault := range faults {
		switch fault.kind {
		case orphanSlice, leftoverMirror, selectorRemoved:
			leftovers[fault.set] = true
			propose(finding.DeleteEndpointSlice, fault.set.Ref,
				remove("Delete the leftover EndpointSlice", fault.set.Ref, "stops traffic to the IP addresses in it"))
		case terminalPod, gonePod, outOfDate, unlistedPod:
			if leftovers[fault.set] {
				continue
			}
			if abandoned {
				advise(finding.Read("See what the Service is meant to reach", text.Command("kubectl -n %s describe service %s", key.Namespace, key.Name)))
				advise(remove("No controller updates these Endpoints. Correct them by hand, or delete them",
					fault.set.Ref, "stops all traffic to the Service"))
				continue
			}
			target := snapshot.Ref{Kind: snapshot.KindService, Key: key}
			if service != nil {
				target = service.Ref
			}
			propose(finding.NudgeService, target,
				finding.Fix("Now: make Kubernetes rebuild the Service's endpoints", fix, finding.Nothing))
			if fault.kind == terminalPod && fault.pod.Controller.Kind != snapshot.KindJob {
				propose(finding.DeleteTerminalPod, fault.pod.Ref, cni.DeletePod(
					"If the endpoint is still listed, delete the terminated pod", fault.pod, "its logs are lost"))
			}
			if fault.set != nil && fault.set.Kind == snapshot.KindEndpoints && fault.kind != terminalPod {
				lastResorts = append(lastResorts, fault.set)
			}
		case deadNode:
			propose(finding.MarkPodUnready, fault.pod.Ref, finding.Fix(
				"Now: if the node is really down, mark its pod as not Ready. Rebuilding the endpoints will not help",
				fix+" --mark-unready", "the pod gets no traffic until its kubelet is back"))
		case dyingNode:
			advise(finding.Read("See who is shutting the node down. The endpoint is removed once the pod stops. "+
				"Next time, drain the node first", "podberth status"))
		case stuckUnready:
			advise(finding.Cluster(
				"Replace the pod. Or restart the kubelet on its node, which then reports the pod's status again",
				text.Command("podberth evict -n %s %s", fault.pod.Namespace, fault.pod.Name), "restarts a pod that gets no traffic"))
		case noController:
			advise(finding.Read("Find the kube-controller-manager leader, check that its endpointslice controller is "+
				"enabled, and restart it",
				"kubectl -n kube-system get lease kube-controller-manager"))
		}
	}
	for _, set := range lastResorts {
		propose(finding.DeleteEndpoints, set.Ref, remove(
			"If the Endpoints are still wrong, delete them. Kubernetes creates them again", set.Ref,
			"clients that read Endpoints see none for a moment"))
	}
}
