package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	clouds "github.com/podberth/podberth/internal/cloud/all"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Room is a forecast of where displaced pods would go.
type Room struct {
	Unplaced map[*snapshot.Pod]packing.Lack
	// IsUnproven means that some pod fits only if there are IP addresses which the evidence does not show.
	IsUnproven bool
	Model      *capacity.Model
}

// ForecastRoom packs the pods that will be recreated onto the nodes that stay, largest first.
func ForecastRoom(snap *snapshot.Snapshot, pods []*Pod, others []*snapshot.Pod, isLeaving func(node string) bool) Room {
	var displaced []*snapshot.Pod
	for _, p := range pods {
		displaced = append(displaced, p.Pod)
	}
	displaced = append(displaced, others...)
	slices.SortStableFunc(displaced, func(x, y *snapshot.Pod) int {
		a, b := x.Requests, y.Requests
		byMemory := cmp.Compare(b[corev1.ResourceMemory], a[corev1.ResourceMemory])
		return cmp.Or(byMemory, cmp.Compare(b[corev1.ResourceCPU], a[corev1.ResourceCPU]))
	})
	room := Room{Unplaced: map[*snapshot.Pod]packing.Lack{}, Model: capacity.New(all.Detect(snap))}
	packer := packing.New(snap, room.Model, isLeaving)
	for _, p := range displaced {
		if disruption.MustLeave(p) && !p.IsDeleting() && p.Controller.Kind != "" {
			place := packer.Place(packing.Demand{Pod: p})
			room.IsUnproven = room.IsUnproven || place.IsUnproven
			if place.Node == nil {
				room.Unplaced[p] = place.Lack
			}
		}
	}
	return room
}

// LackOfRoom says why --wait-for-capacity holds a node's pods, or returns "".
func LackOfRoom(snap *snapshot.Snapshot, node string, pods []*Pod, draining map[string]bool) string {
	if !packing.SeesRoom(snap) {
		return "cannot check for room on other nodes without permission to list all nodes and pods"
	}
	// Nodes that drain together share the room, and the first by name goes first.
	var others []*snapshot.Pod
	for _, other := range slices.Sorted(maps.Keys(draining)) {
		if other < node {
			others = append(others, snap.PodsOn(other)...)
		}
	}
	unplaced := ForecastRoom(snap, pods, others, func(other string) bool { return other == node }).Unplaced
	if len(unplaced) == 0 {
		return ""
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(unplaced)), func(a, b *snapshot.Pod) int {
		return a.Compare(b.Key)
	})
	return fmt.Sprintf("waiting for capacity for %s: %s has %s", text.Count(len(unplaced), "pod"), first.Key,
		unplaced[first])
}

// HasAutoscaler reports that something may add a node for the pods of this one, which is nil if it was not read.
func HasAutoscaler(snap *snapshot.Snapshot, node *snapshot.Node) bool {
	return snap.Runs(snapshot.Autoscaler) || node != nil && clouds.Autoscaler.PoolOf(node) != ""
}
