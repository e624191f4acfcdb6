package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// room is a forecast of where displaced pods would go.
type room struct {
	homeless map[*pod]packing.Lack
	// addressesUnknown means that some pod fits only if there are addresses which the evidence does not show.
	addressesUnknown bool
	model            *capacity.Model
}

// forecast packs the pods that will be recreated onto the nodes that stay, largest first.
func forecast(snap *snapshot.Snapshot, pods []*pod, isLeaving func(node string) bool) room {
	result := room{homeless: map[*pod]packing.Lack{}, model: capacity.New(all.Detect(snap))}
	pods = slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !disruption.MustLeave(p.Pod) || p.IsDeleting() || p.Controller.Kind == "" })
	slices.SortStableFunc(pods, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(b.Requests[corev1.ResourceMemory], a.Requests[corev1.ResourceMemory]), cmp.Compare(b.Requests[corev1.ResourceCPU], a.Requests[corev1.ResourceCPU]))
	})
	packer := packing.New(snap, result.model, isLeaving)
	for _, p := range pods {
		place := packer.Place(packing.Demand{Pod: p.Pod, Affinity: p.object.Spec.Affinity})
		if result.addressesUnknown = result.addressesUnknown || place.IsUnproven; place.Node == nil {
			result.homeless[p] = place.Lack
		}
	}
	return result
}

// roomWatch reads the cluster in the background, since that may take longer than a claim lasts.
type roomWatch struct {
	busy   atomic.Bool
	answer atomic.Pointer[roomAnswer]
}

type roomAnswer struct {
	// lacking is empty once the pods have somewhere to go.
	lacking string
	next    time.Time
}

// hasRoom reports whether the pods of every node whose turn has come have somewhere to go, and otherwise says why not.
func (r *reconciler) hasRoom(ctx context.Context, n *node, counted census, around *surroundings, result *outcome) bool {
	watch := &r.workOn(n).room
	answer := watch.answer.Load()
	if answer != nil && answer.lacking == "" {
		watch.answer.Store(nil)
		return true
	}
	if (answer == nil || r.clock.Now().After(answer.next)) && watch.busy.CompareAndSwap(false, true) {
		name := n.Name
		go func() {
			defer r.wake()
			defer watch.busy.Store(false)
			began := r.clock.Now()
			lacking := r.lookForRoom(ctx, name, counted.leaving, around)
			// The cloud's rate limit is shared with the CNI, and a large cluster takes long to read.
			watch.answer.Store(&roomAnswer{lacking: lacking, next: r.clock.Now().Add(max(3*time.Second, 10*r.clock.Since(began)))})
		}()
	}
	if result.message = "checking for room"; answer != nil {
		result.message = answer.lacking
	}
	return false
}

func (r *reconciler) lookForRoom(ctx context.Context, name string, pods []*pod, around *surroundings) string {
	snap, err := r.evidence(ctx)
	if err != nil {
		return "cannot tell whether there is room: " + err.Error()
	}
	if !packing.SeesRoom(snap) {
		return "cannot tell whether there is room, which takes the right to list all nodes and pods"
	}
	all := slices.Clone(pods)
	// Nodes that drain side by side share the room, and the first by name goes first.
	for other := range around.draining {
		if other < name {
			for _, fact := range snap.PodsOn(other) {
				all = append(all, &pod{Pod: fact, object: &corev1.Pod{}})
			}
		}
	}
	homeless := forecast(snap, all, func(other string) bool { return other == name }).homeless
	if len(homeless) == 0 {
		return ""
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(homeless)), func(a, b *pod) int { return a.Compare(b.Key) })
	return fmt.Sprintf("waiting for capacity for %s: %s has %s", text.Count(len(homeless), "pod"), first.Key, homeless[first])
}
