package store

import (
	"cmp"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type subscribers struct {
	mu        sync.RWMutex
	callbacks []func(Target)
}

// Subscribe implements Backend.
func (s *subscribers) Subscribe(changed func(Target)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callbacks = append(s.callbacks, changed)
}

func (s *subscribers) notify(target Target) {
	if target.Name == "" {
		return
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, changed := range s.callbacks {
		changed(target)
	}
}

// oldestFirst sorts in place. Within one second, a shorter name is older: pod-9-x precedes pod-10-x.
func oldestFirst[T metav1.Object](objects []T) []T {
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(
			a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
			cmp.Compare(len(a.GetName()), len(b.GetName())),
			cmp.Compare(a.GetName(), b.GetName()),
			cmp.Compare(a.GetNamespace(), b.GetNamespace()))
	})
	return objects
}
