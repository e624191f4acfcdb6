package command

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

// FirstAid is the cordon of podberth fix, which podberth release undoes.
type FirstAid struct{ *cluster.Cluster }

// Cordon evicts nothing, and is safe to repeat. A node that is gone, or has another UID, gives a NotFound.
func (f FirstAid) Cordon(ctx context.Context, name, uid, reason string) error {
	return f.NewView().Change(ctx, name, uid, func(n *state.Node) error {
		n.ReviewCordon(isDrivenBy(state.FirstAidHold), f.Clock.Now())
		// What an uncordon left of an earlier first aid would otherwise wait for a release.
		n.Record.Remove(func(h *state.Hold) bool { return h.IsReleased() && h.ResourceUID == "" && len(h.Taken) == 0 })
		wanted := api.Plan{Reason: text.Shorten(reason, 256), Stage: api.StageCordon}
		n.Enrol(state.Hold{Name: state.FirstAidHold, Source: disruption.FromFirstAid, Size: 1, Plan: wanted},
			f.Clock.Now())
		return nil
	})
}

// Undo ends the first aid of a node, and leaves its other maintenances. A node that is gone is no error.
func (f FirstAid) Undo(ctx context.Context, name, uid string) error {
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid)}}}
	release, err := Release(ctx, f.Cluster, nodes, ReleaseOptions{
		Release: plan.Release{Maintenance: state.FirstAidHold},
	})
	if err == nil && release.Nodes[0].Waiting != "" {
		return errors.New(release.Nodes[0].Waiting)
	}
	return cluster.IgnoreNotFound(err)
}
