package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/collect/extract"
)

const (
	// denialLimit is how long a refusal must last to be believed: an API server that has just started refuses anything.
	denialLimit = 3 * time.Second
	// partingLimit bounds the writes of a command that is ending.
	partingLimit = 5 * time.Second
)

// command runs the reconciler with its user's rights, for all that a controller does not do.
type command struct {
	*reconciler
	runJobs bool

	lookedAt time.Time
	// trouble is the error of the last pass, which will be retried.
	trouble      error
	troubleSince time.Time

	engineMutex sync.Mutex
	engine      *eviction.Client
	stopEngine  func()
}

func (c *Cluster) newCommand(evidence Evidence, runJobs bool) *command {
	cmd := &command{reconciler: newReconciler(c, false, evidence), runJobs: runJobs}
	cmd.connect = cmd.startEngine
	return cmd
}

func (c *command) startEngine(ctx context.Context) (*eviction.Client, error) {
	c.engineMutex.Lock()
	defer c.engineMutex.Unlock()
	if c.engine == nil {
		config := store.Fence(c.config, c.areClaimsFresh)
		config.Timeout = 0
		kube, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, fmt.Errorf("connect to the cluster: %w", err)
		}
		ctx, c.stopEngine = context.WithCancel(ctx) //nolint:gosec // closeEngine calls it.
		c.engine = eviction.InProcess(ctx, kube, c.runJobs)
		c.engine.Subscribe(func(store.Target) { c.wake() })
	}
	return c.engine, nil
}

// areClaimsFresh is false after a laptop has slept, say. Someone may have released its nodes meanwhile.
func (c *command) areClaimsFresh() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, work := range c.work {
		if !work.claimed.IsZero() && c.clock.Since(work.claimed) > claimTrust {
			return false
		}
	}
	return true
}

// closeEngine forgets our requests without withdrawing them, so that the next actor carries on with each surge.
func (c *command) closeEngine() {
	c.engineMutex.Lock()
	defer c.engineMutex.Unlock()
	if c.engine != nil {
		c.stopEngine()
		c.engine.AwaitStop()
		c.engine = nil
	}
}

// run calls turn until it reports that the command is done. It rides out an API server that is away, for at most patience if that is set.
func (c *command) run(ctx context.Context, patience time.Duration, turn func(context.Context) (done bool, err error), troubled func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer c.resign(ctx)
	if err := c.open(ctx); err != nil {
		return err
	}
	for ok := true; ok; ok = c.pause(ctx) {
		done, err := false, c.lookForController(ctx)
		if err == nil {
			done, err = turn(ctx)
		}
		if done {
			return err
		}
		if err == nil || ctx.Err() != nil || apierrors.IsConflict(err) {
			c.trouble = nil
			continue
		}
		if c.trouble == nil {
			c.troubleSince = c.clock.Now()
		}
		c.trouble = err
		if lasted := c.clock.Since(c.troubleSince); isDenial(err) && lasted > denialLimit || patience > 0 && lasted > patience {
			return err
		}
		troubled()
		c.sleep(ctx, tick)
	}
	return ctx.Err()
}

// isDenial reports an error that repeating does not mend.
func isDenial(err error) bool {
	_, isUnreadable := errors.AsType[unreadableError](err)
	return isUnreadable || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (c *command) lookForController(ctx context.Context) error {
	if c.clock.Since(c.lookedAt) < time.Second {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	controller, err := store.Discover(ctx, c.config, metav1.NamespaceAll)
	if err == nil {
		c.hasController, c.lookedAt = controller.API != store.InProcess, c.clock.Now()
	}
	return err
}

// act takes one step.
func (c *command) act(ctx context.Context) error {
	isTakenOver := func(n *node) bool {
		own := n.record.Hold(c.order.Name)
		return c.isWorkingOn(n.UID) && (c.isClaimedByAnother(n) || own != nil && isActive(own) && !c.answersFor(n, own))
	}
	if !c.areClaimsFresh() || slices.ContainsFunc(c.readNodes(), isTakenOver) {
		c.closeEngine()
	}
	err := c.pass(ctx)
	if c.engine != nil {
		err = errors.Join(err, c.sweepRequests(ctx, c.engine))
	}
	return err
}

// resign gives up our claims, so that the next actor need not wait for them to run out. If it fails, they do.
func (c *command) resign(ctx context.Context) {
	c.closeEngine()
	c.stopRollbacks(ctx)
	if c.nodes == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingLimit)
	defer cancel()
	for _, n := range c.readNodes() {
		if c.actor.holds(n.claim) || c.isWorkingOn(n.UID) {
			_ = c.change(ctx, n.Name, n.UID, func(n *node) error {
				if c.actor.holds(n.claim) {
					n.claim = nil
				}
				return nil
			})
		}
	}
	c.forgetWork(nil)
}

// change edits one node's record from a fresh read. A node that is gone, or is another by that name, gives a NotFound.
func (r *reconciler) change(ctx context.Context, name, uid string, edit func(*node) error) error {
	backoff := retry.DefaultBackoff
	backoff.Steps, backoff.Factor, backoff.Jitter = 12, 1.5, 1
	return retry.RetryOnConflict(backoff, func() error {
		object, err := r.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if string(object.UID) != uid {
			return apierrors.NewNotFound(nodesResource, name)
		}
		n := readNode(extract.Node(object))
		if n.unreadable != nil {
			return n.unreadable
		}
		if err := edit(n); err != nil {
			return err
		}
		return r.commit(ctx, n)
	})
}
