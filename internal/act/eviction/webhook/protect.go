package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// protect answers for a protected pod on a node that is being drained. Each retry decides anew, as each step of a
// drain does, and brings the request up to date.
func (r *review) protect(ctx context.Context, a attempt, drainer string) (answer, error) {
	now := r.view.Clock.Now()
	asked, isFiled := r.askFor(a, drainer, now)
	if !asked.GaveUp && a.hasWaited(asked.Requester, r.MaxWait, now) {
		asked.GaveUp = true
		r.say(ctx, asked, true, "ProtectionTimedOut",
			fmt.Sprintf("%s has waited for %s, so podberth stops protecting the pod. %s",
				asked.Who(), text.Duration(r.MaxWait), asked.Progress.Describe()))
	}
	if asked.GaveUp {
		// The request stays, so that the next retry begins no new wait if a PDB refuses this one.
		asked.Surge = false
	} else if isNeeded, whyNot, err := r.needs(ctx, a, &asked.Request); err != nil {
		return answer{}, err
	} else if !isNeeded {
		if whyNot != "" {
			whyNot = "podberth does not protect pod " + r.key.String() + ". " + whyNot
			r.say(ctx, asked, true, "ProtectionSkipped", asked.Who()+" is evicting the pod. "+whyNot)
		}
		return answer{result: Passed, message: whyNot}, r.withdraw(ctx, a.pod)
	}
	asked.Request.Annotations = asked.Ask.Annotations()
	if err := r.requests.File(ctx, asked.Request); err != nil {
		return answer{}, err
	}
	if asked.GaveUp && !a.mustMigrate() {
		return answer{result: TimedOut, message: "podberth has stopped waiting to protect pod " + r.key.String()}, nil
	}
	if !isFiled {
		r.say(ctx, asked, false, "EvictionPostponed", fmt.Sprintf("%s is draining node %s. podberth first %s.",
			asked.Who(), asked.Node, describeWork(a, asked.Request)))
	}
	return answer{result: Postponed, message: fmt.Sprintf("podberth first %s, and then evicts the pod. %s",
		describeWork(a, asked.Request), r.requests.Progress(asked.Request).Describe())}, nil
}

// askFor returns this user's request for the pod as this retry renews it, or a new one.
func (r *review) askFor(a attempt, drainer string, now time.Time) (asked eviction.Asked, isFiled bool) {
	earlier := r.earlier()
	if i := slices.IndexFunc(earlier, func(e eviction.Asked) bool { return e.Target.UID == a.pod.UID }); i >= 0 {
		asked, isFiled = earlier[i], true
	}
	asked.Target, asked.Requester = store.TargetOf(a.pod), r.requester()
	asked.GracePeriodSeconds = r.options.GracePeriodSeconds
	asked.User, asked.Drainer, asked.Node = r.user, drainer, a.node.Name
	asked.ExpectsRetry = mayLoseName(a.pod) && (r.options.Preconditions == nil || r.options.Preconditions.UID == nil)
	if now.Sub(asked.LastTry) >= renewEvery {
		asked.LastTry = now
	}
	return asked, isFiled
}

// needs fills in what drain --surge would request for the pod, and reports whether that is anything.
func (r *review) needs(ctx context.Context, a attempt, request *eviction.Request) (_ bool, whyNot string, _ error) {
	if refusal := protocol.Refusal(a.pod, false); refusal != "" {
		return false, refusal, nil
	}
	responders, _ := protocol.Responders(a.pod) // Refusal has reported any error.
	if a.underKubernetes {
		whyNot = protocol.RefusalUnderKubernetes(a.pod, len(responders) == 0)
		return whyNot == "", whyNot, nil
	}
	protection, err := r.plan(ctx, a, request.Surge)
	if err != nil {
		return false, "", err
	}
	request.Surge, request.Keep = protection.Surge, protection.Keep
	request.HandoverDelay = &metav1.Duration{Duration: api.DefaultHandoverDelay}
	switch {
	case protection.Surge || len(migrations(a.pod)) > 0:
		return true, "", nil
	case protection.CannotSurge != "":
		return false, "It cannot surge because " + protection.CannotSurge + ".", nil
	case len(responders) > 0:
		return true, "", nil
	case protection.Keep == protocol.KeepNone:
		return false, "", nil
	}
	services, err := handover.ServicesOf(ctx, r.view.Kube, a.pod)
	return slices.ContainsFunc(services, func(s handover.Service) bool {
		return !s.Spec.PublishNotReadyAddresses
	}), "", err
}

// plan asks the drain's own decision about one pod.
func (r *review) plan(ctx context.Context, a attempt, isSurging bool) (plan.Protection, error) {
	snap, err := r.view.Snapshot(r.lifetime, []string{a.pod.Namespace})
	if err != nil {
		return plan.Protection{}, err
	}
	p := plan.PodOf(a.pod)
	// The objects that were read for this review take the place of the watches' copies.
	snap.Pods = slices.DeleteFunc(snap.Pods, func(other *snapshot.Pod) bool { return other.Key == p.Key })
	snap.Nodes = slices.DeleteFunc(r.view.NodeFacts(), func(n *snapshot.Node) bool { return n.Name == a.node.Name })
	snap.Pods, snap.Nodes = append(snap.Pods, p.Pod), append(snap.Nodes, a.node)
	snap.Seal()
	d := plan.Drain{
		Hold: &state.Hold{}, Pods: plan.Sorted{Leaving: []*plan.Pod{p}}, Now: snap.ObservedAt,
		Snapshot: snap, Facts: disruption.In(snap),
		Draining: map[string]bool{a.node.Name: true}, Filed: map[string]bool{p.UID: isSurging},
	}
	d.Hold.Plan.Drain.Surge = true
	if len(d.SurgeCandidates()) > 0 {
		facts, err := surge.Gather(ctx, r.view.Kube, a.pod)
		if err != nil {
			return plan.Protection{}, err
		}
		// The engine waits for a rollout to end, and the limit on the wait covers one that never does.
		if obstacle := surge.Check(facts); obstacle != nil && !obstacle.Temporary {
			d.SurgeChecks = map[string]plan.SurgeCheck{p.UID: {Obstacle: obstacle.Reason}}
		}
	}
	return d.Protect(p), nil
}

// describeWork completes "podberth first".
func describeWork(a attempt, request eviction.Request) string {
	var steps []string
	if names := migrations(a.pod); len(names) > 0 {
		steps = append(steps, "runs "+text.List(names, 3))
	}
	responders, _ := protocol.Responders(a.pod) // An invalid list is not protected.
	if request.Surge || protocol.Includes(responders, api.SurgeResponder) {
		steps = append(steps, "starts a replacement")
	}
	if len(steps) == 0 {
		return "moves the traffic to the other replicas"
	}
	return strings.Join(steps, " and ")
}

// say writes an Event about a pod, and not again at each retry.
func (r *review) say(ctx context.Context, asked eviction.Asked, isWarning bool, reason, message string) {
	key := asked.Name() + " " + reason
	if _, isSaid := r.said.Get(key); !isSaid || !isWarning {
		r.said.Set(key, true, time.Hour)
		writeEvent(ctx, r.view.Cluster, asked.Target,
			events.Event{Warning: isWarning, Reason: reason, Message: message})
	}
}

// writeEvent also logs it. Events are a courtesy, so a failure stops nothing.
func writeEvent(ctx context.Context, c *cluster.Cluster, pod store.Target, event events.Event) {
	key := snapshot.Key{Namespace: pod.Namespace, Name: pod.Name}
	event.About = snapshot.Ref{Kind: snapshot.KindPod, Key: key, UID: string(pod.UID)}
	log := logr.FromContextOrDiscard(ctx).WithValues("pod", key.String())
	log.Info(event.Message, "reason", event.Reason)
	writer := events.Writer{Client: c.Kube, Clock: c.Clock, Component: "podberth-webhook"}
	if err := writer.Write(ctx, event); err != nil {
		log.Error(err, "Could not record an Event")
	}
}
