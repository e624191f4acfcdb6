// Package handover is the last step before a Ready pod is evicted under a promise of no outage. It checks from current
// state that the pod may go, takes it out of its Services by marking it unready, and waits for its traffic to move.
// All its state is the record on the pod.
package handover

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot/record"
)

const (
	// slack is what a handover may take beyond two waits, the second of which follows a status sync of the kubelet.
	slack = 45 * time.Second
	// quickLook is the pause while Kubernetes' controllers catch up, and slowLook that during the delay.
	quickLook = 200 * time.Millisecond
	slowLook  = 500 * time.Millisecond
)

// Runner takes the steps of handovers.
type Runner struct {
	podstate.Client
	// Working, unless nil, is called before any write that may need to be undone.
	Working func()
	// Services are read by each step when nil. A caller that has read them since the pod's last write, and a moment
	// ago, may pass them for one step.
	Services []Service
}

// Outcome is how a handover stands after a step.
type Outcome string

// The outcomes. After the last three, the pod is as it was before.
const (
	MayGo        Outcome = "MayGo"
	Underway     Outcome = "Underway"
	Waiting      Outcome = "Waiting" // for other pods
	BudgetClosed Outcome = "BudgetClosed"
	Failed       Outcome = "Failed"
)

// Step is the result of Advance.
type Step struct {
	Outcome Outcome
	// Message is empty where there is nothing new to say.
	Message string
	// Next is when a handover that is under way needs its next step.
	Next time.Time
	// Refusal is the server's answer to a dry run of the eviction, if it was asked and refused.
	Refusal error
	// BudgetWillOpen tells a budget that waits for a pod to be Ready from one that more Ready pods would not open.
	BudgetWillOpen bool
	// Pause is set when nothing could be written to the pod. The caller must then wait this long before the eviction.
	Pause time.Duration
}

// Advance takes one step, and keeps pod current. After MayGo the eviction must be pinned to that pod, or Undo must follow.
func (r Runner) Advance(ctx context.Context, pod *podstate.Pod, options Options) (Step, error) {
	nodes := &Nodes{Client: r.Client}
	f, err := r.gather(ctx, pod, options, nodes)
	if err != nil {
		return Step{}, err
	}
	next := decide(f, options)
	if nodes.Err != nil {
		return Step{}, nodes.Err
	}
	if r.Working != nil && (pod.Record.Handover != nil || next.action == reserve) {
		r.Working()
	}
	step := Step{Outcome: Underway, Message: next.message, Next: f.Now}
	switch own := pod.Record.Handover; next.action {
	case proceed:
		step.Outcome = MayGo
	case reserve:
		return r.reserve(ctx, f, options, next.handsOver)
	case mark:
		err = r.mark(ctx, pod)
	case onlyWait:
		own.Unmarked, own.Left, step.Message = next.message, f.Now, ""
		err = r.Save(ctx, pod, podstate.Change{})
	case noteLeft:
		own.Left = f.Now
		err = r.Save(ctx, pod, podstate.Change{})
	case wait:
		step.Next = f.Now.Add(min(cmp.Or(max(next.until.Sub(f.Now), 0), quickLook), slowLook))
	case undoOther:
		var competitor *podstate.Pod
		if competitor, err = podstate.Decode(next.competitor); err == nil {
			err = r.Undo(ctx, competitor)
		}
	case yield:
		step.Outcome, err = Waiting, r.Undo(ctx, pod)
	case giveUp:
		step.Outcome, err = Failed, r.Undo(ctx, pod)
	case closed:
		step.Outcome, step.BudgetWillOpen, err = BudgetClosed, f.budgetWillOpen(), r.Undo(ctx, pod)
	}
	return step, err
}

// WouldWait says which other pods Advance would wait for, or returns "". It only reads.
func (r Runner) WouldWait(ctx context.Context, pod *podstate.Pod, options Options) (string, error) {
	nodes := &Nodes{Client: r.Client}
	f, err := r.gather(ctx, pod, options, nodes)
	if err != nil {
		return "", err
	}
	if next := decide(f, options); next.action == yield || next.action == closed && f.budgetWillOpen() {
		return next.message, nodes.Err
	}
	return "", nodes.Err
}

func (r Runner) reserve(ctx context.Context, f Facts, options Options, handsOver bool) (Step, error) {
	pod := f.Pod
	if handsOver && options.AskFirst {
		if refusal := kube.RemovePod(ctx, r.Kube, pod.Pod, kube.Removal{DryRun: true}); refusal != nil {
			return Step{Outcome: Failed, Refusal: refusal}, nil
		}
		if err := r.Reread(ctx, pod); err != nil || pod.Record.Handover != nil {
			return Step{Outcome: Underway, Next: f.Now}, err
		}
	}
	now := r.Clock.Now().UTC()
	pod.Record.Handover = &record.Handover{For: options.For, Began: now, Deadline: now.Add(2*options.Delay + slack)}
	err := r.Save(ctx, pod, podstate.Change{})
	if err == nil {
		return Step{Outcome: Underway, Next: now}, nil
	}
	if pod.Record.Handover = nil; !apierrors.IsForbidden(err) {
		return Step{}, err
	}
	// The rights of kubectl drain include no write to a pod.
	step := Step{Outcome: MayGo}
	if handsOver {
		step.Pause, step.Message = options.Delay, unmarkedWarning(pod.Pod, "podberth may not patch pods or pods/status", options.Delay)
	}
	return step, nil
}
