package eviction_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

func replyJSON(code int, body string) lab.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func (r *rig) proxied() *lab.Proxy {
	proxy := r.Proxy(r.t, r.Identity)
	r.config = proxy.Config
	return proxy
}

func TestAttemptsBackOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	pod := r.runningPod("guarded")
	r.Create(t, lab.MinAvailable(r.ns, "guarded", 1))
	attempts := make(chan time.Time, 100)
	r.proxied().Inject(lab.Touching("eviction"), lab.Always, func(w http.ResponseWriter, request *http.Request, upstream http.Handler) {
		attempts <- time.Now()
		upstream.ServeHTTP(w, request)
	})
	r.await(r.file(request(pod)), eviction.Running, "(attempts=3)")
	first, second, third := <-attempts, <-attempts, <-attempts
	if second.Sub(first) < 2*time.Second || third.Sub(second) < 4*time.Second {
		t.Errorf("the attempts were %s and %s apart", second.Sub(first), third.Sub(second))
	}
}

// The refusal asks for a wait longer than the test's patience, so only the budget's opening can end it.
func TestOpeningBudgetEndsTheBackOff(t *testing.T) {
	t.Parallel()
	for _, api := range everyBackend {
		t.Run(string(api), func(t *testing.T) {
			r := newRig(t, api)
			pod, budget := r.runningPod("guarded"), lab.MinAvailable(r.ns, "guarded", 1)
			r.Create(t, budget)
			r.proxied().Inject(lab.Touching("eviction"), 1, replyJSON(429, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":429,
				"reason":"TooManyRequests","details":{"retryAfterSeconds":600,"causes":[{"reason":"DisruptionBudget","message":"closed"}]}}`))
			filed := r.file(request(pod))
			r.await(filed, eviction.Running, "closed (attempts=1)")
			r.Update(t, budget, func() { budget.Spec.MinAvailable = new(intstr.FromInt32(0)) })
			r.awaitGone(filed, pod)
		})
	}
}

func TestNoMoreEvictionsInFlightThanTheBudgetAllows(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	r.cornered("web", 8)
	pods := r.Pods(t, r.ns, "web")
	r.Create(t, lab.MaxUnavailable(r.ns, "web", 2))
	r.addNode()
	var mu sync.Mutex
	inFlight := 0
	r.proxied().Inject(lab.Touching("eviction"), lab.Always, func(w http.ResponseWriter, request *http.Request, upstream http.Handler) {
		mu.Lock()
		if inFlight++; inFlight > 2 {
			t.Errorf("%d evictions are in flight", inFlight)
		}
		mu.Unlock()
		time.Sleep(50 * time.Millisecond) // a slow server, so that evictions that can overlap do
		mu.Lock()
		inFlight--
		mu.Unlock()
		upstream.ServeHTTP(w, request)
	})
	for i := range pods {
		r.file(request(&pods[i]))
	}
	for i := range pods {
		r.awaitGone(request(&pods[i]), &pods[i])
	}
}

// The pod is recreated after the engine's last read of it, so only the eviction's precondition can save the namesake.
func TestEvictionInFlightSparesANamesake(t *testing.T) {
	t.Parallel()
	for _, api := range everyBackend {
		t.Run(string(api), func(t *testing.T) {
			r := newRig(t, api)
			r.addNode()
			r.Create(t, lab.StatefulSet(r.ns, "db", 1, r.here()))
			old := &r.ReadyPods(t, r.ns, "db", 1)[0]
			sent, recreated, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
			r.proxied().Inject(lab.Touching("eviction"), 1, func(w http.ResponseWriter, request *http.Request, upstream http.Handler) {
				defer close(answered)
				close(sent)
				select {
				case <-recreated:
					upstream.ServeHTTP(w, request)
				case <-t.Context().Done():
				}
			})
			filed := r.file(request(old))
			receive(t, sent)
			must(t, r.Objects.Delete(t.Context(), old))
			lab.Until(t, "the old pod to go", func() bool { return r.reread(old) == nil })
			namesake := &r.ReadyPods(t, r.ns, "db", 1)[0]
			close(recreated)
			receive(t, answered)
			r.awaitGone(filed, old)
			r.expectAlive(namesake)
		})
	}
}

func TestOverlappingBudgetsAreNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	pod, second := r.runningPod("web"), lab.MinAvailable(r.ns, "web", 0)
	second.Name = "again"
	r.Create(t, lab.MinAvailable(r.ns, "web", 0), second)
	filed := r.file(request(pod))
	if progress := r.await(filed, eviction.Running, "overlapping budgets", "again and web"); !progress.Final {
		t.Errorf("progress is %+v, want final", progress)
	}
	must(t, r.Objects.Delete(t.Context(), second))
	r.awaitGone(filed, pod)
}

func TestEveryRefusalIsShownAndRetried(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		code   int
		reason string
		final  bool
	}{
		{429, "TooManyRequests", false}, {404, "NotFound", false}, {409, "Conflict", false}, {503, "ServiceUnavailable", false},
		{500, "InternalError", true}, {403, "Forbidden", true}, {400, "BadRequest", true},
	} {
		t.Run(c.reason, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, store.InProcess)
			pod, proxy := r.runningPod("vm"), r.proxied()
			proxy.Inject(lab.Touching("eviction"), lab.Always, replyJSON(c.code, fmt.Sprintf(
				`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":"a webhook is migrating it"}`, c.code, c.reason)))
			filed := r.file(request(pod))
			progress := r.await(filed, eviction.Running, "a webhook is migrating it (attempts=2)")
			if progress.Final != c.final {
				t.Errorf("progress is %+v", progress)
			}
			proxy.Mend()
			r.awaitGone(filed, pod)
		})
	}
}

func TestEvictorNeedsNoWatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	pod, user := r.runningPod("web"), r.User(t, lab.UniqueName("user"), r.ns)
	r.config = user.Config
	r.Grant(t, user, r.ns, lab.Allow([]string{"get"}, "", "pods"))
	filed := r.file(request(pod))
	r.await(filed, eviction.Held, "may not evict")
	r.Grant(t, user, r.ns, lab.Allow([]string{"create"}, "", "pods/eviction"))
	r.awaitGone(filed, pod)
}

func TestTerminatingPodShowsItsEstimate(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	pod := r.runningPod("slow", lab.StopAfter(lab.Never), func(template *corev1.PodTemplateSpec) { template.Spec.TerminationGracePeriodSeconds = new(int64(30)) })
	filed := request(pod)
	filed.GracePeriodSeconds = new(int64(600))
	r.file(filed)
	lab.Until(t, "an estimate", func() bool { return !r.progress(filed).Expected.IsZero() })
	stopping := r.reread(pod)
	if got := r.progress(filed).Expected; !got.Equal(stopping.DeletionTimestamp.Time) || *stopping.DeletionGracePeriodSeconds != 600 {
		t.Errorf("the estimate is %s for a grace period of %d s, until %s", got, *stopping.DeletionGracePeriodSeconds, stopping.DeletionTimestamp)
	}
}
