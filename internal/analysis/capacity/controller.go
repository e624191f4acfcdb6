package capacity

import (
	"github.com/podberth/podberth/internal/analysis/component"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// findDownControllers returns, for each CNI, the controller that gives its nodes more addresses, if that is down.
// Until it returns, only the addresses that a node holds already are certain.
func findDownControllers(network *cni.Network) map[cni.Allocator]snapshot.Role {
	down := map[cni.Allocator]snapshot.Role{}
	for _, allocator := range network.Allocators() {
		if roles := allocator.Controllers(); len(roles) > 0 && component.OutageOf(network.Snapshot, roles[0]) != nil {
			down[allocator] = roles[0]
		}
	}
	return down
}

// lacksController reports a node, or the model of a new one, that may get no further addresses.
func (m *Model) lacksController(n *countedNode) bool {
	return len(m.downControllers) > 0 && m.downControllers[m.network.For(n.node)] != ""
}

func (m *Model) controllerGaps() (gaps []snapshot.Gap) {
	for _, allocator := range m.network.Allocators() {
		if role := m.downControllers[allocator]; role != "" {
			summary := string(role) + " is down, so nodes may get no more IP addresses until it recovers."
			gaps = append(gaps, causeGap(summary))
		}
	}
	return gaps
}
