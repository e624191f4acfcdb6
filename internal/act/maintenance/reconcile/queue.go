package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
)

const (
	workers = 32
	// longestRetry leaves a failing node enough attempts to renew its claim.
	longestRetry = 2 * time.Second
)

// queue runs the steps of different nodes in parallel, and those of one node in turn. A node whose step is slow, or
// fails and backs off, delays no other.
type queue struct {
	uids    workqueue.TypedRateLimitingInterface[string]
	running sync.WaitGroup
	// changed is called when a node's outcome differs from its last one.
	changed func()

	mutex sync.Mutex
	nodes map[string]*queuedNode
}

// step works on one node, and returns the version at which it left it.
type step func(context.Context, *memory) (version string, err error)

type queuedNode struct {
	// next is from the latest review, and replaces any earlier step that has not begun.
	next step
	// version and failure are the outcome of the last step.
	version string
	failure error
	memory  memory
}

func startQueue(ctx context.Context, changed func()) *queue {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](cluster.Tick, longestRetry)
	q := &queue{uids: workqueue.NewTypedRateLimitingQueue(backOff), changed: changed}
	for range workers {
		q.running.Go(func() {
			for uid, stopped := q.uids.Get(); !stopped; uid, stopped = q.uids.Get() {
				q.work(ctx, uid)
				q.uids.Done(uid)
			}
		})
	}
	return q
}

// set gives each node its next step, by UID, and forgets every other node.
func (q *queue) set(steps map[string]step) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	nodes := make(map[string]*queuedNode, len(steps))
	for uid, next := range steps {
		if nodes[uid] = q.nodes[uid]; nodes[uid] == nil {
			nodes[uid] = &queuedNode{}
		}
		nodes[uid].next = next
		if q.uids.NumRequeues(uid) == 0 { // Otherwise it comes back when its back-off ends.
			q.uids.Add(uid)
		}
	}
	q.nodes = nodes
}

func (q *queue) work(ctx context.Context, uid string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	n := q.nodes[uid]
	if n == nil || n.next == nil {
		q.uids.Forget(uid)
		return
	}
	next := n.next
	n.next = nil
	q.mutex.Unlock()
	version, err := next(ctx, &n.memory)
	q.mutex.Lock()
	if apierrors.IsConflict(err) { // The node has changed, and that change brings the next step.
		version, err = "", nil
	}
	if err != nil && ctx.Err() != nil {
		err = cmp.Or(n.failure, err) // Being cut short says less than the failure before it.
	}
	if err != nil {
		q.uids.AddRateLimited(uid)
	} else {
		q.uids.Forget(uid)
	}
	if version != n.version || (err == nil) != (n.failure == nil) {
		q.changed()
	}
	n.version, n.failure = version, err
}

// failure returns the errors of the nodes whose last step failed.
func (q *queue) failure() error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var errs []error
	for _, uid := range slices.Sorted(maps.Keys(q.nodes)) {
		errs = append(errs, q.nodes[uid].failure)
	}
	return errors.Join(errs...)
}

// failureOf returns the error of a node's last step.
func (q *queue) failureOf(uid string) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if n := q.nodes[uid]; n != nil {
		return n.failure
	}
	return nil
}

// isDone reports a node that needs no step, or whose last step succeeded and left it at this version.
func (q *queue) isDone(uid, version string) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	n := q.nodes[uid]
	return n == nil || n.failure == nil && n.version == version
}

// stop drops the steps that have not begun, waits for the others, and returns the nodes as they were left.
func (q *queue) stop() map[string]*queuedNode {
	nodes := q.nodes
	q.set(nil)
	q.uids.ShutDown()
	q.running.Wait()
	return nodes
}
