package state

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

// Patch is a merge patch of a Node, pinned to the version that was read.
type Patch struct {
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

// Patch returns the one write that stores the record together with the cordon and the taint that follow from it.
func (n *Node) Patch() (patch Patch, needed bool) {
	patch.Metadata.UID, patch.Metadata.ResourceVersion = n.UID, n.ResourceVersion
	patch.Spec.Unschedulable, patch.Spec.Taints = n.nextCordon(), n.nextTaints()
	changes := map[string]*string{}
	annotate := func(key string, isWanted bool, value string) {
		if current, found := n.Annotations[key]; isWanted && current != value {
			changes[key] = &value
		} else if !isWanted && found {
			changes[key] = nil
		}
	}
	annotate(disruption.RecordAnnotation, len(n.Record.Holds) > 0, Encode(n.Record))
	annotate(disruption.ClaimAnnotation, n.Claim != nil, Encode(n.Claim))
	annotate(disruption.ShutdownAnnotation, n.Shutdown != nil, Encode(n.Shutdown))
	annotate(disruption.DismissalAnnotation, n.Dismissal != nil, Encode(n.Dismissal))
	if n.LiftedTaint != nil {
		annotate(disruption.NoAddresses, true, Encode(n.LiftedTaint))
		patch.Spec.Taints = new(disruption.WithoutAddressTaint(ptr.Deref(patch.Spec.Taints, n.Taints)))
	}
	patch.Metadata.Annotations = changes
	return patch, len(changes) > 0 || patch.Spec.Unschedulable != nil || patch.Spec.Taints != nil
}

// nextCordon returns the new value of spec.unschedulable, or nil, and notes in the record whose the cordon is.
func (n *Node) nextCordon() (unschedulable *bool) {
	record := &n.Record
	wantsCordon := record.Any((*Hold).WantsCordon)
	switch {
	case wantsCordon && !n.Unschedulable:
		if record.Any(func(h *Hold) bool { return h.WantsCordon() && n.trusts(h) }) {
			unschedulable, record.Cordoned = new(true), true
		}
	case wantsCordon && n.CordonedBy == disruption.CordonManager:
		record.Cordoned = true
	case !wantsCordon && record.Cordoned && !record.Any((*Hold).IsReleased):
		// A released hold keeps the cordon until its surges are rolled back.
		record.Cordoned = false
		if n.Unschedulable {
			unschedulable = new(false)
		}
	}
	if !wantsCordon || record.Cordoned {
		record.ForeignCordonTime = time.Time{}
	} else if tainted := disruption.CordonTaintedAt(n.Node); !tainted.IsZero() {
		record.ForeignCordonTime = tainted
	}
	return unschedulable
}

// nextTaints returns all of the node's taints, or nil if ours is as it should be.
func (n *Node) nextTaints() *[]corev1.Taint {
	_, isTainted := n.Taint(disruption.QueuedTaint)
	isQueued := func(h *Hold) bool { return h.Phase == api.PhaseQueued && (isTainted || n.trusts(h)) }
	wantsTaint := !n.Record.Any((*Hold).WantsCordon) && n.Record.Any(isQueued)
	if isTainted == wantsTaint {
		return nil
	}
	taints := append([]corev1.Taint{}, n.Taints...)
	taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool { return t.Key == disruption.QueuedTaint })
	if wantsTaint {
		taints = append(taints, corev1.Taint{Key: disruption.QueuedTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	return &taints
}

// Saved takes the server's answer to a patch, and returns the Events that describe the change.
func (n *Node) Saved(patch Patch, saved *snapshot.Node) []Event {
	if patch.Spec.Unschedulable == nil { // The hold that had lost its cordon was not trusted.
		n.Events = slices.DeleteFunc(n.Events, func(e Event) bool { return e.Reason == cordonRestored })
	}
	n.describeChanges()
	events, review := n.Events, n.Review
	*n = *Read(saved)
	n.Review = review
	return events
}
