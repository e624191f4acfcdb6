// Package eviction runs the eviction protocol and its built-in responders over any backend,
// and is how commands file and follow requests.
package eviction

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/job"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube/watchcache"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const (
	workers     = 16
	syncTimeout = time.Minute
)

// Options configure an Engine.
type Options struct {
	Kube    kubernetes.Interface
	Backend store.Backend
	Clock   clock.WithTicker
	// HeartbeatDeadline is the protocol's own when zero.
	HeartbeatDeadline time.Duration
	// RunJobs lets the podberth.dev/job responder create Jobs.
	RunJobs bool
	// Kubernetes leaves the protocol to Kubernetes' own controller from the start.
	Kubernetes bool
}

// Engine works on each pod that has a request. It watches those pods and their budgets and nothing
// else, so that its cost follows the evictions in progress and not the size of the cluster.
type Engine struct {
	options Options
	pods    podstate.Client
	jobs    job.Runner
	budgets *budgets
	queue   workqueue.TypedRateLimitingInterface[store.Target]
	// recorded holds the pods that carry a record. It is nil in a command.
	recorded    *watchcache.Cache[*corev1.Pod]
	respondOnly atomic.Bool
	// confirmed holds the targets whose drain has filed its request since this engine began.
	confirmed sync.Map

	mu         sync.Mutex
	tasks      map[store.Target]*task
	lastErrors map[store.Target]error
}

// NewEngine returns an engine that does nothing until Run.
func NewEngine(options Options) *Engine {
	options.HeartbeatDeadline = cmp.Or(options.HeartbeatDeadline, api.HeartbeatDeadline)
	writer := podstate.Client{Kube: options.Kube, Clock: options.Clock, API: options.Backend.API()}
	e := &Engine{
		options: options, pods: writer, jobs: job.Runner{Client: writer, MayCreate: options.RunJobs},
		tasks: map[store.Target]*task{}, lastErrors: map[store.Target]error{},
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[store.Target](20*time.Millisecond, 5*time.Second),
			workqueue.TypedRateLimitingQueueConfig[store.Target]{Clock: options.Clock}),
	}
	e.budgets = &budgets{kube: options.Kube, wake: e.queue.Add, namespaces: map[string]*namespaceBudgets{}}
	e.respondOnly.Store(options.Kubernetes)
	return e
}

// RespondsOnly reports that Kubernetes' own controller runs the protocol.
func (e *Engine) RespondsOnly() bool { return e.respondOnly.Load() }

// Run works until ctx ends. The backend must have been started. Stopping undoes only handovers:
// the next engine carries on from the API objects.
func (e *Engine) Run(ctx context.Context) error {
	defer e.queue.ShutDown()
	backend := e.options.Backend
	backend.Subscribe(e.queue.Add)
	for _, request := range backend.Requests().All() {
		e.noticeKubernetes(ctx, request)
		e.queue.Add(store.RequestTarget(request))
	}
	for _, eviction := range backend.Evictions().All() {
		e.noticeKubernetes(ctx, eviction)
		e.queue.Add(store.EvictionTarget(eviction))
	}
	if backend.API() != store.InProcess {
		// A controller also undoes work that nobody asks for any more. A command minds its own pods.
		var err error
		e.recorded, err = watchcache.Start(ctx, e.options.Kube.CoreV1().Pods(backend.Namespace()), watchcache.Options[*corev1.Pod]{
			Labels: record.Key, Example: &corev1.Pod{},
			Group:   func(pod *corev1.Pod) string { return string(pod.UID) },
			Changed: func(pod *corev1.Pod) { e.queue.Add(store.TargetOf(pod)) },
		})
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("watch the pods that are being evicted: %w", err)
		}
	}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for e.work(ctx) {
			}
		})
	}
	<-ctx.Done()
	e.queue.ShutDown()
	running.Wait()
	e.undoAllHandovers(ctx)
	e.confirmed.Clear()
	return nil
}

func (e *Engine) work(ctx context.Context) bool {
	target, shutdown := e.queue.Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	defer e.queue.Done(target)
	if target.Name == "" {
		return true
	}
	t := e.taskFor(ctx, target)
	t.due = time.Time{}
	syncCtx, cancel := context.WithTimeout(logr.NewContext(ctx, t.log), syncTimeout)
	defer cancel()
	err := e.sync(syncCtx, t)
	switch {
	case err == nil:
		e.queue.Forget(target)
	case isStale(err) || ctx.Err() != nil:
		e.queue.AddRateLimited(target)
		err = nil
	default:
		e.queue.AddRateLimited(target)
		t.log.Error(err, "Could not continue the eviction; will retry")
	}
	if !t.due.IsZero() {
		e.queue.AddAfter(target, t.due.Sub(e.options.Clock.Now()))
	}
	e.setLastError(target, err)
	return true
}

// isStale reports a write that lost a race, which the next look at the objects settles.
func isStale(err error) bool {
	return isRace(err) || apierrors.IsNotFound(err)
}

func (e *Engine) setLastError(target store.Target, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if delete(e.lastErrors, target); err != nil {
		e.lastErrors[target] = err
	}
}

// lastError returns why the last work on a target failed, or nil.
func (e *Engine) lastError(target store.Target) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lastErrors[target]
}
