package pasted

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

const kubelet = "kubelet"

var (
	assigned = regexp.MustCompile(`^Successfully assigned (\S+)/(\S+) to (\S+)`)
	// sandboxOf is how runtimes name the pod in their errors.
	sandboxOf = regexp.MustCompile(`(?:pod "|k8s_)([a-z0-9][a-z0-9.-]*)_([a-z0-9][a-z0-9-]*)`)
	namedNode = regexp.MustCompile(`(?:for node|^Node) ([a-z0-9][a-z0-9.-]*)`)
	// nodeReasons tell the rows of a node's description that were pasted without the rest of it.
	nodeReasons = []string{"FailedToCreateRoute", "CIDRNotAvailable", "CIDRAssignmentFailed", "TrunkENICreationFailed"}
	// kubeletReasons tell the source of a row that does not print it.
	kubeletReasons = []string{"FailedCreatePodSandBox", "FailedKillPod", "NetworkNotReady", "SandboxChanged", "Unhealthy", "BackOff", "Killing"}
)

// nameFromScheduler names the pod of a description's events that were pasted without the rest of it.
func nameFromScheduler(events []*event) {
	var pod []string
	for _, e := range events {
		if m := assigned.FindStringSubmatch(e.message); m != nil {
			if pod != nil && pod[2] != m[2] {
				return
			}
			pod = m
		}
	}
	for _, e := range events {
		if pod != nil && e.about.Name == "" {
			e.about.Namespace, e.about.Name = pod[1], pod[2]
		}
	}
}

// whereabouts is what the evidence says of the pods that rows name only in part.
type whereabouts struct {
	// namespaces has "" for a name that is in several.
	namespaces map[string]string
	nodes      map[snapshot.Key]string
}

func (w whereabouts) learn(pod snapshot.Key, node string) {
	if namespace, seen := w.namespaces[pod.Name]; seen && namespace != pod.Namespace {
		w.namespaces[pod.Name] = ""
	} else {
		w.namespaces[pod.Name] = pod.Namespace
	}
	w.nodes[pod] = cmp.Or(w.nodes[pod], node)
}

// complete fills in an event's pod and host as far as they can be told.
func (w whereabouts) complete(e *event) {
	if e.about.Name == "" && slices.Contains(nodeReasons, e.reason) {
		e.about = corev1.ObjectReference{Kind: string(snapshot.KindNode)}
		if m := namedNode.FindStringSubmatch(e.message); m != nil {
			e.about.Name = m[1]
		}
	}
	if e.about.Kind != string(snapshot.KindPod) {
		return
	}
	if m := sandboxOf.FindStringSubmatch(e.message); m != nil && (e.about.Name == "" || e.about.Name == m[1]) {
		e.about.Name, e.about.Namespace = m[1], m[2]
	}
	e.about.Namespace = cmp.Or(e.about.Namespace, w.namespaces[e.about.Name])
	if e.source == "" && slices.Contains(kubeletReasons, e.reason) {
		e.source = kubelet
	}
	if e.source != kubelet {
		e.host = "" // Other sources print an instance of their own here.
	} else if e.host == "" {
		e.host = w.nodes[snapshot.Key{Namespace: e.about.Namespace, Name: e.about.Name}]
	}
}

// addEvents adds each event once, unless the snapshot has the object's real events of that reason.
func addEvents(snap *snapshot.Snapshot, events []*event) {
	places := whereabouts{map[string]string{}, map[snapshot.Key]string{}}
	for _, pod := range snap.Pods {
		places.learn(pod.Key, pod.Node)
	}
	for _, e := range events {
		if m := assigned.FindStringSubmatch(e.message); m != nil {
			places.learn(snapshot.Key{Namespace: m[1], Name: m[2]}, m[3])
		}
	}
	type identity struct{ kind, namespace, name, reason, message string }
	seen := map[identity]bool{}
	for _, e := range snap.Events {
		seen[identity{string(e.About.Kind), e.About.Namespace, e.About.Name, e.Reason, ""}] = true
	}
	// Of two rows for one event, the one with a count says more.
	slices.SortStableFunc(events, func(a, b *event) int { return cmp.Compare(b.count, a.count) })
	for _, e := range events {
		places.complete(e)
		id := identity{e.about.Kind, e.about.Namespace, e.about.Name, e.reason, ""}
		hasReal := seen[id]
		if id.message = e.message; hasReal || seen[id] {
			continue
		}
		seen[id] = true
		fact := extract.Event(&corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: e.about.Namespace, Name: fmt.Sprintf("%s.pasted-%d", e.about.Name, len(seen))},
			InvolvedObject: e.about, Type: e.eventType, Reason: e.reason, Message: e.message, Count: e.count,
			Source:         corev1.EventSource{Component: e.source, Host: e.host},
			FirstTimestamp: metav1.NewTime(snap.ObservedAt.Add(-e.firstAge)), LastTimestamp: metav1.NewTime(snap.ObservedAt.Add(-e.lastAge)),
		})
		if fact != nil {
			fact.Pasted = true
			snap.Add(fact)
		}
	}
}
