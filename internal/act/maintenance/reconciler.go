package maintenance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// tick paces what no watch reports: deadlines, claims, volumes.
	tick = 500 * time.Millisecond
	// passGap lets a burst of changes share one pass.
	passGap = 10 * time.Millisecond
	// catchUpLimit is how long a pass waits for the view to show our own last writes.
	catchUpLimit = 3 * time.Second
	// nodeWorkers is how many nodes are written to at once.
	nodeWorkers = 8
)

var nodesResource = corev1.Resource("nodes")

// Evidence reads the whole cluster, and its cloud where it can.
type Evidence func(context.Context) (*snapshot.Snapshot, error)

// reconciler brings nodes in line with their maintenances. All that it must not forget is in the cluster.
type reconciler struct {
	*view
	actor    *actor
	evidence Evidence
	// connect returns the eviction engine's client.
	connect func(context.Context) (*eviction.Client, error)
	// concerns chooses the nodes that a command looks after. A controller has none, and looks after all.
	concerns func(*node) bool
	// order is what a command drains. Without one, a command only releases.
	order Order
	// hasController tells a command that a controller runs.
	hasController bool
	// tends names the NodeMaintenances that a command looks after even when they hold none of its nodes.
	tends []string
	guard *guard

	// statuses are those of the maintenance that has no resource: a command's own, or the guard's.
	statuses []api.NodeStatus
	// conditionsDenied is when we were last forbidden to write nodes/status.
	conditionsDenied atomic.Pointer[time.Time]
	daemonSets       *memo[snapshot.Key, bool]
	replicas         *memo[snapshot.Ref, int]
	surgeObstacles   *memo[*corev1.Pod, string]

	mutex sync.Mutex
	work  map[string]*nodeWork
	// superseded are the versions that our own writes have replaced, by UID.
	superseded map[string]string
	lastWrite  time.Time
}

// nodeWork is what is remembered about a node between passes. Losing it only costs a repeated request.
type nodeWork struct {
	attempts map[string]*attempt
	room     roomWatch
	// claimed is when our claim was last renewed. The reconciler's mutex guards it, since the engine reads it.
	claimed time.Time
	// withdrawing is when the present withdrawal began.
	withdrawing time.Time
	// rollingBack are the pods whose rollback waited in the last pass.
	rollingBack []store.Target
	// reported is when progress was last written.
	reported time.Time
	swept    bool
	// attached says which volumes were still attached when they were last checked.
	attached       string
	volumesChecked time.Time
}

func newReconciler(cluster *Cluster, isController bool, evidence Evidence) *reconciler {
	return &reconciler{
		view: newView(cluster), actor: newActor(cluster.clock, isController), evidence: evidence,
		work: map[string]*nodeWork{}, superseded: map[string]string{},
		daemonSets:     newMemo(cluster.clock, 10*time.Second, cluster.daemonSetExists),
		replicas:       newMemo(cluster.clock, 2*time.Second, cluster.wantedReplicas),
		surgeObstacles: newMemo(cluster.clock, 5*time.Second, cluster.surgeObstacle),
	}
}

// pause waits until there may be something to do, and reports false once ctx has ended.
func (r *reconciler) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-r.woken:
		r.sleep(ctx, passGap)
	case <-r.clock.After(tick):
	}
	return ctx.Err() == nil
}

func (r *reconciler) readNodes() []*node {
	facts := r.nodes.all()
	nodes := make([]*node, len(facts))
	for i, fact := range facts {
		nodes[i] = readNode(fact)
		nodes[i].believesOnlyOrders = r.actor.self.Controller
	}
	slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// pass takes one step on every maintenance and node.
func (r *reconciler) pass(ctx context.Context) error {
	defer r.closeIdle()
	nodes, resources := r.readNodes(), r.readResources()
	if r.isBehind(nodes, resources) {
		return nil
	}
	surroundings := newSurroundings(nodes)
	r.reviewCordons(nodes)
	var errs []error
	if r.guard != nil {
		errs = append(errs, r.guard.review(ctx, nodes))
	}
	if !r.hasController {
		errs = append(errs, r.reviewResources(ctx, resources, nodes))
	}
	errs = append(errs, r.reviewRecords(ctx, nodes))

	failures := make([]error, len(nodes))
	var workers errgroup.Group
	workers.SetLimit(nodeWorkers)
	for i, n := range nodes {
		if (n.isMarked() || n.Annotations[disruption.DismissalAnnotation] != "") && (r.concerns == nil || r.concerns(n)) {
			workers.Go(func() error { failures[i] = r.step(ctx, n, surroundings); return nil })
		}
	}
	errs = append(append(errs, workers.Wait()), failures...)
	r.forgetWork(nodes)
	// A conflict means that the object has changed, and the change starts the next pass.
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsConflict)...)
}

// reviewCordons tells amnesia from a release. A drain that was abandoned and then uncordoned is released.
func (r *reconciler) reviewCordons(nodes []*node) {
	driven := map[string]bool{r.order.Name: true, guardHold: r.actor.self.Controller || r.hasController}
	for _, n := range nodes {
		if r.actor.isRivals(n.claim) {
			for _, hold := range n.stored.Holds {
				driven[hold.Name] = true
			}
		}
	}
	isDriven := func(hold *disruption.Hold) bool { return hold.ResourceUID != "" || driven[hold.Name] }
	for _, n := range nodes {
		// A command restores its own cordon.
		if !r.actor.self.Controller || n.anyHold((*disruption.Hold).IsControllers) || !n.anyHold(isDriven) {
			n.reviewCordon(isDriven, r.now())
		}
	}
}

// wrote notes that a version is no longer the latest.
func (r *reconciler) wrote(uid, version string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.superseded[uid] += " " + version + " "
	r.lastWrite = r.clock.Now()
}

// isBehind reports a view that does not show our own writes yet. Deciding from it would only earn conflicts.
func (r *reconciler) isBehind(nodes []*node, resources []*api.NodeMaintenance) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	isOld := func(uid, version string) bool { return strings.Contains(r.superseded[uid], " "+version+" ") }
	if r.clock.Since(r.lastWrite) < catchUpLimit &&
		(slices.ContainsFunc(nodes, func(n *node) bool { return isOld(n.UID, n.ResourceVersion) }) ||
			slices.ContainsFunc(resources, func(m *api.NodeMaintenance) bool { return isOld(string(m.UID), m.ResourceVersion) })) {
		return true
	}
	clear(r.superseded)
	return false
}

func (r *reconciler) workOn(n *node) *nodeWork {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.work[n.UID] == nil {
		r.work[n.UID] = &nodeWork{attempts: map[string]*attempt{}}
	}
	return r.work[n.UID]
}

func (r *reconciler) noteClaim(n *node) {
	work := r.workOn(n)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.actor.holds(n.claim) {
		work.claimed = n.claim.Renewed
	}
}

// forgetWork drops the memory of nodes that we no longer work on.
func (r *reconciler) forgetWork(nodes []*node) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	kept := map[string]*nodeWork{}
	for _, n := range nodes {
		if work := r.work[n.UID]; work != nil && r.actor.holds(n.claim) {
			kept[n.UID] = work
		}
	}
	r.work = kept
}
