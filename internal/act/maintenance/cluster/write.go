package cluster

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/util/retry"

	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/events"
)

const (
	// catchUpLimit is how long we wait for a watch to show our own write.
	// Without the right to watch, that takes seconds.
	catchUpLimit = 10 * time.Second
	// conditionManager differs from the cordon's, whose entry in managedFields dates the cordon.
	conditionManager = "podberth-conditions"
)

// Wrote notes that we have replaced one version of an object with another.
func (v *View) Wrote(uid, before, after string) {
	if after != before {
		v.replaced.Set(uid, before, catchUpLimit)
	}
}

// IsBehind reports a version from before our own last write. Deciding from it would be wrong, or earn a conflict.
func (v *View) IsBehind(uid, version string) bool {
	noted, _ := v.replaced.Get(uid)
	replaced, _ := noted.(string)
	order, err := resourceversion.CompareResourceVersion(version, replaced)
	return err == nil && order <= 0
}

// Change edits one node's record from a fresh read. A node that is gone, or has another UID, gives a NotFound.
func (v *View) Change(ctx context.Context, name, uid string, edit func(*state.Node) error) error {
	backoff := retry.DefaultBackoff
	backoff.Steps, backoff.Factor, backoff.Jitter = 12, 1.5, 1
	return retry.RetryOnConflict(backoff, func() error {
		object, err := v.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		n := state.ReadObject(object)
		if n.UID != uid {
			return apierrors.NewNotFound(corev1.Resource("nodes"), name)
		} else if n.Unreadable != nil {
			return n.Unreadable
		} else if err := edit(n); err != nil {
			return err
		}
		return v.Commit(ctx, n)
	})
}

// Commit writes a node's next state and its conditions, pinned to the version that was read. n then holds the result.
func (v *View) Commit(ctx context.Context, n *state.Node) error {
	if n.Unreadable != nil {
		return n.Unreadable
	}
	if patch, needed := n.Patch(); needed {
		saved, err := v.patch(ctx, n, types.MergePatchType, state.Encode(patch), disruption.CordonManager)
		if err != nil {
			return Wrap(err, "write node "+n.Name)
		}
		for _, event := range n.Saved(patch, extract.Node(saved)) {
			v.Send(ctx, n, event)
		}
	}
	return Wrap(v.publish(ctx, n), "publish the conditions of node "+n.Name)
}

func (v *View) patch(
	ctx context.Context, n *state.Node, kind types.PatchType, patch, manager string, subresource ...string,
) (*corev1.Node, error) {
	options := metav1.PatchOptions{FieldManager: manager}
	saved, err := v.Kube.CoreV1().Nodes().Patch(ctx, n.Name, kind, []byte(patch), options, subresource...)
	if apierrors.IsNotFound(err) { // The watch is about to say that the node is gone.
		return nil, apierrors.NewConflict(corev1.Resource("nodes"), n.Name, err)
	} else if err == nil {
		v.Wrote(n.UID, n.ResourceVersion, saved.ResourceVersion)
	}
	return saved, err
}

// publish patches the conditions by type, so that other writers' stay as they are. A user who has only the rights of
// kubectl drain does without them.
func (v *View) publish(ctx context.Context, n *state.Node) error {
	changes, denied := n.ConditionChanges(v.Clock.Now()), v.conditionsDenied.Load()
	if len(changes) == 0 || denied != nil && v.Clock.Since(*denied) < 5*time.Second {
		return nil
	}
	patch := `{"metadata":{"resourceVersion":` + state.Encode(n.ResourceVersion) +
		`},"status":{"conditions":` + state.Encode(changes) + `}}`
	saved, err := v.patch(ctx, n, types.StrategicMergePatchType, patch, conditionManager, "status")
	switch {
	case err == nil:
		n.Node = extract.Node(saved)
	case !apierrors.IsForbidden(err):
		return err
	case v.conditionsDenied.Swap(new(v.Clock.Now())) == nil:
		logr.FromContextOrDiscard(ctx).Error(err, "Node conditions are not published")
	}
	return nil
}

// AreConditionsDenied reports that we were forbidden to write a node's conditions.
func (v *View) AreConditionsDenied() bool { return v.conditionsDenied.Load() != nil }

// IsPublished reports a node whose conditions are as up to date as we can make them.
func (v *View) IsPublished(n *state.Node) bool {
	return v.AreConditionsDenied() || len(n.ConditionChanges(v.Clock.Now())) == 0
}

// Send writes an Event about a node. Events are a courtesy, so a failure stops nothing.
func (c *Cluster) Send(ctx context.Context, n *state.Node, e state.Event) {
	log := logr.FromContextOrDiscard(ctx).WithValues("node", n.Name)
	log.Info(e.Message, "reason", e.Reason)
	writer := events.Writer{Client: c.Kube, Clock: c.Clock, Component: disruption.Podberth}
	err := writer.Write(ctx, events.Event{About: n.Ref, Warning: e.Warning, Reason: e.Reason, Message: e.Message})
	if err != nil {
		log.Error(err, "Could not record an Event")
	}
}
