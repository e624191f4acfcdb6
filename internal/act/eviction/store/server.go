package store

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/podberth/podberth/internal/kube/watchcache"
)

// Server is a backend on an API server. Our CRDs and the native API differ only in their group.
type Server struct {
	subscribers
	api       API
	requests  *serverStore[lifecycle.EvictionRequest, *lifecycle.EvictionRequest]
	evictions *serverStore[lifecycle.Eviction, *lifecycle.Eviction]
}

// NewServer returns the CRD or native backend. It caches one namespace, or all of them for "".
func NewServer(client dynamic.Interface, api API, namespace string) *Server {
	s := &Server{api: api}
	s.requests = &serverStore[lifecycle.EvictionRequest, *lifecycle.EvictionRequest]{
		client: client.Resource(api.Requests()), kind: api.GroupVersion().WithKind("EvictionRequest"),
		namespace: namespace, target: RequestTarget, notify: s.notify,
	}
	s.evictions = &serverStore[lifecycle.Eviction, *lifecycle.Eviction]{
		client: client.Resource(api.Evictions()), kind: api.GroupVersion().WithKind("Eviction"),
		namespace: namespace, target: EvictionTarget, notify: s.notify,
	}
	return s
}

// API implements Backend.
func (s *Server) API() API { return s.api }

// Namespace implements Backend.
func (s *Server) Namespace() string { return s.requests.namespace }

// Requests implements Backend.
func (s *Server) Requests() Store[*lifecycle.EvictionRequest] { return s.requests }

// Evictions implements Backend.
func (s *Server) Evictions() Store[*lifecycle.Eviction] { return s.evictions }

// Start implements Backend.
func (s *Server) Start(ctx context.Context) error {
	if err := s.requests.start(ctx, ""); err != nil {
		return err
	}
	err := s.evictions.start(ctx, "")
	if err != nil {
		s.requests.cache.Swap(nil).Stop()
	}
	return err
}

// StartAsResponder caches only the evictions in which one responder takes part.
func (s *Server) StartAsResponder(ctx context.Context, name string) error {
	return s.evictions.start(ctx, name)
}

// ApplyRequestStatus implements Backend.
func (s *Server) ApplyRequestStatus(ctx context.Context, request *lifecycle.EvictionRequest, status lifecycle.EvictionRequestStatus) error {
	status.Conditions = protocolConditions(status.Conditions)
	_, err := s.requests.applyStatus(ctx, request, EngineManager, status)
	return err
}

// ApplyEvictionStatus implements Backend.
func (s *Server) ApplyEvictionStatus(ctx context.Context, eviction *lifecycle.Eviction, status lifecycle.EvictionStatus) (*lifecycle.Eviction, error) {
	owned := status
	owned.Conditions, owned.Responders = protocolConditions(status.Conditions), nil
	for _, responder := range status.Responders {
		owned.Responders = append(owned.Responders, lifecycle.ResponderStatus{Name: responder.Name, StartTime: responder.StartTime})
	}
	return s.evictions.applyStatus(ctx, eviction, EngineManager, owned)
}

// ApplyResponderStatus implements Backend.
func (s *Server) ApplyResponderStatus(ctx context.Context, eviction *lifecycle.Eviction, report lifecycle.ResponderStatus) (*lifecycle.Eviction, error) {
	const longestManager = 128
	report.StartTime = nil
	manager := report.Name[max(0, len(report.Name)-longestManager):]
	return s.evictions.applyStatus(ctx, eviction, manager, lifecycle.EvictionStatus{Responders: []lifecycle.ResponderStatus{report}})
}

// protocolConditions leaves the conditions of others to their own managers.
func protocolConditions(conditions []metav1.Condition) []metav1.Condition {
	var owned []metav1.Condition
	for _, kind := range []lifecycle.EvictionConditionType{lifecycle.EvictionConditionFailed, lifecycle.EvictionConditionTargetEvicted} {
		if condition := meta.FindStatusCondition(conditions, string(kind)); condition != nil {
			owned = append(owned, *condition)
		}
	}
	return owned
}

type pointerTo[V any] interface {
	*V
	metav1.Object
}

type serverStore[V any, T pointerTo[V]] struct {
	client    dynamic.NamespaceableResourceInterface
	kind      schema.GroupVersionKind
	namespace string
	target    func(T) Target
	notify    func(Target)
	cache     atomic.Pointer[watchcache.Cache[T]]
}

func (s *serverStore[V, T]) start(ctx context.Context, labels string) error {
	cache, err := watchcache.Start(ctx, s.client.Namespace(s.namespace), watchcache.Options[T]{
		Labels:  labels,
		Example: &unstructured.Unstructured{},
		Convert: func(object any) (any, error) {
			if raw, ok := object.(*unstructured.Unstructured); ok {
				return s.decode(raw, nil)
			}
			return object, nil
		},
		Group:   func(object T) string { return s.target(object).String() },
		Changed: func(object T) { s.notify(s.target(object)) },
	})
	if err != nil {
		return fmt.Errorf("watch %ss of %s: %w", s.kind.Kind, s.kind.Group, err)
	}
	s.cache.Store(cache)
	// Subscribers that heard of these a moment ago could not read them yet.
	for _, object := range cache.All() {
		s.notify(s.target(object))
	}
	return nil
}

func (s *serverStore[V, T]) For(target Target) []T {
	if cache := s.cache.Load(); cache != nil {
		return oldestFirst(cache.In(target.String()))
	}
	return nil
}

func (s *serverStore[V, T]) All() []T {
	if cache := s.cache.Load(); cache != nil {
		return oldestFirst(cache.All())
	}
	return nil
}

func (s *serverStore[V, T]) Get(ctx context.Context, namespace, name string) (T, error) {
	return s.decode(s.client.Namespace(namespace).Get(ctx, name, metav1.GetOptions{}))
}

func (s *serverStore[V, T]) Create(ctx context.Context, object T) (T, error) {
	raw, err := s.encode(object)
	if err != nil {
		return nil, err
	}
	return s.decode(s.client.Namespace(object.GetNamespace()).Create(ctx, raw, metav1.CreateOptions{}))
}

func (s *serverStore[V, T]) Update(ctx context.Context, object T) (T, error) {
	raw, err := s.encode(object)
	if err != nil {
		return nil, err
	}
	return s.decode(s.client.Namespace(object.GetNamespace()).Update(ctx, raw, metav1.UpdateOptions{}))
}

func (s *serverStore[V, T]) Delete(ctx context.Context, object T) error {
	pin := &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return s.client.Namespace(object.GetNamespace()).Delete(ctx, object.GetName(), metav1.DeleteOptions{Preconditions: pin})
}

func (s *serverStore[V, T]) applyStatus(ctx context.Context, object T, manager string, status any) (T, error) {
	body, err := json.Marshal(map[string]any{
		"apiVersion": s.kind.GroupVersion().String(),
		"kind":       s.kind.Kind,
		"metadata":   map[string]string{"name": object.GetName(), "resourceVersion": object.GetResourceVersion()},
		"status":     status,
	})
	if err != nil {
		return nil, fmt.Errorf("encode the status of %s: %w", object.GetName(), err)
	}
	options := metav1.PatchOptions{FieldManager: manager, Force: new(true)}
	return s.decode(s.client.Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.ApplyPatchType, body, options, "status"))
}

func (s *serverStore[V, T]) encode(object T) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", object.GetName(), err)
	}
	raw := &unstructured.Unstructured{Object: fields}
	raw.SetGroupVersionKind(s.kind)
	raw.SetManagedFields(nil) // the server then keeps what it has
	return raw, nil
}

func (s *serverStore[V, T]) decode(raw *unstructured.Unstructured, err error) (T, error) {
	if err != nil {
		return nil, err
	}
	object := T(new(V))
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object); err != nil {
		return nil, fmt.Errorf("decode %s %s: %w", s.kind.Kind, raw.GetName(), err)
	}
	return object, nil
}
