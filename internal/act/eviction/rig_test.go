package eviction_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/install"
	"github.com/podberth/podberth/test/lab"
)

var (
	everyBackend   = []store.API{store.InProcess, store.CRD, store.Native}
	storedBackends = []store.API{store.CRD, store.Native}
	installCRDs    sync.Mutex
	installed      = map[*lab.Lab]bool{}
)

// rig is an engine that serves one namespace of a shared lab.
type rig struct {
	*lab.Lab
	t   *testing.T
	api store.API
	ns  string
	// crashing stops the engine after each write that succeeds, and starts a new one.
	crashing bool
	deadline time.Duration
	runJobs  bool
	config   *rest.Config
	clock    clock.WithTicker
	// store is a bystander's view of the stored backends.
	store *store.Server

	mu     sync.Mutex
	client *eviction.Client
	// wishes are what a command that is run again would ask for: true to file, false to withdraw.
	wishes  map[string]wish
	stop    func()
	crashes atomic.Int32
}

type wish struct {
	request eviction.Request
	wanted  bool
}

// onBackends runs a flow on each backend, with an engine that lives and with one that keeps dying.
func onBackends(t *testing.T, apis []store.API, flow func(*testing.T, *rig)) {
	t.Parallel()
	var running sync.WaitGroup
	for _, api := range apis {
		running.Go(func() { t.Run(string(api), func(t *testing.T) { flow(t, newRig(t, api)) }) })
		running.Go(func() {
			t.Run(string(api)+"-crashing", func(t *testing.T) {
				r := newRig(t, api)
				r.crashing = true
				if flow(t, r); r.crashes.Load() == 0 && api != store.InProcess {
					t.Error("the engine was never stopped")
				}
			})
		})
	}
	running.Wait()
}

func newRig(t *testing.T, api store.API) *rig {
	t.Helper()
	l := lab.Shared(t, lab.Options{NativeEviction: api == store.Native})
	r := &rig{Lab: l, t: t, api: api, ns: l.Namespace(t), runJobs: true, config: l.Config, clock: clock.RealClock{}, wishes: map[string]wish{}}
	if api == store.CRD {
		installCRDs.Lock()
		defer installCRDs.Unlock()
		if !installed[l] {
			must(t, install.Apply(t.Context(), l.Config, false, func(string, install.Change) {}))
			installed[l] = true
		}
	}
	if api != store.InProcess {
		r.store = store.NewServer(dynamic.NewForConfigOrDie(l.Config), api, r.ns)
		must(t, r.store.Start(t.Context()))
		r.client = eviction.NewClient(r.store)
	}
	return r
}

// start runs engines, one after another, until r.stop is called or the test ends.
func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	first, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for started := sync.OnceFunc(func() { close(first) }); ctx.Err() == nil; {
			r.runEngine(ctx, started)
		}
	}()
	r.stop = func() { cancel(); <-done }
	r.t.Cleanup(r.stop)
	<-first
}

// shortenDeadline restarts the engine so that it soon interrupts a silent responder. A test calls it only after the
// steps that a short deadline would cut off on a busy machine.
func (r *rig) shortenDeadline() {
	r.stop()
	r.deadline = 2 * time.Second
	r.start()
}

func (r *rig) runEngine(ctx context.Context, started func()) {
	defer started()
	ctx, die := context.WithCancel(ctx)
	defer die()
	config := rest.CopyConfig(r.config)
	config.QPS = -1
	referee := &referee{rig: r, life: ctx, die: die}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) { return referee.pass(next, request) })
	})
	kube, backend := kubernetes.NewForConfigOrDie(config), store.NewMemory(clock.RealClock{})
	if r.api != store.InProcess {
		backend = store.NewServer(dynamic.NewForConfigOrDie(config), r.api, r.ns)
	}
	err := backend.Start(ctx)
	engine := eviction.NewEngine(eviction.Options{Kube: kube, Backend: backend, Clock: r.clock, HeartbeatDeadline: r.deadline, RunJobs: r.runJobs})
	if r.api == store.InProcess {
		err = r.runCommandAgain(ctx, kube, engine.Client())
	}
	started()
	if err = cmp.Or(err, engine.Run(ctx)); err != nil && ctx.Err() == nil {
		r.t.Errorf("run the engine: %v", err)
	}
}

// runCommandAgain does what a user does after killing a command that ran its own engine.
func (r *rig) runCommandAgain(ctx context.Context, kube kubernetes.Interface, client *eviction.Client) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.client = client
	for _, wish := range r.wishes {
		if err := client.File(ctx, wish.request); err != nil {
			return err
		}
	}
	for _, wish := range r.wishes {
		if !wish.wanted {
			if err := client.Withdraw(ctx, wish.request); err != nil {
				return err
			}
		}
	}
	for _, wish := range r.wishes {
		if target := wish.request.Target; len(client.Requesters(target)) == 0 {
			if _, err := eviction.RollBack(ctx, kube, target); err != nil {
				return err
			}
		}
	}
	return nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// referee fails the test when the API server's validation rejects a write, and crashes the engine.
type referee struct {
	rig     *rig
	life    context.Context
	die     func()
	writing sync.Mutex
}

func (f *referee) pass(next http.RoundTripper, request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return next.RoundTrip(request)
	}
	if f.rig.crashing {
		f.writing.Lock()
		defer f.writing.Unlock()
	}
	if err := f.life.Err(); err != nil {
		return nil, err
	}
	response, err := next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnprocessableEntity {
		f.rig.t.Errorf("the server rejected %s %s: %s", request.Method, request.URL.Path, body)
	}
	if f.rig.crashing && response.StatusCode < http.StatusBadRequest {
		f.rig.crashes.Add(1)
		f.die()
		return nil, context.Canceled
	}
	copied := *response
	copied.Body = io.NopCloser(bytes.NewReader(body))
	return &copied, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
