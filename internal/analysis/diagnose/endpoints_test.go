package diagnose_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// The healthy case's Service tools/wiki has one pod, in one slice and one Endpoints object.
func (i incident) wikiSlice() *snapshot.EndpointSet { return all(i, i.EndpointSets, "wiki-")[0] }
func (i incident) wiki() *snapshot.Service          { return all(i, i.Services, "wiki")[0] }

func stale(variant string) []string {
	return []string{"stale-endpoint/" + variant + " Service/tools/wiki"}
}

func fail(i incident) { i.pod("wiki").Phase = corev1.PodFailed }

func failJustNow(i incident) {
	fail(i)
	i.setReady(i.pod("wiki"), "False", 3*time.Second)
}

// handOver dates the mark back, so that no allowance for lag is what excuses it.
func (i incident) handOver(pod *snapshot.Pod) {
	setCondition(&pod.Conditions, snapshot.Condition{Type: "Ready", Status: "False", Reason: snapshot.HandoverReason, Since: i.ago(time.Hour)})
	setCondition(&pod.Conditions, snapshot.Condition{Type: "ContainersReady", Status: "True"})
}

func TestStaleEndpoints(t *testing.T) {
	runVariations(t, []variation{
		{"a terminal pod", healthy, fail, stale("terminal-pod")},
		{"a terminal pod, though unready addresses are published", healthy, func(i incident) {
			fail(i)
			i.wiki().PublishNotReady = true
		}, stale("terminal-pod")},
		{"only in the Endpoints", healthy, func(i incident) {
			fail(i)
			i.wikiSlice().Endpoints = nil
		}, stale("terminal-pod")},
		{"a pod that is gone", healthy, func(i incident) { i.Pods = without(i.Pods, "wiki") }, stale("pod-gone")},
		{"a namesake with another address", healthy, func(i incident) {
			i.pod("wiki").UID, i.pod("wiki").IPs = "new", []netip.Addr{netip.MustParseAddr("10.244.0.99")}
		}, stale("pod-gone")},
		{"an unready pod that stays ready", healthy, func(i incident) { i.setReady(i.pod("wiki"), "False", time.Hour) }, stale("out-of-date")},
		{"a pod in a handover that is still listed", healthy, func(i incident) { i.handOver(i.pod("wiki")) }, nil},
		{"a pod in a handover that has left", healthy, func(i incident) {
			i.handOver(i.pod("wiki"))
			i.setNodeReady("alder", "True", "", 15*time.Minute)
			for _, set := range all(i, i.EndpointSets, "wiki") {
				set.Endpoints[0].Ready = false
			}
		}, nil},
		{"a pod that the selector has lost", healthy, func(i incident) { i.pod("wiki").Labels = snapshot.Labels{"app": "quarantine"} }, stale("out-of-date")},
		{"a node that is shutting down", healthy, func(i incident) { i.setNodeReady("alder", "False", "node is shutting down", 2*time.Minute) },
			[]string{"node-not-ready/shutting-down", "stale-endpoint/node-shutting-down Service/chat/relay", stale("node-shutting-down")[0]}},
		{"a pod stuck unready after its node came back", healthy, func(i incident) {
			pod := i.pod("wiki")
			i.setReady(pod, "False", 20*time.Minute)
			setCondition(&pod.Conditions, snapshot.Condition{Type: "ContainersReady", Status: "True"})
			i.setNodeReady("alder", "True", "", 15*time.Minute)
			for _, set := range all(i, i.EndpointSets, "wiki") {
				set.Endpoints[0].Ready = false
			}
		}, stale("stuck-unready")},
		{"no slice was ever made", healthy, func(i incident) {
			i.EndpointSets = without(i.EndpointSets, "wiki-")
		}, stale("controller-stuck")},
		{"a wedged slice controller", healthy, func(i incident) {
			i.wikiSlice().Endpoints = nil
			i.event(i.wiki().Ref, "FailedToUpdateEndpointSlices", "Error updating Endpoint Slices: EndpointSlice informer cache is out of date")
		}, stale("controller-stuck")},
		{"a ready pod that was never listed", healthy, func(i incident) { i.wikiSlice().Endpoints = nil }, stale("pod-unlisted")},
		{"a Service that a finalizer holds", healthy, func(i incident) {
			fail(i)
			i.wiki().Deleted = i.ago(time.Hour)
		}, stale("terminal-pod")},
		{"the selector was removed", healthy, func(i incident) { i.wiki().Selector = nil }, stale("selector-removed")},
		{"the Service is gone", healthy, func(i incident) { i.Services = without(i.Services, "wiki") }, stale("orphan-slice")},
		{"the Service was made anew", healthy, func(i incident) { i.wiki().UID = "new" }, stale("orphan-slice")},
		{"abandoned Endpoints", healthy, func(i incident) {
			i.wiki().Selector, i.EndpointSets = nil, without(i.EndpointSets, "wiki-")
			fail(i)
		}, stale("terminal-pod")},
		{"a fresh change that a second look confirms", healthy, func(i incident) {
			failJustNow(i)
			i.Rechecked = []snapshot.Key{i.wiki().Key}
		}, stale("terminal-pod")},
	})
}

func TestEndpointsThatAreNeverFlagged(t *testing.T) {
	inBoth := func(i incident, change func(*snapshot.EndpointSet)) {
		for _, set := range all(i, i.EndpointSets, "wiki") {
			change(set)
		}
	}
	runVariations(t, []variation{
		{"propagation lag", healthy, failJustNow, nil},
		{"an unready entry", healthy, func(i incident) {
			fail(i)
			inBoth(i, func(set *snapshot.EndpointSet) { set.Endpoints[0].Ready = false })
		}, nil},
		{"a terminating pod whose address is published", healthy, func(i incident) {
			i.wiki().PublishNotReady, i.pod("wiki").Deleted = true, i.ago(time.Hour)
		}, nil},
		{"a pod that was not saved", healthy, func(i incident) {
			i.Pods = without(i.Pods, "wiki")
			i.forget(snapshot.KindPod)
		}, nil},
		{"a Service that was not saved", healthy, func(i incident) {
			i.Services = nil
			i.forget(snapshot.KindService)
		}, nil},
		{"an address with no pod", healthy, func(i incident) {
			inBoth(i, func(set *snapshot.EndpointSet) { set.Endpoints[0].Pod = snapshot.Ref{} })
			fail(i)
		}, nil},
		{"endpoints that someone else writes", healthy, func(i incident) {
			i.wiki().Selector = nil
			inBoth(i, func(set *snapshot.EndpointSet) { set.ManagedBy, set.LastChange = "mesh.example.com", time.Time{} })
			fail(i)
		}, nil},
		{"an ExternalName Service", healthy, func(i incident) {
			i.wiki().ExternalName = true
			fail(i)
		}, nil},
		{"the other address family", healthy, func(i incident) { i.wikiSlice().Endpoints[0].Address = netip.MustParseAddr("fd00::3") }, nil},
		{"an empty placeholder", healthy, func(i incident) { i.wikiSlice().Endpoints, i.pod("wiki").Labels = nil, nil }, nil},
		{"a pod that lacks the named port", healthy, func(i incident) { i.wikiSlice().Endpoints, i.wiki().HasNamedPort = nil, true }, nil},

		{"a dead pod's old address on the listed pod", healthy, func(i incident) {
			old := *i.pod("wiki")
			old.Name, old.UID, old.Phase = "wiki-old", "old", corev1.PodFailed
			i.Add(&old)
		}, nil},
	})
}

func TestTruncatedEndpointsThatKeepADeadPodAreStale(t *testing.T) {
	runVariations(t, []variation{{"its slice has dropped it", healthy, func(i incident) {
		fail(i)
		i.wikiSlice().Endpoints, all(i, i.EndpointSets, "wiki")[0].Truncated = nil, true
	}, stale("terminal-pod")}})
}

func TestAReusedAddressIsNamed(t *testing.T) {
	f := load(t, "gke-failed-pod-ip-reused").diagnose().Findings[0]
	if !slices.ContainsFunc(f.Evidence, func(e finding.Evidence) bool {
		return strings.Contains(e.Text, "10.28.1.2 now belongs to pod finance/ledger")
	}) {
		t.Errorf("the evidence does not name the new holder: %+v", f.Evidence)
	}
}

func TestRepairsComeGentlestFirst(t *testing.T) {
	for name, want := range map[string][]finding.Action{
		"gke-failed-pod-ip-reused":   {finding.NudgeService, finding.DeleteTerminalPod},
		"orphan-mirrored-slice":      {finding.DeleteEndpointSlice},
		"dead-node-pods-still-ready": {finding.MarkPodUnready},
		"aws-prefix-fragmented":      {finding.CordonNode, finding.RecreatePod, finding.RecreatePod},
		"calico-node-crashloop":      nil, // The runtime would kill it again.
	} {
		var got []finding.Action
		for _, f := range load(t, name).diagnose().Findings {
			for _, repair := range f.Repairs {
				if got = append(got, repair.Action); repair.UID == "" {
					t.Errorf("%s: %s is pinned to no UID", name, repair.Action)
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestTheDeletionOfAStatefulSetsTerminalPodIsPinned(t *testing.T) {
	i := load(t, healthy)
	fail(i)
	pod := i.pod("wiki")
	pod.Controller.Kind, pod.UID = snapshot.KindStatefulSet, "first"
	for _, set := range all(i, i.EndpointSets, "wiki") {
		set.Endpoints[0].Pod.UID = pod.UID
	}
	steps := i.diagnose().Findings[0].Steps
	if !slices.ContainsFunc(steps, func(s finding.Step) bool { return strings.Contains(s.Command, `"uid":"first"`) }) {
		t.Errorf("no step is pinned to the pod: %+v", steps)
	}
}
