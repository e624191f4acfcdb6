package command

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/podberth/podberth/internal/text"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/act/process"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// runThen runs the user's command for a drained node, unless an interrupted run has, and waits for the node.
func (d *drain) runThen(ctx context.Context, node *corev1.Node, step *thenStep) error {
	progress, err := d.claimThen(ctx, node)
	if err != nil {
		return err
	}
	renewing, stop := context.WithCancel(ctx)
	var renewals sync.WaitGroup
	renewals.Go(func() {
		wait.UntilWithContext(renewing, func(ctx context.Context) {
			_ = d.editThen(ctx, node, func(*state.Hold) {}) // The next renewal tries again.
		}, disruption.ClaimLifetime/3)
	})
	err = d.runAndAwait(ctx, node, step, progress)
	stop()
	renewals.Wait()
	if err != nil {
		// The next run repeats only a command that has not succeeded. Should this write fail, the claim runs out.
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = d.editThen(parting, node, func(hold *state.Hold) { hold.Then.Claim = disruption.Claim{} })
	}
	return err
}

func (d *drain) runAndAwait(
	ctx context.Context, node *corev1.Node, step *thenStep, progress disruption.ThenProgress,
) error {
	if !progress.Succeeded {
		if err := d.then.Run(d.then.lifetime, node.Name); err != nil {
			return fmt.Errorf("your command failed: %w", err)
		}
		// Without this note an interruption runs the command again, which it may.
		_ = d.editThen(ctx, node, func(hold *state.Hold) { hold.Then.Succeeded = true })
	}
	d.then.set(step, result.ThenWaiting, nil)
	d.Wake()
	return d.awaitNode(ctx, node, progress.BootID)
}

// claimThen checks on the server that the node is still drained and ours, just before the command runs.
func (d *drain) claimThen(ctx context.Context, node *corev1.Node) (progress disruption.ThenProgress, err error) {
	claims := state.ClaimWatch{Self: d.self, IsGone: process.IsGone}
	err = d.Change(ctx, node.Name, string(node.UID), func(n *state.Node) error {
		hold := n.Record.Hold(d.order.Name)
		switch {
		case hold == nil || hold.IsReleased() || !n.Unschedulable:
			return errors.New("someone released or uncordoned it before your command ran")
		case hold.Phase != api.PhaseDrained:
			return errors.New("a new pod arrived on it before your command ran")
		case hold.Then != nil && claims.IsLive(&hold.Then.Claim, d.Clock.Now()):
			return errors.New("another podberth drain is already running a --then command for it")
		case hold.Then == nil || !hold.Then.Succeeded:
			hold.Then = &disruption.ThenProgress{BootID: n.BootID}
		}
		hold.Then.Claim = d.self
		hold.Then.Claim.Renewed, progress = state.Seconds(d.Clock.Now()), *hold.Then
		return nil
	})
	return progress, err
}

// editThen renews our claim and changes the hold, for as long as that claim is ours.
func (d *drain) editThen(ctx context.Context, node *corev1.Node, edit func(*state.Hold)) error {
	return d.Change(ctx, node.Name, string(node.UID), func(n *state.Node) error {
		if hold := n.Record.Hold(d.order.Name); hold != nil && hold.Then != nil &&
			hold.Then.Claim.Holder == d.self.Holder {
			hold.Then.Claim.Renewed = state.Seconds(d.Clock.Now())
			edit(hold)
		}
		return nil
	})
}

// awaitNode waits until a node is Ready and has renewed its Lease since the command ended. Ready alone proves nothing,
// because a node that is switched off keeps that condition for most of a minute.
func (d *drain) awaitNode(ctx context.Context, node *corev1.Node, bootID string) error {
	var before *time.Time
	for began := d.Clock.Now(); ; d.Sleep(ctx, cluster.Tick) {
		renewed, leaseErr := d.LeaseRenewal(ctx, node.Name)
		if before == nil && leaseErr == nil {
			before = &renewed
		}
		object, err := d.Kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && !d.then.WaitForReboot {
			return nil // The command has removed the node, which leaves nothing to release.
		}
		missing := errors.Join(leaseErr, err) // The API server may be on the node that reboots.
		switch {
		case missing != nil:
		case d.then.WaitForReboot && object.Status.NodeInfo.BootID == bootID:
			missing = errors.New("it has not rebooted")
		case !state.ReadObject(object).Ready().IsTrue():
			missing = errors.New("it is not Ready")
		case renewed.Equal(*before):
			missing = errors.New("its kubelet has not renewed its Lease")
		default:
			return nil
		}
		if ctx.Err() != nil || d.timeout() > 0 && d.Clock.Since(began) > d.timeout() {
			return fmt.Errorf("%s after your command, %w", text.Duration(d.Clock.Since(began)), missing)
		}
	}
}
