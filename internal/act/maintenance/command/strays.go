package command

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/reconcile"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// rollBackStrays undoes the evictions on a node that were begun and that no maintenance knows of: a node that is
// deleted and registered again loses its record and keeps its pods. It notes them, and what it still waited for.
func rollBackStrays(
	ctx context.Context, c *cluster.Cluster, n *state.Node, dryRun bool, shown *result.ReleasedNode,
) error {
	pods, err := c.ListPods(ctx, n.Name, metav1.ListOptions{LabelSelector: record.Key})
	if apierrors.IsForbidden(err) {
		return nil // A user who may only cordon must still be able to release.
	} else if err != nil {
		return err
	}
	for _, p := range pods {
		kept, err := record.Decode(p.UID, p.Annotations)
		// A running podberth evict must be left to finish. Older records do not say who asked, but one that was
		// last written before the node registered is not being worked on.
		isOurs := kept.ByDrain || kept.IsAbandoned(c.Clock.Now()) ||
			kept.ExpiresAt.Before(n.Created.Add(record.CommandLifetime))
		if err != nil || kept.IsEmpty() || p.IsDeleting() || n.Record.HasTaken(p.UID) || !isOurs {
			continue
		}
		shown.RolledBack = append(shown.RolledBack, p.String())
		if dryRun {
			continue
		}
		if waiting, err := awaitRollBack(ctx, c, store.TargetOf(p.Object)); ctx.Err() != nil && waiting != "" {
			shown.Waiting = fmt.Sprintf("rolling back pod %s: %s", p.Key, waiting)
			return nil
		} else if err != nil {
			return fmt.Errorf("roll back pod %s: %w", p.Key, err)
		}
	}
	return nil
}

func awaitRollBack(ctx context.Context, c *cluster.Cluster, target store.Target) (waiting string, err error) {
	err = wait.PollUntilContextCancel(ctx, cluster.Tick, true, func(ctx context.Context) (bool, error) {
		why, err := eviction.RollBack(ctx, c.Kube, target)
		if err == nil {
			waiting = why
		}
		return why == "", err
	})
	if err != nil {
		eviction.StopRollBack(ctx, c.Kube, target)
	}
	return waiting, err
}

// releaseStrays is the part of a release that no node's record asks for.
func releaseStrays(
	ctx context.Context, c *cluster.Cluster, nodes []*corev1.Node, o ReleaseOptions, outcome *result.Release,
) error {
	return cluster.Each(nodes, func(i int, object *corev1.Node) error {
		// A drain that goes on may have taken on pods since the node was read, and itself resumes any surge that it
		// finds.
		if shown := &outcome.Nodes[i]; len(shown.HeldBy) == 0 && shown.Waiting == "" && o.Maintenance == "" {
			return rollBackStrays(ctx, c, state.ReadObject(object), o.DryRun, shown)
		}
		return nil
	})
}

// rollBackGoneNodes undoes what a drain had begun on the nodes that were deleted under it, as a controller would.
func (d *drain) rollBackGoneNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reconcile.StopLimit)
	defer cancel()
	for i, shown := range d.result.Nodes {
		if shown.Phase != api.PhaseGone || d.result.Driver != result.ThisCommand {
			continue
		}
		gone := &state.Node{Node: extract.Node(d.order.Nodes[i])} // Without its holds, unless it has registered again.
		for _, n := range d.Nodes() {
			if n.Name == shown.Name {
				gone = n
			}
		}
		var strays result.ReleasedNode
		if err := rollBackStrays(ctx, d.Cluster, gone, false, &strays); err != nil {
			return err
		} else if strays.Waiting != "" {
			return fmt.Errorf("node %s was deleted, and podberth is still %s", shown.Name, strays.Waiting)
		}
	}
	return nil
}
