package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

const (
	// releaseFinalizer keeps a deleted NodeMaintenance until its nodes are released.
	releaseFinalizer = "podberth.dev/release"
	// sourceLabel marks a NodeMaintenance that podberth drain made, and that goes with its last node.
	sourceLabel = "podberth.dev/source"
	// statusPodLimit keeps the status of a large maintenance within what the API server stores.
	statusPodLimit = 500
)

// reviewResources copies each NodeMaintenance's plan into its nodes' holds, and their progress into its status.
// From there on, a maintenance is the same with and without a resource.
func (r *reconciler) reviewResources(ctx context.Context, resources []*api.NodeMaintenance, nodes []*node) error {
	byUID, nameOf := map[types.UID]*node{}, map[string]string{}
	for _, n := range nodes {
		byUID[types.UID(n.UID)] = n
	}
	var errs []error
	for _, resource := range resources {
		nameOf[string(resource.UID)] = resource.Name
		isOurs := func(n *node) bool { return r.concerns(n) && n.stored.Hold(resource.Name) != nil }
		if r.concerns != nil && !slices.Contains(r.tends, resource.Name) && !slices.ContainsFunc(nodes, isOurs) {
			continue
		}
		if err := r.reviewResource(ctx, resource, nodes, byUID); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("NodeMaintenance %s: %w", resource.Name, err))
		}
	}
	for _, n := range nodes {
		for _, hold := range pointers(n.record.Holds) {
			if name, known := nameOf[hold.ResourceUID]; hold.ResourceUID != "" && (!known || name != hold.Name) && (r.concerns == nil || r.concerns(n)) {
				errs = append(errs, r.reviewOrphan(ctx, n, hold))
			}
		}
	}
	return errors.Join(errs...)
}

// reviewOrphan releases a hold whose resource is gone, as when its finalizer or its CRD was removed.
func (r *reconciler) reviewOrphan(ctx context.Context, n *node, hold *disruption.Hold) error {
	if len(validation.IsDNS1123Subdomain(hold.Name)) > 0 {
		setPhase(hold, api.PhaseReleased, r.now())
		return nil
	}
	resource, err := r.resources.Get(ctx, hold.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && string(resource.UID) != hold.ResourceUID {
		setPhase(hold, api.PhaseReleased, r.now())
		return nil
	}
	n.unacknowledged = append(n.unacknowledged, hold.Name)
	if err != nil && (isReleased(hold) && r.order.Name == "" || !apierrors.IsForbidden(err)) {
		return fmt.Errorf("read NodeMaintenance %s, which holds node %s: %w", hold.Name, n.Name, err)
	}
	return nil
}

func (r *reconciler) reviewResource(ctx context.Context, resource *api.NodeMaintenance, nodes []*node, byUID map[types.UID]*node) error {
	listed := map[types.UID]api.Phase{}
	for _, status := range resource.Status.Nodes {
		listed[status.UID] = status.Phase
	}
	hasNodes := isChosen(resource)
	isDeleted, isHolding := resource.DeletionTimestamp != nil, false
	if isOld, err := r.isOvertaken(ctx, resource, nodes); isOld {
		return err
	}
	for _, n := range nodes {
		hold := n.record.Hold(resource.Name)
		if hold == nil || hold.ResourceUID != string(resource.UID) {
			continue
		}
		isHolding = true
		phase, isListed := listed[types.UID(n.UID)]
		if isDeleted || hasNodes && (!isListed || phase == api.PhaseReleased) {
			setPhase(hold, api.PhaseReleased, r.now())
		} else if hold.Plan.Attempt == resource.Spec.Attempt {
			n.unacknowledged = append(n.unacknowledged, hold.Name)
		}
	}
	hasFinalizer := slices.Contains(resource.Finalizers, releaseFinalizer)
	switch invalid := validate(&resource.Spec); {
	case isDeleted && hasFinalizer && !isHolding:
		return r.setFinalizers(ctx, resource, slices.DeleteFunc(slices.Clone(resource.Finalizers), func(f string) bool { return f == releaseFinalizer }))
	case isDeleted:
		return nil
	case !hasFinalizer:
		return r.setFinalizers(ctx, resource, append(slices.Clone(resource.Finalizers), releaseFinalizer))
	case invalid != nil && !hasNodes:
		return r.writeStatus(ctx, resource, resource.Status.Nodes, resource.Status.Attempt, invalid.Error())
	case !hasNodes:
		return r.chooseNodes(ctx, resource)
	case resource.Labels[sourceLabel] != "" && !isHolding && resource.Status.Phase == api.PhaseReleased:
		r.wrote(string(resource.UID), resource.ResourceVersion)
		return r.resources.Delete(ctx, resource.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &resource.UID, ResourceVersion: &resource.ResourceVersion}})
	default:
		return r.roll(ctx, resource, byUID, invalid)
	}
}

// isOvertaken reports that our view of a resource is older than a node's hold of it. If the server has no later attempt, the hold was forged.
func (r *reconciler) isOvertaken(ctx context.Context, resource *api.NodeMaintenance, nodes []*node) (bool, error) {
	isLater := func(hold *disruption.Hold) bool {
		return hold.ResourceUID == string(resource.UID) && hold.Plan.Attempt > resource.Spec.Attempt
	}
	if !slices.ContainsFunc(nodes, func(n *node) bool { return n.anyHold(isLater) }) {
		return false, nil
	}
	live, err := r.resources.Get(ctx, resource.Name, metav1.GetOptions{})
	if err == nil && live.UID == resource.UID && live.Spec.Attempt == resource.Spec.Attempt {
		return false, nil
	}
	for _, n := range nodes {
		n.unacknowledged = append(n.unacknowledged, resource.Name)
	}
	return true, err
}

// validate checks what the CRD's rules cannot.
func validate(spec *api.NodeMaintenanceSpec) error {
	if _, err := metav1.LabelSelectorAsSelector(spec.NodeSelector); err != nil {
		return fmt.Errorf("spec.nodeSelector is invalid: %w", err)
	}
	if _, err := labels.Parse(spec.Drain.PodSelector); err != nil {
		return fmt.Errorf("spec.drain.podSelector is invalid: %w", err)
	}
	return nil
}

// setFinalizers patches, because an update would rewrite the spec in our spelling, which a GitOps tool sees as drift.
func (r *reconciler) setFinalizers(ctx context.Context, resource *api.NodeMaintenance, finalizers []string) error {
	patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"finalizers":%s}}`, resource.ResourceVersion, encode(finalizers))
	_, err := r.resources.Patch(ctx, resource.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if err == nil {
		r.wrote(string(resource.UID), resource.ResourceVersion)
	}
	return err
}

// chooseNodes fixes the nodes by UID, before anything is done to any of them.
func (r *reconciler) chooseNodes(ctx context.Context, resource *api.NodeMaintenance) error {
	selector := ""
	if resource.Spec.NodeSelector != nil {
		selector = metav1.FormatLabelSelector(resource.Spec.NodeSelector)
	}
	found, err := r.FindNodes(ctx, nil, selector, 0)
	if err != nil {
		return err
	}
	uids, names := map[string]types.UID{}, slices.Clone(resource.Spec.NodeNames)
	for _, n := range found {
		if uids[n.Name] = n.UID; resource.Spec.NodeSelector != nil {
			names = append(names, n.Name)
		}
	}
	var chosen []api.NodeStatus
	for _, name := range Unique(names) {
		status := api.NodeStatus{Name: name, UID: uids[name], Phase: api.PhasePending, Since: metav1.NewTime(r.now())}
		if status.UID == "" {
			status.Phase, status.Message = api.PhaseGone, "no such node existed at the start"
		}
		chosen = append(chosen, status)
	}
	return r.writeStatus(ctx, resource, chosen, &resource.Spec.Attempt, "")
}

// Unique returns names without repeats, in their order.
func Unique(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func (r *reconciler) roll(ctx context.Context, resource *api.NodeMaintenance, byUID map[types.UID]*node, invalid error) error {
	plan, source := resource.Spec.Plan, sourceOf(resource)
	if invalid != nil {
		plan.Paused = true
	}
	if current, err := r.isCurrent(ctx, resource, byUID); !current {
		return err
	}
	var members []member
	for order, previous := range resource.Status.Nodes {
		n, last := byUID[previous.UID], previous.Phase
		if n != nil && previous.Phase != api.PhaseReleased {
			previous = r.project(n, previous, disruption.Hold{
				Name: resource.Name, Source: source, ResourceUID: string(resource.UID), Order: order, Size: len(resource.Status.Nodes), Plan: plan,
			})
		}
		m := member{status: previous, node: n}
		switch {
		case previous.Phase == api.PhaseReleased:
		case previous.Phase == api.PhasePending && n != nil:
			m.hold = n.record.Hold(resource.Name)
		default:
			m = memberOf(previous, n, resource.Name, r.now())
		}
		m.noteTurn(last)
		members = append(members, m)
	}
	waitingFor, err := r.advance(ctx, resource.Name, plan, members)
	if err != nil {
		return err
	}
	if invalid != nil {
		waitingFor = invalid.Error()
	}
	statuses := statusesOf(members)
	for i, m := range members {
		// Whoever waits for Complete reads the node's conditions next, and a crash may have come between the two.
		if m.status.Phase == api.PhaseDrained && r.conditionsDenied.Load() == nil && len(conditionChanges(m.node, r.now())) > 0 {
			statuses[i] = *resource.Status.Nodes[i].DeepCopy()
		}
	}
	return r.writeStatus(ctx, resource, statuses, &resource.Spec.Attempt, waitingFor)
}

// isCurrent asks the server before a node is called gone or is taken on, since either may only be a view that lags.
func (r *reconciler) isCurrent(ctx context.Context, resource *api.NodeMaintenance, byUID map[types.UID]*node) (bool, error) {
	takesNode := false
	for _, status := range resource.Status.Nodes {
		switch n := byUID[status.UID]; {
		case status.Phase == api.PhaseReleased || status.Phase == api.PhaseGone:
		case n == nil:
			live, err := r.kube.CoreV1().Nodes().Get(ctx, status.Name, metav1.GetOptions{})
			if !apierrors.IsNotFound(err) && (err != nil || live.UID == status.UID) {
				return false, err
			}
		case n.stored.Hold(resource.Name) == nil && n.unreadable == nil:
			takesNode = true
		}
	}
	if !takesNode {
		return true, nil
	}
	live, err := r.resources.Get(ctx, resource.Name, metav1.GetOptions{})
	return err == nil && live.ResourceVersion == resource.ResourceVersion, err
}

// project writes a resource's plan into a node's hold. The status that it returns is Pending until the node has stored this attempt.
func (r *reconciler) project(n *node, previous api.NodeStatus, wanted disruption.Hold) api.NodeStatus {
	pending := api.NodeStatus{Name: previous.Name, UID: previous.UID, Phase: api.PhasePending, Since: previous.Since, Displaced: previous.Displaced}
	stored := n.stored.Hold(wanted.Name)
	switch {
	case n.unreadable != nil:
		pending.Message = n.unreadable.Error()
		return pending
	case stored != nil && stored.ResourceUID != "" && stored.ResourceUID != wanted.ResourceUID:
		return pending // A deleted namesake's hold goes first.
	case stored == nil && previous.Phase == api.PhaseDrained && !n.Unschedulable:
		return previous // Record and cordon are both gone after the work was done, which is a release.
	}
	n.enrol(wanted, r.now())
	n.ordered = append(n.ordered, wanted.Name)
	if stored == nil || stored.Plan.Attempt != wanted.Plan.Attempt {
		return pending
	}
	if isReleased(stored) {
		previous.Phase, previous.Message, previous.PodsLeft, previous.Pods = api.PhaseReleased, "", nil, nil
		return previous
	}
	return statusOf(n, stored)
}

func (r *reconciler) writeStatus(ctx context.Context, resource *api.NodeMaintenance, nodes []api.NodeStatus, attempt *int32, waitingFor string) error {
	next := resource.DeepCopy()
	next.Status.Nodes, next.Status.Attempt, next.Status.ObservedGeneration = nodes, attempt, resource.Generation
	summarise(next, waitingFor, metav1.NewTime(r.now()))
	if apiequality.Semantic.DeepEqual(next.Status, resource.Status) {
		return nil
	}
	_, err := r.resources.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	if err == nil {
		r.wrote(string(resource.UID), resource.ResourceVersion)
	}
	return err
}

// summarise fills in the part of a status that follows from its nodes.
func summarise(resource *api.NodeMaintenance, waitingFor string, now metav1.Time) {
	status, plan := &resource.Status, resource.Spec.Plan
	goal := restingPhase(plan)
	if goal == api.PhaseQueued {
		goal = api.PhaseDrained
	}
	count, podsListed := map[api.Phase]int{}, 0
	var missing []string
	status.Message = waitingFor
	for i := range status.Nodes {
		n := &status.Nodes[i]
		count[n.Phase]++
		if podsListed += len(n.Pods); podsListed > statusPodLimit {
			n.Pods = nil
		}
		if n.UID == "" {
			missing = append(missing, n.Name)
		}
		if status.Message == "" && n.Message != "" && n.UID != "" {
			status.Message = n.Name + ": " + n.Message
		}
	}
	left := count[api.PhaseReleased] + count[api.PhaseGone]
	done := left + count[goal]
	status.Progress = fmt.Sprintf("%d/%d", done, len(status.Nodes))
	switch {
	case validate(&resource.Spec) != nil:
		status.Phase = api.PhaseInvalid
	case len(status.Nodes) == 0:
		status.Phase, status.Message = api.PhaseStopped, "the selector matched no node at the start; raise spec.attempt to choose again"
	case done == len(status.Nodes) && len(missing) > 0:
		status.Phase, status.Message = api.PhaseStopped, "there was no node "+text.List(missing, 5)+" at the start"
	case left == len(status.Nodes):
		status.Phase = api.PhaseReleased
	case done == len(status.Nodes):
		status.Phase = goal
	case plan.Paused:
		status.Phase = api.PhasePaused
	case count[api.PhasePending] > 0 || goal != api.PhaseDrained:
		status.Phase = api.PhasePending
	case count[api.PhaseStopped] > 0 && count[api.PhaseDraining]+count[api.PhaseWaitingForCapacity] == 0 &&
		(count[api.PhaseQueued] == 0 || plan.FailurePolicy != api.FailureContinue && count[api.PhaseStopped] >= int(plan.MaxParallel)):
		status.Phase = api.PhaseStopped
	default:
		status.Phase = api.PhaseDraining
	}
	complete := metav1.Condition{
		Type: api.ConditionComplete, Status: metav1.ConditionFalse, Reason: string(status.Phase), Message: status.Message,
		ObservedGeneration: resource.Generation, LastTransitionTime: now,
	}
	if status.Phase == goal || status.Phase == api.PhaseReleased {
		complete.Status = metav1.ConditionTrue
	}
	apimeta.SetStatusCondition(&status.Conditions, complete)
}
