// Package investigate diagnoses a cluster, fetches the further evidence that the diagnosis asks for, and diagnoses
// again. Every command and the controller go through it, so they reach the same answer.
package investigate

import (
	"context"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

// Fetch adds to the snapshot what a diagnosis asks for, such as an agent's log.
type Fetch func(context.Context, snapshot.FollowUp)

// Run diagnoses a sealed snapshot. Fetch is nil for saved files, which have no more to give.
func Run(
	ctx context.Context, snap *snapshot.Snapshot, fetch Fetch, options diagnose.Options,
) (*diagnose.Diagnosis, *cni.Network, error) {
	network := all.Detect(snap)
	diagnosis, err := diagnose.RunOn(network, options)
	if err != nil || fetch == nil || diagnosis.FollowUp.IsEmpty() {
		return diagnosis, network, err
	}
	fetch(ctx, diagnosis.FollowUp)
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	return Run(ctx, snap, nil, options)
}
