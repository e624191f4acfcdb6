package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/watchcache"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// Tick paces what no watch reports: deadlines, claims and volumes.
	Tick = 500 * time.Millisecond
	// burstGap lets a burst of changes share one wake-up.
	burstGap = 10 * time.Millisecond
	// idleWatch is how long a watch that nobody reads stays open.
	idleWatch = time.Minute
)

// View watches all nodes and NodeMaintenances, and the pods of only the nodes and namespaces that are asked about.
// One goroutine opens it and reads the nodes and NodeMaintenances. The rest is safe for concurrent use.
type View struct {
	*Cluster
	*Checks
	woken chan struct{}

	nodes *Watch[*snapshot.Node]
	// Resources is nil where NodeMaintenance is not installed or may not be read.
	Resources *Watch[*api.NodeMaintenance]
	podsOn    watches[*plan.Pod]
	podsIn    watches[*snapshot.Pod]
	budgets   watches[*snapshot.Budget]

	// replaced holds the last version that our own writes have replaced, by UID.
	replaced *cache.Expiring
	// conditionsDenied is when we were last forbidden to write nodes/status.
	conditionsDenied atomic.Pointer[time.Time]
	// BudgetsDenied is set once we were forbidden to list PodDisruptionBudgets.
	BudgetsDenied atomic.Bool
}

// NewView returns a view that watches nothing yet.
func (c *Cluster) NewView() *View {
	replaced := cache.NewExpiringWithClock(c.Clock)
	return &View{Cluster: c, Checks: c.NewChecks(), woken: make(chan struct{}, 1), replaced: replaced}
}

// OpenNodes starts the watch of nodes, if it is missing.
func (v *View) OpenNodes(ctx context.Context) (err error) {
	if v.nodes == nil {
		v.nodes, err = Follow(ctx, v, v.Watching.Kube.CoreV1().Nodes(), "", &corev1.Node{}, extract.Node)
	}
	return Wrap(err, "watch the nodes")
}

// Open starts those watches of nodes and NodeMaintenances that are missing.
func (v *View) Open(ctx context.Context) (err error) {
	if err := v.OpenNodes(ctx); err != nil {
		return err
	}
	if v.Resources == nil {
		whole := func(m *api.NodeMaintenance) *api.NodeMaintenance { return m }
		v.Resources, err = Follow(ctx, v, v.Watching.Maintenances, "", &api.NodeMaintenance{}, whole)
	}
	if IsUnavailable(err) {
		return nil
	}
	return Wrap(err, "watch the NodeMaintenances")
}

// IsOpen reports that the nodes are being watched.
func (v *View) IsOpen() bool { return v.nodes != nil }

// NodeFacts returns the nodes by name.
func (v *View) NodeFacts() []*snapshot.Node {
	nodes := v.nodes.All()
	slices.SortFunc(nodes, func(a, b *snapshot.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// PodsOn returns a node's pods.
func (v *View) PodsOn(ctx context.Context, node string) ([]*plan.Pod, error) {
	return v.podsOn.read(node, v.Clock.Now(), func() (*Watch[*plan.Pod], error) {
		pods := v.Watching.Kube.CoreV1().Pods(metav1.NamespaceAll)
		return Follow(ctx, v, pods, "spec.nodeName="+node, &corev1.Pod{}, plan.PodOf)
	})
}

// Snapshot returns an unsealed snapshot of all budgets, and the pods of some namespaces. It has no budgets for a user
// who may not read them: the API server enforces them all the same.
func (v *View) Snapshot(ctx context.Context, namespaces []string) (*snapshot.Snapshot, error) {
	now := v.Clock.Now()
	budgets, err := v.budgets.read(metav1.NamespaceAll, now, func() (*Watch[*snapshot.Budget], error) {
		source := v.Watching.Kube.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll)
		watch, err := Follow(ctx, v, source, "", &policyv1.PodDisruptionBudget{}, extract.Budget)
		if apierrors.IsForbidden(err) {
			v.BudgetsDenied.Store(true)
			return nil, nil
		}
		return watch, err
	})
	snap := &snapshot.Snapshot{ObservedAt: now, Budgets: budgets}
	for i := 0; err == nil && i < len(namespaces); i++ {
		var pods []*snapshot.Pod
		pods, err = v.podsIn.read(namespaces[i], now, func() (*Watch[*snapshot.Pod], error) {
			return Follow(ctx, v, v.Watching.Kube.CoreV1().Pods(namespaces[i]), "", &corev1.Pod{}, extract.Pod)
		})
		snap.Pods = append(snap.Pods, pods...)
	}
	return snap, err
}

// Wake ends the present or the next Await.
func (v *View) Wake() {
	select {
	case v.woken <- struct{}{}:
	default:
	}
}

// Await waits until there may be something to do, and reports false once ctx has ended.
func (v *View) Await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-v.woken:
		v.Sleep(ctx, burstGap)
	case <-v.Clock.After(Tick):
	}
	v.podsOn.closeIdle(v.Clock.Now())
	v.podsIn.closeIdle(v.Clock.Now())
	v.budgets.closeIdle(v.Clock.Now())
	return ctx.Err() == nil
}

// BackOff returns an error after a pause. Errors wake nothing, but other changes would repeat the failing request.
func (c *Cluster) BackOff(ctx context.Context, err error) error {
	if err != nil {
		c.Sleep(ctx, Tick)
	}
	return err
}

// Sleep returns after a span, or when ctx ends.
func (c *Cluster) Sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-c.Clock.After(span):
	}
}

// Watch is a local copy of what we need of some objects. Nil is an empty one.
type Watch[F any] struct {
	cache *watchcache.Cache[*entry[F]]
}

// entry has just enough metadata for the cache to file it.
type entry[F any] struct {
	metav1.ObjectMeta
	fact F
}

type object interface {
	runtime.Object
	metav1.Object
}

// Follow starts a watch that lasts until ctx ends. For a user who may only list, it lists again every few seconds.
func Follow[O object, F any, L runtime.Object](
	ctx context.Context, v *View, source watchcache.Source[L], fields string, example O, cut func(O) F,
) (*Watch[F], error) {
	copies, err := watchcache.Start(ctx, source, watchcache.Options[*entry[F]]{
		Fields: fields, Example: example, Changed: func(*entry[F]) { v.Wake() },
		Convert: func(item any) (any, error) {
			if whole, ok := item.(O); ok {
				item = &entry[F]{metav1.ObjectMeta{Namespace: whole.GetNamespace(), Name: whole.GetName()}, cut(whole)}
			}
			return item, nil
		},
	})
	if err != nil {
		return nil, err
	}
	return &Watch[F]{copies}, nil
}

// All returns the objects in no order.
func (w *Watch[F]) All() (facts []F) {
	if w != nil {
		for _, item := range w.cache.All() {
			facts = append(facts, item.fact)
		}
	}
	return facts
}

// watches are started by their first read, and closed when idle.
type watches[F any] struct {
	mutex sync.Mutex
	open  map[string]*lazyWatch[F]
}

type lazyWatch[F any] struct {
	start    func() (*Watch[F], error)
	lastRead time.Time
}

// read holds no lock while a watch starts, so that one slow list delays no other.
func (ws *watches[F]) read(key string, now time.Time, start func() (*Watch[F], error)) ([]F, error) {
	ws.mutex.Lock()
	if ws.open == nil {
		ws.open = map[string]*lazyWatch[F]{}
	}
	if ws.open[key] == nil {
		ws.open[key] = &lazyWatch[F]{start: sync.OnceValues(start)}
	}
	lazy := ws.open[key]
	lazy.lastRead = now
	ws.mutex.Unlock()
	watch, err := lazy.start()
	ws.mutex.Lock()
	defer ws.mutex.Unlock()
	if err != nil && ws.open[key] == lazy {
		delete(ws.open, key)
	}
	return watch.All(), Wrap(err, "watch pods and their PDBs")
}

func (ws *watches[F]) closeIdle(now time.Time) {
	ws.mutex.Lock()
	defer ws.mutex.Unlock()
	for key, lazy := range ws.open {
		if now.Sub(lazy.lastRead) > idleWatch {
			delete(ws.open, key)
			go func() { // It may still be starting.
				if watch, _ := lazy.start(); watch != nil {
					watch.cache.Stop()
				}
			}()
		}
	}
}
