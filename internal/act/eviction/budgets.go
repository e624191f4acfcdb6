package eviction

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/kube/watchcache"
)

// budgets watches the PodDisruptionBudgets of each namespace in which a pod waits for the evictor,
// and hands out their places.
type budgets struct {
	kube kubernetes.Interface
	wake func(store.Target)

	mu         sync.Mutex
	namespaces map[string]*namespaceBudgets
}

type namespaceBudgets struct {
	// starting is held while the watch starts, which must not hold up other namespaces.
	starting  sync.Mutex
	forbidden bool

	watch *watchcache.Cache[*policyv1.PodDisruptionBudget]
	// waiting holds the labels of each pod that follows these budgets.
	waiting map[store.Target]labels.Set
	places  map[types.UID]*places
}

// places counts the evictions that a budget's status does not show yet.
type places struct {
	version         string
	spent, inFlight int32
}

// follow starts the watch that a target needs. Without one, the evictor only has its back-off.
func (b *budgets) follow(ctx context.Context, target store.Target) {
	b.mu.Lock()
	ns := b.namespaces[target.Namespace]
	if ns == nil {
		ns = &namespaceBudgets{waiting: map[store.Target]labels.Set{}, places: map[types.UID]*places{}}
		b.namespaces[target.Namespace] = ns
	}
	if _, known := ns.waiting[target]; !known {
		ns.waiting[target] = nil
	}
	b.mu.Unlock()

	ns.starting.Lock()
	defer ns.starting.Unlock()
	if ns.watch != nil || ns.forbidden {
		return
	}
	watch, err := watchcache.Start(ctx, b.kube.PolicyV1().PodDisruptionBudgets(target.Namespace), watchcache.Options[*policyv1.PodDisruptionBudget]{
		Example: &policyv1.PodDisruptionBudget{},
		Changed: func(budget *policyv1.PodDisruptionBudget) { b.wakeUnder(ns, budget) },
	})
	if err != nil {
		ns.forbidden = apierrors.IsForbidden(err)
		logr.FromContextOrDiscard(ctx).V(1).Info("Budgets are not watched", "namespace", target.Namespace, "error", err.Error())
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	ns.watch = watch
}

func (b *budgets) unfollow(target store.Target) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ns := b.namespaces[target.Namespace]
	if ns == nil {
		return
	}
	if delete(ns.waiting, target); len(ns.waiting) == 0 {
		delete(b.namespaces, target.Namespace)
		if ns.watch != nil {
			ns.watch.Stop()
		}
	}
}

func (b *budgets) wakeUnder(ns *namespaceBudgets, budget *policyv1.PodDisruptionBudget) {
	selector := podutil.Selector(budget.Spec.Selector)
	b.mu.Lock()
	defer b.mu.Unlock()
	for target, podLabels := range ns.waiting {
		if selector.Matches(podLabels) {
			b.wake(target)
		}
	}
}

// podBudgets are the budgets that select one pod, by name.
type podBudgets []*policyv1.PodDisruptionBudget

// over returns the budgets of a followed pod, and whether they are being watched at all.
func (b *budgets) over(target store.Target, pod *corev1.Pod) (over podBudgets, watched bool) {
	b.mu.Lock()
	ns := b.namespaces[target.Namespace]
	ns.waiting[target] = pod.Labels
	watch := ns.watch
	b.mu.Unlock()
	if watch == nil {
		return nil, false
	}
	for _, budget := range watch.All() {
		if podutil.Selects(budget.Spec.Selector, pod.Labels) {
			over = append(over, budget)
		}
	}
	slices.SortFunc(over, func(x, y *policyv1.PodDisruptionBudget) int { return cmp.Compare(x.Name, y.Name) })
	return over, true
}

func (p podBudgets) names() []string {
	var names []string
	for _, budget := range p {
		names = append(names, budget.Name)
	}
	return names
}

// version changes whenever any of the budgets does.
func (p podBudgets) version() string {
	var versions []string
	for _, budget := range p {
		versions = append(versions, budget.ResourceVersion)
	}
	return strings.Join(versions, ",")
}

// admit gives a pod one of its budget's places. With none free, a pod that is due may still ask
// alone, since only the server's answer is final. giveBack must follow, saying whether the budget was used.
func (b *budgets) admit(target store.Target, over podBudgets, due bool) (giveBack func(used bool), admitted bool) {
	if len(over) != 1 {
		return func(bool) {}, due
	}
	budget := over[0]
	b.mu.Lock()
	defer b.mu.Unlock()
	ns := b.namespaces[target.Namespace]
	count := ns.places[budget.UID]
	if count == nil {
		count = &places{}
		ns.places[budget.UID] = count
	}
	if count.version != budget.ResourceVersion {
		count.version, count.spent = budget.ResourceVersion, 0
	}
	free := budget.Status.ObservedGeneration >= budget.Generation && count.spent+count.inFlight < budget.Status.DisruptionsAllowed
	if !free && (!due || count.inFlight > 0) {
		return nil, false
	}
	count.inFlight++
	return func(used bool) {
		b.mu.Lock()
		count.inFlight--
		if used && count.version == budget.ResourceVersion {
			count.spent++
		}
		b.mu.Unlock()
		b.wakeUnder(ns, budget)
	}, true
}
