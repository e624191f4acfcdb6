// Package store keeps eviction requests and evictions: as our CRDs, as Kubernetes' own
// objects, or in a command's memory. All three speak in the types of k8s.io/api.
package store

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

// API names a backend.
type API string

// The backends.
const (
	InProcess API = "in-process"
	CRD       API = "crd"
	Native    API = "native"
)

// GroupVersion returns where the backend's objects are served.
func (a API) GroupVersion() schema.GroupVersion {
	if a == Native {
		return lifecycle.SchemeGroupVersion
	}
	return api.GroupVersion
}

// Requests returns the resource of the backend's requests.
func (a API) Requests() schema.GroupVersionResource {
	return a.GroupVersion().WithResource("evictionrequests")
}

// Evictions returns the resource of the backend's evictions.
func (a API) Evictions() schema.GroupVersionResource {
	return a.GroupVersion().WithResource("evictions")
}

// EngineManager is the field manager of the state machine. Each responder's is its own name.
const EngineManager = "podberth-eviction-controller"

// FiledLabel marks the requests that podberth filed, which it may therefore clean up.
const FiledLabel = "podberth.dev/filed-by-podberth"

// Target is one pod, never its namesake.
type Target struct {
	Namespace string
	Name      string
	UID       types.UID
}

func (t Target) String() string { return fmt.Sprintf("%s/%s/%s", t.Namespace, t.Name, t.UID) }

// TargetOf returns the target that a pod is.
func TargetOf(pod *corev1.Pod) Target { return Target{pod.Namespace, pod.Name, pod.UID} }

// RequestTarget returns the pod that a request names. Its name is empty for another kind of target.
func RequestTarget(request *lifecycle.EvictionRequest) Target {
	if pod := request.Spec.Target.Pod; pod != nil {
		return Target{request.Namespace, pod.Name, pod.UID}
	}
	return Target{}
}

// EvictionTarget returns the pod that an eviction names. Its name is empty for another kind of target.
func EvictionTarget(eviction *lifecycle.Eviction) Target {
	if pod := eviction.Spec.Target.Pod; pod != nil {
		return Target{eviction.Namespace, pod.Name, pod.UID}
	}
	return Target{}
}

// Store holds one kind. Every write is pinned to the UID and resourceVersion of the object given,
// and fails with the API's own errors. Callers must not change the objects that they are handed.
type Store[T metav1.Object] interface {
	// For returns the cached objects about one pod, oldest first.
	For(Target) []T
	// All returns every cached object.
	All() []T
	// Get reads past the cache.
	Get(ctx context.Context, namespace, name string) (T, error)
	Create(context.Context, T) (T, error)
	// Update writes metadata and spec.
	Update(context.Context, T) (T, error)
	Delete(context.Context, T) error
}

// Backend is where requests and evictions are kept.
type Backend interface {
	API() API
	// Namespace is the one that is cached, or "" for all.
	Namespace() string
	// Start fills the caches and keeps them fresh until ctx ends.
	Start(ctx context.Context) error
	// Subscribe reports each pod whose requests or evictions change. changed must not block.
	Subscribe(changed func(Target))
	Requests() Store[*lifecycle.EvictionRequest]
	Evictions() Store[*lifecycle.Eviction]
	// ApplyRequestStatus writes the state machine's part of a request's status.
	ApplyRequestStatus(context.Context, *lifecycle.EvictionRequest, lifecycle.EvictionRequestStatus) error
	// ApplyEvictionStatus writes the state machine's part of an eviction's status: everything
	// but what responders report. Of Responders, only names and start times count.
	ApplyEvictionStatus(context.Context, *lifecycle.Eviction, lifecycle.EvictionStatus) (*lifecycle.Eviction, error)
	// ApplyResponderStatus writes one responder's whole report, as that responder.
	ApplyResponderStatus(context.Context, *lifecycle.Eviction, lifecycle.ResponderStatus) (*lifecycle.Eviction, error)
}

// DeleteLatest deletes an object however its status moves meanwhile. One that is absent is no error.
func DeleteLatest[T metav1.Object](ctx context.Context, store Store[T], namespace, name string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := store.Get(ctx, namespace, name)
		if err != nil {
			return err
		}
		return store.Delete(ctx, object)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
