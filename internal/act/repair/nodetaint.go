package repair

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// testPods is how many test pods must hold an IP address at once.
const testPods = 3

// rewrite stores a node's taint and its annotation in one write, unless either has changed since the pass read them.
// A nil record removes the annotation.
func (n *Nodes) rewrite(
	ctx context.Context, seen *snapshot.Node, isTainted bool, record *disruption.AddressTaint,
) (written *snapshot.Node, err error) {
	nodes := n.kube.CoreV1().Nodes()
	err = onLatest(ctx, nodes.Get, seen.Ref, func(object *corev1.Node) error {
		if disruption.HasAddressTaint(extract.Node(object)) != disruption.HasAddressTaint(seen) ||
			object.Annotations[disruption.NoAddresses] != seen.Annotations[disruption.NoAddresses] {
			return errNotNeeded
		}
		taints := disruption.WithoutAddressTaint(object.Spec.Taints)
		if isTainted {
			taints = append(taints, corev1.Taint{Key: disruption.NoAddresses, Effect: corev1.TaintEffectNoSchedule})
		}
		var patch state.Patch
		patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Spec.Taints = seen.UID, object.ResourceVersion,
			&taints
		patch.Metadata.Annotations = map[string]*string{disruption.NoAddresses: nil}
		if record != nil {
			patch.Metadata.Annotations[disruption.NoAddresses] = new(state.Encode(record))
		}
		saved, err := nodes.Patch(ctx, seen.Name, types.MergePatchType, []byte(state.Encode(patch)),
			metav1.PatchOptions{FieldManager: n.component})
		if err == nil {
			written = extract.Node(saved)
			n.written[seen.UID] = written
		}
		return err
	})
	return written, err
}

func (n *Nodes) taint(ctx context.Context, node *snapshot.Node, cause *finding.Finding) (*snapshot.Node, error) {
	kept, wasTainted := disruption.AddressTaintOf(node)
	record := disruption.AddressTaint{
		Version: disruption.Version, NodeUID: node.UID, Since: state.Seconds(n.clock.Now()),
		Code: cause.Code, Subject: cause.Subject, Summary: text.Shorten(cause.Summary, 300),
	}
	if wasTainted {
		record.Repeats = kept.Repeats + 1
	}
	written, err := n.rewrite(ctx, node, true, &record)
	if err == nil {
		n.say(ctx, node, true, "NodeTainted",
			fmt.Sprintf("Tainted with %s because of %s on %s. %s To remove the taint: %s",
				disruption.NoAddresses, cause.Code, cause.Subject, cause.Summary,
				text.Command("podberth release %s", node.Name)))
	}
	return written, err
}

func (n *Nodes) lift(ctx context.Context, node *snapshot.Node) error {
	kept, _ := disruption.AddressTaintOf(node)
	kept.Lifted = state.Seconds(n.clock.Now())
	_, err := n.rewrite(ctx, node, false, &kept)
	if err == nil {
		n.say(ctx, node, false, "NodeUntainted", fmt.Sprintf(
			"Removed the taint %s, because %d test pods got IP addresses at once.", disruption.NoAddresses, testPods))
	}
	return err
}

// tidy keeps the annotation of a node without the taint true. It takes kubectl taint for a release.
func (n *Nodes) tidy(ctx context.Context, node *snapshot.Node) (err error) {
	switch kept, found := disruption.AddressTaintOf(node); {
	case found && kept.Lifted.IsZero():
		kept.Lifted, kept.Released = state.Seconds(n.clock.Now()), true
		_, err = n.rewrite(ctx, node, false, &kept)
	case found && n.clock.Since(kept.Lifted) > forgetTaintAfter:
		_, err = n.rewrite(ctx, node, false, nil)
	}
	return err
}

// say writes an Event about a node. The outcome is logged too, and the repair stands without its Event.
func (n *Nodes) say(ctx context.Context, node *snapshot.Node, isWarning bool, reason, message string) {
	writer := events.Writer{Client: n.kube, Clock: n.clock, Component: n.component}
	_ = writer.Write(ctx, events.Event{About: node.Ref, Warning: isWarning, Reason: reason, Message: message})
}

// nodeTest is the series of tests of one tainted node. They run beside the passes, since each takes up to a minute.
type nodeTest struct {
	// result is nil unless a test is running, or has ended since the last pass.
	result   chan error
	next     time.Time
	failures int
	failure  string
}

// advance reports that a test has passed, and otherwise starts the next when it is due.
func (t *nodeTest) advance(ctx context.Context, n *Nodes, snap *snapshot.Snapshot, node *snapshot.Node) (passed bool) {
	now := n.clock.Now()
	select {
	case err := <-t.result:
		if t.result = nil; err == nil {
			return true
		}
		t.next, t.failures = now.Add(backOff(n.options.After, min(t.failures, 2))), t.failures+1
		if t.failures == 1 {
			n.say(ctx, node, true, "NodeTestFailed", "The taint stays, because "+err.Error())
		}
		t.failure = err.Error()
	default:
	}
	// A node that flaps keeps its taint for longer each time.
	kept, _ := disruption.AddressTaintOf(node)
	held := min(kept.Since.Sub(now), 0) + backOff(n.options.After, kept.Repeats)
	if t.result == nil && held <= 0 && !now.Before(t.next) && node.Ready().IsTrue() {
		result := make(chan error, 1)
		t.result = result
		go func() { result <- n.options.Test(context.WithoutCancel(ctx), snap, node, testPods) }()
	}
	return false
}
