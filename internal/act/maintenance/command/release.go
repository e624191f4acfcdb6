package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// ReleaseOptions are the flags of podberth release.
type ReleaseOptions struct {
	plan.Release
	DryRun  bool
	Timeout time.Duration
}

// Release ends maintenances, and waits until the nodes are as they were. It does the work unless another process does.
func Release(
	ctx context.Context, c *cluster.Cluster, nodes []*corev1.Node, o ReleaseOptions,
) (_ *result.Release, err error) {
	outcome := &result.Release{APIVersion: finding.APIVersion, Kind: "Release", DryRun: o.DryRun}
	if o.Maintenance == "" {
		o.Events, err = readShutdownEvents(ctx, c)
	}
	if err == nil && !o.Leftovers && !state.IsReserved(o.Maintenance) {
		o.Resources, outcome.MayMissMaintenance, err = c.ListMaintenances(ctx)
	}
	if err != nil {
		return nil, err
	}
	nodes = o.Nodes(nodes, c.Clock.Now())
	outcome.Nodes = make([]result.ReleasedNode, len(nodes))
	l := newLoop(c, plan.Releasing, plan.Order{Nodes: nodes}, nil)
	for _, object := range o.Order(nodes) {
		released := &outcome.Nodes[slices.Index(nodes, object)]
		released.Name = object.Name
		mark := func(n *state.Node) error { o.Mark(n, released, c.Clock.Now()); return n.Unreadable }
		if o.DryRun {
			err = mark(state.ReadObject(object))
		} else {
			err = l.Change(ctx, object.Name, string(object.UID), mark)
		}
		if cluster.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("release node %s: %w", object.Name, err)
		}
		// A release that was killed after its last node leaves only the resource of the node's unnamed drain.
		l.Role.Resources = append(append(l.Role.Resources, released.Ended...), plan.NameFor([]string{object.Name}, ""))
	}
	if o.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, o.Timeout)
		defer cancel()
	}
	if !o.DryRun {
		if isOver, err := l.awaitRelease(ctx, outcome); !isOver {
			return outcome, err
		}
	}
	return outcome, releaseStrays(ctx, c, nodes, o, outcome)
}

func readShutdownEvents(ctx context.Context, c *cluster.Cluster) (map[string]disruption.ShutdownEvents, error) {
	var events []*snapshot.Event
	for _, reason := range []string{"Shutdown", "Starting", "Rebooted"} {
		options := metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,reason=" + reason}
		found, err := cluster.List[*corev1.Event](ctx, c.Kube.CoreV1().Events(metav1.NamespaceDefault).List, options)
		if apierrors.IsForbidden(err) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("list the kubelets' Events: %w", err)
		}
		for _, event := range found {
			events = append(events, extract.Event(event))
		}
		if len(events) == 0 {
			break // Without a shutdown, the other Events mean nothing.
		}
	}
	return disruption.ShutdownEventsByNode(events), nil
}

// awaitRelease returns false and no error if the timeout ends the wait. The outcome then says what is left.
func (l *loop) awaitRelease(ctx context.Context, outcome *result.Release) (bool, error) {
	err := l.run(ctx, 0, func(ctx context.Context) (bool, error) {
		err := l.Review(ctx)
		return l.lookAtRelease(outcome) && err == nil, err
	}, func() {})
	isWaiting := slices.ContainsFunc(outcome.Nodes, func(n result.ReleasedNode) bool { return n.Waiting != "" })
	if errors.Is(err, context.DeadlineExceeded) && isWaiting {
		return false, nil
	} else if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w\nThe release is recorded on the nodes, but is not finished. "+
			"Ask someone with that permission to run the same command", err)
	}
	return err == nil, err
}

// lookAtRelease reports whether nothing is left of the ended maintenances.
func (l *loop) lookAtRelease(outcome *result.Release) bool {
	nodes, done := l.Nodes(), !l.AreResourcesBehind()
	byUID := plan.ByUID(nodes)
	for i, object := range l.Role.Order.Nodes {
		n, shown := byUID[object.UID], &outcome.Nodes[i]
		if n == nil {
			shown.Waiting = ""
			continue
		}
		shown.Cordoned, shown.Waiting = n.Unschedulable, ""
		if hold := n.Stored.Find((*state.Hold).IsReleased); hold != nil {
			shown.Waiting = cmp.Or(hold.Message, "maintenance "+hold.Name+" is not undone yet")
		} else if !l.IsPublished(n) {
			shown.Waiting = "its conditions are not up to date"
		}
		if err := l.FailureOf(n); err != nil && shown.Waiting != "" {
			shown.Waiting += "; the last attempt failed: " + err.Error()
		}
		done = done && shown.Waiting == "" && l.IsSettled(n)
		isBack := func(h *state.Hold) bool { return !h.IsReleased() && slices.Contains(shown.Ended, h.Name) }
		if hold := n.Stored.Find(isBack); hold != nil && !l.IsBehind(n.UID, n.ResourceVersion) {
			shown.Waiting = "someone has started maintenance " + hold.Name + " again"
		}
	}
	return done && !slices.ContainsFunc(l.Resources.All(), func(m *api.NodeMaintenance) bool {
		isHolding := slices.ContainsFunc(nodes, func(n *state.Node) bool { return n.Stored.Hold(m.Name) != nil })
		isEnding := state.IsSpent(m)
		if m.DeletionTimestamp != nil {
			isEnding = slices.Contains(m.Finalizers, state.Finalizer)
		}
		return slices.Contains(l.Role.Resources, m.Name) && !isHolding && isEnding
	})
}
