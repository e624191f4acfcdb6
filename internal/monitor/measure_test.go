package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/collect/files"
	"github.com/podberth/podberth/internal/snapshot"
)

const incidents = "../../test/cases"

// analyse diagnoses a saved incident, after some changes to its evidence.
func analyse(t *testing.T, incident string, changes ...func(*snapshot.Snapshot)) *analysis {
	t.Helper()
	snap := &snapshot.Snapshot{}
	if _, err := files.Read(t.Context(), snap, []string{filepath.Join(incidents, incident)}, nil); err != nil {
		t.Fatal(err)
	}
	// Watches cover every kind, which saved files need not.
	for _, kind := range []snapshot.Kind{snapshot.KindNode, snapshot.KindPod, snapshot.KindEvent, snapshot.KindService, snapshot.KindEndpointSlice, snapshot.KindBudget} {
		snap.Coverage = append(snap.Coverage, snapshot.Listing{Kind: kind})
	}
	snap.Seal()
	for _, change := range changes {
		change(snap)
		snap.Seal()
	}
	network := all.Detect(snap)
	diagnosis, err := diagnose.RunOn(network, diagnose.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &analysis{diagnosis, snap, network}
}

func cloudOutage(snap *snapshot.Snapshot) {
	snap.Cloud, snap.Gaps = snapshot.Cloud{}, []snapshot.Gap{{Kind: snapshot.KindCloud, MayHideCause: true}}
	snap.Coverage = slices.DeleteFunc(snap.Coverage, func(l snapshot.Listing) bool { return l.Kind.IsOfCloud() })
}

// sum adds up the series whose first labels have some values, and reports whether there was any.
func (s samples) sum(m *metric, labels ...string) (total float64, present bool) {
	for one, value := range s {
		if one.metric == m && slices.Equal(one.values[:len(labels)], labels) {
			total, present = total+value, true
		}
	}
	return total, present
}

func (s samples) expect(t *testing.T, want float64, m *metric, labels ...string) {
	t.Helper()
	if got, present := s.sum(m, labels...); !present || got != want {
		t.Errorf("%s%q is %v (present: %v), want %v", m.name, labels, got, present, want)
	}
}

func (s samples) expectAbsent(t *testing.T, m *metric, labels ...string) {
	t.Helper()
	if got, present := s.sum(m, labels...); present {
		t.Errorf("%s%q is %v, want it absent", m.name, labels, got)
	}
}

func TestEveryIncidentIsCountedOnce(t *testing.T) {
	entries, err := os.ReadDir(incidents)
	if err != nil || len(entries) == 0 {
		t.Fatal("no incidents:", err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			found := analyse(t, entry.Name())
			s, pending := measure(found), 0
			for _, pod := range found.snap.Pods {
				pending += oneIf(pod.Phase == corev1.PodPending && !pod.IsDeleting())
				for one := range s {
					if slices.Contains(one.values[:], pod.Name) {
						t.Errorf("%s is labelled with pod %s", one.name, pod.Name)
					}
				}
			}
			s.expect(t, float64(pending), pendingPods)
			s.expect(t, float64(len(found.Findings)), findings)
			s.expect(t, float64(len(found.Risks)), risks)

			e := newExporter(clocktesting.NewFakeClock(time.Now()), time.Minute)
			e.setLeading(true)
			e.publish(s, cloudState{polled: true}, true, time.Now())
			if problems, err := testutil.CollectAndLint(e); err != nil || len(problems) > 0 {
				t.Error(problems, err)
			}
		})
	}
}

func TestFragmentedSubnet(t *testing.T) {
	s := measure(analyse(t, "aws-slash25-scattered"))
	s.expect(t, 1, findings, "subnet-fragmented", "eu-west-1a")
	s.expect(t, 0, findings, "subnet-exhausted", "eu-west-1a")
	s.expect(t, 2, pendingPods, "subnet-fragmented", "eu-west-1a")
	s.expect(t, 128, subnetAddresses)
	s.expect(t, 40, zoneFreeAddresses, "eu-west-1a")
	s.expect(t, 0, zoneFreeBlocks, "eu-west-1a")
	s.expect(t, 0, agentsNotReady)
}

func TestAnUnreadCloudIsAbsentNotZero(t *testing.T) {
	s := measure(analyse(t, "lookalike-insufficient-cpu", cloudOutage))
	for _, m := range []*metric{subnetFreeAddresses, subnetFreeBlocks, zoneFreeAddresses, zoneFreeBlocks, zonePodsThatFit, zoneNodesThatFit} {
		s.expectAbsent(t, m)
	}
	s.expectAbsent(t, findings, "subnet-exhausted")
	s.expectAbsent(t, risks, "headroom-low")
	s.expect(t, 0, findings)
	s.expect(t, 0, findings, "stale-endpoint")
	s.expect(t, 1, gaps, "Cloud")
}

func TestUnreadEventsRuleOutNoHarm(t *testing.T) {
	s := measure(analyse(t, "lookalike-insufficient-cpu", func(snap *snapshot.Snapshot) {
		snap.Events, snap.Gaps = nil, []snapshot.Gap{{Kind: snapshot.KindEvent, MayHideCause: true}}
		snap.Coverage = slices.DeleteFunc(snap.Coverage, func(l snapshot.Listing) bool { return l.Kind == snapshot.KindEvent })
	}))
	s.expectAbsent(t, undecided)
	s.expectAbsent(t, pendingPods, causeOther)
}

func TestAFailedSecondLookAtAPodRulesOutNoStaleEndpoint(t *testing.T) {
	measure(analyse(t, "lookalike-insufficient-cpu", func(snap *snapshot.Snapshot) {
		snap.Gaps = []snapshot.Gap{{Kind: snapshot.KindPod, MayHideCause: true}}
	})).expectAbsent(t, findings, "stale-endpoint")
}

func TestCrashLoopingAgent(t *testing.T) {
	s := measure(analyse(t, "calico-node-crashloop"))
	s.expect(t, 1, agentsCrashLooping)
	s.expect(t, 1, agentsNotReady)
	measure(analyse(t, "lookalike-node-just-joined")).expect(t, 0, agentsCrashLooping)
}

func TestUnscheduledPodsBeyondThoseThatAFindingNames(t *testing.T) {
	const more = 3000
	before, _ := measure(analyse(t, "tke-eni-ip-limit")).sum(pendingPods, "node-ip-limit")
	measure(analyse(t, "tke-eni-ip-limit", func(snap *snapshot.Snapshot) {
		waiting := *snap.Pods[slices.IndexFunc(snap.Pods, func(p *snapshot.Pod) bool { return p.Node == "" })]
		for i := range more {
			waiting.Name = fmt.Sprint("copy-", i)
			snap.Add(new(waiting))
		}
	})).expect(t, before+more, pendingPods, "node-ip-limit")
}

func TestErrorsCountOnlyWhatIsNew(t *testing.T) {
	var counter errorCounter
	look := func(events ...*snapshot.Event) samples {
		snap, s := &snapshot.Snapshot{Events: events, Coverage: snapshot.Coverage{{Kind: snapshot.KindEvent}}}, samples{}
		snap.Seal()
		counter.count(snap, s)
		return s
	}
	event := func(uid, reason, message string, count int) *snapshot.Event {
		e := &snapshot.Event{Warning: true, Reason: reason, Message: message, Count: count}
		e.UID, e.Name = uid, uid
		return e
	}
	const noAddress = "failed to setup network: failed to assign an IP address to container"
	look(event("a", "FailedCreatePodSandBox", noAddress, 50)).expect(t, 0, ipamErrors)
	s := look(event("a", "FailedCreatePodSandBox", noAddress, 53), event("b", "MissingIAMPermissions", "Unauthorized operation", 2),
		event("c", "FailedAttachVolume", "UnauthorizedOperation", 9), event("d", "FailedScheduling", "1 Insufficient tke.cloud.tencent.com/eni-ip.", 1),
		event("e", "FailedScheduling", "1 Insufficient cpu.", 1))
	s.expect(t, 4, ipamErrors)
	s.expect(t, 2, cloudErrors, "denied")
	look().expect(t, 4, ipamErrors)
}

func TestExporterServesOnlyWhatIsCurrent(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(1000, 0))
	e := newExporter(clock, time.Minute)
	good := measure(analyse(t, "aws-slash25-scattered"))
	if e.publish(good, cloudState{}, true, clock.Now()); len(e.current()) != 1 {
		t.Errorf("a standby exports %d series, want only podberth_leader", len(e.current()))
	}
	e.setLeading(true)
	e.current().expect(t, 1, findings)
	e.current().expectAbsent(t, evidenceComplete, fromCloud)

	expectStale := func() {
		t.Helper()
		e.current().expectAbsent(t, findings)
		e.current().expect(t, 0, evidenceComplete, fromKubernetes)
		e.current().expect(t, 1000, evidenceTimestamp, fromKubernetes)
	}
	clock.Step(time.Minute + overdue + time.Second)
	expectStale()
	e.publish(nil, cloudState{}, false, clock.Now())
	expectStale()
}

func TestReferenceListsEveryMetric(t *testing.T) {
	page, err := os.ReadFile("../../docs/metrics.md")
	if err != nil || strings.ReplaceAll(string(page), "\r", "") != Reference() {
		t.Error("docs/metrics.md is out of date: run go generate ./internal/monitor", err)
	}
}
