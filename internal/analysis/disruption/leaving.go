package disruption

import (
	"slices"

	"github.com/podberth/podberth/internal/snapshot"
)

// IsDown reports a node whose pods cannot be believed to be Ready.
func IsDown(node *snapshot.Node) bool { return node.Ready().Type != "" && !node.Ready().IsTrue() }

// IsLeaving reports a node whose pods are about to go, so that no other replica may go on the strength of them.
func (c *Cluster) IsLeaving(node *snapshot.Node) bool {
	isShuttingDown := func(a Activity) bool { return a.State == ShuttingDown || a.State == ShutdownInterrupted }
	return node.IsDeleting() || c.IsBeingEmptied(node) || slices.ContainsFunc(c.Activities(node), isShuttingDown)
}
