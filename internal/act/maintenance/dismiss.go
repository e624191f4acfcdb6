package maintenance

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// nodeEvents are the kubelets' Events, by node. It is nil for a user who may not list them.
type nodeEvents map[string][]*snapshot.Event

func (c *Cluster) readNodeEvents(ctx context.Context) (nodeEvents, error) {
	events := nodeEvents{}
	for _, reason := range []string{"Shutdown", "Starting", "Rebooted"} {
		list, err := c.kube.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,reason=" + reason})
		switch {
		case apierrors.IsForbidden(err):
			return nil, nil //nolint:nilnil // As the type's comment says.
		case err != nil:
			return nil, fmt.Errorf("list the kubelets' Events: %w", err)
		case reason == "Shutdown" && len(list.Items) == 0:
			return events, nil
		}
		for i := range list.Items {
			if event := extract.Event(&list.Items[i]); event != nil {
				events[event.About.Name] = append(events[event.About.Name], event)
			}
		}
	}
	return events, nil
}

// dismissShutdown ends the report of a shutdown that a node's kubelet no longer announces, and reports whether there was one.
// The node is left with a dismissal wherever the Events could bring the report back.
func (e nodeEvents) dismissShutdown(n *node) bool {
	seen := disruption.ShutdownEventsOf(e[n.Name])
	if e != nil && n.dismissal != nil && !n.dismissal.Covers(seen) {
		n.dismissal = nil
	}
	snap := &snapshot.Snapshot{Nodes: []*snapshot.Node{n.Node}, Events: slices.Clone(e[n.Name])}
	snap.Seal()
	shutdown, _ := disruption.In(snap).Shutdown(n.Node)
	isForgotten := shutdown.Interrupted || n.shutdown != nil && (n.Ready().IsTrue() || !n.shutdown.Interrupted.IsZero())
	if !isForgotten || disruption.AnnouncesShutdown(n.Node) {
		return false
	}
	through := seen.Detected
	if e == nil {
		through = snapshot.Latest(shutdown.Since, n.Ready().Since)
	}
	if n.shutdown = nil; !through.IsZero() {
		n.dismissal = &disruption.Dismissal{Version: disruption.Version, NodeUID: n.UID, Through: through}
	}
	return true
}
