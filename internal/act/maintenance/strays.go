package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// straysOn returns the pods of a node whose eviction was begun and that no maintenance knows of. A node that is deleted
// and registered again loses its record and keeps its pods. One that is only deleted is passed as it last was, without holds.
func (c *Cluster) straysOn(ctx context.Context, n *node) ([]*corev1.Pod, error) {
	pods, err := c.listPods(ctx, n.Name, metav1.ListOptions{LabelSelector: record.Key})
	if apierrors.IsForbidden(err) {
		return nil, nil // A user who may only cordon must still be able to release.
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		kept, err := record.Decode(string(pod.UID), pod.Annotations)
		isTaken := n.anyHold(func(hold *disruption.Hold) bool { return slices.Contains(hold.Taken, shortUID(string(pod.UID))) })
		// A running podberth evict must be left to finish. Older records do not say who asked, but one that was
		// last written before the node registered is not being worked on.
		isOurs := kept.ByDrain || kept.IsAbandoned(c.now()) || kept.ExpiresAt.Before(n.Created.Add(record.CommandLifetime))
		return err != nil || kept.IsEmpty() || pod.DeletionTimestamp != nil || isTaken || !isOurs
	}), err
}

// rollBackStrays returns the pods that it rolls back, as namespace/name, and what it still waited for when ctx ended.
func (c *Cluster) rollBackStrays(ctx context.Context, n *node, dryRun bool) (names []string, waiting string, err error) {
	strays, err := c.straysOn(ctx, n)
	if err != nil {
		return nil, "", err
	}
	for _, pod := range strays {
		name := pod.Namespace + "/" + pod.Name
		if names = append(names, name); dryRun {
			continue
		}
		err := wait.PollUntilContextCancel(ctx, tick, true, func(ctx context.Context) (bool, error) {
			why, err := eviction.RollBack(ctx, c.kube, store.TargetOf(pod))
			if err == nil {
				waiting = why
			}
			return why == "", err
		})
		if err != nil {
			eviction.StopRollBack(ctx, c.kube, store.TargetOf(pod))
		}
		if ctx.Err() != nil && waiting != "" {
			return names, fmt.Sprintf("rolling back pod %s: %s", name, waiting), nil
		} else if err != nil {
			return names, "", fmt.Errorf("roll back pod %s: %w", name, err)
		}
	}
	return names, "", nil
}

// releaseStrays is the part of a release that no node's record asks for.
func (c *Cluster) releaseStrays(ctx context.Context, nodes []*corev1.Node, options ReleaseOptions, result *Release) error {
	errs := make([]error, len(nodes))
	sideBySide(nodes, func(i int, object *corev1.Node) {
		// A drain that goes on may have taken on pods since the node was read, and itself resumes any surge that it finds.
		if state := &result.Nodes[i]; len(state.HeldBy) == 0 && state.Waiting == "" && options.Maintenance == "" {
			state.RolledBack, state.Waiting, errs[i] = c.rollBackStrays(ctx, readNode(extract.Node(object)), options.DryRun)
		}
	})
	return errors.Join(errs...)
}

// rollBackGoneNodes undoes what a drain had begun on the nodes that were deleted under it. A controller does that by itself.
func (d *drainCommand) rollBackGoneNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	for i, state := range d.state.Nodes {
		if state.Phase != api.PhaseGone || d.state.Driver != ThisCommand {
			continue
		}
		gone := &node{Node: extract.Node(d.order.Nodes[i])}
		for _, n := range d.readNodes() {
			if n.Name == state.Name {
				gone = n
			}
		}
		if _, waiting, err := d.rollBackStrays(ctx, gone, false); err != nil {
			return err
		} else if waiting != "" {
			return fmt.Errorf("node %s was deleted, and podberth is still %s", state.Name, waiting)
		}
	}
	return nil
}
