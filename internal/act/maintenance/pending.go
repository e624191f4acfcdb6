package maintenance

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// listResources reads the NodeMaintenances past every cache. isHidden means that there may be some which the user may not see.
func (c *Cluster) listResources(ctx context.Context) (resources []*api.NodeMaintenance, isHidden bool, err error) {
	list, err := c.resources.List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		// The server refuses before it looks whether the kind exists.
		if err = c.kube.Discovery().RESTClient().Get().AbsPath("/apis", api.GroupVersion.String()).Do(ctx).Error(); err == nil || apierrors.IsForbidden(err) {
			return nil, true, nil
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, false, nil
	case err != nil:
		return nil, false, fmt.Errorf("list the NodeMaintenances: %w", err)
	}
	return pointers(list.Items), false, nil
}

func isChosen(resource *api.NodeMaintenance) bool {
	return resource.Status.Attempt != nil && *resource.Status.Attempt == resource.Spec.Attempt
}

func sourceOf(resource *api.NodeMaintenance) disruption.Source {
	if resource.Labels[sourceLabel] == string(disruption.FromCommand) {
		return disruption.FromCommand
	}
	return disruption.FromDeclared
}

// placeIn returns a node's place in a NodeMaintenance that has it or is about to take it, and otherwise -1.
func placeIn(resource *api.NodeMaintenance, n *node) int {
	switch {
	case resource.DeletionTimestamp != nil:
		return -1
	case isChosen(resource):
		return slices.IndexFunc(resource.Status.Nodes, func(s api.NodeStatus) bool { return string(s.UID) == n.UID && s.Phase != api.PhaseReleased })
	case validate(&resource.Spec) != nil:
		return -1
	}
	if selector, err := metav1.LabelSelectorAsSelector(resource.Spec.NodeSelector); err == nil && selector.Matches(labels.Set(n.Labels)) {
		return 0
	}
	return slices.Index(resource.Spec.NodeNames, n.Name)
}

// pendingHolds returns the holds that NodeMaintenances are about to give a node, or to give it anew.
func pendingHolds(resources []*api.NodeMaintenance, n *node) []disruption.Hold {
	var pending []disruption.Hold
	for _, resource := range resources {
		place, hold := placeIn(resource, n), n.record.Hold(resource.Name)
		if place >= 0 && (hold == nil || hold.ResourceUID != string(resource.UID) || hold.Plan.Attempt != resource.Spec.Attempt) {
			pending = append(pending, disruption.Hold{
				Name: resource.Name, Source: sourceOf(resource), ResourceUID: string(resource.UID), Order: place, Plan: resource.Spec.Plan, Phase: api.PhaseQueued,
			})
		}
	}
	return pending
}
