package responder

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// Options describe a responder.
type Options struct {
	// Name is what pods call the responder: a domain-prefixed name such as example.com/migrate.
	Name string
	// Namespace limits it to one namespace, and needs rights only there. "" means all.
	Namespace string
	// Undo, if set, cleans up after a turn that was withdrawn before it completed. It runs once the
	// Func has returned, and again after an error or a restart, for as long as the Eviction is kept.
	// It runs only for a pod that stays, so it needs the right to get pods.
	Undo Func
}

// recheckInterval is how often an API that is not served yet is tried again.
const recheckInterval = 30 * time.Second

// Run responds to evictions until ctx ends, and returns once every Func has. Stopping gives up no
// turn: the next process resumes it. Run one process at a time, under leader election if need be.
// It logs to the logr.Logger in ctx, if there is one.
func Run(ctx context.Context, config *rest.Config, options Options, respond Func) error {
	if err := protocol.ValidateName(options.Name); err != nil {
		return fmt.Errorf("name the responder: %w", err)
	}
	if protocol.IsBuiltIn(options.Name) || respond == nil {
		return errors.New("a responder needs a Func, and must not use the name of a built-in responder")
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var unavailable []error
	apis := []store.API{store.CRD, store.Native}
	for _, api := range apis {
		w := &watcher{
			options: options, respond: respond, pods: podstate.Client{Kube: kube},
			store: store.NewServer(client, api, options.Namespace), attending: map[store.Target]chan struct{}{},
		}
		err := w.store.StartAsResponder(ctx, options.Name)
		switch {
		case ctx.Err() != nil:
			return nil
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
			unavailable = append(unavailable, err)
		case err != nil:
			return err
		}
		running.Go(func() { w.run(ctx, err == nil) })
	}
	if len(unavailable) == len(apis) {
		return fmt.Errorf("no eviction API can be watched; run 'podberth install', and bind the role podberth-responder: %w", errors.Join(unavailable...))
	}
	<-ctx.Done()
	return nil
}

// watcher responds on one API, with one goroutine for each pod that needs it.
type watcher struct {
	options Options
	respond Func
	store   *store.Server
	pods    podstate.Client

	mu        sync.Mutex
	attending map[store.Target]chan struct{}
	running   sync.WaitGroup
}

func (w *watcher) run(ctx context.Context, started bool) {
	if !started && wait.PollUntilContextCancel(ctx, recheckInterval, false, func(ctx context.Context) (bool, error) {
		return w.store.StartAsResponder(ctx, w.options.Name) == nil, nil
	}) != nil {
		return
	}
	w.store.Subscribe(func(target store.Target) { w.wake(ctx, target) })
	for _, eviction := range w.store.Evictions().All() {
		w.wake(ctx, store.EvictionTarget(eviction))
	}
	<-ctx.Done()
	// Once wake has seen that ctx has ended, it starts nothing more.
	w.mu.Lock()
	w.attending = nil
	w.mu.Unlock()
	w.running.Wait()
}

func (w *watcher) wake(ctx context.Context, target store.Target) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	if changed, attended := w.attending[target]; attended {
		signal(changed)
		return
	}
	changed := make(chan struct{}, 1)
	w.attending[target] = changed
	log := logr.FromContextOrDiscard(ctx).WithValues("responder", w.options.Name, "namespace", target.Namespace, "pod", target.Name)
	w.running.Go(func() { w.attend(logr.NewContext(ctx, log), target, changed) })
}

// attend takes one pod's turns in order, so that the undoing of one ends before the next begins.
func (w *watcher) attend(ctx context.Context, target store.Target, changed chan struct{}) {
	var taken, undone types.UID
	for ctx.Err() == nil {
		latest := w.latest(target)
		switch state, entry := protocol.Standing(latest, w.options.Name); {
		case state == lifecycle.ResponderStateActive && entry.CompletionTime == nil && latest.UID != taken:
			taken = latest.UID
			if cause := w.takeTurn(ctx, latest, changed); errors.Is(cause, ErrWithdrawn) {
				undone = latest.UID
				w.undo(ctx, target, false)
			}
			continue
		case state == lifecycle.ResponderStateCanceled && entry.HeartbeatTime != nil && latest.UID != undone:
			undone = latest.UID
			w.undo(ctx, target, true)
			continue
		case latest == nil && w.leave(target, changed):
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// leave ends a pod's goroutine unless news has come in the meantime.
func (w *watcher) leave(target store.Target, changed chan struct{}) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(changed) > 0 {
		return false
	}
	delete(w.attending, target)
	return true
}

// latest returns the pod's live eviction, or else its last, or nil.
func (w *watcher) latest(target store.Target) *lifecycle.Eviction {
	evictions := w.store.Evictions().For(target)
	if live := protocol.Live(evictions); live != nil || len(evictions) == 0 {
		return live
	}
	return evictions[len(evictions)-1]
}
