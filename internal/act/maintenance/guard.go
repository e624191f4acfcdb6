package maintenance

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// GuardMode is what the controller does about a kubelet that forgets a shutdown.
type GuardMode string

// The modes.
const (
	GuardOff    GuardMode = "off"
	GuardReport GuardMode = "report"
	GuardResume GuardMode = "resume"
)

// GuardOptions configure the shutdown guard.
type GuardOptions struct {
	Mode GuardMode
	// Hold is how long a resumed drain keeps its node, and MaxNodes how many it keeps at once.
	Hold     time.Duration
	MaxNodes int
}

const (
	guardHold = "shutdown-guard"
	// cancellationGrace is how long a node that is Ready again may take to send its cancellation.
	cancellationGrace = 3 * time.Second
	leaseLifetime     = 40 * time.Second
)

// guard remembers graceful shutdowns for kubelets that may not. It learns of one only from a node's status,
// since many can write an Event about a node, or an annotation on it.
type guard struct {
	*view
	GuardOptions
	events *feed[*snapshot.Event]
	// announced is the boot that each recorded node was seen to shut down, by UID.
	announced map[string]string
	// readySince is when a recorded node was first seen Ready again, by UID.
	readySince map[string]time.Time
	heartbeats *memo[string, time.Time]
}

func newGuard(v *view, options GuardOptions) *guard {
	g := &guard{view: v, GuardOptions: options, announced: map[string]string{}, readySince: map[string]time.Time{}}
	g.heartbeats = newMemo(v.clock, 2*time.Second, g.heartbeat)
	return g
}

// review updates each node's shutdown record and the guard's hold on it. The pass saves them.
func (g *guard) review(ctx context.Context, nodes []*node) error {
	eventsOf := map[string][]*snapshot.Event{}
	if g.Mode != GuardOff {
		if g.events == nil {
			var err error
			source := g.kubeWatch.CoreV1().Events(metav1.NamespaceAll)
			if g.events, err = follow(ctx, g.view, source, "involvedObject.kind=Node,reason=Shutdown", &corev1.Event{}, extract.Event); err != nil {
				return fmt.Errorf("follow the kubelets' shutdown Events: %w", err)
			}
		}
		for _, event := range g.events.all() {
			if event != nil {
				eventsOf[event.About.Name] = append(eventsOf[event.About.Name], event)
			}
		}
	}
	held := 0
	var errs []error
	for _, n := range nodes {
		if g.Mode == GuardOff {
			n.shutdown = nil
		} else {
			errs = append(errs, g.observe(ctx, n, disruption.ShutdownEventsOf(eventsOf[n.Name])))
		}
		if hold := n.record.Hold(guardHold); hold != nil && hold.ResourceUID == "" {
			g.reviewHold(n, hold, held < g.MaxNodes)
			if n.isOrdered(hold) {
				held++
			}
		}
	}
	for _, n := range nodes {
		isDue := n.hasAmnesia() && n.Ready().IsTrue() && n.shutdown.Resumed.IsZero() && g.clock.Since(n.shutdown.Interrupted) < g.Hold
		if isDue && g.Mode == GuardResume && held < g.MaxNodes && n.record.Hold(guardHold) == nil {
			held++
			g.resume(n)
		}
	}
	return errors.Join(errs...)
}

func (g *guard) observe(ctx context.Context, n *node, events disruption.ShutdownEvents) error {
	ready, announces := n.Ready(), disruption.AnnouncesShutdown(n.Node)
	announced := snapshot.Latest(ready.Heartbeat, ready.Since)
	if announced.IsZero() {
		announced = g.now()
	}
	begin := func() {
		n.shutdown = &disruption.ShutdownRecord{Version: disruption.Version, NodeUID: n.UID, BootID: n.BootID, Since: announced, Confirmed: true}
		n.note("ShutdownDetected", "The kubelet began a graceful shutdown of boot %s.", n.BootID)
	}
	end := func(reason, message string) {
		n.shutdown = nil
		n.note(reason, "%s", message)
	}
	if !ready.IsTrue() || n.shutdown == nil {
		delete(g.readySince, n.UID)
	}
	if n.dismissal != nil && !n.dismissal.Covers(events) {
		n.dismissal = nil
	}
	var err error
	switch record := n.shutdown; {
	case record == nil:
		if announces && !events.Cancelled.After(announced) {
			begin()
		}
	case announces && (!record.Interrupted.IsZero() || record.BootID != n.BootID && announced.After(record.Since)):
		begin()
	case record.BootID != n.BootID && !announces:
		end("ShutdownCompleted", "The node has booted again, so its shutdown is over.")
	case !events.Cancelled.Before(events.Detected) && (events.Cancelled.After(record.Since) || events.Cancelled.Equal(record.Since) && !announces):
		if !announces || events.Cancelled.After(announced) {
			end("ShutdownCancelled", "The kubelet reported that its shutdown was cancelled.")
		}
	case ready.IsTrue() && record.Interrupted.IsZero():
		err = g.suspectAmnesia(ctx, n)
	}
	if n.shutdown == nil {
		delete(g.announced, n.UID)
	} else if announces {
		g.announced[n.UID] = n.BootID
	}
	if boot, seen := g.announced[n.UID]; seen {
		n.isShutdownProven = boot == n.BootID
	}
	return err
}

// hasAmnesia reports an interrupted shutdown that rests on more than an annotation.
func (n *node) hasAmnesia() bool {
	return n.shutdown != nil && n.isShutdownProven && !n.shutdown.Interrupted.IsZero()
}

// suspectAmnesia judges a node that is Ready on the boot that began to shut down. Only a kubelet that is alive can have forgotten.
func (g *guard) suspectAmnesia(ctx context.Context, n *node) error {
	if _, seen := g.readySince[n.UID]; !seen {
		g.readySince[n.UID] = g.clock.Now()
	}
	if g.clock.Since(g.readySince[n.UID]) < cancellationGrace {
		return nil
	}
	alive, err := g.heartbeats.get(ctx, n.Name)
	if err != nil {
		return err
	}
	if alive.IsZero() || g.clock.Since(alive) < leaseLifetime {
		n.shutdown.Interrupted = g.now()
		n.warn("ShutdownInterrupted", "The kubelet is Ready again on the boot that began to shut down at %s, and reported no cancellation: "+
			"it has forgotten the shutdown, and accepts pods. Drain the node, or if it is to stay up: %s",
			n.shutdown.Since.Format(time.RFC3339), text.Command("podberth release %s", n.Name))
	}
	return nil
}

// heartbeat is zero for a node without a Lease.
func (g *guard) heartbeat(ctx context.Context, name string) (time.Time, error) {
	lease, err := g.kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
	switch {
	case isUnavailable(err) || err == nil && lease.Spec.RenewTime == nil:
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, fmt.Errorf("read the Lease of node %s: %w", name, err)
	}
	return lease.Spec.RenewTime.Time, nil
}

func (g *guard) plan() api.Plan {
	return api.Plan{
		Reason: "the kubelet forgot a graceful shutdown", Stage: api.StageDrain, CordonFirst: true, FailurePolicy: api.FailureContinue,
		MaxParallel: int32(min(g.MaxNodes, 1000)), //nolint:gosec // Bounded here.
		Drain:       api.DrainOptions{IgnoreDaemonSets: true, DeleteEmptyDirData: true},
	}
}

// resume gives a node the guard's hold, or puts the guard's own plan back into it.
func (g *guard) resume(n *node) {
	if n.shutdown.Resumed.IsZero() {
		n.shutdown.Resumed = g.now()
	}
	n.enrol(disruption.Hold{Name: guardHold, Source: disruption.FromGuard, Size: 1, Plan: g.plan()}, g.now())
	n.ordered = append(n.ordered, guardHold)
}

// reviewHold ends a resumed drain with its shutdown or its time, since amnesia is only ever probable.
func (g *guard) reviewHold(n *node, hold *disruption.Hold, hasPlace bool) {
	isExpired := g.clock.Since(hold.Began) >= g.Hold
	if isReleased(hold) {
		return
	}
	if n.shutdown != nil && n.isShutdownProven && !isExpired && g.Mode == GuardResume && hasPlace {
		g.resume(n)
		return
	}
	if isExpired {
		n.warn("ShutdownGuardExpired", "The node has not shut down within %s, so the shutdown guard lets it go.", g.Hold)
	}
	setPhase(hold, api.PhaseReleased, g.now())
}
