// Package endpoints finds Services whose endpoints route traffic to pods that cannot serve it.
package endpoints

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	sliceController  = "endpointslice-controller.k8s.io"
	mirrorController = "endpointslicemirroring-controller.k8s.io"
	// propagation is how old a change must be before one look proves that the controllers missed it.
	propagation = time.Minute
	// recovery is how long a kubelet may take to mark its pods Ready once its node is back.
	recovery = 2 * time.Minute
	// complaintLife is how long the slice controller's complaint counts as news.
	complaintLife = 30 * time.Minute
)

// faultKind is a way in which endpoints are wrong. The most severe comes first.
type faultKind int

const (
	orphanSlice faultKind = iota
	leftoverMirror
	selectorRemoved
	terminalPod
	gonePod
	deadNode
	dyingNode
	outOfDate
	noController
	unlistedPod
	stuckUnready
)

// endpointFault is one wrong entry, or one wrong object when it has no endpoint.
type endpointFault struct {
	kind     faultKind
	set      *snapshot.EndpointSet
	endpoint snapshot.Endpoint
	pod      *snapshot.Pod
	// why completes a sentence about the pod or the object.
	why string
	// changed is when it became wrong, as far as is known.
	changed time.Time
}

// Result is what Check found.
type Result struct {
	Findings []*finding.Finding
	Notes    []finding.Note
	// Suspects are the Services with a mismatch, however fresh.
	Suspects []snapshot.Key
}

type analysis struct {
	Result
	snapshot *snapshot.Snapshot
	// deletions and holders are built on first use.
	deletions map[snapshot.Key]time.Time
	holders   map[netip.Addr]*snapshot.Pod
}

// Agrees reports an endpoint that says just what a controller would say of the pod, which may be nil.
func Agrees(endpoint snapshot.Endpoint, pod *snapshot.Pod) bool {
	return pod != nil && !pod.IsTerminal() && (endpoint.Pod.UID == "" || endpoint.Pod.UID == pod.UID) &&
		slices.Contains(pod.IPs, endpoint.Address) &&
		endpoint.Serving == pod.IsReady() && endpoint.Terminating == pod.IsDeleting()
}

// Check compares each Service's endpoints with its pods.
func Check(s *snapshot.Snapshot) Result {
	a := &analysis{snapshot: s}
	setsOf := map[snapshot.Key][]*snapshot.EndpointSet{}
	var keys []snapshot.Key
	for _, set := range s.EndpointSets {
		key := snapshot.Key{Namespace: set.Namespace, Name: set.Service}
		if setsOf[key] == nil {
			keys = append(keys, key)
		}
		setsOf[key] = append(setsOf[key], set)
	}
	for _, service := range s.Services {
		if setsOf[service.Key] == nil {
			keys = append(keys, service.Key)
		}
	}
	slices.SortFunc(keys, snapshot.Key.Compare)
	for _, key := range keys {
		service := s.Service(key)
		if key.Name == "" || key == apiServer || service != nil && a.isExempt(service) {
			continue
		}
		var faults []endpointFault
		for _, set := range setsOf[key] {
			faults = append(faults, a.faultsIn(set, service, setsOf[key])...)
		}
		for _, kind := range []snapshot.Kind{snapshot.KindEndpointSlice, snapshot.KindEndpoints} {
			if fault, isFault := a.controllerFault(service, setsOf[key], kind); isFault {
				faults = append(faults, fault)
			}
		}
		if len(faults) > 0 {
			a.report(key, faults)
		}
	}
	return a.Result
}

// apiServer is the Service whose endpoints the API server writes itself.
var apiServer = snapshot.Key{Namespace: "default", Name: "kubernetes"}

func (a *analysis) isExempt(service *snapshot.Service) bool {
	return service.ExternalName || service.IsDeleting() && !a.snapshot.HasLasted(service.Deleted, propagation)
}

func (a *analysis) faultsIn(set *snapshot.EndpointSet, service *snapshot.Service, siblings []*snapshot.EndpointSet) []endpointFault {
	isSlice := set.Kind == snapshot.KindEndpointSlice
	if set.Truncated {
		a.Notes = append(a.Notes, finding.NewNote(serviceSubject(set.Namespace, set.Service),
			"Endpoints %s is truncated at 1000 addresses, so only the EndpointSlices can show whether a pod "+
				"is missing.", set.Key))
	}
	// A controller's Endpoints carry its marks; whoever writes their own may list what they like.
	byController := set.ManagedBy == sliceController || !isSlice && (set.ManagedBy == "endpoint-controller" || !set.LastChange.IsZero())
	selects := service != nil && len(service.Selector) > 0
	var faults []endpointFault
	leftover, isLeftover := a.leftoverFault(set, service, siblings)
	if isLeftover {
		faults = append(faults, leftover)
	}
	maintained := byController && (isSlice || service != nil || !a.snapshot.Coverage.Covers(snapshot.KindService, set.Namespace)) || !isSlice && selects
	if !maintained && !isLeftover {
		return nil
	}
	for _, endpoint := range set.Endpoints {
		if endpoint.Pod.Name == "" {
			continue
		}
		fault, found := a.entryFault(set, service, endpoint)
		if abandoned := service != nil && !selects; found && (fault.kind <= gonePod || !abandoned && !isLeftover) {
			faults = append(faults, fault)
		}
	}
	return faults
}

// leftoverFault finds a slice that routes traffic, and that no controller will ever update again.
func (a *analysis) leftoverFault(set *snapshot.EndpointSet, service *snapshot.Service, siblings []*snapshot.EndpointSet) (endpointFault, bool) {
	s := a.snapshot
	fault := endpointFault{set: set, changed: set.Deleted}
	builtIn := set.Kind == snapshot.KindEndpointSlice && (set.ManagedBy == sliceController || set.ManagedBy == mirrorController)
	if !builtIn || !slices.ContainsFunc(set.Endpoints, func(e snapshot.Endpoint) bool { return e.Ready }) {
		return fault, false
	}
	hasSource := slices.ContainsFunc(siblings, func(other *snapshot.EndpointSet) bool { return other.Kind == snapshot.KindEndpoints })
	switch {
	case service == nil:
		fault.kind, fault.why, fault.changed = orphanSlice, "has no Service", snapshot.Latest(set.Deleted, set.Created)
		return fault, s.Coverage.Covers(snapshot.KindService, set.Namespace)
	case set.Controller.Kind == snapshot.KindService && set.Controller.UID != service.UID && set.Controller.UID != "" && service.UID != "":
		fault.kind, fault.why, fault.changed = orphanSlice, "belongs to a deleted Service that had the same name",
			service.Created
	case set.ManagedBy == mirrorController && len(service.Selector) > 0:
		fault.kind, fault.why = leftoverMirror, "was mirrored from Endpoints when the Service had no selector"
	case set.ManagedBy == mirrorController && !hasSource && s.Coverage.Covers(snapshot.KindEndpoints, set.Namespace):
		fault.kind, fault.why = leftoverMirror, "mirrors an Endpoints object that is gone"
	case set.ManagedBy == sliceController && len(service.Selector) == 0:
		fault.kind, fault.why = selectorRemoved, "is left over from when the Service had a selector"
	default:
		return fault, false
	}
	return fault, true
}

func (a *analysis) entryFault(set *snapshot.EndpointSet, service *snapshot.Service, endpoint snapshot.Endpoint) (endpointFault, bool) {
	s := a.snapshot
	pod := s.Pod(endpoint.Pod.Key)
	fault := endpointFault{set: set, endpoint: endpoint, pod: pod}
	is := func(kind faultKind, changed time.Time, why string) (endpointFault, bool) {
		fault.kind, fault.changed, fault.why = kind, changed, why
		return fault, true
	}
	switch {
	case !endpoint.Ready && pod != nil && a.isStuckUnready(pod):
		return is(stuckUnready, s.Node(pod.Node).Ready().Since, "has ready containers on a node that has recovered, but was never marked Ready again")
	case !endpoint.Ready, pod == nil && !s.Coverage.Covers(snapshot.KindPod, endpoint.Pod.Namespace):
		return fault, false
	case Agrees(endpoint, pod):
	case pod == nil:
		return is(gonePod, a.lastHeardOf(endpoint.Pod, set), "no longer exists")
	case pod.IsTerminal():
		return is(terminalPod, endedAt(pod), strings.TrimSuffix("has "+strings.ToLower(string(pod.Phase))+" ("+pod.Reason+")", " ()"))
	case endpoint.Pod.UID != "" && pod.UID != "" && pod.UID != endpoint.Pod.UID && (!slices.Contains(pod.IPs, endpoint.Address) || !pod.IsReady()):
		fault.pod = nil
		return is(gonePod, pod.Created, "was replaced by a new pod with the same name")
	case endpoint.Address.IsValid() && len(pod.IPs) > 0 && !slices.Contains(pod.IPs, endpoint.Address) && pod.IPs[0].Is4() == endpoint.Address.Is4():
		return is(gonePod, pod.Ready().Since, "now has the IP address "+pod.IPs[0].String())
	}

	// Without the Service, an entry that is ready but not serving is the only sign of publishNotReadyAddresses.
	publishesAll := service != nil && service.PublishNotReady || service == nil && (!endpoint.Serving || set.Kind == snapshot.KindEndpoints || endpoint.Terminating)
	node := s.Node(pod.Node)
	switch {
	case publishesAll:
	case pod.IsDeleting():
		return is(outOfDate, pod.DeletionBegan(), "is being deleted")
	case pod.Ready().IsFalse() && !pod.IsHandingOver():
		return is(outOfDate, pod.Ready().Since, "is not Ready")
	case node == nil && pod.Node != "" && s.Coverage.Covers(snapshot.KindNode, ""):
		return is(deadNode, set.LastChange, "is on "+pod.Node+", which no longer exists")
	case node != nil && node.IsSilent():
		return is(deadNode, node.Ready().Since,
			"is on "+pod.Node+", which has stopped reporting, but the pod is still marked Ready")
	case node != nil && disruption.AnnouncesShutdown(node):
		return is(dyingNode, node.Ready().Since,
			"is on "+pod.Node+", which is shutting down, but the pod is still marked Ready")
	case service != nil && len(service.Selector) > 0 && len(pod.Labels) > 0 && !service.Selector.Selects(pod.Labels):
		return is(outOfDate, set.LastChange, "no longer matches the selector")
	}
	return fault, false
}

// isStuckUnready reports a pod that the node controller marked unready during an outage, and that the kubelet never restored.
func (a *analysis) isStuckUnready(pod *snapshot.Pod) bool {
	ready := pod.Ready()
	if !ready.IsFalse() || ready.Reason == "ReadinessGatesNotReady" || pod.IsHandingOver() || pod.IsDeleting() || pod.Phase != corev1.PodRunning ||
		!pod.Conditions.Get(string(corev1.ContainersReady)).IsTrue() {
		return false
	}
	node := a.snapshot.Node(pod.Node)
	return node != nil && node.Ready().IsTrue() && !ready.Since.After(node.Ready().Since) &&
		a.snapshot.HasLasted(node.Ready().Since, recovery)
}

// endedAt returns when a pod ended, or zero. A kubelet with the shutdown bug leaves no trace of the time.
func endedAt(pod *snapshot.Pod) (at time.Time) {
	for _, container := range pod.Containers {
		if container.LastExit != nil && !container.Init {
			at = snapshot.Latest(at, container.LastExit.At)
		}
	}
	if ready := pod.Ready(); ready.IsFalse() {
		at = snapshot.Latest(at, ready.Since)
	}
	return snapshot.Latest(at, pod.Conditions.Get(string(corev1.DisruptionTarget)).Since)
}

// lastHeardOf dates a pod's disappearance by its last event or, failing that, by the endpoints' last change.
func (a *analysis) lastHeardOf(pod snapshot.Ref, set *snapshot.EndpointSet) time.Time {
	if a.deletions == nil {
		a.deletions = map[snapshot.Key]time.Time{}
		for _, event := range a.snapshot.Events {
			if _, name, found := strings.Cut(event.Message, "Deleted pod: "); found {
				a.deletions[snapshot.Key{Namespace: event.About.Namespace, Name: name}] = event.Last
			}
		}
	}
	last := a.deletions[pod.Key]
	if events := a.snapshot.EventsAbout(pod); len(events) > 0 {
		last = snapshot.Latest(last, events[len(events)-1].Last)
	}
	return cmp.Or(last, set.LastChange, set.Created)
}

// controllerFault finds a ready pod that a controller has failed to list.
// It looks only where that controller lists nothing ready, or says that it is stuck.
func (a *analysis) controllerFault(service *snapshot.Service, sets []*snapshot.EndpointSet, kind snapshot.Kind) (endpointFault, bool) {
	s := a.snapshot
	if service == nil || len(service.Selector) == 0 || service.Created.IsZero() || service.IsDeleting() {
		return endpointFault{}, false
	}
	lists := func(matches func(snapshot.Endpoint) bool) bool {
		return slices.ContainsFunc(sets, func(set *snapshot.EndpointSet) bool {
			return set.Kind == kind && slices.ContainsFunc(set.Endpoints, matches)
		})
	}
	fault := endpointFault{kind: unlistedPod, why: "is Ready, but is not listed in any " + string(kind)}
	switch exists := slices.ContainsFunc(sets, func(set *snapshot.EndpointSet) bool { return set.Kind == kind }); {
	case kind == snapshot.KindEndpointSlice && (!exists || a.syncComplaint(service.Ref) != nil):
		fault.kind = noController
	case !exists, service.HasNamedPort, lists(func(e snapshot.Endpoint) bool { return e.Ready }):
		// The Endpoints controller may be off, and a pod that lacks a named port is rightly left out.
		return fault, false
	}
	if !s.Coverage.Covers(kind, service.Namespace) {
		return fault, false
	}
	for _, pod := range s.SelectedBy(service) {
		if pod.IsReady() && !pod.IsHandingOver() && !pod.IsDeleting() && len(pod.IPs) > 0 &&
			(s.Node(pod.Node) != nil || s.IsUnread(pod.Node)) &&
			!lists(func(e snapshot.Endpoint) bool { return e.Pod.Key == pod.Key && e.Ready }) {
			fault.pod, fault.endpoint, fault.changed = pod, snapshot.Endpoint{Pod: pod.Ref}, snapshot.Latest(service.Created, pod.Ready().Since)
			return fault, true
		}
	}
	return fault, false
}

// syncComplaint returns the slice controller's recent complaint that it cannot sync a Service, or nil.
func (a *analysis) syncComplaint(service snapshot.Ref) *snapshot.Event {
	for _, event := range a.snapshot.EventsAbout(service) {
		if strings.Contains(event.Message, "informer cache is out of date") &&
			a.snapshot.Age(event.Last) < complaintLife {
			return event
		}
	}
	return nil
}
