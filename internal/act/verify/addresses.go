package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/snapshot"
)

// Addresses returns nil once several test pods hold an IP address on a node at the same time. A single pod proves
// little, because it may only have got the address that another has just freed.
func Addresses(
	ctx context.Context, options Options, clock clock.PassiveClock, snap *snapshot.Snapshot, node *snapshot.Node,
	pods int,
) error {
	r, err := newRun(options, clock)
	if err != nil {
		return err
	}
	r.survey = &survey{Snapshot: snap}
	if obstacle := r.survey.obstacle(node, pods); obstacle != "" {
		return errors.New("no test pod was started: " + obstacle)
	}
	defer r.cleanUp(ctx) // A Job that is left expires by itself.
	for range pods {
		if err := r.start(ctx, newProbe(node), r.sleeper(mainContainer)); err != nil {
			return err
		}
	}
	// A pod that has ended keeps its address in its status.
	isWaiting := func(p *probe) bool { return !p.hasAddress() || p.pod.IsTerminal() || p.pod.IsDeleting() }
	if err := r.await(ctx, func() bool { return !slices.ContainsFunc(r.probes, isWaiting) }); err != nil {
		return err
	}
	if waiting := slices.IndexFunc(r.probes, isWaiting); waiting >= 0 {
		return fmt.Errorf("a test pod had no IP address after %s; %s", r.Timeout,
			r.describe(ctx, r.probes[waiting].pod))
	}
	return nil
}
