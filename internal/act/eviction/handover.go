package eviction

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
)

// undoTimeout bounds the writes of an engine that is stopping.
const undoTimeout = 5 * time.Second

// handovers returns a runner whose work the task remembers, so that only such a task has to look for marks.
func (e *Engine) handovers(t *task) handover.Runner {
	return handover.Runner{Client: e.pods, Working: func() { t.hasHandover = true }}
}

// handOver takes the handover's next step for a pod that every responder has let go.
// isGuarded is false for an ordinary eviction, which needs none.
func (e *Engine) handOver(ctx context.Context, t *task, w *wantedPod) (step handover.Step, isGuarded bool, err error) {
	pod, options := w.pod, handover.OptionsOf(w.requests)
	// A pod that still carries a mark would pass its budget, so even an ordinary eviction must deal with that first.
	if options == (handover.Options{}) && pod.Record.Handover == nil {
		return handover.Step{Outcome: handover.MayGo}, false, nil
	}
	if options.AskFirst = t.turn.denied; pod.Record.IsDetached() {
		options.Keep = protocol.KeepNone // The surge has just checked its replacement.
	}
	runner := e.handovers(t)
	runner.Services = w.services
	if step, err = runner.Advance(ctx, pod, options); step.Pause == 0 {
		t.turn.pausedAt = time.Time{}
		return step, true, err
	}
	now := e.options.Clock.Now()
	if t.turn.pausedAt.IsZero() {
		t.turn.pausedAt = now
	}
	if end := t.turn.pausedAt.Add(step.Pause); now.Before(end) {
		step.Outcome, step.Next = handover.Underway, end
	}
	return step, true, err
}

// undoOwnHandover puts a pod back in its Services when it turns out that it cannot go yet.
func (e *Engine) undoOwnHandover(ctx context.Context, t *task, pod *podstate.Pod) error {
	t.turn.outdatedPins = 0
	if pod.Record.Handover == nil || pod.Record.Handover.For == "" {
		return e.handovers(t).Undo(ctx, pod)
	}
	return nil
}

// undoHandovers undoes the marks that a task has set on its pod, unless that is going, and on the pod's replacements.
func (e *Engine) undoHandovers(ctx context.Context, t *task) error {
	if !t.hasHandover {
		return nil
	}
	pod, found, err := e.pods.Get(ctx, t.target)
	if found && pod.DeletionTimestamp == nil {
		err = e.handovers(t).UndoAmong(ctx, []*corev1.Pod{pod}, "")
	}
	err = errors.Join(err, e.handovers(t).UndoFor(ctx, t.target))
	t.hasHandover = err != nil
	return err
}

// undoAllHandovers leaves no pod out of its Services when the engine stops. No worker may be running.
func (e *Engine) undoAllHandovers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	for _, t := range e.tasks {
		if err := e.undoHandovers(ctx, t); err != nil {
			t.log.Error(err, "Could not undo a handover; the next podberth process will finish or undo it")
		}
	}
}
