// Package shutdown remembers graceful shutdowns for kubelets that may forget them. It learns of one only from a
// node's status, since many can write an Event about a node, or an annotation on it.
package shutdown

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Mode is what the controller does about a kubelet that forgets a shutdown.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	Report Mode = "report"
	Resume Mode = "resume"
)

// Options configure the guard.
type Options struct {
	Mode Mode
	// Hold is how long a resumed drain keeps its node, and MaxNodes how many it keeps at once.
	Hold     time.Duration
	MaxNodes int
}

const (
	// cancellationGrace is how long a node that is Ready again may take to send its cancellation.
	cancellationGrace = 3 * time.Second
	leaseLifetime     = 40 * time.Second
)

// Guard keeps each node's shutdown record, and its own hold on the nodes whose shutdown it resumes.
type Guard struct {
	Options
	view      *cluster.View
	events    *cluster.Watch[*snapshot.Event]
	heartbeat func(ctx context.Context, node string) (time.Time, error)
	// announced is the boot that each recorded node was seen to shut down, by UID.
	announced map[string]string
	// readySince is when a recorded node was first seen Ready again, by UID.
	readySince map[string]time.Time
	// resuming holds the nodes that the last review gave a place, by UID. Their write may still be under way.
	resuming map[string]bool
}

// NewGuard returns a guard that has seen nothing yet.
func NewGuard(view *cluster.View, options Options) *Guard {
	g := &Guard{Options: options, view: view, announced: map[string]string{}, readySince: map[string]time.Time{}}
	g.heartbeat = cluster.Cached(view.Clock, 2*time.Second, g.readHeartbeat)
	return g
}

// Review updates the nodes' next state, which their steps save.
func (g *Guard) Review(ctx context.Context, nodes []*state.Node) (err error) {
	if g.Mode != Off && g.events == nil {
		source, fields := g.view.Watching.Kube.CoreV1().Events(""), "involvedObject.kind=Node,reason=Shutdown"
		if g.events, err = cluster.Follow(ctx, g.view, source, fields, &corev1.Event{}, extract.Event); err != nil {
			return cluster.Wrap(err, "watch the kubelets' shutdown Events")
		}
	}
	events := disruption.ShutdownEventsByNode(g.events.All())
	for _, n := range nodes {
		if g.Mode == Off {
			n.Shutdown = nil
		} else {
			err = errors.Join(err, g.observe(ctx, n, events[n.Name]))
		}
	}
	g.givePlaces(nodes)
	return err
}

func (g *Guard) observe(ctx context.Context, n *state.Node, events disruption.ShutdownEvents) (err error) {
	if !n.Ready().IsTrue() || n.Shutdown == nil {
		delete(g.readySince, n.UID)
	}
	if n.Dismissal != nil && !n.Dismissal.Covers(events) {
		n.Dismissal = nil
	}
	switch record, stage := n.Shutdown, disruption.JudgeShutdown(n.Node, n.Shutdown, events).Stage; {
	case stage == disruption.ShutdownAnnounced:
		g.begin(n)
	case record == nil:
	case stage == disruption.ShutdownRebooted:
		n.Shutdown = nil
		n.Note("ShutdownCompleted", "The node has booted again, so its shutdown is over.")
	case stage == disruption.ShutdownCancelled:
		n.Shutdown = nil
		n.Note("ShutdownCancelled", "The kubelet reported that its shutdown was cancelled.")
	case stage == disruption.ShutdownReady && record.Interrupted.IsZero():
		err = g.suspectInterruption(ctx, n)
	}
	if n.Shutdown == nil {
		delete(g.announced, n.UID)
	} else if boot, seen := g.announced[n.UID]; seen {
		n.Review.IsShutdownProven = boot == n.BootID
	}
	return err
}

// begin records a shutdown that a node announces, unless that is the one on record.
func (g *Guard) begin(n *state.Node) {
	g.announced[n.UID] = n.BootID
	since, old := cmp.Or(disruption.AnnouncedAt(n.Node), state.Seconds(g.view.Clock.Now())), n.Shutdown
	if old == nil || !old.Interrupted.IsZero() || old.BootID != n.BootID && since.After(old.Since) {
		n.Shutdown = &disruption.ShutdownRecord{
			Version: disruption.Version, NodeUID: n.UID, BootID: n.BootID, Since: since, Confirmed: true,
		}
		n.Note("ShutdownDetected", "The kubelet began a graceful shutdown of boot %s.", n.BootID)
	}
}

// suspectInterruption is for a node that is Ready on the boot that began to shut down. Only a kubelet that is alive
// can have forgotten.
func (g *Guard) suspectInterruption(ctx context.Context, n *state.Node) error {
	now := g.view.Clock.Now()
	g.readySince[n.UID] = cmp.Or(g.readySince[n.UID], now)
	if now.Sub(g.readySince[n.UID]) < cancellationGrace {
		return nil
	}
	alive, err := g.heartbeat(ctx, n.Name)
	if err == nil && (alive.IsZero() || now.Sub(alive) < leaseLifetime) {
		n.Shutdown.Interrupted = state.Seconds(now)
		n.Warn("ShutdownInterrupted", "The node began to shut down at %s, but is Ready again with no reboot and no "+
			"cancellation. The kubelet has forgotten the shutdown, and accepts pods. Drain the node. "+
			"If it should stay up, run: %s",
			n.Shutdown.Since.Format(time.RFC3339), text.Command("podberth release %s", n.Name))
	}
	return err
}

// readHeartbeat returns zero for a node without a Lease.
func (g *Guard) readHeartbeat(ctx context.Context, name string) (time.Time, error) {
	renewed, err := g.view.LeaseRenewal(ctx, name)
	if cluster.IsUnavailable(err) {
		return time.Time{}, nil
	}
	return renewed, cluster.Wrap(err, "read the Lease of node "+name)
}

// Plan is that of the guard's drains.
func (g *Guard) Plan() api.Plan {
	return api.Plan{
		Reason: "the kubelet forgot a graceful shutdown", Stage: api.StageDrain, CordonFirst: true,
		FailurePolicy: api.FailureContinue, MaxParallel: int32(min(g.MaxNodes, 1000)),
		Drain: api.DrainOptions{IgnoreDaemonSets: true, DeleteEmptyDirData: true},
	}
}

// givePlaces holds at most MaxNodes. A hold ends with its shutdown or its time, since an interruption is never certain.
func (g *Guard) givePlaces(nodes []*state.Node) {
	now, resuming := g.view.Clock.Now(), map[string]bool{}
	resume := func(n *state.Node) bool {
		if g.Mode != Resume || n.Shutdown == nil || !n.Review.IsShutdownProven || len(resuming) >= g.MaxNodes {
			return false
		}
		n.Shutdown.Resumed, resuming[n.UID] = cmp.Or(n.Shutdown.Resumed, state.Seconds(now)), true
		// This also puts the guard's own plan back into a hold that someone has changed.
		n.Enrol(state.Hold{Name: state.GuardHold, Source: disruption.FromGuard, Size: 1, Plan: g.Plan()}, now)
		n.Review.Ordered = append(n.Review.Ordered, state.GuardHold)
		return true
	}
	var due []*state.Node
	for _, n := range nodes {
		switch hold := n.Record.Hold(state.GuardHold); {
		case hold == nil:
			s := n.Shutdown
			isInterrupted := s != nil && !s.Interrupted.IsZero() && n.Ready().IsTrue()
			if isInterrupted && s.Resumed.IsZero() && now.Sub(s.Interrupted) < g.Hold {
				due = append(due, n)
			}
		case hold.ResourceUID != "" || hold.IsReleased():
		case now.Sub(hold.Began) >= g.Hold:
			n.Warn("ShutdownGuardExpired", "The node has not shut down within %s, so the shutdown guard releases it.",
				g.Hold)
			state.SetPhase(hold, api.PhaseReleased, now)
		case !resume(n):
			state.SetPhase(hold, api.PhaseReleased, now)
		}
	}
	slices.SortStableFunc(due, func(a, b *state.Node) int {
		return state.TrueFirst(g.resuming[a.UID], g.resuming[b.UID])
	})
	for _, n := range due {
		resume(n)
	}
	g.resuming = resuming
}
