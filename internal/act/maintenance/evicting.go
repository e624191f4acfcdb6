package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// stuckTermination is how long past its grace period a pod may take before the drain says so.
const stuckTermination = 30 * time.Second

// evicting is one pass over the pods of one node.
type evicting struct {
	*reconciler
	node   *node
	hold   *disruption.Hold
	around *surroundings
	client *eviction.Client
	snap   *snapshot.Snapshot
	facts  *disruption.Cluster
	// filed are our requests as the pass found them, and requested those that it wants, by pod UID.
	filed     map[string]eviction.Request
	requested map[string]bool
}

func (r *reconciler) newEvicting(ctx context.Context, n *node, hold *disruption.Hold, pods []*pod, around *surroundings) (*evicting, error) {
	client, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []*snapshot.Node
	var namespaces []string
	if hold.Plan.Drain.Surge {
		nodes, namespaces = append(nodes, around.nodes...), namespacesOf(pods)
	}
	snap, err := r.neighbourhood(ctx, append(nodes, n.Node), namespaces)
	if err != nil {
		return nil, err
	}
	for _, p := range pods {
		snap.Pods = append(snap.Pods, p.Pod)
	}
	snap.Seal()
	e := &evicting{
		reconciler: r, node: n, hold: hold, around: around, client: client, snap: snap, facts: disruption.In(snap),
		filed: map[string]eviction.Request{}, requested: map[string]bool{},
	}
	for _, request := range requestsOn(client, n) {
		e.filed[string(request.Target.UID)] = request
	}
	return e, nil
}

func (e *evicting) isFiled(p *pod) bool {
	_, filed := e.filed[p.UID]
	return filed
}

// errand is one pod's part in a pass. It holds all that send changes, and all that it would ask of the facts.
type errand struct {
	pod *pod
	// fact is the snapshot's, which has the later word where two feeds hold the pod.
	fact     *snapshot.Pod
	verdict  disruption.Verdict
	exposure exposure
	history  *attempt

	isRequested bool
	state       api.PodState
	message     string
}

// sendAll works on pods side by side, since one after the other they could outlast the node's claim.
func (e *evicting) sendAll(ctx context.Context, pods []*pod, result *outcome) {
	errands := make([]*errand, len(pods))
	for i, p := range pods {
		fact := e.snap.Pod(p.Key)
		errands[i] = &errand{pod: p, fact: fact, verdict: e.facts.Eviction(fact), history: e.attemptOn(p)}
		if e.hold.Plan.Drain.Surge {
			errands[i].exposure = e.expose(p, fact)
		}
	}
	sideBySide(errands, func(_ int, errand *errand) { errand.state, errand.message = e.send(ctx, errand) })
	var begun []*pod
	for _, errand := range errands {
		if errand.isRequested && !e.isFiled(errand.pod) {
			begun = append(begun, errand.pod)
		}
		e.requested[errand.pod.UID] = errand.isRequested
		result.add(errand.pod, errand.state, errand.message)
	}
	e.warnOfHandovers(ctx, begun)
}

// send does what is due for one pod, and says where it stands.
func (e *evicting) send(ctx context.Context, errand *errand) (api.PodState, string) {
	options, p, fact := e.hold.Plan.Drain, errand.pod, errand.fact
	if fact.UID != p.UID || fact.IsDeleting() {
		errand.isRequested = e.isFiled(p)
		if grace := options.GracePeriodSeconds; grace != nil && p.IsDeleting() && p.DeletionGrace > *grace {
			e.removeDirectly(ctx, p, errand.history, disruption.Verdict{})
		}
		if p.IsDeleting() && e.clock.Since(p.Deleted) > stuckTermination {
			return api.PodBlocked, whyStillTerminating(p)
		}
		return api.PodTerminating, ""
	}
	request := eviction.Request{
		Target: store.TargetOf(p.object), Requester: requester,
		GracePeriodSeconds: options.GracePeriodSeconds, Labels: map[string]string{nodeLabel: e.node.UID},
	}
	if options.Surge {
		protection := e.protect(ctx, p, fact, errand.exposure)
		if protection.state != "" {
			return protection.state, protection.why
		}
		request.Surge, request.Keep, request.HandoverDelay = protection.surge, protection.keep, &metav1.Duration{Duration: handoverDelay(options)}
	}
	responders, invalid := protocol.Responders(p.object)
	_, isRecorded := p.Annotations[record.Key]
	isRefused := protocol.Refusal(p.object, false) != ""
	needsProtocol := request.Surge || len(responders) > 0 || invalid != nil || !isRefused && (isRecorded || options.Surge && !e.client.Controller().Kubernetes)
	isInexpressible := options.GracePeriodSeconds != nil || isRefused
	if options.DisableEviction || p.IsTerminal() || !needsProtocol && isInexpressible {
		return e.removeDirectly(ctx, p, errand.history, errand.verdict)
	}
	err := e.client.File(ctx, request)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return api.PodWaiting, namespaceIsTerminating
	}
	if err != nil {
		return api.PodBlocked, err.Error() // One pod's trouble must not stop the others.
	}
	errand.isRequested = true
	return e.describe(errand.history, e.client.Progress(request), errand.verdict)
}

const namespaceIsTerminating = "its namespace is being deleted, which will remove it"

func whyStillTerminating(p *pod) string {
	if finalizers := p.object.Finalizers; len(finalizers) > 0 {
		return "it is past its grace period, and finalizer " + finalizers[0] + " keeps it"
	}
	return "it is past its grace period, and its kubelet has not confirmed that it stopped (--skip-wait-for-delete-timeout ignores it)"
}

// attemptCount ends the evictor's messages. It is left out of ours, which would otherwise change while nothing does.
var attemptCount = regexp.MustCompile(`\s*\(attempts=\d+\)$`)

func (e *evicting) describe(history *attempt, progress eviction.Progress, verdict disruption.Verdict) (api.PodState, string) {
	message := attemptCount.ReplaceAllString(progress.Message, "")
	if !progress.Final || history.finalSince.IsZero() {
		history.finalSince = e.clock.Now()
	}
	isFinal := progress.Final && (verdict.Obstacle == disruption.Overlap || e.clock.Since(history.finalSince) > denialLimit)
	switch {
	case isFinal && e.hold.Plan.FailurePolicy == api.FailureContinue:
		return api.PodRefused, explain(verdict, message)
	case progress.State == eviction.Held, progress.State == eviction.Refused:
		return api.PodHeld, message
	case progress.State == eviction.Retrying:
		return api.PodBlocked, message
	case progress.Responder == lifecycleapi.SurgeResponder:
		return api.PodSurging, message
	case progress.HandingOver:
		return api.PodEvicting, message
	case progress.Responder == protocol.Evictor && (progress.Blocked || !verdict.Allowed()):
		return api.PodBlocked, explain(verdict, message)
	case progress.Responder != "" && progress.Responder != protocol.Evictor:
		return api.PodEvicting, fmt.Sprintf("responder %s: %s", progress.Responder, cmp.Or(message, "no word yet"))
	default:
		return api.PodEvicting, message
	}
}

// explain prefers our own account of a budget, which has a remedy, to the server's.
func explain(verdict disruption.Verdict, otherwise string) string {
	if verdict.Allowed() {
		return otherwise
	}
	return verdict.Why + "; " + verdict.Remedy
}
