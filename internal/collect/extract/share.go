package extract

import (
	"hash/maphash"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/snapshot"
)

// Sharer makes facts share what they have in common. Replicas differ in little but their names, and facts never change.
type Sharer struct {
	words       map[string]string
	labels      map[uint64]snapshot.Labels
	requests    map[uint64]snapshot.Resources
	tolerations map[uint64][]corev1.Toleration
	seed        maphash.Seed
}

// NewSharer returns a Sharer for one goroutine.
func NewSharer() Sharer {
	return Sharer{
		words: map[string]string{}, labels: map[uint64]snapshot.Labels{}, requests: map[uint64]snapshot.Resources{},
		tolerations: map[uint64][]corev1.Toleration{}, seed: maphash.MakeSeed(),
	}
}

// Share points a new fact at equal values that earlier facts hold.
func (s *Sharer) Share(fact snapshot.Fact) {
	switch f := fact.(type) {
	case *snapshot.Pod:
		s.word(&f.Namespace, &f.Node, &f.Controller.Namespace, &f.Controller.Name, &f.Controller.UID)
		f.Labels = shareMap(s.labels, s.seed, f.Labels)
		f.Placement.NodeSelector = shareMap(s.labels, s.seed, f.Placement.NodeSelector)
		f.Placement.Tolerations = s.shareTolerations(f.Placement.Tolerations)
		f.Requests = shareMap(s.requests, s.seed, f.Requests)
	case *snapshot.EndpointSet:
		for i := range f.Endpoints {
			s.word(&f.Endpoints[i].Node, &f.Endpoints[i].Pod.Namespace)
		}
	case *snapshot.Event:
		s.word(&f.Namespace, &f.About.Namespace, &f.Reason, &f.Host)
	}
}

func (s *Sharer) word(words ...*string) {
	for _, word := range words {
		if known, found := s.words[*word]; found {
			*word = known
		} else {
			s.words[*word] = *word
		}
	}
}

func shareMap[M ~map[K]V, K, V comparable](known map[uint64]M, seed maphash.Seed, m M) M {
	if len(m) == 0 {
		return m
	}
	var hash uint64
	for key, value := range m {
		hash += maphash.Comparable(seed, key) * (maphash.Comparable(seed, value) | 1)
	}
	if maps.Equal(known[hash], m) {
		return known[hash]
	}
	known[hash] = m
	return m
}

func (s *Sharer) shareTolerations(tolerations []corev1.Toleration) []corev1.Toleration {
	if len(tolerations) == 0 {
		return tolerations
	}
	var hash uint64
	for _, t := range tolerations {
		hash = 31*hash + maphash.String(s.seed, t.Key) + maphash.String(s.seed, t.Value)
	}
	same := func(a, b corev1.Toleration) bool {
		return a.MatchToleration(&b) && ptr.Equal(a.TolerationSeconds, b.TolerationSeconds)
	}
	if !slices.EqualFunc(s.tolerations[hash], tolerations, same) {
		s.tolerations[hash] = slices.Clip(tolerations)
	}
	return s.tolerations[hash]
}
