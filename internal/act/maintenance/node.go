package maintenance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// node is a node as it was read, with the state that it should have next. save makes the one the other.
type node struct {
	*snapshot.Node
	// stored is the record as read, and record is the one to write.
	stored, record disruption.Record
	unreadable     error
	claim          *disruption.Claim
	shutdown       *disruption.ShutdownRecord
	dismissal      *disruption.Dismissal
	// events are sent once the change that they describe is saved.
	events []event
	review
}

// review is what a pass has found out about a node. It outlasts the pass's writes.
type review struct {
	// isShutdownProven means that the node's status bears out its shutdown record. Only someone who could
	// also announce a shutdown can write there.
	isShutdownProven bool
	// ordered names the holds whose plans were taken from their source. The controller believes no others.
	ordered            []string
	believesOnlyOrders bool
	// mayStart names the maintenances that have a free place for this node.
	mayStart []string
	// unacknowledged names the released holds that must stay until their NodeMaintenance knows, or it would take the node again.
	unacknowledged []string
}

// unreadableError is a record that we cannot read, and therefore never overwrite.
type unreadableError struct{ error }

func readNode(fact *snapshot.Node) *node {
	n := &node{Node: fact}
	var err error
	if n.stored, err = disruption.RecordOf(fact); err != nil {
		n.unreadable = unreadableError{err}
	}
	n.record, _ = disruption.RecordOf(fact) // A second copy, to change.
	if claim, found := disruption.ClaimOf(fact); found {
		n.claim = &claim
	}
	if shutdown, found := disruption.ShutdownRecordOf(fact); found {
		n.shutdown, n.isShutdownProven = &shutdown, fact.Conditions.Get(disruption.ConditionShuttingDown).IsTrue()
	}
	if dismissal, found := disruption.DismissalOf(fact); found {
		n.dismissal = &dismissal
	}
	return n
}

// isMarked reports a node that carries anything of ours, or is about to.
func (n *node) isMarked() bool {
	_, tainted := n.Taint(disruption.QueuedTaint)
	return tainted || len(n.record.Holds) > 0 || n.shutdown != nil || slices.ContainsFunc(n.Conditions, isOurs) ||
		n.Annotations.First(disruption.RecordAnnotation, disruption.ClaimAnnotation, disruption.ShutdownAnnotation) != ""
}

func (n *node) anyHold(test func(*disruption.Hold) bool) bool {
	return slices.ContainsFunc(pointers(n.record.Holds), test)
}

func isActive(hold *disruption.Hold) bool   { return hold.Phase.IsActive() }
func isReleased(hold *disruption.Hold) bool { return hold.Phase == api.PhaseReleased }

func setPhase(hold *disruption.Hold, phase api.Phase, now time.Time) {
	if hold.Phase == phase {
		return
	}
	hold.KeepsCordon, hold.Stopping = phase == api.PhaseQueued && hold.WantsCordon(), false
	hold.Phase, hold.Since, hold.Message, hold.PodsLeft, hold.Pods = phase, now, "", nil, nil
	if phase == api.PhasePlanned {
		hold.Surveyed = false
	}
}

// restingPhase is where a node waits under a plan, until its turn if it has one.
func restingPhase(plan api.Plan) api.Phase {
	switch plan.Stage {
	case api.StagePlanned:
		return api.PhasePlanned
	case api.StageCordon:
		return api.PhaseCordoned
	default:
		return api.PhaseQueued
	}
}

// enrol puts the node under a maintenance, or brings its hold up to date with a changed plan.
func (n *node) enrol(wanted disruption.Hold, now time.Time) {
	hold := n.record.Hold(wanted.Name)
	if hold == nil {
		wanted.Began, wanted.Changed = now, now
		setPhase(&wanted, api.PhasePlanned, now)
		n.record.Holds = append(n.record.Holds, wanted)
		hold = n.record.Hold(wanted.Name)
	}
	hold.Source, hold.ResourceUID, hold.Order, hold.Size = wanted.Source, wanted.ResourceUID, wanted.Order, wanted.Size
	hold.RunJobs = wanted.RunJobs
	isNewAttempt := hold.Plan.Attempt != wanted.Plan.Attempt
	if !sameJSON(hold.Plan, wanted.Plan) {
		isOver := hold.Phase == api.PhaseStopped || isNewAttempt && (hold.Phase == api.PhaseDrained || isReleased(hold))
		if isOver || !sameOptions(hold.Plan.Drain, wanted.Plan.Drain) {
			hold.Surveyed, hold.Returned = false, nil
		}
		if isOver {
			setPhase(hold, restingPhase(wanted.Plan), now)
		}
		hold.Plan, hold.Changed, hold.Stopping = wanted.Plan, now, false
	}
	// An active hold has requests to withdraw first, and a paused plan takes no new step.
	isDrainOver := hold.Plan.Stage == api.StageDrain && (hold.Phase == api.PhaseDrained || hold.Phase == api.PhaseStopped)
	if !isActive(hold) && !isReleased(hold) && !isDrainOver && (!hold.Plan.Paused || hold.Phase != api.PhasePlanned) {
		setPhase(hold, restingPhase(hold.Plan), now)
	}
}

// sameOptions compares what two drains would do to pods, however long each would take over it.
func sameOptions(a, b api.DrainOptions) bool {
	a.Timeout, b.Timeout = nil, nil
	return sameJSON(a, b)
}

func sameJSON[T any](a, b T) bool { return encode(a) == encode(b) }

func encode[T any](value T) string {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // Only our own plain structs come here.
	return string(encoded)
}

// reviewCordon acts on a cordon that someone has lifted: in the middle of a drain it is amnesia, and otherwise a release.
func (n *node) reviewCordon(isDriven func(*disruption.Hold) bool, now time.Time) {
	held := slices.DeleteFunc(pointers(n.stored.Holds), func(h *disruption.Hold) bool { return !h.WantsCordon() })
	if len(held) == 0 && !n.stored.Cordoned || !disruption.WasUncordoned(n.Node, &n.stored) {
		return
	}
	n.record.Cordoned = false
	if i := slices.IndexFunc(held, func(h *disruption.Hold) bool { return h.IsUnfinished() && isDriven(h) }); i >= 0 {
		if !n.Unschedulable {
			n.warn(cordonRestored, "The node lost its cordon in the middle of maintenance %s, so it was cordoned again. To end the maintenance: %s",
				held[i].Name, releaseCommand(n, held[i]))
		}
		return
	}
	for _, hold := range held {
		if current := n.record.Hold(hold.Name); current != nil {
			setPhase(current, api.PhaseReleased, now)
		}
	}
}

type nodePatch struct {
	Metadata struct {
		UID             string             `json:"uid"`
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool           `json:"unschedulable,omitempty"`
		Taints        *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec,omitzero"`
}

// patch returns the one write that stores the record together with the cordon and the taint that follow from it.
func (n *node) patch() (patch nodePatch, needed bool) {
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.Annotations = n.UID, n.ResourceVersion, map[string]*string{}
	wantsCordon := n.anyHold((*disruption.Hold).WantsCordon)
	switch {
	case wantsCordon && !n.Unschedulable:
		if n.anyHold(func(h *disruption.Hold) bool { return h.WantsCordon() && n.believes(h) }) {
			patch.Spec.Unschedulable, n.record.Cordoned = new(true), true
		}
	case wantsCordon && n.CordonedBy == disruption.CordonManager:
		n.record.Cordoned = true
	case !wantsCordon && n.record.Cordoned && !n.anyHold(isReleased):
		// A released hold keeps the cordon until its surges are rolled back.
		if n.record.Cordoned = false; n.Unschedulable {
			patch.Spec.Unschedulable = new(false)
		}
	}
	if !wantsCordon || n.record.Cordoned {
		n.record.AnothersCordon = time.Time{}
	} else if tainted := disruption.CordonTaintedAt(n.Node); !tainted.IsZero() {
		n.record.AnothersCordon = tainted
	}
	_, tainted := n.Taint(disruption.QueuedTaint)
	wantsTaint := !wantsCordon && n.anyHold(func(h *disruption.Hold) bool { return h.Phase == api.PhaseQueued && (tainted || n.believes(h)) })
	if tainted != wantsTaint {
		taints := slices.DeleteFunc(append([]corev1.Taint{}, n.Taints...), func(t corev1.Taint) bool { return t.Key == disruption.QueuedTaint })
		if wantsTaint {
			taints = append(taints, corev1.Taint{Key: disruption.QueuedTaint, Effect: corev1.TaintEffectPreferNoSchedule})
		}
		patch.Spec.Taints = &taints
	}
	annotate := func(key string, isWanted bool, value string) {
		if current, found := n.Annotations[key]; isWanted && current != value {
			patch.Metadata.Annotations[key] = &value
		} else if !isWanted && found {
			patch.Metadata.Annotations[key] = nil
		}
	}
	annotate(disruption.RecordAnnotation, len(n.record.Holds) > 0, encode(n.record))
	annotate(disruption.ClaimAnnotation, n.claim != nil, encode(n.claim))
	annotate(disruption.ShutdownAnnotation, n.shutdown != nil, encode(n.shutdown))
	annotate(disruption.DismissalAnnotation, n.dismissal != nil, encode(n.dismissal))
	return patch, len(patch.Metadata.Annotations) > 0 || patch.Spec.Unschedulable != nil || patch.Spec.Taints != nil
}

// save writes the node's next state, pinned to the version that was read, and reads the result into n.
func (c *Cluster) save(ctx context.Context, n *node) error {
	if n.unreadable != nil {
		return n.unreadable
	}
	patch, needed := n.patch()
	if !needed {
		return nil
	}
	options := metav1.PatchOptions{FieldManager: disruption.CordonManager}
	saved, err := c.kube.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, []byte(encode(patch)), options)
	if err != nil {
		return fmt.Errorf("write node %s: %w", n.Name, err)
	}
	if patch.Spec.Unschedulable == nil { // The hold that had lost its cordon was not believed.
		n.events = slices.DeleteFunc(n.events, func(e event) bool { return e.reason == cordonRestored })
	}
	n.describeChanges()
	c.send(ctx, n)
	next := readNode(extract.Node(saved))
	next.review = n.review
	*n = *next
	return nil
}
