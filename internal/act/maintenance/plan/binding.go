package plan

import (
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"

	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/text"
)

// A cordon stops no binding. A scheduler that chose the node before it saw the cordon still binds the pod to it.

const (
	// cordonSettling is for the scheduler to see a cordon, and to send the bindings that it does not announce.
	cordonSettling = time.Second
	// nominationLimit is how long the scheduler waits for a pod's volumes by default. An older nomination is stale.
	nominationLimit = 10 * time.Minute
)

// IsCordonSettled reports that an empty node may count as drained. cordoned is when this process first saw the
// cordon, or zero.
func IsCordonSettled(cordoned, now time.Time) bool {
	return !cordoned.IsZero() && now.Sub(cordoned) >= cordonSettling
}

// CordonedSince returns when a node stopped taking pods. Its taint may show an earlier time than the one at which this
// process first saw the cordon, so that a repeated drain does not wait for a stale nomination again.
func CordonedSince(node *snapshot.Node, firstSeen time.Time) time.Time {
	if tainted := disruption.CordonTaintedAt(node); !tainted.IsZero() && tainted.Before(firstSeen) {
		return tainted
	}
	return firstSeen
}

// AwaitedBindings says which of the unbound pods that are nominated to a node keep it from being drained, or returns
// "". They are those that would have to leave again.
func AwaitedBindings(nominated []*Pod, hold state.Hold, cordoned, now time.Time) (string, error) {
	hold.Surveyed = true // They would arrive late.
	sorted, err := Sort(nominated, &hold, nil, now)
	var names []string
	for _, p := range sorted.Leaving {
		if !p.IsDeleting() && !p.IsTerminal() {
			names = append(names, p.String())
		}
	}
	if len(names) == 0 || now.Sub(cordoned) >= nominationLimit {
		return "", err
	}
	return "waiting for " + text.Count(len(names), "pod") + " that the scheduler may still bind to this node: " +
		text.List(names, 3), nil
}
