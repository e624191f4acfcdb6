package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

const staysUnlessEvicted = "The pod stays, unless another podberth command is still evicting it. " +
	"If one is, stop it with Ctrl-C."

// Withdraw takes back the requester's request, and undoes what was done for the pod unless others
// still want it evicted. It needs no controller, so it looks in every backend that is served.
func Withdraw(ctx context.Context, options Options) (result.Eviction, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r, err := begin(ctx, options)
	if err != nil {
		return result.Eviction{}, err
	}
	clients, err := eviction.ConnectStored(ctx, options.Config, options.Namespace)
	if err != nil {
		return result.Eviction{}, err
	}
	if err := r.checkNoneHidden(ctx, clients); err != nil {
		return result.Eviction{}, err
	}
	summary := fmt.Sprintf("%s has no stored request for this pod.", r.Requester)
	if r.DryRun {
		return r.foreseeWithdrawal(ctx, clients, summary)
	}
	var others []string
	for _, r.client = range clients {
		if slices.Contains(r.client.Requesters(r.request.Target), r.Requester) {
			if err := r.client.Withdraw(ctx, r.request); err != nil {
				return result.Eviction{}, err
			}
			r.report.Backend, summary = new(string(r.client.API())), "The request is withdrawn."
			r.awaitAcknowledgement(ctx, acknowledgeTimeout)
		}
		others = append(others, r.client.Requesters(r.request.Target)...)
	}
	if len(others) > 0 {
		return r.endWithdrawal(true, summary, stillWanted(others)), nil
	}
	waiting, err := r.rollBack(ctx)
	if err != nil {
		return result.Eviction{}, err
	}
	if _, recorded := r.pod.Labels[record.Key]; recorded && waiting == "" {
		summary += " What was done for the eviction is rolled back."
	}
	podState, intact := r.describePod(ctx)
	if intact && r.report.Backend == nil {
		podState = staysUnlessEvicted
	}
	return r.endWithdrawal(intact, summary, cmp.Or(waiting, podState)), nil
}

func (r *run) endWithdrawal(reached bool, summary, podState string) result.Eviction {
	r.end(result.Withdrawn, "%s %s", summary, podState)
	r.report.Reached = reached
	return r.report
}

// checkNoneHidden keeps a user who may not read the controller's requests from being told that there are
// none, and from undoing work that the controller would only begin again. A command's work is anyone's to undo.
func (r *run) checkNoneHidden(ctx context.Context, readable []*eviction.Client) error {
	kept, err := record.Decode(string(r.pod.UID), r.pod.Annotations)
	if err != nil || kept.Backend == string(store.InProcess) {
		return nil // the rollback reports a damaged record
	}
	controller, err := store.Discover(ctx, r.Config, "")
	if err != nil {
		return err
	}
	api := controller.API
	if controller.Unreadable && !kept.IsEmpty() && !kept.IsAbandoned(r.Clock.Now()) {
		api = store.API(kept.Backend)
	}
	if api == store.InProcess || slices.ContainsFunc(readable, func(client *eviction.Client) bool { return client.API() == api }) {
		return nil
	}
	return fmt.Errorf("nothing was withdrawn, because you may not read the controller's requests in namespace %s; %s",
		r.Namespace, eviction.RightsHint(api))
}

// acknowledgeTimeout gives a controller the first go at a rollback, without depending on there being one.
const acknowledgeTimeout = 3 * time.Second

// rollBack returns what it still waits for when its time is up.
func (r *run) rollBack(ctx context.Context) (waiting string, err error) {
	err = wait.PollUntilContextTimeout(ctx, time.Second, cmp.Or(r.Timeout, cleanUpTimeout), true, func(context.Context) (bool, error) {
		var err error
		waiting, err = eviction.RollBack(ctx, r.pods.Kube, r.request.Target)
		r.say(eviction.Progress{Message: waiting})
		return waiting == "", err
	})
	if err != nil {
		eviction.StopRollBack(ctx, r.pods.Kube, r.request.Target)
	}
	if wait.Interrupted(err) && waiting != "" {
		return withFullStop(waiting) + " " + r.unfinished(), nil
	}
	return "", err
}

// giveUp withdraws the command's own request, and says what became of the pod.
func (r *run) giveUp(ctx context.Context, outcome result.Outcome, reason string) result.Eviction {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	reason, lastMessage := withFullStop(reason), ""
	if (outcome == result.TimedOut || outcome == result.Interrupted) && r.last.Responder != "" {
		lastMessage = fmt.Sprintf(" The last message from %s was: %s", r.last.Responder, withFullStop(r.last.Message))
	}
	withdraw := r.client.Withdraw
	if outcome == result.NotPickedUp {
		withdraw = r.client.Delete
	}
	if err := withdraw(ctx, r.request); err != nil {
		return r.end(outcome, "%s The request could not be withdrawn (%v). Withdraw it with: %s",
			reason+lastMessage, err, r.withdrawCommand())
	}
	if !r.orphaned {
		r.awaitAcknowledgement(ctx, pickUpTimeout)
	}
	if _, found, err := r.pods.Get(ctx, r.request.Target); !found && err == nil {
		return r.end(result.Evicted, goneMessage)
	}
	others := r.otherRequesters()
	if len(others) == 0 {
		r.awaitRollback(ctx)
	}
	podState, _ := r.describePod(ctx)
	if r.report.Terminating {
		return r.end(outcome, "%s %s The request is withdrawn, but that cannot keep the pod.", reason, podState)
	}
	if reason += lastMessage; len(others) > 0 {
		podState = stillWanted(others)
	}
	if outcome != result.Withdrawn {
		reason += " The request is withdrawn."
	}
	return r.end(outcome, "%s %s", reason, podState)
}

func (r *run) otherRequesters() []string {
	return slices.DeleteFunc(r.client.Requesters(r.request.Target), func(name string) bool {
		return name == r.Requester
	})
}

// awaitRollback gives a rollback time to hand the replacement's traffic back.
// Should it not finish, describePod says how to.
func (r *run) awaitRollback(ctx context.Context) {
	limit := pickUpTimeout
	if r.HandoverDelay != nil {
		limit += r.HandoverDelay.Duration
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, limit, true, func(context.Context) (bool, error) {
		if !r.client.IsAcknowledged(r.request) {
			// No engine has answered.
			waiting, err := eviction.RollBack(ctx, r.pods.Kube, r.request.Target)
			return waiting == "", err
		}
		pod, found, err := r.pods.Read(ctx, r.request.Target)
		return !found || pod.DeletionTimestamp != nil || pod.Record.IsEmpty(), err
	})
	if err != nil && !r.client.IsAcknowledged(r.request) {
		eviction.StopRollBack(ctx, r.pods.Kube, r.request.Target)
	}
}

// awaitAcknowledgement waits for the engine to see a withdrawal, which it does once it has begun any rollback.
func (r *run) awaitAcknowledgement(ctx context.Context, timeout time.Duration) {
	// Its absence is no error: describePod reads the pod itself.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		return r.client.IsAcknowledged(r.request), nil
	})
}

// describePod says how the pod stands after a withdrawal, and reports whether it is as it was before.
func (r *run) describePod(ctx context.Context) (message string, intact bool) {
	pod, found, err := r.pods.Read(ctx, r.request.Target)
	switch {
	case err != nil:
		return fmt.Sprintf("The pod could not be read, so its state is unknown: %v", err), false
	case !found:
		return goneMessage, false
	case pod.DeletionTimestamp != nil:
		r.report.Terminating = true
		return stillTerminating(pod.Pod), false
	case !pod.Record.IsEmpty():
		return r.unfinished(), false
	}
	return "The pod stays.", true
}

func (r *run) unfinished() string {
	if r.report.Backend != nil && *r.report.Backend != string(store.InProcess) {
		return "The rollback is not finished. The controller will finish it, or you can run: " + r.withdrawCommand()
	}
	return "The rollback is not finished. Finish it with: " + r.withdrawCommand()
}

func (r *run) withdrawCommand() string {
	return text.Command("podberth evict %s -n %s --requester %s --withdraw", r.Pod, r.Namespace, r.Requester) +
		r.ConnectionFlags
}

func stillWanted(requesters []string) string {
	return fmt.Sprintf("The eviction continues, because it is still requested by %s.", text.List(requesters, 5))
}
