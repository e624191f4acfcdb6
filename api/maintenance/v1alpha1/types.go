package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeMaintenance asks for a set of nodes to be announced, cordoned or drained.
// Deleting it releases the nodes. Whoever may write one may evict or delete any pod in the cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=pbmaint
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Stage,type=string,JSONPath=`.spec.stage`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Done,type=string,JSONPath=`.status.progress`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodeMaintenance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeMaintenanceSpec `json:"spec"`
	// +optional
	Status NodeMaintenanceStatus `json:"status,omitzero"`
}

// NodeMaintenanceList is a list of maintenances.
//
// +kubebuilder:object:root=true
type NodeMaintenanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeMaintenance `json:"items"`
}

// NodeMaintenanceSpec names the nodes and says what should happen to them.
//
// +kubebuilder:validation:XValidation:rule="has(self.nodeNames) != has(self.nodeSelector)",message="set exactly one of nodeNames and nodeSelector"
// +kubebuilder:validation:XValidation:rule="self.attempt != oldSelf.attempt || (has(self.nodeNames) ? has(oldSelf.nodeNames) && self.nodeNames == oldSelf.nodeNames : has(self.nodeSelector) && has(oldSelf.nodeSelector) && self.nodeSelector == oldSelf.nodeSelector)",message="the nodes were fixed at the start: raise attempt in the same change to choose them again"
// +kubebuilder:validation:XValidation:rule="!has(self.maxUnavailable) || (self.stage != 'Cordon' && !(has(self.cordonFirst) && self.cordonFirst))",message="cordonFirst and the stage Cordon cordon every node, which maxUnavailable forbids"
//
//nolint:lll // A marker cannot be split.
type NodeMaintenanceSpec struct {
	// NodeNames are the nodes, in the order in which they are drained.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=2000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	NodeNames []string `json:"nodeNames,omitempty"`
	// NodeSelector chooses the nodes by label, once, at the start. They are drained in the order of their names.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="an empty selector would match every node: if you mean that, require that kubernetes.io/hostname exists"
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	Plan `json:",inline"`
}

// Plan is what should happen to each node.
type Plan struct {
	// Reason is shown in the nodes' conditions and Events, and by podberth status.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Reason string `json:"reason,omitempty"`
	// Stage is how far to go: Planned only announces, Cordon stops new pods, Drain also removes the pods.
	// +optional
	// +kubebuilder:default=Drain
	Stage Stage `json:"stage,omitempty"`
	// MaxParallel is how many nodes drain at once. A drained node counts until the workloads that it displaced are Ready again.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	MaxParallel int32 `json:"maxParallel,omitempty"`
	// MaxUnavailable caps the nodes that are cordoned and not yet released. The next node waits for a release.
	// Unset, there is no cap.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MaxUnavailable int32 `json:"maxUnavailable,omitempty"`

	// Paused starts no further node and withdraws the evictions that have not happened yet. Cordons stay.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// CordonFirst cordons every node at the start, as kubectl drain does.
	// Otherwise a node is softly tainted until its turn.
	// +optional
	CordonFirst bool `json:"cordonFirst,omitempty"`
	// SettleTimeoutSeconds limits the wait for displaced workloads before the next node starts, and skips it
	// for pods that cannot be scheduled. Unset, the wait has no limit.
	// +optional
	// +kubebuilder:validation:Minimum=0
	SettleTimeoutSeconds *int32 `json:"settleTimeoutSeconds,omitempty"`
	// FailurePolicy says what follows when a node cannot be drained. Hold keeps trying, and starts no node in its place.
	// Continue gives the node up where kubectl drain would, and starts the next.
	// +optional
	// +kubebuilder:default=Hold
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`
	// Attempt starts the maintenance over when it is raised: the nodes are chosen again, released ones included.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="attempt can only be raised"
	Attempt int32 `json:"attempt"`
	// Drain holds the options of the drain.
	// +optional
	Drain DrainOptions `json:"drain,omitzero"`
}

// Stage is how far a maintenance goes.
//
// +kubebuilder:validation:Enum=Planned;Cordon;Drain
type Stage string

// The stages.
const (
	StagePlanned Stage = "Planned"
	StageCordon  Stage = "Cordon"
	StageDrain   Stage = "Drain"
)

// FailurePolicy says what follows when a node cannot be drained.
//
// +kubebuilder:validation:Enum=Hold;Continue
type FailurePolicy string

// The failure policies.
const (
	FailureHold     FailurePolicy = "Hold"
	FailureContinue FailurePolicy = "Continue"
)

// DrainOptions are the flags of podberth drain.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.surge) && self.surge && has(self.disableEviction) && self.disableEviction)",message="surge promises no outage, which disableEviction cannot keep"
type DrainOptions struct {
	// Force also removes pods that declare no controller. Nothing recreates them.
	// +optional
	Force bool `json:"force,omitempty"`
	// IgnoreDaemonSets leaves DaemonSet pods where they are. Without it, they refuse the drain.
	// +optional
	IgnoreDaemonSets bool `json:"ignoreDaemonSets,omitempty"`
	// DeleteEmptyDirData also removes pods that have an emptyDir volume, whose data is lost.
	// +optional
	DeleteEmptyDirData bool `json:"deleteEmptyDirData,omitempty"`
	// GracePeriodSeconds replaces each pod's own grace period.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
	// Timeout stops a node's drain after this long, such as 30m. The cordon stays.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="give a duration such as 90s or 30m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// PodSelector limits the drain to pods with these labels, written as for kubectl.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	PodSelector string `json:"podSelector,omitempty"`
	// DisableEviction deletes pods directly, past their budgets and responders.
	// +optional
	DisableEviction bool `json:"disableEviction,omitempty"`
	// SkipWaitForDeleteTimeoutSeconds ignores pods whose deletionTimestamp is older than this.
	// +optional
	// +kubebuilder:validation:Minimum=0
	SkipWaitForDeleteTimeoutSeconds int64 `json:"skipWaitForDeleteTimeoutSeconds,omitempty"`
	// Surge moves pods replacement-first where eviction would be an outage or never allowed, and holds those that cannot move so.
	// +optional
	Surge bool `json:"surge,omitempty"`
	// HandoverDelay is how long, under surge, a pod is out of its Services before it is evicted. Unset, it is 3s; 0s turns the handover off.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s') && duration(self) <= duration('5m')",message="give a duration from 0s to 5m"
	HandoverDelay *metav1.Duration `json:"handoverDelay,omitempty"`
	// AllowDowntime names the pods or workloads that surge need not protect, as [KIND/]NAMESPACE/NAME.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	// +kubebuilder:validation:items:MaxLength=400
	AllowDowntime []string `json:"allowDowntime,omitempty"`
	// WaitForCapacity cordons a node and evicts nothing until its pods have room and addresses elsewhere.
	// +optional
	WaitForCapacity bool `json:"waitForCapacity,omitempty"`
}

// NodeMaintenanceStatus is how far a maintenance has come.
type NodeMaintenanceStatus struct {
	// ObservedGeneration is the generation of the spec that this status reflects.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Attempt is the attempt for which the nodes were chosen.
	// +optional
	Attempt *int32 `json:"attempt,omitempty"`
	// Phase sums up the nodes.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// Progress is the nodes that have reached the stage, are released or are gone, out of all: 3/50.
	// +optional
	Progress string `json:"progress,omitempty"`
	// Message says what the maintenance is waiting for.
	// +optional
	Message string `json:"message,omitempty"`
	// Nodes are fixed by UID at the start, so that a replacement never matches.
	// +optional
	// +listType=atomic
	Nodes []NodeStatus `json:"nodes,omitempty"`
	// Conditions holds Complete, which is True once every node has reached the stage, is released or is gone.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ConditionComplete is True once every node has reached the stage, is released or is gone.
const ConditionComplete = "Complete"

// Phase is the state of one node, or of a whole maintenance.
type Phase string

// The phases.
const (
	PhasePending            Phase = "Pending" // chosen, and not yet written to
	PhasePlanned            Phase = "Planned"
	PhaseQueued             Phase = "Queued"
	PhaseCordoned           Phase = "Cordoned"
	PhaseWaitingForCapacity Phase = "WaitingForCapacity"
	PhaseDraining           Phase = "Draining"
	PhaseDrained            Phase = "Drained"
	PhaseStopped            Phase = "Stopped" // timed out or refused; still cordoned
	PhaseReleased           Phase = "Released"
	PhaseGone               Phase = "Gone"    // of a node only
	PhasePaused             Phase = "Paused"  // of a maintenance only
	PhaseInvalid            Phase = "Invalid" // of a maintenance only
)

// IsActive reports a node whose turn has come and has not ended.
func (p Phase) IsActive() bool { return p == PhaseDraining || p == PhaseWaitingForCapacity }

// NodeStatus is how far one node has come.
type NodeStatus struct {
	// Name is the node's name.
	Name string `json:"name"`
	// UID is empty for a named node that did not exist at the start.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// Phase is Pending, Planned, Queued, Cordoned, WaitingForCapacity, Draining, Drained, Stopped, Released or Gone.
	Phase Phase `json:"phase"`
	// Since is when the phase began.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Message says what the node is waiting for, or why it stopped.
	// +optional
	Message string `json:"message,omitempty"`
	// PodsLeft is how many pods must still go. It is known from the node's turn on.
	// +optional
	PodsLeft *int32 `json:"podsLeft,omitempty"`
	// Pods are the pods that must still go, and those that came back and are not chased.
	// +optional
	// +listType=atomic
	Pods []PodStatus `json:"pods,omitempty"`
	// Displaced are the workloads that lost pods here and have not been seen Ready again.
	// +optional
	// +listType=atomic
	Displaced []Displaced `json:"displaced,omitempty"`
}

// PodStatus says what holds up one pod.
type PodStatus struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Name is the pod's name.
	Name string `json:"name"`
	// State is Waiting, Evicting, Surging, Blocked, Held, Refused, Terminating or Staying.
	State PodState `json:"state"`
	// Message is the reason, with its remedy where there is one.
	// +optional
	Message string `json:"message,omitempty"`
}

// PodState is where a pod stands in a drain.
type PodState string

// The states of a pod.
const (
	PodWaiting     PodState = "Waiting"     // for its turn
	PodEvicting    PodState = "Evicting"    // asked to go
	PodSurging     PodState = "Surging"     // its replacement comes first
	PodBlocked     PodState = "Blocked"     // by a budget, a webhook or a responder
	PodHeld        PodState = "Held"        // by us, to prevent an outage
	PodRefused     PodState = "Refused"     // where kubectl drain gives up
	PodTerminating PodState = "Terminating" // on its way out
	PodStaying     PodState = "Staying"     // came back past the cordon, and is not chased
)

// Displaced is a workload that lost pods to a drain.
type Displaced struct {
	// Kind is the workload's kind.
	Kind string `json:"kind"`
	// Namespace is the workload's namespace.
	Namespace string `json:"namespace"`
	// Name is the workload's name.
	Name string `json:"name"`
	// Ready is how many of its pods were Ready before.
	Ready int32 `json:"ready"`
}
