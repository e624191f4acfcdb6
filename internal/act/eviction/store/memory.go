package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/clock"
)

type memory struct {
	subscribers
	requests  *memoryStore[*lifecycle.EvictionRequest]
	evictions *memoryStore[*lifecycle.Eviction]
}

// NewMemory returns the backend of an engine that runs inside a command.
func NewMemory(clock clock.PassiveClock) Backend {
	m := &memory{}
	m.requests = &memoryStore[*lifecycle.EvictionRequest]{
		resource: InProcess.Requests().GroupResource(), clock: clock, target: RequestTarget, notify: m.notify,
		update: func(stored, given *lifecycle.EvictionRequest) {
			if stored.Spec.Intent != given.Spec.Intent {
				stored.Spec.Intent = given.Spec.Intent
				stored.Generation++
			}
		},
	}
	m.evictions = &memoryStore[*lifecycle.Eviction]{
		resource: InProcess.Evictions().GroupResource(), clock: clock, target: EvictionTarget, notify: m.notify,
		update: func(_, _ *lifecycle.Eviction) {}, // its spec is immutable
	}
	return m
}

func (*memory) API() API                                      { return InProcess }
func (*memory) Namespace() string                             { return "" }
func (*memory) Start(context.Context) error                   { return nil }
func (m *memory) Requests() Store[*lifecycle.EvictionRequest] { return m.requests }
func (m *memory) Evictions() Store[*lifecycle.Eviction]       { return m.evictions }

func (m *memory) ApplyRequestStatus(_ context.Context, request *lifecycle.EvictionRequest, status lifecycle.EvictionRequestStatus) error {
	_, err := m.requests.change(request, func(stored *lifecycle.EvictionRequest) { stored.Status = *status.DeepCopy() })
	return err
}

func (m *memory) ApplyEvictionStatus(_ context.Context, eviction *lifecycle.Eviction, status lifecycle.EvictionStatus) (*lifecycle.Eviction, error) {
	return m.evictions.change(eviction, func(stored *lifecycle.Eviction) {
		reports := stored.Status.Responders
		stored.Status = *status.DeepCopy()
		for i, responder := range stored.Status.Responders {
			for _, report := range reports {
				if report.Name == responder.Name {
					report.StartTime = responder.StartTime
					stored.Status.Responders[i] = report
				}
			}
		}
	})
}

func (m *memory) ApplyResponderStatus(_ context.Context, eviction *lifecycle.Eviction, report lifecycle.ResponderStatus) (*lifecycle.Eviction, error) {
	return m.evictions.change(eviction, func(stored *lifecycle.Eviction) {
		for i, responder := range stored.Status.Responders {
			if responder.Name == report.Name {
				report.StartTime = responder.StartTime
				stored.Status.Responders[i] = *report.DeepCopy()
			}
		}
	})
}

type copyable[T any] interface {
	metav1.Object
	DeepCopy() T
}

// memoryStore never changes a stored object: a write replaces it.
type memoryStore[T copyable[T]] struct {
	resource schema.GroupResource
	clock    clock.PassiveClock
	target   func(T) Target
	update   func(stored, given T)
	notify   func(Target)

	mu       sync.RWMutex
	version  int
	byName   map[types.NamespacedName]T
	byTarget map[Target]map[string]T
}

func (s *memoryStore[T]) For(target Target) []T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return oldestFirst(slices.Collect(maps.Values(s.byTarget[target])))
}

func (s *memoryStore[T]) All() []T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return oldestFirst(slices.Collect(maps.Values(s.byName)))
}

func (s *memoryStore[T]) Get(_ context.Context, namespace, name string) (T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	stored, found := s.byName[types.NamespacedName{Namespace: namespace, Name: name}]
	if !found {
		return stored, apierrors.NewNotFound(s.resource, name)
	}
	return stored, nil
}

func (s *memoryStore[T]) Create(_ context.Context, given T) (T, error) {
	defer s.notify(s.target(given))
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing, found := s.byName[nameOf(given)]; found {
		return existing, apierrors.NewAlreadyExists(s.resource, given.GetName())
	}
	created := given.DeepCopy()
	created.SetUID(uuid.NewUUID())
	created.SetGeneration(1)
	created.SetCreationTimestamp(metav1.NewTime(s.clock.Now()))
	s.put(created)
	return created, nil
}

func (s *memoryStore[T]) Update(_ context.Context, given T) (T, error) {
	given = given.DeepCopy()
	return s.change(given, func(stored T) {
		stored.SetLabels(given.GetLabels())
		stored.SetAnnotations(given.GetAnnotations())
		stored.SetOwnerReferences(given.GetOwnerReferences())
		s.update(stored, given)
	})
}

func (s *memoryStore[T]) Delete(_ context.Context, given T) error {
	target := s.target(given)
	defer s.notify(target)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.pinned(given); err != nil {
		return err
	}
	delete(s.byName, nameOf(given))
	delete(s.byTarget[target], given.GetName())
	if len(s.byTarget[target]) == 0 {
		delete(s.byTarget, target)
	}
	return nil
}

func (s *memoryStore[T]) change(given T, edit func(T)) (T, error) {
	defer s.notify(s.target(given))
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, err := s.pinned(given)
	if err != nil {
		return stored, err
	}
	stored = stored.DeepCopy()
	edit(stored)
	s.put(stored)
	return stored, nil
}

func (s *memoryStore[T]) pinned(given T) (T, error) {
	stored, found := s.byName[nameOf(given)]
	switch {
	case !found:
		return stored, apierrors.NewNotFound(s.resource, given.GetName())
	case stored.GetResourceVersion() != given.GetResourceVersion():
		return stored, apierrors.NewConflict(s.resource, given.GetName(), errors.New("it has changed"))
	}
	return stored, nil
}

func (s *memoryStore[T]) put(object T) {
	if s.byName == nil {
		s.byName, s.byTarget = map[types.NamespacedName]T{}, map[Target]map[string]T{}
	}
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	s.byName[nameOf(object)] = object
	target := s.target(object)
	if s.byTarget[target] == nil {
		s.byTarget[target] = map[string]T{}
	}
	s.byTarget[target][object.GetName()] = object
}

func nameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}
