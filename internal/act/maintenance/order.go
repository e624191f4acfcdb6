package maintenance

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/text"
)

// Order is what one podberth drain asks for.
type Order struct {
	// Name is the maintenance's. The same command arrives at the same name, and so carries on.
	Name   string
	Source disruption.Source
	Nodes  []*corev1.Node
	Plan   api.Plan
	// RunJobs lets the command run migration Jobs where no controller does.
	RunJobs bool
	// DropsSurge is an explicit --surge=false, without which an unfinished drain keeps its promise.
	DropsSurge bool
}

func (o Order) indexOf(n *node) int {
	return slices.IndexFunc(o.Nodes, func(wanted *corev1.Node) bool { return string(wanted.UID) == n.UID })
}

// NameFor returns the name of the maintenance of some named nodes, or of a selector.
func NameFor(nodes []string, selector string) string {
	if len(nodes) == 1 && len(nodes[0]) < 240 {
		return "drain-" + nodes[0]
	}
	sum := sha256.Sum256([]byte(selector + " " + strings.Join(slices.Sorted(slices.Values(nodes)), " ")))
	return fmt.Sprintf("drain-%x", sum[:5])
}

// IsReserved reports a name that podberth gives to maintenances of its own.
func IsReserved(name string) bool { return name == guardHold || name == firstAidHold }

// Replacements returns the nodes that were created after an unfinished maintenance of this name began.
// A selector matches them, but whoever carries on with a drain does not mean them.
func Replacements(name string, nodes []*corev1.Node) []*corev1.Node {
	var unfinished *disruption.Hold
	var others []*corev1.Node
	for _, object := range nodes {
		n := readNode(extract.Node(object))
		switch hold := n.stored.Hold(name); {
		case hold == nil:
			others = append(others, object)
		case n.Unschedulable && (hold.IsUnfinished() || hold.Phase == api.PhaseStopped):
			unfinished = hold
		}
	}
	return slices.DeleteFunc(others, func(n *corev1.Node) bool { return unfinished == nil || !n.CreationTimestamp.After(unfinished.Began) })
}

// isRivalsWork reports that another live command is doing just what the order asks.
func (d *drainCommand) isRivalsWork(nodes []*node) bool {
	isDriven := false
	for _, wanted := range d.order.Nodes {
		i := slices.IndexFunc(nodes, func(n *node) bool { return n.UID == string(wanted.UID) })
		if i < 0 {
			continue
		}
		hold := nodes[i].stored.Hold(d.order.Name)
		if hold == nil || isReleased(hold) || !samePlan(hold.Plan, d.order.Plan) {
			return false
		}
		isDriven = isDriven || d.actor.isRivals(nodes[i].claim)
	}
	return isDriven
}

// submit stores the order as a new attempt: in a NodeMaintenance where a controller runs and the user may create one, and otherwise on the nodes.
// A maintenance that exists stays where it is. It reports false when it must be called again.
func (d *drainCommand) submit(ctx context.Context) (bool, error) {
	plan := d.order.Plan
	isOnNodes := false
	for _, n := range d.readNodes() {
		if hold := n.stored.Hold(d.order.Name); hold != nil {
			plan.Attempt, isOnNodes = max(plan.Attempt, hold.Plan.Attempt+1), isOnNodes || hold.ResourceUID == ""
		}
	}
	if d.declared != nil && !isOnNodes {
		resource, err := d.submitResource(ctx, plan)
		switch {
		case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
			return false, nil
		case err != nil:
			return false, err
		case resource != nil:
			d.resource, d.attempt = resource, resource.Spec.Attempt
			return resource.DeletionTimestamp == nil, nil
		}
	}
	d.resource, d.attempt = nil, plan.Attempt
	var writers errgroup.Group
	writers.SetLimit(nodeWorkers)
	for order, object := range d.order.Nodes {
		writers.Go(func() error {
			err := d.change(ctx, object.Name, string(object.UID), func(n *node) error {
				return d.enrolByRecord(n, disruption.Hold{
					Name: d.order.Name, Source: d.order.Source, Order: order, Size: len(d.order.Nodes), Plan: plan, RunJobs: d.order.RunJobs,
				})
			})
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	err := writers.Wait()
	return err == nil, err
}

func (d *drainCommand) enrolByRecord(n *node, wanted disruption.Hold) error {
	if hold := n.stored.Hold(wanted.Name); hold != nil {
		if hold.ResourceUID != "" {
			return apierrors.NewBadRequest(fmt.Sprintf("node %s is under NodeMaintenance %s, which you may not change: pass another --name", n.Name, hold.Name))
		}
		if err := d.order.keepsPromise(hold.Plan); err != nil && isResumable(hold) {
			return err
		}
		wanted.Plan.Attempt = max(wanted.Plan.Attempt, hold.Plan.Attempt)
	}
	n.reviewCordon(func(hold *disruption.Hold) bool { return hold.Name == wanted.Name || hold.ResourceUID != "" }, d.now())
	n.enrol(wanted, d.now())
	return nil
}

// submitResource returns nil where the maintenance is to live on its nodes.
func (d *drainCommand) submitResource(ctx context.Context, plan api.Plan) (*api.NodeMaintenance, error) {
	spec := api.NodeMaintenanceSpec{Plan: plan}
	for _, n := range d.order.Nodes {
		spec.NodeNames = append(spec.NodeNames, n.Name)
	}
	resource, err := d.resources.Get(ctx, d.order.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && d.hasController:
		resource, err = d.resources.Create(ctx, &api.NodeMaintenance{
			ObjectMeta: metav1.ObjectMeta{Name: d.order.Name, Labels: map[string]string{sourceLabel: string(d.order.Source)}, Finalizers: []string{releaseFinalizer}},
			Spec:       spec,
		}, metav1.CreateOptions{})
		if isUnavailable(err) {
			return nil, nil //nolint:nilnil // The command drains with its own rights instead.
		}
		return resource, err
	case isUnavailable(err):
		return nil, nil //nolint:nilnil // As the comment says.
	case err != nil || resource.DeletionTimestamp != nil:
		return resource, err
	case resource.Labels[sourceLabel] == "":
		return nil, refusedError{fmt.Errorf("NodeMaintenance %s was not made by podberth drain: pass another --name, or change it with: %s",
			resource.Name, text.Command("kubectl edit nodemaintenance %s", resource.Name))}
	}
	if others := d.othersHeldBy(resource); len(others) > 0 {
		return nil, refusedError{fmt.Errorf("maintenance %s also holds %s, which this drain leaves out and would release: "+
			"include or release what it holds, or pass another --name", resource.Name, text.List(others, 5))}
	}
	if err := d.order.keepsPromise(resource.Spec.Plan); err != nil && d.isAnyUnfinished(resource) {
		return nil, err
	}
	spec.Attempt = max(spec.Attempt, resource.Spec.Attempt+1)
	resource.Spec = spec
	resource, err = d.resources.Update(ctx, resource, metav1.UpdateOptions{})
	if apierrors.IsForbidden(err) {
		return nil, refusedError{fmt.Errorf("NodeMaintenance %s exists, and you may not change it: pass another --name", d.order.Name)}
	}
	return resource, err
}

// isAnyUnfinished reports that a resource has yet to drain one of the order's nodes.
func (d *drainCommand) isAnyUnfinished(resource *api.NodeMaintenance) bool {
	return slices.ContainsFunc(d.readNodes(), func(n *node) bool {
		hold := n.stored.Hold(resource.Name)
		return d.order.indexOf(n) >= 0 && (hold != nil && isResumable(hold) || len(pendingHolds([]*api.NodeMaintenance{resource}, n)) > 0)
	})
}

// refusedError is an order of which nothing was stored.
type refusedError struct{ error }

// othersHeldBy names the nodes that a resource holds and that the order leaves out.
func (d *drainCommand) othersHeldBy(resource *api.NodeMaintenance) []string {
	var others []string
	for _, n := range d.readNodes() {
		hold := n.stored.Hold(resource.Name)
		if hold != nil && hold.ResourceUID == string(resource.UID) && hold.WantsCordon() && n.Unschedulable && d.order.indexOf(n) < 0 {
			others = append(others, n.Name)
		}
	}
	return others
}
