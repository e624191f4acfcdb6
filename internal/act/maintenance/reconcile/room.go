package reconcile

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/podberth/podberth/internal/act/maintenance/plan"
)

// roomWatch reads the cluster in the background, since that may take longer than a claim lasts.
type roomWatch struct {
	isBusy atomic.Bool
	answer atomic.Pointer[roomAnswer]
}

type roomAnswer struct {
	lacking string
	next    time.Time
}

// lackOfRoom says why the pods of the nodes whose turn has come have nowhere to go, or returns "".
func (t *task) lackOfRoom(ctx context.Context, pods []*plan.Pod) string {
	watch, name := t.memory.room, t.node.Name
	answer := watch.answer.Load()
	if answer != nil && answer.lacking == "" {
		watch.answer.Store(nil)
		return ""
	}
	if (answer == nil || t.Clock.Now().After(answer.next)) && watch.isBusy.CompareAndSwap(false, true) {
		go func() {
			defer t.Wake()
			defer watch.isBusy.Store(false)
			began, found := t.Clock.Now(), &roomAnswer{}
			if snap, err := t.evidence(ctx); err != nil {
				found.lacking = "cannot check for room on other nodes: " + err.Error()
			} else {
				found.lacking = plan.LackOfRoom(snap, name, pods, t.all.draining)
			}
			// The cloud's rate limit is shared with the CNI, and a large cluster takes long to read.
			found.next = t.Clock.Now().Add(max(3*time.Second, 10*t.Clock.Since(began)))
			watch.answer.Store(found)
		}()
	}
	if answer == nil {
		return "checking for room on other nodes"
	}
	return answer.lacking
}
