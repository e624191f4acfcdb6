package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// Evictor is who carries out a drain's eviction requests.
type Evictor int

// The evictors.
const (
	InProcess            Evictor = iota // the command itself, which has only the built-in responders
	PodberthController                  // podberth controller
	KubernetesController                // Kubernetes' own, which knows no handover and no grace period of ours
	OtherTool                           // a drainer that is not podberth, and asks no responder
)

// Drain is all that the decision about one node rests on.
type Drain struct {
	// Hold has the drain's options and its progress. That of a dry run is new.
	Hold    *state.Hold
	Pods    Sorted
	Evictor Evictor
	Now     time.Time
	// Snapshot is sealed, and holds the node, its pods and their budgets. Under --surge it also holds the other nodes
	// and replicas. IsPartial says that it may not, and that its Coverage tells.
	Snapshot  *snapshot.Snapshot
	Facts     *disruption.Cluster
	IsPartial bool
	// Draining names the nodes whose turn has come, this one included.
	Draining map[string]bool
	// RunsJobs means that the Evictor may create migration Jobs. It changes only the forecast.
	RunsJobs bool

	// The rest is by pod UID. SurgeChecks has an entry for each of the SurgeCandidates.
	SurgeChecks map[string]SurgeCheck
	// Filed holds the pods that we have filed a request for, and whether it asks for a surge.
	Filed map[string]bool
	// GivenUp holds the pods whose eviction the server has refused for good.
	GivenUp map[string]bool
}

// NodeAction is what a drain does with a node now.
type NodeAction int

// The actions on a node.
const (
	FinishNode  NodeAction = iota // no pod must go
	RefuseNode                    // kubectl drain would evict nothing, so nothing is evicted
	WaitForRoom                   // --wait-for-capacity
	EvictPods
)

// PodAction is how a pod is asked to go.
type PodAction int

// The actions on a pod.
const (
	LeavePod     PodAction = iota // it is not asked, and any request for it is withdrawn
	AwaitPod                      // it is going, and any request for it stays
	ShortenGrace                  // it is going, and is asked again with a shorter grace period
	FileRequest                   // the eviction engine takes it from here
	RemovePod                     // one eviction or deletion, of a kind that a request cannot express
)

// Decision is what a drain does with one pod.
type Decision struct {
	Pod    *Pod
	Action PodAction
	// IsDeferred puts the action off, for the reason in WaitsFor if there is one to give.
	IsDeferred bool
	WaitsFor   string
	// Surge and Keep go into the request.
	Surge bool
	Keep  protocol.Keep
	// State and Message are the forecast. Once the pod has been asked to go, the answer replaces them.
	State   api.PodState
	Message string

	// The rest is the reasoning, from which the checks before a drain word their problems.
	Refusal  *Refusal
	Exposure Exposure
	Stall    Stall
	// ResponderObstacle says why the pod's own responders will hold it.
	ResponderObstacle string
}

// Decide says what a drain does with a node, and with each pod that must leave it.
func (d Drain) Decide() (NodeAction, []Decision) {
	action := EvictPods
	switch {
	case len(d.Pods.Leaving) == 0:
		return FinishNode, nil
	case !d.Hold.Surveyed && len(d.Pods.Refused) > 0:
		action = RefuseNode
	case d.Hold.Phase == api.PhaseWaitingForCapacity:
		action = WaitForRoom
	}
	// kubectl evicts the rest when it gives up on a pod, so such a pod holds up no critical one.
	hasOrdinary := slices.ContainsFunc(d.Pods.Leaving, func(p *Pod) bool {
		return !disruption.IsCritical(p.Pod) && d.Pods.Refused[p] == nil && !d.GivenUp[p.UID]
	})
	decisions := make([]Decision, len(d.Pods.Leaving))
	for i, p := range d.Pods.Leaving {
		decision := d.decidePod(p)
		_, isFiled := d.Filed[p.UID]
		switch {
		case decision.Refusal != nil:
		case action != EvictPods:
			decision.IsDeferred = true
		case hasOrdinary && disruption.IsCritical(p.Pod) && !p.IsDeleting() && !isFiled:
			decision.IsDeferred, decision.WaitsFor = true, "it is a critical pod, so it is evicted after the other pods"
		}
		decisions[i] = decision
	}
	return action, decisions
}

func (d Drain) decidePod(p *Pod) Decision {
	decision := Decision{Pod: p, Stall: d.stallOf(p), Refusal: d.Pods.Refused[p]}
	// Where two watches hold the pod, the snapshot has the later version.
	switch fact := d.Snapshot.Pod(p.Key); {
	case decision.Refusal != nil:
		decision.State, decision.Message = api.PodRefused, decision.Refusal.String()
	case fact.UID != p.UID || fact.IsDeleting():
		d.await(&decision)
	default:
		decision.Exposure = d.expose(p)
		if d.Hold.Plan.Drain.Surge {
			d.protect(&decision)
		}
		decision.ResponderObstacle = d.responderObstacle(p, decision.Surge)
		if decision.State == "" {
			decision.Action = d.actionOn(p, decision.Surge)
			decision.State, decision.Message = d.forecast(decision)
		}
	}
	return decision
}

func (d Drain) await(decision *Decision) {
	p, grace := decision.Pod, d.Hold.Plan.Drain.GracePeriodSeconds
	decision.Action, decision.State = AwaitPod, api.PodTerminating
	if grace != nil && p.IsDeleting() && p.DeletionGrace > *grace {
		decision.Action = ShortenGrace
	}
	if !d.isOverdue(p) || decision.Stall == NoStall {
		return
	}
	decision.State = api.PodBlocked
	if finalizers := p.Object.Finalizers; len(finalizers) > 0 {
		decision.Message = "it is past its grace period, and finalizer " + finalizers[0] + " blocks its deletion"
		return
	}
	decision.Message = "it is past its grace period, and its kubelet has not confirmed that it stopped"
	if d.Evictor != OtherTool {
		decision.Message += " (--skip-wait-for-delete-timeout ignores it)"
	}
}

func (d Drain) actionOn(p *Pod, surges bool) PodAction {
	options := d.Hold.Plan.Drain
	_, isRecorded := p.Annotations[record.Key]
	switch {
	case options.DisableEviction || p.IsTerminal():
		return RemovePod
	case surges || protocol.NamesResponders(p.Object):
		return FileRequest
	case protocol.Refusal(p.Object, false) != "":
		return RemovePod // The protocol refuses some pods that kubectl evicts, such as those of a PodGroup.
	case d.Evictor == KubernetesController && options.GracePeriodSeconds != nil && !isRecorded:
		return RemovePod
	}
	return FileRequest
}

// JobNotAllowed is the ResponderObstacle of a pod with a migration Job, where Jobs may not run.
const JobNotAllowed = "a migration Job must run first, and this command is not allowed to create it"

func (d Drain) responderObstacle(p *Pod, surges bool) string {
	responders, invalid := protocol.Responders(p.Object)
	asksNobody := d.Evictor == OtherTool || d.Hold.Plan.Drain.DisableEviction || p.IsTerminal()
	if asksNobody || len(responders) == 0 && invalid == nil && !surges {
		return ""
	}
	refusal := protocol.Refusal(p.Object, d.Evictor == InProcess)
	if d.Evictor == KubernetesController {
		refusal = protocol.RefusalUnderKubernetes(p.Object, surges)
	}
	if refusal == "" && protocol.Includes(responders, lifecycleapi.JobResponder) && !d.RunsJobs {
		return JobNotAllowed
	}
	return refusal
}

// forecast says what will come of asking a pod to go.
func (d Drain) forecast(decision Decision) (api.PodState, string) {
	p, x := decision.Pod, decision.Exposure
	responders, _ := protocol.Responders(p.Object) // An invalid list is a ResponderObstacle.
	asksToSurge := decision.Action == FileRequest && d.Evictor != OtherTool &&
		protocol.Includes(responders, lifecycleapi.SurgeResponder)
	switch {
	case decision.ResponderObstacle != "":
		return api.PodHeld, decision.ResponderObstacle
	case disruption.SurgedFrom(p.Pod) != "" && (decision.Surge || d.Evictor == OtherTool):
		return api.PodSurging, "it keeps running until its replacement is Ready"
	case decision.Surge, asksToSurge && x.CannotSurge == "" && x.Verdict.Obstacle != disruption.Overlap:
		return api.PodSurging, "its replacement will be started first"
	case !x.Verdict.Allowed() && !d.Hold.Plan.Drain.DisableEviction:
		return api.PodBlocked, Explain(x.Verdict, "")
	case d.Evictor == OtherTool && x.DoNotDisrupt != "":
		return api.PodHeld, "it is marked " + x.DoNotDisrupt + ", so some tools will not evict it"
	}
	return api.PodEvicting, ""
}

// Explain prefers our own account of a budget, which has a remedy, to the server's.
func Explain(verdict disruption.Verdict, otherwise string) string {
	if verdict.Allowed() {
		return otherwise
	}
	return verdict.Why + "; " + verdict.Remedy
}

// Stall is why a pod will stay Terminating once it has been evicted.
type Stall int

// The stalls.
const (
	NoStall Stall = iota
	KubeletSilent
	FinalizerStuck
	KubeletStuck
)

// isOverdue reports a pod that is well past its grace period.
func (d Drain) isOverdue(p *Pod) bool { return p.IsDeleting() && d.Now.Sub(p.Deleted) > 30*time.Second }

func (d Drain) stallOf(p *Pod) Stall {
	grace, ready := d.Hold.Plan.Drain.GracePeriodSeconds, d.Snapshot.Node(p.Node).Ready()
	needsKubelet := grace == nil || *grace > 0
	switch {
	case needsKubelet && !p.IsTerminal() && ready.Status == corev1.ConditionUnknown:
		return KubeletSilent
	case d.isOverdue(p) && len(p.Object.Finalizers) > 0:
		return FinalizerStuck
	case d.isOverdue(p) && needsKubelet:
		return KubeletStuck
	}
	return NoStall
}
