package fix

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

// leader is the automatic repair as a controller drives it, on a clock that the test moves.
type leader struct {
	*scene
	*repair.Automatic
	clock *clocktesting.FakeClock
}

func (s *scene) lead(clock *clocktesting.FakeClock) leader {
	s.t.Helper()
	automatic, err := repair.NewAutomatic(s.proxy.Config, clock, repair.AutomaticOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	return leader{s, automatic, clock}
}

// see returns what a monitor would hold, with the findings of the scene's namespace.
func (s *scene) see() (*snapshot.Snapshot, []finding.Finding) {
	s.t.Helper()
	evidence, err := collect.Load(s.t.Context(), collect.Request{Cluster: s.Config, Now: time.Now().Add(time.Minute)})
	if err != nil {
		s.t.Fatal(err)
	}
	// Only the faults are meant to look a minute old.
	evidence.Snapshot.Leases = nil
	diagnosis, err := diagnose.Run(evidence.Snapshot, diagnose.Options{Namespace: s.ns})
	if err != nil {
		s.t.Fatal(err)
	}
	return evidence.Snapshot, diagnosis.Findings
}

func (l leader) pass(after time.Duration, want ...string) {
	l.t.Helper()
	snap, findings := l.see()
	l.observe(after, snap, findings, want...)
}

func (l leader) observe(after time.Duration, snap *snapshot.Snapshot, findings []finding.Finding, want ...string) {
	l.t.Helper()
	l.clock.Step(after)
	outcomes := l.Observe(l.t.Context(), snap, findings)
	var got []string
	for _, outcome := range outcomes {
		got = append(got, fmt.Sprint(outcome.Result, " ", outcome.Action))
	}
	if !slices.Equal(got, want) {
		l.t.Fatalf("want %q, got %+v", want, outcomes)
	}
}

const gap = repair.DefaultAfter

func TestAutomaticRepairNeedsTwoSightings(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	service, pod := s.failWhileRouted("web")
	l := s.lead(clocktesting.NewFakeClock(time.Now()))
	l.pass(0, "waiting ")
	l.pass(gap/2, "waiting ")
	l.Forget()
	l.pass(gap, "waiting ")
	s.expectNoWrites()

	snap, findings := s.see()
	l.observe(gap, snap, findings, "acted nudge-service")
	lab.Until(t, "the entry to go", func() bool { return s.routes("web") == 0 })
	// A cache that still shows the fault is not believed.
	l.observe(gap, snap, findings, "waiting ")
	l.pass(gap, "repaired nudge-service")
	l.pass(gap)
	if s.expectEvent(service, "EndpointsNudged"); !s.stands(pod) {
		t.Error("the pod was deleted, although the nudge worked")
	}
}

func TestFaultThatGoesOutOfSightIsNotRepaired(t *testing.T) {
	t.Parallel()
	s, _ := wrongEndpoints(t, true)
	l := s.lead(clocktesting.NewFakeClock(time.Now()))
	l.pass(0, "waiting ")
	l.pass(gap, "acted nudge-service")
	snap, _ := s.see()
	snap.Gaps = append(snap.Gaps, snapshot.Gap{Kind: snapshot.KindEndpointSlice, MayHideCause: true})
	l.observe(gap, snap, nil)
}

func TestControllerDeletesTheEndedPodOnlyAfterItsNudgeFails(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, lab.Start(t, lab.Options{APIOnly: true}))
	pod := lab.Pod(s.ns, "web")
	s.routeToEnded(pod, corev1.PodFailed)
	l := s.lead(clocktesting.NewFakeClock(time.Now()))
	l.pass(0, "waiting ")
	l.pass(gap, "acted nudge-service")
	if l.pass(gap/2, "waiting "); !s.stands(pod) {
		t.Error("the nudge got no time to work")
	}
	if l.pass(gap, "acted delete-terminal-pod"); s.stands(pod) {
		t.Error("the ended pod is still there")
	}
}

func TestSuccessorCarriesOnWithoutRepeating(t *testing.T) {
	t.Parallel()
	s, endpoints := wrongEndpoints(t, true)
	clock := clocktesting.NewFakeClock(time.Now())
	first := s.lead(clock)
	first.pass(0, "waiting ")
	first.pass(gap, "acted nudge-service")

	second := s.lead(clock)
	second.pass(0, "waiting ")
	second.pass(gap, "failed ")
	second.pass(gap, "needs-person ")
	if nudges := s.proxy.Requests(request(http.MethodPatch, "")); len(nudges) != 1 || !s.stands(endpoints) {
		t.Errorf("want one nudge and the Endpoints kept, got %+v", nudges)
	}
}

func TestAutomaticRepairIsRateLimited(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, lab.Start(t, lab.Options{APIOnly: true}))
	const stale = 12
	for i := range stale {
		s.listGonePod(fmt.Sprintf("stale-%02d", i))
	}
	clock := clocktesting.NewFakeClock(time.Now())
	l := s.lead(clock)
	l.pass(0, slices.Repeat([]string{"stood-down "}, stale)...)
	l.pass(gap, slices.Repeat([]string{"stood-down "}, stale)...)

	for i := range 3 * stale {
		s.Create(t, lab.Service(s.ns, fmt.Sprintf("sound-%02d", i)))
	}
	t.Run("while nodes fall silent", func(t *testing.T) {
		snap, findings := s.see()
		for _, name := range []string{"a", "b"} {
			snap.Add(&snapshot.Node{Meta: snapshot.Meta{Ref: snapshot.Ref{Kind: snapshot.KindNode, Key: snapshot.Key{Name: name}}}})
		}
		l.observe(gap, snap, findings, slices.Repeat([]string{"stood-down "}, stale)...)
	})
	l.pass(gap, slices.Repeat([]string{"waiting "}, stale)...)
	s.expectNoWrites()
	l.pass(gap, append(slices.Repeat([]string{"acted nudge-service"}, 10), "rate-limited ", "rate-limited ")...)

	successor := s.lead(clock)
	successor.pass(0, slices.Repeat([]string{"waiting "}, stale)...)
	successor.pass(gap, slices.Repeat([]string{"rate-limited "}, stale)...)
}
