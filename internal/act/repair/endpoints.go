package repair

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// NudgeAnnotation is what a nudge changes on a Service. Any change makes both endpoint controllers look again.
const NudgeAnnotation = "podberth.dev/nudged"

// nudge is the annotation's value. It tells whoever comes next what has been tried.
type nudge struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	Fault   string    `json:"fault"`
}

const nudgeVersion = 1

// lastNudge returns the zero value for a Service without a nudge that can be read.
func lastNudge(service *snapshot.Service) nudge {
	var last nudge
	if service == nil || json.Unmarshal([]byte(service.Annotations[NudgeAnnotation]), &last) != nil || last.Version != nudgeVersion {
		return nudge{}
	}
	return last
}

// setsOf returns the slices and the Endpoints of a finding's Service.
func setsOf(snap *snapshot.Snapshot, cause *finding.Finding) []*snapshot.EndpointSet {
	service := refOf(cause.Subject)
	var sets []*snapshot.EndpointSet
	for _, set := range snap.EndpointSets {
		if set.Namespace == service.Namespace && set.Service == service.Name {
			sets = append(sets, set)
		}
	}
	return sets
}

// faultID names the entries that a finding is about, so that the same fault can be told from the next.
func faultID(snap *snapshot.Snapshot, cause *finding.Finding) string {
	var entries []string
	for _, set := range setsOf(snap, cause) {
		for _, endpoint := range set.Endpoints {
			if slices.Contains(cause.Affected, endpoint.Pod.Subject()) {
				entries = append(entries, endpoint.Pod.Name+" "+endpoint.Pod.UID)
			}
		}
	}
	slices.Sort(entries)
	sum := sha256.Sum256(fmt.Append(nil, slices.Compact(entries)))
	return fmt.Sprintf("%x", sum[:6])
}

func (r *review) vetNudge(_ context.Context, p proposal) error {
	if r.Service(p.target.Key) == nil {
		return refuse("the Service could not be read")
	}
	r.nudged[p.cause.Subject] = r.isPlanning
	return nil
}

func (r *review) vetEscalation(p proposal) error {
	if !r.nudged[p.cause.Subject] {
		return refuse("the Service must be nudged (annotated) first, and that has not been tried")
	}
	return nil
}

func (*review) describeNudge(step *plannedStep) {
	step.Text, step.Disrupts = "Nudge Service "+step.Subject.Name()+
		": annotate it, so that its endpoints are synced again", finding.Nothing
}

func (r *review) nudge(ctx context.Context, p proposal, fault string) error {
	services := r.kube.CoreV1().Services(p.target.Namespace)
	return onLatest(ctx, services.Get, p.target, func(service *corev1.Service) error {
		if service.Annotations[NudgeAnnotation] != r.Service(p.target.Key).Annotations[NudgeAnnotation] {
			return errNotNeeded // Someone else has, this instant.
		}
		value := state.Encode(nudge{Version: nudgeVersion, At: r.clock.Now().UTC(), Fault: fault})
		patch := state.Encode(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			UID: service.UID, ResourceVersion: service.ResourceVersion,
			Annotations: map[string]string{NudgeAnnotation: value},
		}})
		options := metav1.PatchOptions{FieldManager: r.component}
		_, err := services.Patch(ctx, service.Name, types.MergePatchType, []byte(patch), options)
		return err
	})
}

func (r *review) vetTerminalPod(_ context.Context, p proposal) error {
	return cmp.Or(vetTerminal(r.pod(p.target)), r.vetEscalation(p))
}

func vetTerminal(pod *snapshot.Pod) error {
	switch {
	case pod == nil || pod.IsDeleting():
		return errNotNeeded
	case !pod.IsTerminal():
		return refuse("it is not Failed or Succeeded")
	case pod.Controller.Kind == snapshot.KindJob:
		return refuse("its Job keeps it as a record")
	}
	return nil
}

func (*review) describeTerminalPod(step *plannedStep) {
	step.Text = "If the stale endpoint remains, delete the terminated " +
		text.Agree(len(step.Targets), "pod ", "pods ") + text.List(step.names(), 3)
	step.Disrupts = text.Agree(len(step.Targets), "its", "their") + " logs are lost"
}

func (r *review) deleteTerminalPod(ctx context.Context, p proposal) error {
	return r.onLatestPod(ctx, p.target, func(pod *corev1.Pod) error {
		if err := vetTerminal(extract.Pod(pod)); err != nil {
			return err
		}
		return r.delete(ctx, pod)
	})
}

// vetEndpoints wants proof that a controller is there to make the object anew: slices that do not share its fault.
func (r *review) vetEndpoints(_ context.Context, p proposal) error {
	var listed, wrong []snapshot.Endpoint
	hasSlices := false
	for _, set := range setsOf(r.Snapshot, p.cause) {
		hasSlices = hasSlices || set.Kind == snapshot.KindEndpointSlice
		for _, e := range set.Endpoints {
			entry := snapshot.Endpoint{Address: e.Address, Pod: e.Pod}
			switch {
			case !e.Ready || !slices.Contains(p.cause.Affected, e.Pod.Subject()):
			case set.Kind == snapshot.KindEndpointSlice:
				listed = append(listed, entry)
			default:
				wrong = append(wrong, entry)
			}
		}
	}
	isShared := slices.ContainsFunc(wrong, func(e snapshot.Endpoint) bool { return slices.Contains(listed, e) })
	// The nudge that comes first may yet mend the slices.
	if !hasSlices || isShared && !r.isPlanning {
		return refuse(
			"no EndpointSlice shows that kube-controller-manager is working, so the Endpoints might not be recreated").
			suggest("kubectl -n kube-system get lease kube-controller-manager")
	}
	return r.vetEscalation(p)
}

func (*review) describeEndpoints(step *plannedStep) {
	step.Text = "If the stale endpoint remains, delete Endpoints " + step.Subject.Name() +
		"; kube-controller-manager recreates the object"
	step.Disrupts = "clients that read Endpoints lose traffic for a moment"
}

// deleteEndpoints puts the object back if no controller makes a new one, since some stale entries beat none at all.
//
//nolint:staticcheck // Deprecated, but it still routes traffic.
func (r *review) deleteEndpoints(ctx context.Context, p proposal) error {
	client := r.kube.CoreV1().Endpoints(p.target.Namespace)
	var saved *corev1.Endpoints
	err := onLatest(ctx, client.Get, p.target, func(endpoints *corev1.Endpoints) error {
		// Whoever may not put them back must not delete them.
		_, err := client.Create(ctx, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: endpoints.Name}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsForbidden(err) {
			return refuse(
				"podberth needs permission to restore the Endpoints, in case no controller recreates them: %v", err)
		}
		saved = endpoints
		return client.Delete(ctx, endpoints.Name, kube.PinnedTo(endpoints))
	})
	if saved == nil || errors.Is(err, errNotNeeded) || apierrors.IsForbidden(err) {
		return err
	}
	if err == nil {
		err = r.await(ctx, controllerLag, func(ctx context.Context) (bool, error) {
			if _, err := client.Get(ctx, saved.Name, metav1.GetOptions{}); err != nil {
				return false, errors.New("no controller had recreated the Endpoints")
			}
			return true, nil
		})
	}
	if err == nil {
		return nil
	}
	// A deletion whose reply was lost may have been made too.
	saved.ObjectMeta = metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations}
	switch _, restoring := client.Create(context.WithoutCancel(ctx), saved, metav1.CreateOptions{FieldManager: r.component}); {
	case restoring == nil:
		return fmt.Errorf("%w, so podberth restored the old object", err)
	case apierrors.IsAlreadyExists(restoring):
		return err
	default:
		return fmt.Errorf("%w, and the old object could not be restored: %w", err, restoring)
	}
}

func (r *review) vetSlice(_ context.Context, p proposal) error {
	sets := setsOf(r.Snapshot, p.cause)
	i := slices.IndexFunc(sets, func(set *snapshot.EndpointSet) bool { return set.Ref == p.target })
	switch {
	case i < 0:
		return errNotNeeded
	case sets[i].IsDeleting():
		return refuse("it is already being deleted, and a finalizer blocks that").
			suggest(text.Command("kubectl -n %s get endpointslice %s -o jsonpath={.metadata.finalizers}", p.target.Namespace, p.target.Name))
	}
	return nil
}

func (r *review) describeSlice(step *plannedStep) {
	var addresses []string
	isLastRoute := r.Service(refOf(step.Subject).Key) != nil
	for _, set := range setsOf(r.Snapshot, step.proposals[0].cause) {
		for _, endpoint := range set.Endpoints {
			switch {
			case !endpoint.Ready || set.Kind != snapshot.KindEndpointSlice:
			case slices.Contains(step.Targets, set.Subject()):
				addresses = append(addresses, endpoint.Address.String())
			default:
				isLastRoute = false
			}
		}
	}
	step.Text = "Delete the leftover " + text.Agree(len(step.Targets), "EndpointSlice ", "EndpointSlices ") + text.List(step.names(), 3)
	if step.Disrupts = "traffic to " + text.List(addresses, 3); isLastRoute {
		step.Disrupts += ", which is ALL of the Service's traffic"
	}
}

func (r *review) deleteSlice(ctx context.Context, p proposal) error {
	client := r.kube.DiscoveryV1().EndpointSlices(p.target.Namespace)
	return onLatest(ctx, client.Get, p.target, func(slice *discoveryv1.EndpointSlice) error {
		isAsSeen := func(set *snapshot.EndpointSet) bool {
			return set.Ref == p.target && set.ResourceVersion == slice.ResourceVersion
		}
		if !slices.ContainsFunc(r.EndpointSets, isAsSeen) {
			return refuse("something has just updated it, so it is not a leftover")
		}
		return client.Delete(ctx, slice.Name, kube.PinnedTo(slice))
	})
}

// writeEndpoints makes one of the repairs of a stale endpoint.
func (r *review) writeEndpoints(ctx context.Context, p proposal) error {
	switch p.action {
	case finding.DeleteTerminalPod:
		return r.deleteTerminalPod(ctx, p)
	case finding.DeleteEndpoints:
		return r.deleteEndpoints(ctx, p)
	case finding.DeleteEndpointSlice:
		return r.deleteSlice(ctx, p)
	case finding.MarkPodUnready:
		return r.markUnready(ctx, p)
	default:
		return r.nudge(ctx, p, faultID(r.Snapshot, p.cause))
	}
}
