package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

type statusReader struct {
	*view
	names  []string
	events *feed[*snapshot.Event]
	// elsewhere holds what no feed reports.
	elsewhere *memo[struct{}, elsewhere]
}

type elsewhere struct {
	hasController bool
	// requestors are those of NVIDIA's maintenance-operator, by node, which marks a node with nothing but a cordon.
	requestors map[string]string
}

// WatchStatus shows the status of the named nodes, or of all, and again at each change until show returns false or ctx ends.
func (c *Cluster) WatchStatus(ctx context.Context, names []string, show func(*Status) (bool, error)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &statusReader{view: newView(c), names: names, elsewhere: newMemo(c.clock, 5*time.Second, c.readElsewhere)}
	err := s.open(ctx)
	if err != nil {
		return err
	}
	s.events, err = follow(ctx, s.view, c.kubeWatch.CoreV1().Events(metav1.NamespaceAll), "involvedObject.kind=Node", &corev1.Event{}, extract.Event)
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("follow the nodes' Events: %w", err)
	}
	for first := true; ctx.Err() == nil; first = false {
		status, err := s.read(ctx)
		if err != nil && first {
			return err
		}
		if err != nil {
			status.Notes = append(status.Notes, "This may be out of date: "+err.Error())
		}
		if more, err := show(status); !more || err != nil {
			return err
		}
		s.closeIdle()
		s.sleep(ctx, tick)
	}
	return nil
}

func (c *Cluster) readElsewhere(ctx context.Context, _ struct{}) (elsewhere, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	controller, err := store.Discover(ctx, c.config, metav1.NamespaceAll)
	if err != nil {
		return elsewhere{}, err
	}
	found := elsewhere{hasController: controller.API != store.InProcess, requestors: map[string]string{}}
	client, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return found, fmt.Errorf("connect to the cluster: %w", err)
	}
	list, err := client.Resource(schema.GroupVersionResource{Group: "maintenance.nvidia.com", Version: "v1alpha1", Resource: "nodemaintenances"}).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		node, _, _ := unstructured.NestedString(list.Items[i].Object, "spec", "nodeName")
		found.requestors[node], _, _ = unstructured.NestedString(list.Items[i].Object, "spec", "requestorID")
	}
	return found, nil // Without that list, the cordon still shows.
}

// read always returns a status, with what could be read.
func (s *statusReader) read(ctx context.Context) (*Status, error) {
	status := &Status{APIVersion: finding.APIVersion, Kind: "MaintenanceStatus", ObservedAt: s.now()}
	other, trouble := s.elsewhere.get(ctx, struct{}{})
	snap := &snapshot.Snapshot{ObservedAt: s.now(), Nodes: s.nodes.all()}
	if s.events != nil {
		snap.Events = slices.DeleteFunc(s.events.all(), func(event *snapshot.Event) bool { return event == nil })
	} else {
		status.Notes = append(status.Notes, "You may not list Events, so a shutdown may be missing.")
	}
	snap.Seal()
	var listed []*snapshot.Node
	counted, stale := map[string]bool{}, 0
	facts := disruption.In(snap)
	for _, n := range snap.Nodes {
		switch {
		case len(s.names) > 0 && !slices.Contains(s.names, n.Name):
		case len(facts.Activities(n)) > 0:
			listed = append(listed, n)
		case readNode(n).isMarked():
			stale++
		}
	}
	podsOn, errs := make([][]*pod, len(listed)), make([]error, len(listed))
	sideBySide(listed, func(i int, n *snapshot.Node) { podsOn[i], errs[i] = s.podsOnNode(ctx, n.Name) })
	for i, n := range listed {
		pods, err := podsOn[i], errs[i]
		if apierrors.IsForbidden(err) {
			status.Notes = append(status.Notes, "You may not list pods in all namespaces, so the pods left are unknown.")
			break
		}
		counted[n.Name], trouble = err == nil, cmp.Or(trouble, err)
		for _, p := range pods {
			snap.Add(p.Pod)
		}
	}
	if len(listed) > 0 {
		var err error
		if snap.Budgets, err = s.allBudgets(ctx); err != nil {
			trouble = err
		} else if s.budgetsDenied.Load() {
			status.Notes = append(status.Notes, "You may not list PodDisruptionBudgets, so what blocks a pod may be missing.")
		}
	}
	snap.Seal()
	facts = disruption.In(snap)
	commands := map[string]string{}
	resume := func(hold *disruption.Hold) string {
		// The nodes of one maintenance share a command, unless their records differ.
		key := hold.Name + " " + hold.ResourceUID + " " + encode(hold.Plan)
		if _, known := commands[key]; !known {
			commands[key] = resumeCommand(hold, snap.Nodes, s.readResources())
		}
		return commands[key]
	}
	for _, n := range listed {
		status.Nodes = append(status.Nodes, describeNode(snap, facts, n, counted[n.Name], other, resume))
	}
	status.Notes = append(status.Notes, s.notes(stale, other.hasController || trouble != nil)...)
	return status, trouble
}

func (s *statusReader) notes(stale int, hasController bool) []string {
	if hasController {
		return nil
	}
	var notes []string
	if stale > 0 {
		notes = append(notes, fmt.Sprintf("%s in service still %s the conditions of an ended maintenance; podberth release --leftovers removes them.",
			text.Count(stale, "node"), text.Agree(stale, "carries", "carry")))
	}
	var waiting []string
	for _, resource := range s.readResources() {
		if resource.Status.ObservedGeneration < resource.Generation || resource.Status.Phase == api.PhasePending {
			waiting = append(waiting, resource.Name)
		}
	}
	if slices.Sort(waiting); len(waiting) > 0 {
		notes = append(notes, "No controller is running, so nothing acts on NodeMaintenance "+text.List(waiting, 5)+".")
	}
	return notes
}

func describeNode(snap *snapshot.Snapshot, facts *disruption.Cluster, n *snapshot.Node, isCounted bool, other elsewhere, resume func(*disruption.Hold) string) NodeStatus {
	status := NodeStatus{Name: n.Name, Cordoned: n.Unschedulable}
	activities := facts.Activities(n)
	var driven *disruption.Hold
	for _, found := range activities {
		activity := Activity{Actor: found.Actor, State: found.State, Marker: found.Marker}
		if !found.Since.IsZero() {
			activity.Since = &found.Since
		}
		if requestor, asked := other.requestors[n.Name]; asked && found.Hold == nil && found.State == disruption.Cordoned {
			activity.Actor, activity.Marker = "NVIDIA maintenance-operator", "cordon, requested by "+requestor
		}
		if hold := found.Hold; hold != nil {
			activity.Maintenance, activity.Reason, activity.Message = hold.Name, hold.Plan.Reason, hold.Message
			activity.Interrupted = hold.IsUnfinished() && (!other.hasController || !hold.IsControllers()) && !facts.IsDrivenByCommand(hold)
			if isResumable(hold) {
				activity.Resume = resume(hold)
			}
			if driven == nil && hold.PodsLeft != nil {
				driven = hold
			}
		}
		status.Activities = append(status.Activities, activity)
	}
	gravest := status.Activities[0]
	status.State, status.Actor, status.Since = gravest.State, gravest.Actor, gravest.Since
	var reported []api.PodStatus
	if driven != nil {
		reported = driven.Pods
	}
	if isCounted {
		status.PodsLeft, status.Blockers = podsLeft(snap, facts, n, reported)
	} else {
		status.Blockers = slices.DeleteFunc(slices.Clone(reported), func(p api.PodStatus) bool { return p.Message == "" })
	}
	return status
}

// podsLeft prefers what a drain of ours has reported about a pod, since only it knows of holds and responders.
func podsLeft(snap *snapshot.Snapshot, facts *disruption.Cluster, n *snapshot.Node, reported []api.PodStatus) (*int32, []api.PodStatus) {
	var left int32
	var blockers []api.PodStatus
	for _, p := range snap.PodsOn(n.Name) {
		if disruption.MustLeave(p) {
			left++
		}
		i := slices.IndexFunc(reported, func(known api.PodStatus) bool { return known.Namespace == p.Namespace && known.Name == p.Name })
		if i >= 0 && reported[i].Message != "" {
			blockers = append(blockers, reported[i])
		} else if state, why := obstacle(facts, p, snap.ObservedAt); why != "" && disruption.MustLeave(p) {
			blockers = append(blockers, api.PodStatus{Namespace: p.Namespace, Name: p.Name, State: state, Message: why})
		}
	}
	return &left, blockers
}

// obstacle is what the objects alone say about a pod, whoever is draining its node.
func obstacle(facts *disruption.Cluster, p *snapshot.Pod, now time.Time) (api.PodState, string) {
	verdict := facts.Eviction(p)
	switch {
	case p.IsDeleting() && now.Sub(p.Deleted) > stuckTermination:
		return api.PodBlocked, "it is still terminating, past its grace period"
	case disruption.SurgedFrom(p) != "" && !p.IsDeleting():
		return api.PodSurging, "it serves until its replacement is Ready"
	case !verdict.Allowed():
		return api.PodBlocked, explain(verdict, "")
	case facts.DoNotDisrupt(p) != "":
		return api.PodHeld, "it carries " + facts.DoNotDisrupt(p) + ", which some drainers honour"
	default:
		return "", ""
	}
}
