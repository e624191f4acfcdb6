// Package status is podberth status: which nodes are out of service, by whom, and what holds them up.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/act/eviction"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// unwatched is what no watch reports.
type unwatched struct {
	controller store.Controller
	// requestors are those of NVIDIA's maintenance-operator, by node, which marks a node with nothing but a cordon.
	requestors map[string]string
}

// reading is one look at the cluster.
type reading struct {
	*cluster.View
	unwatched
	result.Status
	nodes []*state.Node
	snap  *snapshot.Snapshot
	facts *disruption.Cluster
	// hasReplicas means that snap holds the other replicas of the pods that a drain under --surge will evict.
	hasReplicas bool
	checks      *cluster.Checks
	// commands holds the resume commands. The nodes of one maintenance share one, unless their records differ.
	commands map[string]string
	// asks are the requests that the webhook has filed.
	asks []eviction.Asked
}

// Watch shows the status of the named nodes, or of all, and again at each change until show returns false or ctx ends.
// The connection's flags end each printed command.
func Watch(
	ctx context.Context, c *cluster.Cluster, names []string, connection string, show func(*result.Status) (bool, error),
) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	view, readRest := c.NewView(), cluster.Cached(c.Clock, 5*time.Second, readUnwatched)
	if err := view.Open(ctx); err != nil {
		return err
	}
	source := c.Watching.Kube.CoreV1().Events(metav1.NamespaceAll)
	events, err := cluster.Follow(ctx, view, source, "involvedObject.kind=Node", &corev1.Event{}, extract.Event)
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("watch the nodes' Events: %w", err)
	}
	var requests *eviction.Client
	checks := c.NewChecks()
	for first := true; first || view.Await(ctx); first = false {
		r := &reading{View: view, checks: checks, commands: map[string]string{}}
		r.APIVersion, r.Kind, r.ObservedAt = finding.APIVersion, "MaintenanceStatus", state.Seconds(c.Clock.Now())
		r.Connection = connection
		if events == nil {
			r.Notes = append(r.Notes, "You lack permission to list Events, so a node shutdown may not be shown.")
		}
		r.unwatched, err = readRest(ctx, c)
		if api := r.controller.API; api == store.CRD || api == store.Native {
			requests = r.readAsks(ctx, requests)
		}
		if err = cmp.Or(r.read(ctx, names, events.All()), err); err != nil && first {
			return err
		} else if err != nil {
			r.Notes = append(r.Notes, "This may be out of date: "+err.Error())
		}
		r.Aim(connection)
		if more, err := show(&r.Status); !more || err != nil {
			return err
		}
		c.Sleep(ctx, cluster.Tick)
	}
	return nil
}

// readAsks reads the webhook's requests through a watch, which it starts unless it is given one, and returns.
func (r *reading) readAsks(ctx context.Context, requests *eviction.Client) *eviction.Client {
	if requests == nil || requests.API() != r.controller.API {
		var err error
		// Without these, the forecast still says what holds each pod.
		if requests, err = eviction.ConnectTo(ctx, r.Config, r.controller.API, ""); err != nil {
			return nil
		}
	}
	r.asks = requests.Asks()
	return requests
}

func readUnwatched(ctx context.Context, c *cluster.Cluster) (found unwatched, err error) {
	if found.controller, err = c.Controller(ctx); err != nil {
		return unwatched{}, err
	}
	kind := schema.GroupVersionResource{
		Group: "maintenance.nvidia.com", Version: "v1alpha1", Resource: "nodemaintenances",
	}
	// Without this list, the cordon still shows.
	requests, _ := cluster.List[*unstructured.Unstructured](ctx, c.Dynamic.Resource(kind).List, metav1.ListOptions{})
	found.requestors = map[string]string{}
	for _, request := range requests {
		node, _, _ := unstructured.NestedString(request.Object, "spec", "nodeName")
		found.requestors[node], _, _ = unstructured.NestedString(request.Object, "spec", "requestorID")
	}
	return found, nil
}

// read fills in what can be read, even if it returns an error.
func (r *reading) read(ctx context.Context, names []string, events []*snapshot.Event) error {
	events = slices.DeleteFunc(events, func(event *snapshot.Event) bool { return event == nil })
	r.snap = &snapshot.Snapshot{ObservedAt: r.ObservedAt, Nodes: r.NodeFacts(), Events: events}
	r.snap.Seal()
	var listed []*snapshot.Node
	leftovers := 0
	r.facts = disruption.In(r.snap)
	for _, fact := range r.snap.Nodes {
		n := state.Read(fact)
		r.nodes = append(r.nodes, n)
		switch {
		case len(names) > 0 && !slices.Contains(names, n.Name):
		case len(r.facts.Activities(fact)) > 0 || disruption.HasAddressTaint(fact):
			listed = append(listed, fact)
		case n.IsMarked():
			leftovers++
		}
	}
	err := r.describeAll(ctx, listed)
	if r.controller.API == store.InProcess && err == nil {
		r.noteUnattended(leftovers)
	}
	return err
}

func (r *reading) describeAll(ctx context.Context, nodes []*snapshot.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	pods, errs := make([][]*plan.Pod, len(nodes)), make([]error, len(nodes))
	podsErr := cluster.Each(nodes, func(i int, n *snapshot.Node) error {
		pods[i], errs[i] = r.PodsOn(ctx, n.Name)
		return errs[i]
	})
	if apierrors.IsForbidden(podsErr) {
		podsErr, r.Notes = nil, append(r.Notes,
			"You lack permission to list pods in all namespaces, so the number of pods left is unknown.")
	}
	var maySurge []*plan.Pod
	for i, n := range nodes {
		if hold := r.ownDrain(n); hold != nil && hold.Plan.Drain.Surge {
			maySurge = append(maySurge, pods[i]...)
		}
	}
	around, err := r.Snapshot(ctx, plan.Namespaces(maySurge))
	r.snap.Budgets, r.snap.Pods, r.hasReplicas = around.Budgets, around.Pods, err == nil
	for _, p := range slices.Concat(pods...) {
		r.snap.Add(p.Pod)
	}
	r.snap.Seal()
	r.facts = disruption.In(r.snap)
	for i, n := range nodes {
		r.Nodes = append(r.Nodes, r.describe(ctx, n, pods[i], errs[i] == nil))
	}
	hasPodsLeft := func(n result.NodeStatus) bool { return n.PodsLeft != nil && *n.PodsLeft > 0 }
	if r.BudgetsDenied.Load() && slices.ContainsFunc(r.Nodes, hasPodsLeft) {
		r.Notes = append(r.Notes,
			"You lack permission to list PodDisruptionBudgets, so a PDB that blocks a pod may not be shown.")
	}
	return cmp.Or(err, podsErr)
}

// noteUnattended says what waits for a person, where no controller runs.
func (r *reading) noteUnattended(leftovers int) {
	if leftovers > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf(
			"%s in service still %s the node conditions of a maintenance that has ended. To remove them: "+
				"podberth release --leftovers%s",
			text.Count(leftovers, "node"), text.Agree(leftovers, "has", "have"), r.Connection))
	}
	var waiting []string
	for _, resource := range r.Resources.All() {
		if resource.Status.ObservedGeneration < resource.Generation || resource.Status.Phase == api.PhasePending {
			waiting = append(waiting, resource.Name)
		}
	}
	if slices.Sort(waiting); len(waiting) > 0 {
		r.Notes = append(r.Notes, "No controller is running, so nothing acts on NodeMaintenance "+
			text.List(waiting, 5)+".")
	}
}
