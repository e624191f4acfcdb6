package eviction

import (
	"context"
	"fmt"
	"slices"
	"strings"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// createEviction starts an attempt. Its name is predictable, so that a lagging cache cannot start two.
func (e *Engine) createEviction(ctx context.Context, t *task, world protocol.World) error {
	evictions := e.options.Backend.Evictions()
	eviction, _ := e.withMetadata(&lifecycle.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.target.Namespace},
		Spec:       lifecycle.EvictionSpec{Target: lifecycle.EvictionTarget{Pod: &lifecycle.EvictionPodReference{Name: t.target.Name, UID: t.target.UID}}},
	}, world)
	for counter := lastCounter(world.Evictions) + 1; ; counter++ {
		eviction.Name = cutName(fmt.Sprintf("pod-%d-%s", counter, t.target.Name), validation.DNS1123SubdomainMaxLength)
		_, err := evictions.Create(ctx, eviction)
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		existing, getErr := evictions.Get(ctx, eviction.Namespace, eviction.Name)
		if getErr != nil {
			return getErr
		}
		if store.EvictionTarget(existing) == t.target && !slices.ContainsFunc(world.Evictions, func(known *lifecycle.Eviction) bool { return known.UID == existing.UID }) {
			return err
		}
	}
}

func lastCounter(evictions []*lifecycle.Eviction) int {
	last := 0
	for _, eviction := range evictions {
		var counter int
		if _, err := fmt.Sscanf(eviction.Name, "pod-%9d-", &counter); err == nil {
			last = max(last, counter)
		}
	}
	return last
}

func cutName(name string, limit int) string {
	return strings.TrimRight(name[:min(len(name), limit)], ".-")
}

// withMetadata returns an eviction that is labelled with its participants and owned by its requests.
func (e *Engine) withMetadata(eviction *lifecycle.Eviction, world protocol.World) (updated *lifecycle.Eviction, changed bool) {
	updated = eviction.DeepCopy()
	for name, role := range participants(eviction, world) {
		metav1.SetMetaDataLabel(&updated.ObjectMeta, name, string(role))
	}
	for _, request := range world.Requests {
		owns := slices.ContainsFunc(updated.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == request.UID })
		if !owns && request.DeletionTimestamp == nil {
			updated.OwnerReferences = append(updated.OwnerReferences, metav1.OwnerReference{
				APIVersion: e.options.Backend.API().GroupVersion().String(), Kind: "EvictionRequest", Name: request.Name, UID: request.UID,
			})
		}
	}
	delete(updated.Annotations, api.HeartbeatDeadlineAnnotation)
	if world.HeartbeatDeadline != api.HeartbeatDeadline {
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, api.HeartbeatDeadlineAnnotation, world.HeartbeatDeadline.String())
	}
	return updated, !equality.Semantic.DeepEqual(updated.ObjectMeta, eviction.ObjectMeta)
}

func participants(eviction *lifecycle.Eviction, world protocol.World) map[string]lifecycle.EvictionParticipantRole {
	roles := map[string]lifecycle.EvictionParticipantRole{}
	for _, responder := range eviction.Status.TargetResponders {
		roles[responder.Name] = lifecycle.EvictionParticipantRoleResponder
	}
	if len(roles) == 0 && protocol.IsLive(eviction) {
		for _, responder := range world.LineUp() {
			roles[responder.Name] = lifecycle.EvictionParticipantRoleResponder
		}
	}
	for _, request := range world.Requests {
		switch name := request.Spec.Requester; roles[name] {
		case "":
			roles[name] = lifecycle.EvictionParticipantRoleRequester
		case lifecycle.EvictionParticipantRoleResponder:
			roles[name] = lifecycle.EvictionParticipantRoleRequesterResponder
		default:
		}
	}
	return roles
}
