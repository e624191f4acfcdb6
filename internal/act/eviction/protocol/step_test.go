package protocol

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

const deadline = 20 * time.Minute

// failer is the part of testing.T and rapid.T that the model uses.
type failer interface {
	Fatalf(format string, args ...any)
}

// model plays the API server and the engine's memory around Step, and checks every write.
type model struct {
	World
	t       failer
	created int
	// lastSign is when the active responder truly last gave a sign of life.
	lastSign time.Time
}

func newModel(t failer, responders string) *model {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{api.RespondersAnnotation: responders}}}
	return &model{t: t, World: World{Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Pod: pod, HeartbeatDeadline: deadline}}
}

func (m *model) set(requester string, intent lifecycle.EvictionRequestIntent) {
	i := slices.IndexFunc(m.Requests, func(r *lifecycle.EvictionRequest) bool { return r.Spec.Requester == requester })
	if i < 0 {
		i, m.Requests = len(m.Requests), append(m.Requests, &lifecycle.EvictionRequest{Spec: lifecycle.EvictionRequestSpec{Requester: requester}})
	}
	m.Requests[i].Spec.Intent = intent
	m.Requests[i].Generation++
}

func (m *model) create() {
	m.created++
	m.Evictions = append(m.Evictions, &lifecycle.Eviction{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint(m.created), Generation: 1, CreationTimestamp: *stamp(m.Now),
	}})
}

func (m *model) active() *lifecycle.ResponderStatus {
	if live := Live(m.Evictions); live != nil {
		return Active(&live.Status)
	}
	return nil
}

// report speaks for the active responder, whose clock may run ahead.
func (m *model) report(done bool, skew time.Duration) {
	if active := m.active(); active != nil && active.CompletionTime == nil {
		*active = Beat(*active, Report{Message: "at work", Done: done}, m.Now.Add(skew))
		m.lastSign, m.HeardAt = m.Now, m.Now
	}
}

func (m *model) losePod(terminal bool) {
	if m.GoneSince.IsZero() {
		m.GoneSince = m.Now
	}
	if terminal && m.Pod != nil {
		m.Pod.Status.Phase = corev1.PodFailed
	} else {
		m.Pod = nil
	}
}

// step makes one write, or returns the Wait.
func (m *model) step() (wait Wait, settled bool) {
	switch action := Step(m.World).(type) {
	case Create:
		if !m.IsWanted() || Live(m.Evictions) != nil {
			m.t.Fatalf("an Eviction was created that nobody wants, or beside a live one")
		}
		m.create()
	case SetStatus:
		m.checkTransition(action.Eviction.Status, action.Status)
		action.Eviction.Status = action.Status
	case SetRequestStatus:
		action.Request.Status = action.Status
	case Delete:
		if IsLive(action.Eviction) {
			m.t.Fatalf("a live Eviction was collected")
		}
		m.Evictions = slices.DeleteFunc(m.Evictions, func(e *lifecycle.Eviction) bool { return e == action.Eviction })
	case Wait:
		if !action.Until.IsZero() && !action.Until.After(m.Now) {
			m.t.Fatalf("the wait ends at %s, and it is %s", action.Until, m.Now)
		}
		return action, true
	}
	return wait, false
}

func (m *model) settle() Wait {
	for range 100 {
		if wait, settled := m.step(); settled {
			return wait
		}
	}
	m.t.Fatalf("the state machine does not settle")
	return Wait{}
}

func (m *model) checkTransition(old, next lifecycle.EvictionStatus) {
	evicted, failed := IsEvicted(next.Conditions), Failure(next.Conditions) != nil
	switch {
	case IsEvicted(old.Conditions) || Failure(old.Conditions) != nil:
		m.t.Fatalf("an ended Eviction was written")
	case evicted && (failed || m.GoneSince.IsZero()):
		m.t.Fatalf("a running pod was reported evicted")
	case failed && Failure(next.Conditions).Reason == "CanceledDueToNoRequesters" && m.IsWanted():
		m.t.Fatalf("a wanted eviction was canceled")
	case len(old.TargetResponders) > 0 && len(old.TargetResponders) != len(next.TargetResponders):
		m.t.Fatalf("the responders changed")
	}
	var pattern strings.Builder
	for i, responder := range next.TargetResponders {
		before, report := lifecycle.ResponderStateInactive, next.Responders[i]
		if len(old.TargetResponders) > 0 {
			before = old.TargetResponders[i].State
		}
		switch change := fmt.Sprintf("%s>%s", before, responder.State); {
		case before == responder.State:
		case change == "Inactive>Active" && report.StartTime.Equal(stamp(m.Now)) && m.IsWanted():
			m.lastSign, m.HeardAt = m.Now, m.Now
		case change == "Active>Completed" && report.CompletionTime != nil:
		case change == "Active>Canceled" && failed:
		case change == "Active>Interrupted" && (evicted || !IsBuiltIn(responder.Name) && m.Now.Sub(m.lastSign) >= deadline):
		default:
			m.t.Fatalf("%s went %s, %s after its last sign of life", responder.Name, change, m.Now.Sub(m.lastSign))
		}
		pattern.WriteString(map[lifecycle.ResponderStateType]string{"Inactive": "-", "Active": "A", "Completed": "x", "Interrupted": "x", "Canceled": "x"}[responder.State])
	}
	// Turns that have ended come first, then the only active one unless the eviction is over, then the rest.
	want := "A"
	if evicted || failed {
		want = ""
	}
	if got := strings.TrimRight(strings.TrimLeft(pattern.String(), "x"), "-"); got != want {
		m.t.Fatalf("the turns are %q", pattern.String())
	}
}

func (m *model) checkSettled() {
	live, active := Live(m.Evictions), m.active()
	switch {
	case live != nil && !m.IsWanted() && m.GoneSince.IsZero():
		m.t.Fatalf("an eviction goes on that nobody wants")
	case live != nil && slices.ContainsFunc(m.Evictions, func(e *lifecycle.Eviction) bool { return e != live && IsLive(e) }):
		m.t.Fatalf("two evictions are live")
	case active != nil && !IsBuiltIn(active.Name) && m.Now.Sub(m.HeardAt) > deadline+time.Second:
		m.t.Fatalf("%s has been silent for %s", active.Name, m.Now.Sub(m.HeardAt))
	}
	for _, request := range m.Requests {
		if *request.Status.ObservedGeneration != request.Generation {
			m.t.Fatalf("a request was left unobserved")
		}
	}
}

var actions = map[string]func(*model, *rapid.T){
	"request": func(m *model, t *rapid.T) {
		m.set(rapid.SampledFrom([]string{"a.io/x", "b.io/x"}).Draw(t, "requester"), rapid.SampledFrom([]lifecycle.EvictionRequestIntent{"Eviction", "Withdrawn"}).Draw(t, "intent"))
	},
	"delete a request": func(m *model, _ *rapid.T) { m.Requests = m.Requests[min(1, len(m.Requests)):] },
	"time passes": func(m *model, t *rapid.T) {
		m.Now = m.Now.Add(rapid.SampledFrom([]time.Duration{700 * time.Millisecond, 6 * time.Second, deadline - time.Second, deadline, 3 * time.Hour}).Draw(t, "span"))
	},
	"report": func(m *model, t *rapid.T) {
		m.report(rapid.Bool().Draw(t, "done"), rapid.SampledFrom([]time.Duration{0, 24 * time.Hour}).Draw(t, "skew"))
	},
	"mishap": func(m *model, t *rapid.T) {
		switch mishap := rapid.IntRange(0, 20).Draw(t, "mishap"); {
		case mishap >= 19:
			m.losePod(mishap == 19)
		case mishap >= 15 && Live(m.Evictions) != nil:
			m.create()
		default:
			m.HeardAt = m.Now // the engine restarts
		}
	},
	"one write": func(m *model, _ *rapid.T) { m.step() },
	"settle":    func(m *model, _ *rapid.T) { m.settle(); m.checkSettled() },
}

func property(t *rapid.T) {
	entries := []string{"example.com/a=9000", "example.com/b=9000", "example.org/c=1000", api.SurgeResponder + "=5000", api.JobResponder + "=9000"}
	m := newModel(t, strings.Join(rapid.SliceOfDistinct(rapid.SampledFrom(entries), rapid.ID).Draw(t, "responders"), ","))
	steps := map[string]func(*rapid.T){}
	for name, action := range actions {
		steps[name] = func(t *rapid.T) { action(m, t) }
	}
	t.Repeat(steps)

	// Whatever happened, a wanted pod whose responders all answer reaches the evictor, guided by the waits alone.
	m.set("a.io/x", "Eviction")
	for turns := 0; m.GoneSince.IsZero(); turns++ {
		wait := m.settle()
		switch active := m.active(); {
		case turns > 20 || active == nil && wait.Until.IsZero():
			t.Fatalf("the eviction is stuck")
		case active == nil:
			m.Now = wait.Until
		case active.Name == Evictor:
			m.losePod(false)
		default:
			m.report(true, 0)
		}
	}
	m.Now = m.Now.Add(lastWord)
	m.settle()
	for _, request := range m.Requests {
		failure := Failure(request.Status.Conditions)
		if !IsEvicted(request.Status.Conditions) && (failure == nil || failure.Message != string(PodMissing)) {
			t.Fatalf("the pod is gone, and a request says %v", request.Status.Conditions)
		}
	}
	m.Requests, m.Now = nil, m.Now.Add(keepUnrequested)
	if m.settle(); len(m.Evictions) > 0 {
		t.Fatalf("%d Evictions were never collected", len(m.Evictions))
	}
}

// The seed is fixed unless -rapid.seed gives another, so that a failure repeats. FuzzStep looks further.
func TestStepKeepsTheProtocol(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if option := flag.Lookup(name); option.Value.String() == option.DefValue {
			if err := option.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

func FuzzStep(f *testing.F) { f.Fuzz(rapid.MakeFuzz(property)) }

func TestAttemptsBackOff(t *testing.T) {
	m := newModel(t, "")
	m.set("a.io/x", "Eviction")
	for _, seconds := range []int{5, 10, 20, 40, 80, 160, 320, 600, 600, 600, 600, 600} {
		m.settle()
		m.report(true, 0)
		until := m.settle().Until
		if got := until.Sub(m.Now); got != time.Duration(seconds)*time.Second {
			t.Fatalf("the next attempt is in %s, want %d s", got, seconds)
		}
		m.Now = until
	}
	if len(m.Evictions) != keptAttempts {
		t.Errorf("%d attempts are kept", len(m.Evictions))
	}
}

func TestHeartbeatFromTheFutureBuysOneDeadline(t *testing.T) {
	m := newModel(t, "example.com/a=9000")
	m.set("a.io/x", "Eviction")
	m.settle()
	m.report(false, 24*time.Hour)
	if got := m.settle().Until.Sub(m.Now); got != deadline {
		t.Fatalf("the deadline is in %s", got)
	}
	m.Now = m.Now.Add(deadline)
	if m.settle(); m.active().Name != Evictor {
		t.Errorf("%s is still active", m.active().Name)
	}
}

func TestRequestersOverTheLimitDropTheWithdrawnFirst(t *testing.T) {
	m := newModel(t, "")
	for i := range 120 {
		m.set(fmt.Sprintf("a.io/r%d", i), "Withdrawn")
	}
	m.set("z.io/last", "Eviction")
	got := m.requesters(nil)
	if len(got) != maxRequesters || got[0].Name != "z.io/last" {
		t.Errorf("%d are listed, beginning with %v", len(got), got[0])
	}
}
