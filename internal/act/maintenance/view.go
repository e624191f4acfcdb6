package maintenance

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/watchcache"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	pollInterval = 500 * time.Millisecond
	// idleFeed is how long a feed that nobody reads stays open.
	idleFeed = time.Minute
)

// projected is an object's fact, with just enough metadata for a mirror to file it.
type projected[F any] struct {
	metav1.ObjectMeta
	fact F
}

func identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// feed is a local copy of some objects.
type feed[F any] struct {
	copies   func() []*projected[F]
	stop     func()
	lastRead time.Time
}

func (f *feed[F]) all() []F {
	copies := f.copies()
	facts := make([]F, len(copies))
	for i, item := range copies {
		facts[i] = item.fact
	}
	return facts
}

type apiObject interface {
	runtime.Object
	metav1.Object
}

// follow starts a feed that lasts until it is stopped or ctx ends.
func follow[O apiObject, F any, L runtime.Object](ctx context.Context, v *view, source watchcache.Source[L], fields string, example O, cut func(O) F) (*feed[F], error) {
	convert := func(object any) (any, error) {
		if whole, ok := object.(O); ok {
			return &projected[F]{ObjectMeta: identity(whole), fact: cut(whole)}, nil
		}
		return object, nil
	}
	probe, err := source.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=podberth-probe", ResourceVersion: "0"})
	if apierrors.IsForbidden(err) {
		return poll[F](ctx, v, source, fields, convert)
	}
	if err == nil {
		probe.Stop()
	}
	copied, err := watchcache.Start(ctx, source, watchcache.Options[*projected[F]]{
		Fields: fields, Example: example, Convert: convert, Changed: func(*projected[F]) { v.wake() },
	})
	if err != nil {
		return nil, err
	}
	return &feed[F]{copies: copied.All, stop: copied.Stop}, nil
}

// poll serves a user who may list but not watch, which is all that kubectl drain needs.
func poll[F any, L runtime.Object](ctx context.Context, v *view, source watchcache.Source[L], fields string, convert func(any) (any, error)) (*feed[F], error) {
	var latest atomic.Pointer[[]*projected[F]]
	read := func(ctx context.Context) error {
		list, err := source.List(ctx, metav1.ListOptions{FieldSelector: fields})
		if err != nil {
			return err
		}
		var copies []*projected[F]
		err = apimeta.EachListItem(list, func(object runtime.Object) error {
			converted, err := convert(object)
			if item, ok := converted.(*projected[F]); ok {
				copies = append(copies, item)
			}
			return err
		})
		latest.Store(&copies)
		return err
	}
	if err := read(ctx); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-v.clock.After(pollInterval):
				if read(ctx) == nil {
					v.wake()
				}
			}
		}
	}()
	return &feed[F]{copies: func() []*projected[F] { return *latest.Load() }, stop: stop}, nil
}

// view is what the reconciler knows: all nodes and maintenances, and the pods of only the nodes and namespaces that it works on.
type view struct {
	*Cluster
	woken chan struct{}

	nodes *feed[*snapshot.Node]
	// declared is nil where NodeMaintenance is not installed or may not be read.
	declared *feed[*api.NodeMaintenance]

	budgetsDenied atomic.Bool

	mutex   sync.Mutex
	podsOn  map[string]*feed[*pod]
	podsIn  map[string]*feed[*snapshot.Pod]
	budgets map[string]*feed[*snapshot.Budget]
}

// pod is a pod on a node that is being drained.
type pod struct {
	*snapshot.Pod
	object *corev1.Pod
}

func podOf(object *corev1.Pod) *pod { return &pod{Pod: extract.Pod(object), object: object} }

func newView(cluster *Cluster) *view {
	return &view{
		Cluster: cluster, woken: make(chan struct{}, 1),
		podsOn: map[string]*feed[*pod]{}, podsIn: map[string]*feed[*snapshot.Pod]{}, budgets: map[string]*feed[*snapshot.Budget]{},
	}
}

func (v *view) wake() {
	select {
	case v.woken <- struct{}{}:
	default:
	}
}

// open starts the feeds that are missing.
func (v *view) open(ctx context.Context) error {
	var err error
	if v.nodes == nil {
		if v.nodes, err = follow(ctx, v, v.kubeWatch.CoreV1().Nodes(), "", &corev1.Node{}, extract.Node); err != nil {
			return fmt.Errorf("follow the nodes: %w", err)
		}
	}
	if v.declared == nil {
		whole := func(m *api.NodeMaintenance) *api.NodeMaintenance { return m }
		if v.declared, err = follow(ctx, v, v.resourcesWatch, "", &api.NodeMaintenance{}, whole); err != nil && !isUnavailable(err) {
			return fmt.Errorf("follow the NodeMaintenances: %w", err)
		}
	}
	return nil
}

func (v *view) podsOnNode(ctx context.Context, node string) ([]*pod, error) {
	return readFeed(v, v.podsOn, node, func() (*feed[*pod], error) {
		return follow(ctx, v, v.kubeWatch.CoreV1().Pods(metav1.NamespaceAll), onNode(node), &corev1.Pod{}, podOf)
	})
}

func (v *view) podsInNamespace(ctx context.Context, namespace string) ([]*snapshot.Pod, error) {
	return readFeed(v, v.podsIn, namespace, func() (*feed[*snapshot.Pod], error) {
		return follow(ctx, v, v.kubeWatch.CoreV1().Pods(namespace), "", &corev1.Pod{}, extract.Pod)
	})
}

// allBudgets returns none to a user who may not read them: the API server enforces them all the same.
func (v *view) allBudgets(ctx context.Context) ([]*snapshot.Budget, error) {
	return readFeed(v, v.budgets, metav1.NamespaceAll, func() (*feed[*snapshot.Budget], error) {
		budgets, err := follow(ctx, v, v.kubeWatch.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll), "", &policyv1.PodDisruptionBudget{}, extract.Budget)
		if apierrors.IsForbidden(err) {
			v.budgetsDenied.Store(true)
			return &feed[*snapshot.Budget]{copies: func() []*projected[*snapshot.Budget] { return nil }, stop: func() {}}, nil
		}
		return budgets, err
	})
}

// readFeed starts a feed without the lock, so that different ones start side by side. Of two with one key, the first stays.
func readFeed[F any](v *view, feeds map[string]*feed[F], key string, start func() (*feed[F], error)) ([]F, error) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if feeds[key] == nil {
		v.mutex.Unlock()
		started, err := start()
		v.mutex.Lock()
		switch {
		case err != nil:
			return nil, fmt.Errorf("follow pods and their budgets: %w", err)
		case feeds[key] != nil:
			started.stop()
		default:
			feeds[key] = started
		}
	}
	feeds[key].lastRead = v.clock.Now()
	return feeds[key].all(), nil
}

func (v *view) closeIdle() {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	closeIdleFeeds(v.podsOn, v.clock.Now())
	closeIdleFeeds(v.podsIn, v.clock.Now())
	closeIdleFeeds(v.budgets, v.clock.Now())
}

func closeIdleFeeds[F any](feeds map[string]*feed[F], now time.Time) {
	for key, open := range feeds {
		if now.Sub(open.lastRead) > idleFeed {
			open.stop()
			delete(feeds, key)
		}
	}
}

func (v *view) sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-v.clock.After(span):
	}
}

func (v *view) readResources() []*api.NodeMaintenance {
	if v.declared == nil {
		return nil
	}
	return v.declared.all()
}
