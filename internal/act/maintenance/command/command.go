// Package command is podberth drain, podberth release and the first aid of podberth fix. A command runs the
// reconciler with its user's rights, for all that a controller does not do.
package command

import (
	"context"
	"errors"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/reconcile"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// loop repeats a command's turn until it is done.
type loop struct {
	*reconcile.Reconciler
	// lookedAt is when we last looked for a controller.
	lookedAt time.Time
	// failure is the error of the last turn, which will be retried.
	failure      error
	failingSince time.Time
}

// ownClaim returns a new claim of this process.
func ownClaim() disruption.Claim {
	host, _ := os.Hostname() // Without a name, a claim just runs out.
	return disruption.Claim{
		Version: disruption.Version, Holder: host + "-" + rand.String(8), Host: host, PID: os.Getpid(),
	}
}

func newLoop(c *cluster.Cluster, mode plan.Mode, order plan.Order, evidence cluster.Evidence) *loop {
	return &loop{Reconciler: reconcile.New(c, plan.Role{Mode: mode, Self: ownClaim(), Order: order}, evidence)}
}

// run outlasts an API server that is away, for at most the timeout if that is set. It calls show after each turn.
func (l *loop) run(
	ctx context.Context, timeout time.Duration, turn func(context.Context) (bool, error), show func(),
) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer l.Resign(ctx)
	if err := l.Open(ctx); err != nil {
		return err
	}
	for ok := true; ok; ok = l.Await(ctx) {
		done, err := false, l.lookForController(ctx)
		if err == nil {
			done, err = turn(ctx)
		}
		if done {
			show()
			return err
		} else if l.failure == nil {
			l.failingSince = l.Clock.Now()
		}
		if l.failure = err; ctx.Err() != nil || apierrors.IsConflict(err) {
			l.failure = nil
		}
		lasted := l.Clock.Since(l.failingSince)
		if l.failure != nil && (isDenial(err) && lasted > cluster.DenialLimit || timeout > 0 && lasted > timeout) {
			stop() // Steps that are under way may be waiting for the same server.
			return err
		}
		show()
	}
	return ctx.Err()
}

// isDenial reports an error that repeating does not end.
func isDenial(err error) bool {
	_, isUnreadable := errors.AsType[state.UnreadableError](err)
	return isUnreadable || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) ||
		apierrors.IsBadRequest(err)
}

func (l *loop) lookForController(ctx context.Context) error {
	if l.Clock.Since(l.lookedAt) < time.Second {
		return nil
	}
	controller, err := l.Controller(ctx)
	if err == nil {
		l.Role.HasController, l.lookedAt = controller.API != store.InProcess, l.Clock.Now()
	}
	return l.BackOff(ctx, err)
}
