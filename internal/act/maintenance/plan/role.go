// Package plan decides what happens to a pod, a node, a rollout and a release. The dry run, the drain and
// podberth status all ask it. It is pure.
package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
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
	// Done are the short UIDs of the nodes that an earlier run has finished with, and that Nodes leaves out.
	Done []string
}

// IndexOf returns a node's place in the order, or -1.
func (o Order) IndexOf(n *state.Node) int {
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

// Mode is what a process is doing.
type Mode int

// The modes.
const (
	Controlling Mode = iota // the controller: every NodeMaintenance, and the shutdown guard
	Draining                // podberth drain: one order, with its user's rights
	Releasing               // podberth release: it only undoes
)

// Role says what a process may do to which node.
//
// A node's kubelet, and anyone who may patch nodes, can write its record. So a plan is never taken from there:
// the controller takes it from a NodeMaintenance or its guard, and a command from its own flags.
type Role struct {
	Mode Mode
	// Self is the claim that this process puts on a node.
	Self disruption.Claim
	// Order is a command's. That of a release has only nodes.
	Order Order
	// Resources names the NodeMaintenances that a command looks after even when they hold none of its nodes.
	Resources []string
	// HasController tells a command that a controller runs.
	HasController bool
}

// Own returns the hold of a command's own drain, or nil.
func (r Role) Own(n *state.Node) *state.Hold {
	if r.Mode != Draining {
		return nil
	}
	return n.Record.Hold(r.Order.Name)
}

// Concerns reports a node that this process looks after.
func (r Role) Concerns(n *state.Node) bool {
	switch r.Mode {
	case Draining:
		return r.Own(n) != nil || n.Stored.Hold(r.Order.Name) != nil || r.Order.IndexOf(n) >= 0
	case Releasing:
		isCommands := func(h *state.Hold) bool { return !h.IsControllers() }
		return r.Order.IndexOf(n) >= 0 && (!r.HasController || n.IsClaimedBy(r.Self) || n.Record.Any(isCommands))
	default:
		return true
	}
}

// AnswersFor reports a hold that is this process's to drain, provided that it is ordered.
func (r Role) AnswersFor(n *state.Node, hold *state.Hold) bool {
	switch {
	case r.Mode == Controlling:
		return hold.IsControllers()
	case r.Mode == Releasing || hold.Name != r.Order.Name || r.Order.IndexOf(n) < 0:
		return false
	case hold.ResourceUID != "":
		return !r.HasController
	default:
		return state.SamePlan(hold.Plan, r.Order.Plan)
	}
}

// MayDrive reports a hold under which this process may remove pods.
func (r Role) MayDrive(n *state.Node, hold *state.Hold) bool {
	return r.AnswersFor(n, hold) && n.IsOrdered(hold)
}

// MayUndo reports a released hold that is this process's to roll back.
func (r Role) MayUndo(hold *state.Hold) bool {
	if r.Mode == Controlling {
		return hold.IsReleased() && hold.IsControllers()
	}
	return hold.IsReleased() && (!r.HasController || !hold.IsControllers())
}

// IsClaimedByAnother reports a node on which another live process works.
func (r Role) IsClaimedByAnother(n *state.Node) bool {
	isBusy := func(h *state.Hold) bool {
		return h.IsControllers() && (h.IsReleased() || h.IsActive() && !h.Plan.Paused)
	}
	return n.Review.IsClaimedByCommand || r.HasController && n.Claim != nil && n.Claim.Controller &&
		n.Record.Any(isBusy)
}

// IsTakenOver reports a node that a command must stop working on, because it has another actor or another plan.
func (r Role) IsTakenOver(n *state.Node) bool {
	own := r.Own(n)
	return r.IsClaimedByAnother(n) || own != nil && own.IsActive() && !r.AnswersFor(n, own)
}

// goesFirst returns the hold that a command's drain waits for: a drain that promises no outage where its own
// does not, or a release that the controller must finish.
func (r Role) goesFirst(n *state.Node) *state.Hold {
	own := r.Own(n)
	if own == nil {
		return nil
	}
	return n.Record.Find(func(h *state.Hold) bool {
		return h.IsRunning() && h.Plan.Drain.Surge && !own.Plan.Drain.Surge || h.IsReleased() && !r.MayUndo(h)
	})
}

// HasTurn reports that it is the turn of one of this process's drains on a node.
func (r Role) HasTurn(n *state.Node) bool {
	return r.goesFirst(n) == nil && n.Record.Any(func(h *state.Hold) bool { return h.IsActive() && r.AnswersFor(n, h) })
}

// HasWork reports a node that this process must claim.
func (r Role) HasWork(n *state.Node) bool { return r.HasTurn(n) || n.Record.Any(r.MayUndo) }

// Leading returns the drain whose options apply to a node now, or nil. Of several, one that promises no outage
// goes first, and then the latest.
func (r Role) Leading(n *state.Node) *state.Hold {
	running := slices.DeleteFunc(n.Record.All(), func(h *state.Hold) bool {
		return !h.IsRunning() || !r.MayDrive(n, h)
	})
	if len(running) == 0 || !r.HasTurn(n) {
		return nil
	}
	return slices.MinFunc(running, func(a, b *state.Hold) int {
		bySurge := state.TrueFirst(a.Plan.Drain.Surge, b.Plan.Drain.Surge)
		return cmp.Or(bySurge, b.Changed.Compare(a.Changed), cmp.Compare(b.Name, a.Name))
	})
}

// ReviewCordons restores the cordons that were lifted in mid-drain, and releases the other nodes that lost theirs.
func (r Role) ReviewCordons(nodes []*state.Node, now time.Time) {
	driven := map[string]bool{r.Order.Name: r.Mode == Draining, state.GuardHold: r.Mode == Controlling ||
		r.HasController}
	for _, n := range nodes {
		for _, hold := range n.Stored.Holds {
			driven[hold.Name] = driven[hold.Name] || n.Review.IsClaimedByCommand
		}
	}
	isDriven := func(h *state.Hold) bool { return h.ResourceUID != "" || driven[h.Name] }
	for _, n := range nodes {
		// The controller leaves it to a running command to restore its own cordon.
		if r.Mode != Controlling || n.Record.Any((*state.Hold).IsControllers) || !n.Record.Any(isDriven) {
			n.ReviewCordon(isDriven, now)
		}
	}
}
