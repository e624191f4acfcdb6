// Package all registers the allocators that podberth knows.
package all

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/cni/azure"
	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/cni/cilium"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/cni/tke"
	"github.com/podberth/podberth/internal/snapshot"
)

// Detect assigns each node of a sealed snapshot to its allocator. The result is not safe for concurrent use.
//
// The clouds' own come first, because Calico and Cilium often run beside them for policy alone.
func Detect(s *snapshot.Snapshot) *cni.Network {
	return cni.NewNetwork(s,
		awsvpc.Detect,
		tke.Detect,
		azure.Detect,
		cilium.Detect,
		calico.Detect,
		hostlocal.Detect,
	)
}
