package disruption

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// What podberth keeps on a Node. Each annotation holds JSON with a version.
const (
	RecordAnnotation   = "podberth.dev/maintenance"
	ClaimAnnotation    = "podberth.dev/claim"
	ShutdownAnnotation = "podberth.dev/shutdown"
	// DismissalAnnotation outlasts a release only while Events remain that would report the shutdown again.
	DismissalAnnotation = "podberth.dev/shutdown-dismissed"
	// QueuedTaint, with effect PreferNoSchedule, steers pods away from a node that waits for its turn.
	QueuedTaint = "podberth.dev/maintenance-queued"
	// CordonManager is the field manager of our cordons.
	CordonManager = "podberth-maintenance"
	// Version is that of the annotations.
	Version = 1
)

// Record is every maintenance that a node is under.
type Record struct {
	Version int `json:"version"`
	// NodeUID keeps a record from applying to a node that was restored or copied from this one.
	NodeUID string `json:"nodeUID"`
	// Cordoned means that the cordon is ours, so that the last release lifts it.
	Cordoned bool `json:"cordoned,omitempty"`
	// ForeignCordonTime dates a cordon that is not ours, to tell it from one that is set after a kubectl uncordon.
	ForeignCordonTime time.Time `json:"anothersCordon,omitzero"`
	Holds             []Hold    `json:"holds"`
}

// Source says what began a maintenance.
type Source string

// The sources.
const (
	FromCommand  Source = "drain"    // podberth drain, without --name
	FromDeclared Source = "declared" // a NodeMaintenance that someone applied, or podberth drain --name
	FromFirstAid Source = "fix"
	FromGuard    Source = "shutdown-guard"
)

// Hold is one maintenance's part in a node.
type Hold struct {
	Name   string `json:"name"`
	Source Source `json:"source"`
	// ResourceUID is that of the NodeMaintenance. Without one, the holds of this name are the whole maintenance.
	ResourceUID string `json:"resourceUID,omitempty"`
	// Order is the node's place in the queue, and Size the number of nodes.
	Order int      `json:"order"`
	Size  int      `json:"size"`
	Plan  api.Plan `json:"plan"`
	// RunJobs is the command's --run-jobs, kept only to print the command again.
	RunJobs bool `json:"runJobs,omitempty"`
	// Began is when the node joined the maintenance, and Changed when the plan last changed.
	Began   time.Time `json:"began"`
	Changed time.Time `json:"changed"`

	// Phase is Released while the release is under way; then the hold is removed.
	Phase api.Phase `json:"phase"`
	Since time.Time `json:"since"`
	// KeepsCordon keeps a node cordoned when it is queued again, or queued after the stage Cordon.
	KeepsCordon bool `json:"keepsCordon,omitempty"`
	// Awaited is renewed by a command that waits for the node's turn, and so has no claim. It locks nothing.
	Awaited time.Time `json:"awaited,omitzero"`
	// Turn is when the node's turn came.
	Turn    time.Time `json:"turn,omitzero"`
	Message string    `json:"message,omitempty"`
	// Stopping means that the drain has given up, for the reason in Message, and is withdrawing its requests.
	Stopping bool `json:"stopping,omitempty"`
	// PodsLeft and Pods are what the node's actor last saw, for whoever follows it. Pods lists the most stuck.
	PodsLeft *int32          `json:"podsLeft,omitempty"`
	Pods     []api.PodStatus `json:"pods,omitempty"`

	// Surveyed means that the drain has passed kubectl's refusals and taken on the pods that were there.
	Surveyed bool `json:"surveyed,omitempty"`
	// Taken are the short UIDs of the pods that the drain has taken on. Any other pod landed later.
	Taken []string `json:"taken,omitempty"`
	// Returned are the short UIDs of the controllers whose pods landed later.
	Returned  []string        `json:"returned,omitempty"`
	Displaced []api.Displaced `json:"displaced,omitempty"`
	// Done are the short UIDs of the nodes that a drain under maxUnavailable has emptied. It is kept on a node that is
	// released late, so that the same command does not take the released ones again.
	Done []string `json:"done,omitempty"`
	// Then is how far the command of drain --then has come. The command itself is never stored.
	Then *ThenProgress `json:"then,omitempty"`
}

// ThenProgress is the state of the user's command for one drained node.
type ThenProgress struct {
	// Claim keeps a second podberth from running its command for the same node.
	Claim Claim `json:"claim"`
	// BootID is the node's before the command.
	BootID string `json:"bootID"`
	// Succeeded means that only the wait for the node is left.
	Succeeded bool `json:"succeeded,omitempty"`
}

// WantsCordon reports a hold under which the node is cordoned.
func (h *Hold) WantsCordon() bool {
	switch h.Phase {
	case api.PhaseCordoned, api.PhaseWaitingForCapacity, api.PhaseDraining, api.PhaseDrained, api.PhaseStopped:
		return true
	case api.PhaseQueued:
		return h.Plan.CordonFirst || h.KeepsCordon
	default:
		return false
	}
}

// IsControllers reports a hold of a NodeMaintenance or of the shutdown guard. A controller drains for no other.
func (h *Hold) IsControllers() bool { return h.ResourceUID != "" || h.Name == string(FromGuard) }

// IsUnfinished reports a hold that has a drain ahead of it or under way.
func (h *Hold) IsUnfinished() bool { return h.Phase == api.PhaseQueued || h.Phase.IsActive() }

// IsResumable reports a hold that the same podberth drain would carry on with.
func (h *Hold) IsResumable() bool { return h.IsUnfinished() || h.Phase == api.PhaseStopped }

// IsActive reports a hold whose turn has come and has not ended.
func (h *Hold) IsActive() bool { return h.Phase.IsActive() }

// IsRunning reports an active hold under which pods are to go now.
func (h *Hold) IsRunning() bool {
	return h.IsActive() && !h.Stopping && !h.Plan.Paused && h.Plan.Stage == api.StageDrain
}

// IsInThen reports that a live podberth drain is running its --then command for the node, or waiting for the node.
func (h *Hold) IsInThen(now time.Time) bool { return h.Then != nil && h.Then.Claim.IsLive(now) }

// IsReleased reports a hold that has ended, and stays only until its work is undone.
func (h *Hold) IsReleased() bool { return h.Phase == api.PhaseReleased }

// HasTaken reports that the drain has taken on the pod with this UID.
func (h *Hold) HasTaken(uid string) bool { return slices.Contains(h.Taken, ShortUID(uid)) }

// ShortUID keeps a node's record small. Eight hex digits tell apart the hundred pods of one node.
func ShortUID(uid string) string { return uid[:min(len(uid), 8)] }

// Hold returns the hold of a maintenance, or nil.
func (r *Record) Hold(name string) *Hold { return r.Find(func(h *Hold) bool { return h.Name == name }) }

// All returns the holds, to read or to change in place.
func (r *Record) All() []*Hold {
	holds := make([]*Hold, len(r.Holds))
	for i := range r.Holds {
		holds[i] = &r.Holds[i]
	}
	return holds
}

// Find returns the first hold that passes a test, or nil.
func (r *Record) Find(test func(*Hold) bool) *Hold {
	for i := range r.Holds {
		if test(&r.Holds[i]) {
			return &r.Holds[i]
		}
	}
	return nil
}

// Any reports whether a hold passes a test.
func (r *Record) Any(test func(*Hold) bool) bool { return r.Find(test) != nil }

// HasTaken reports that one of the node's drains has taken on the pod with this UID.
func (r *Record) HasTaken(uid string) bool {
	return r.Any(func(h *Hold) bool { return h.HasTaken(uid) })
}

// Remove deletes the holds that pass a test.
func (r *Record) Remove(test func(*Hold) bool) {
	r.Holds = slices.DeleteFunc(r.Holds, func(h Hold) bool { return test(&h) })
}

// RecordOf returns a node's record, which is empty where there is none.
func RecordOf(node *snapshot.Node) (Record, error) {
	var record Record
	if err := decode(node, RecordAnnotation, &record); err != nil || record.NodeUID != node.UID {
		return Record{Version: Version, NodeUID: node.UID}, err
	}
	record.Version = Version
	// A second hold of one name would escape every check that finds a hold by its name.
	seen := map[string]bool{}
	record.Remove(func(hold *Hold) bool {
		isRepeated := seen[hold.Name]
		seen[hold.Name] = true
		return isRepeated
	})
	return record, nil
}

// ClaimLifetime is how long a command's claim lasts without being renewed.
const ClaimLifetime = 15 * time.Second

// Claim names the one actor that works on a node.
type Claim struct {
	Version int `json:"version"`
	// Holder is unique to a command, and the same for every controller.
	Holder string `json:"holder"`
	// Controller marks a claim that is never rewritten: it lasts as long as the controller renews its Lease.
	Controller bool      `json:"controller,omitempty"`
	Host       string    `json:"host,omitempty"`
	PID        int       `json:"pid,omitempty"`
	Renewed    time.Time `json:"renewed"`
}

// ClaimOf returns a node's claim. One that cannot be read is none.
func ClaimOf(node *snapshot.Node) (Claim, bool) {
	var claim Claim
	err := decode(node, ClaimAnnotation, &claim)
	return claim, err == nil && claim.Holder != ""
}

// IsLive reports a command's claim that has not run out, or a controller's, whose Lease a snapshot does not hold.
func (c Claim) IsLive(now time.Time) bool { return c.Controller || now.Sub(c.Renewed) < ClaimLifetime }

// decode leaves the target as it is where the annotation is absent.
func decode[T any](node *snapshot.Node, annotation string, target *T) error {
	value, found := node.Annotations[annotation]
	if !found {
		return nil
	}
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal([]byte(value), &header)
	if err == nil && header.Version > Version {
		return fmt.Errorf("annotation %s of node %s has version %d, from a newer podberth: upgrade podberth",
			annotation, node.Name, header.Version)
	}
	if err == nil {
		err = json.Unmarshal([]byte(value), target)
	}
	if err != nil {
		return fmt.Errorf("annotation %s of node %s cannot be read (%w): remove it with: %s",
			annotation, node.Name, err, text.Command("kubectl annotate node %s %s", node.Name, annotation+"-"))
	}
	return nil
}
