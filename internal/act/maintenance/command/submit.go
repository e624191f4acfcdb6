package command

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/text"
)

// refusedError is an order of which nothing was stored.
type refusedError struct{ error }

func refuse(format string, args ...any) error { return refusedError{fmt.Errorf(format, args...)} }

// submit stores the order as a new attempt: in a NodeMaintenance where a controller runs and the user may create one,
// and otherwise on the nodes. A maintenance that exists stays where it is. It reports false if it must be repeated.
func (d *drain) submit(ctx context.Context) (bool, error) {
	wanted, isOnNodes := d.order.Plan, false
	for _, n := range d.Nodes() {
		if hold := n.Stored.Hold(d.order.Name); hold != nil {
			wanted.Attempt, isOnNodes = max(wanted.Attempt, hold.Plan.Attempt+1), isOnNodes || hold.ResourceUID == ""
		}
	}
	if d.Resources != nil && !isOnNodes {
		switch resource, err := d.submitResource(ctx, wanted); {
		case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
			return false, nil
		case apierrors.IsBadRequest(err):
			return false, refuse("%w; if the CRDs are older than this podberth, upgrade them and the controller", err)
		case err != nil:
			return false, err
		case resource != nil:
			d.resource, d.attempt = resource, resource.Spec.Attempt
			return resource.DeletionTimestamp == nil, nil
		}
	}
	d.resource, d.attempt = nil, wanted.Attempt
	err := cluster.Each(d.order.Nodes, func(place int, object *corev1.Node) error {
		enrol := func(n *state.Node) error { return d.enrol(n, place, wanted) }
		return cluster.IgnoreNotFound(d.Change(ctx, object.Name, string(object.UID), enrol))
	})
	return err == nil, err
}

func (d *drain) enrol(n *state.Node, place int, wanted api.Plan) error {
	if hold := n.Stored.Hold(d.order.Name); hold != nil {
		if hold.ResourceUID != "" {
			return apierrors.NewBadRequest(fmt.Sprintf(
				"node %s is under NodeMaintenance %s, which you lack permission to change: pass another --name", n.Name,
				hold.Name))
		} else if err := d.keepsPromise(hold.Plan); err != nil && hold.IsResumable() {
			return err
		}
		wanted.Attempt = max(wanted.Attempt, hold.Plan.Attempt)
	}
	n.ReviewCordon(isDrivenBy(d.order.Name), d.Clock.Now())
	n.Enrol(state.Hold{
		Name: d.order.Name, Source: d.order.Source, Order: place, Size: len(d.order.Nodes), Plan: wanted,
		RunJobs: d.order.RunJobs,
	}, d.Clock.Now())
	return nil
}

// keepsPromise refuses an order that would drop a --surge which began after the order was checked.
func (d *drain) keepsPromise(unfinished api.Plan) error {
	if unfinished.Drain.Surge && !d.order.Plan.Drain.Surge && !d.order.DropsSurge {
		return refuse("someone has just added --surge to maintenance %s: run this command again to keep --surge, "+
			"or add --surge=false to turn it off", d.order.Name)
	}
	return nil
}

// submitResource returns nil where the maintenance is to live on its nodes.
func (d *drain) submitResource(ctx context.Context, wanted api.Plan) (*api.NodeMaintenance, error) {
	spec := api.NodeMaintenanceSpec{Plan: wanted}
	for _, n := range d.order.Nodes {
		spec.NodeNames = append(spec.NodeNames, n.Name)
	}
	validation := metav1.FieldValidationWarn
	if wanted.MaxUnavailable > 0 {
		validation = metav1.FieldValidationStrict // An older CRD would drop the cap without a word.
	}
	resource, err := d.Maintenances.Get(ctx, d.order.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && d.Role.HasController:
		resource = &api.NodeMaintenance{Spec: spec}
		resource.Name, resource.Finalizers = d.order.Name, []string{state.Finalizer}
		resource.Labels = map[string]string{state.SourceLabel: string(d.order.Source)}
		resource, err = d.Maintenances.Create(ctx, resource, metav1.CreateOptions{FieldValidation: validation})
	case err == nil && resource.DeletionTimestamp == nil:
		if err := d.mayReplace(resource); err != nil {
			return nil, err
		}
		spec.Attempt = max(spec.Attempt, resource.Spec.Attempt+1)
		resource.Spec = spec
		resource, err = d.Maintenances.Update(ctx, resource, metav1.UpdateOptions{FieldValidation: validation})
		if apierrors.IsForbidden(err) {
			err = refuse("NodeMaintenance %s exists, and you lack permission to change it: pass another --name",
				d.order.Name)
		}
		return resource, err
	}
	if cluster.IsUnavailable(err) {
		return nil, nil // The command drains with its own rights instead.
	}
	return resource, err
}

// mayReplace says why the order must not become a resource's next attempt, or returns nil.
func (d *drain) mayReplace(resource *api.NodeMaintenance) error {
	var leftOut []string
	isUnfinished := false
	for _, n := range d.Nodes() {
		if hold := n.Stored.Hold(resource.Name); d.order.IndexOf(n) >= 0 {
			isUnfinished = isUnfinished || hold != nil && hold.IsResumable() || len(n.PendingHolds(resource)) > 0
		} else if hold != nil && hold.ResourceUID == string(resource.UID) && hold.WantsCordon() && n.Unschedulable {
			leftOut = append(leftOut, n.Name)
		}
	}
	switch {
	case resource.Labels[state.SourceLabel] == "":
		return refuse(
			"NodeMaintenance %s was not created by podberth drain: pass another --name, or change it with: %s",
			resource.Name, text.Command("kubectl edit nodemaintenance %s", resource.Name)+d.result.Connection)
	case len(leftOut) > 0:
		return refuse("maintenance %s also includes %s, which this drain leaves out and would release: list every "+
			"node of the maintenance, release the others first, or pass another --name", resource.Name,
			text.List(leftOut, 5))
	case isUnfinished:
		return d.keepsPromise(resource.Spec.Plan)
	}
	return nil
}
