package apiserver

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

// backends plays the kubelets and the slice controller of one Service.
type backends struct {
	t     *testing.T
	l     *lab.Lab
	key   snapshot.Key
	slice *discoveryv1.EndpointSlice
	pods  map[string]*corev1.Pod
}

func newBackends(t *testing.T, l *lab.Lab, namespace, name string) *backends {
	b := &backends{t: t, l: l, key: snapshot.Key{Namespace: namespace, Name: name}, pods: map[string]*corev1.Pod{}}
	b.slice = &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	l.Create(t, lab.Service(namespace, name), b.slice)
	return b
}

func (b *backends) start(names ...string) {
	for _, name := range names {
		pod := lab.Pod(b.key.Namespace, name, lab.Labelled("app", b.key.Name))
		b.pods[name] = pod
		b.l.Create(b.t, pod)
		b.l.UpdateStatus(b.t, pod, func() {
			pod.Status = corev1.PodStatus{
				Phase: corev1.PodRunning, PodIP: "10.9.0." + strconv.Itoa(len(b.pods)),
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			}
		})
	}
}

func (b *backends) fail(names ...string) {
	for _, name := range names {
		b.l.UpdateStatus(b.t, b.pods[name], func() { b.pods[name].Status.Phase = corev1.PodFailed })
	}
}

func (b *backends) route(names ...string) {
	b.l.Update(b.t, b.slice, func() {
		b.slice.Endpoints = nil
		for _, name := range names {
			pod := b.pods[name]
			b.slice.Endpoints = append(b.slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{pod.Status.PodIP}, TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: name, UID: pod.UID},
			})
		}
	})
}

// mismatches returns the endpoints without a ready pod, and the ready pods without an endpoint.
func mismatches(snap *snapshot.Snapshot, namespace string) []string {
	var found, routed []string
	for _, set := range snap.EndpointSets {
		for _, endpoint := range set.Endpoints {
			routed = append(routed, endpoint.Pod.Name)
			if pod := snap.Pod(endpoint.Pod.Key); set.Namespace == namespace && (pod == nil || !pod.IsReady()) {
				found = append(found, endpoint.Pod.Name)
			}
		}
	}
	for _, pod := range snap.PodsIn(namespace) {
		if pod.IsReady() && !slices.Contains(routed, pod.Name) {
			found = append(found, pod.Name)
		}
	}
	return distinct(found)
}

func TestSecondLookKeepsOnlyWhatBothLooksSaw(t *testing.T) {
	l := stillLab(t)
	b := newBackends(t, l, l.Namespace(t), "web")
	b.start("stale", "lagging", "fails-later", "leaves-later", "steady")
	b.route("stale", "lagging", "fails-later", "leaves-later", "steady")
	b.fail("stale", "lagging")
	reader := readerFor(t, l.Identity)
	snap := read(t, reader, Scope{})
	if diff := cmp.Diff([]string{"lagging", "stale"}, mismatches(snap, b.key.Namespace)); diff != "" {
		t.Fatalf("first look: %s", diff)
	}

	b.start("new", "new-and-failed", "not-routed-yet")
	b.route("stale", "fails-later", "steady", "new", "new-and-failed")
	b.fail("fails-later", "leaves-later", "new-and-failed")
	reader.Fetch(t.Context(), snap, snapshot.FollowUp{Services: []snapshot.Key{b.key}})
	if diff := cmp.Diff([]string{"stale"}, mismatches(snap, b.key.Namespace)); diff != "" || !slices.Contains(snap.Rechecked, b.key) {
		t.Errorf("second look, of %v: %s", snap.Rechecked, diff)
	}
}

func TestSecondLookAtManyServicesListsInsteadOfAskingForEach(t *testing.T) {
	l := stillLab(t)
	ns := l.Namespace(t)
	var followUp snapshot.FollowUp
	for i := range narrowListLimit + 1 {
		b := newBackends(t, l, ns, fmt.Sprint("web-", i))
		names := []string{b.key.Name + "-a", b.key.Name + "-b"}
		b.start(names...)
		b.route(names...)
		b.fail(names...)
		followUp.Services = append(followUp.Services, b.key)
	}
	proxy := l.Proxy(t, l.Identity)
	reader := readerFor(t, proxy.Identity)
	reader.pageSize = pageSize
	snap := read(t, reader, Scope{})
	before := len(proxy.Requests(lab.Everything))
	reader.Fetch(t.Context(), snap, followUp)
	if calls, stale := len(proxy.Requests(lab.Everything))-before, len(mismatches(snap, ns)); calls != 4 ||
		stale != 2*len(followUp.Services) {
		t.Errorf("%d calls confirmed %d endpoints, want 4 and %d", calls, stale, 2*len(followUp.Services))
	}
}

func TestSecondLookFindsWhoHoldsADeadPodsAddress(t *testing.T) {
	l := stillLab(t)
	b, elsewhere := newBackends(t, l, l.Namespace(t), "web"), newBackends(t, l, l.Namespace(t), "db")
	b.start("dead")
	b.route("dead")
	b.fail("dead")
	elsewhere.start("heir")
	reader := readerFor(t, l.Identity)
	snap := read(t, reader, Scope{Target: snapshot.Ref{Kind: snapshot.KindService, Key: b.key}})
	reader.Fetch(t.Context(), snap, snapshot.FollowUp{Services: []snapshot.Key{b.key}})
	if len(snap.PodsIn(elsewhere.key.Namespace)) != 1 {
		t.Errorf("the address's new holder is not among %d pods", len(snap.Pods))
	}
}

func TestFailedSecondLookConfirmsNothing(t *testing.T) {
	l := stillLab(t)
	b := newBackends(t, l, l.Namespace(t), "web")
	proxy := l.Proxy(t, l.Identity)
	reader := readerFor(t, proxy.Identity)
	snap := read(t, reader, Scope{})
	proxy.Inject(lab.Touching("endpointslices"), lab.Always, lab.Refuse(http.StatusInternalServerError))
	reader.Fetch(t.Context(), snap, snapshot.FollowUp{Services: []snapshot.Key{b.key}})
	if gap := gapOf(snap, snapshot.KindEndpointSlice); len(snap.Rechecked) > 0 || !gap.MayHideCause || snap.Service(b.key) == nil {
		t.Errorf("got %v rechecked and gap %+v", snap.Rechecked, gap)
	}
}

func TestLogs(t *testing.T) {
	l := stillLab(t)
	agent, hidden := snapshot.Key{Namespace: l.Namespace(t), Name: "agent"}, snapshot.Key{Namespace: "kube-system", Name: "hidden"}
	l.Create(t, lab.Pod(agent.Namespace, agent.Name, lab.BoundTo("a")))
	proxy := l.Proxy(t, l.Identity)
	proxy.Inject(lab.Touching("hidden"), lab.Always, lab.Refuse(http.StatusForbidden))
	proxy.Inject(func(r lab.Request) bool {
		return r.Query.Get("previous") == "true" && r.Query.Get("container") == "main"
	}, lab.Always,
		lab.Reply("2026-01-02T03:04:05Z starting\n2026-01-02T03:04:06Z failed to acquire lease\n"))
	reader := readerFor(t, proxy.Identity)
	snap := read(t, reader, Scope{})
	followUp := append([]snapshot.LogRequest{{Pod: agent, Container: "main", Previous: true}},
		slices.Repeat([]snapshot.LogRequest{{Pod: hidden}}, 100)...)
	reader.Fetch(t.Context(), snap, snapshot.FollowUp{Logs: followUp})

	if len(snap.Logs) != 1 || snap.Logs[0].Node != "a" || len(snap.Logs[0].Lines) != 1 || !strings.Contains(snap.Logs[0].Lines[0].Text, "acquire lease") {
		t.Errorf("got logs %+v", snap.Logs)
	}
	if gap := gapOf(snap, snapshot.KindLog); gap.Remedy != `Grant "get" on pods/log in kube-system.` {
		t.Errorf("got gap %+v", gap)
	}
	if calls := len(proxy.Requests(lab.Touching("log"))); calls != logCountLimit {
		t.Errorf("asked for %d logs, want %d", calls, logCountLimit)
	}
}
