package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/act/process"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// Then is what drain --then does for each node once it is drained.
type Then struct {
	// Run runs the user's command on this machine. It comes from the command line, never from the cluster.
	Run func(ctx context.Context, node string) error
	// WaitForReboot waits for a new boot ID too, before the node is released.
	WaitForReboot bool
}

// ThenError is a node that --then leaves cordoned.
type ThenError struct{ error }

// thenSteps follows the work on the drained nodes, which runs beside the drain.
type thenSteps struct {
	Then
	// lifetime ends only at Ctrl-C. A drain that gives up on the API server lets the user's command finish.
	lifetime context.Context
	running  sync.WaitGroup
	mutex    sync.Mutex
	// steps are by node name.
	steps    map[string]*thenStep
	isPaused bool
}

type thenStep struct {
	stage result.ThenStage

	err error
}

func (t *thenSteps) set(step *thenStep, stage result.ThenStage, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	step.stage, step.err = stage, err
}

// CheckThen fails before anything is changed where --then could not finish, or would run a command twice.
func CheckThen(ctx context.Context, c *cluster.Cluster, order plan.Order) error {
	claims := state.ClaimWatch{Self: ownClaim(), IsGone: process.IsGone}
	for _, object := range order.Nodes {
		n := state.ReadObject(object)
		hold := n.Stored.Hold(order.Name)
		if hold != nil && (claims.IsLive(n.Claim, c.Clock.Now()) ||
			hold.Then != nil && claims.IsLive(&hold.Then.Claim, c.Clock.Now())) {
			return fmt.Errorf("another podberth drain is working on node %s: let it finish, "+
				"or try again %s after it has stopped", n.Name, disruption.ClaimLifetime)
		}
	}
	if len(order.Nodes) == 0 {
		return nil
	}
	_, err := c.LeaseRenewal(ctx, order.Nodes[0].Name)
	return cluster.Wrap(err, "--then must read the nodes' Leases to see when each node is up again")
}

// advanceThen starts the command for each drained node, and reports that nothing is left to do. After a failure it
// starts no further command, and lets those that are running finish.
func (d *drain) advanceThen(ctx context.Context, isOver bool) (done bool) {
	d.then.mutex.Lock()
	defer d.then.mutex.Unlock()
	hasFailed, busy := d.hasThenFailed(), 0
	for _, step := range d.then.steps {
		if step.stage == result.ThenRunning || step.stage == result.ThenWaiting {
			busy++
		}
	}
	for i := range d.result.Nodes {
		shown := &d.result.Nodes[i]
		// An earlier drain may have left more nodes drained than may be down at once.
		hasTurn := !hasFailed && busy < int(d.order.Plan.MaxUnavailable)
		if d.then.steps[shown.Name] == nil && shown.Phase == api.PhaseDrained && hasTurn {
			d.then.steps[shown.Name] = d.startThen(ctx, d.order.Nodes[i])
			busy++
		}
		if step := d.then.steps[shown.Name]; step != nil {
			shown.Then = step.stage
		}
	}
	return busy == 0 && (isOver || hasFailed)
}

// hasSucceeded reports that the user's command, if there is one, has succeeded for a node.
func (t *thenSteps) hasSucceeded(node string) bool {
	if t == nil {
		return true
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	step := t.steps[node]
	return step != nil && (step.stage == result.ThenWaiting || step.stage == result.ThenReleased)
}

func (d *drain) startThen(ctx context.Context, node *corev1.Node) *thenStep {
	step := &thenStep{stage: result.ThenRunning}
	d.then.running.Go(func() {
		defer d.Wake()
		err := d.runThen(ctx, node, step)
		if err == nil {
			err = release(ctx, d.Cluster, d.order.Name, []*corev1.Node{node})
		}
		if err != nil {
			d.then.set(step, result.ThenFailed, err)
		} else {
			d.then.set(step, result.ThenReleased, nil)
		}
	})
	return step
}

// hasThenFailed is called with the mutex held.
func (d *drain) hasThenFailed() bool {
	return slices.ContainsFunc(d.result.Nodes, func(n result.DrainNode) bool {
		return n.Phase == api.PhaseStopped || d.then.steps[n.Name] != nil && d.then.steps[n.Name].err != nil
	})
}

// stopAfterFailure keeps further nodes from being drained once --then has failed, and reports whether it has.
func (d *drain) stopAfterFailure(ctx context.Context) (hasFailed bool, err error) {
	if d.then == nil {
		return false, nil
	}
	d.then.mutex.Lock()
	hasFailed = d.hasThenFailed()
	d.then.mutex.Unlock()
	if hasFailed && d.resource != nil && !d.then.isPaused {
		// The next run of the command replaces the spec, which ends the pause.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"paused":true}}`, d.resource.UID)
		_, err = d.Maintenances.Patch(ctx, d.resource.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		d.then.isPaused = err == nil || cluster.IsUnavailable(err)
		if d.then.isPaused {
			err = nil
		}
	}
	return hasFailed, err
}

// thenFailures waits for the work in the background, and returns what failed.
func (d *drain) thenFailures() error {
	d.then.running.Wait()
	var errs []error
	for i := range d.result.Nodes {
		shown := &d.result.Nodes[i]
		if step := d.then.steps[shown.Name]; step != nil && step.err != nil {
			shown.Then, shown.Message = result.ThenFailed, step.err.Error()
			errs = append(errs, fmt.Errorf("node %s is not released: %w", shown.Name, step.err))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return ThenError{errors.Join(errs...)}
}
