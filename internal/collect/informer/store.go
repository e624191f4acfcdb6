package informer

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/podberth/podberth/internal/collect/apiserver"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// lookAgainAfter is how soon a CNI's resource is noticed once it has been installed.
var lookAgainAfter = time.Minute

// store is both the source and the store of one kind's reflector, and knows whether its facts are current.
type store struct {
	reader   *apiserver.Reader
	resource extract.Resource
	// answered is closed after the first list, whether or not it succeeded.
	answered chan struct{}
	once     sync.Once

	mu sync.Mutex
	// version is the API version that answered the last list.
	served schema.GroupVersionResource
	facts  map[snapshot.Key]snapshot.Fact
	// gap is set while the facts cannot be trusted.
	gap *snapshot.Gap
	// missed is why a change could not be applied. Only a new list makes up for it.
	missed error
}

func (s *store) run(ctx context.Context) {
	name := s.resource.GroupResource().String()
	source := &cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, s), nil, s,
		cache.ReflectorOptions{Name: name, TypeDescription: name}).RunWithContext(ctx)
}

// IsWatchListSemanticsUnSupported declines streamed lists, for which a reflector would keep whole objects.
func (s *store) IsWatchListSemanticsUnSupported() bool { return true }

// list stores the facts itself, and gives the reflector only the resourceVersion to watch from.
func (s *store) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	for {
		list, err := s.reader.List(ctx, s.resource)
		s.mu.Lock()
		s.served, s.facts = list.Served, make(map[snapshot.Key]snapshot.Fact, len(list.Facts))
		for _, fact := range list.Facts {
			s.facts[fact.Metadata().Key] = fact
		}
		s.missed = nil
		s.record("list", err)
		s.mu.Unlock()
		s.once.Do(func() { close(s.answered) })
		if err != nil || !list.Served.Empty() {
			return &metav1.List{ListMeta: list.ListMeta}, err
		}
		select {
		case <-time.After(lookAgainAfter):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *store) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if s.missed != nil {
		return nil, s.missed
	}
	served := s.resource
	served.GroupVersionResource = s.served
	changes, err := s.reader.Watch(ctx, served, options)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record("watch", err)
	return changes, err
}

func (s *store) record(verb string, err error) {
	if s.gap = nil; err != nil {
		s.gap = new(apiserver.GapFor(err, verb, s.resource.GroupResource().String(), ""))
		// Any missing kind counts, since a finding that it takes with it would resolve an alert.
		s.gap.Kind, s.gap.MayHideCause = s.resource.Kind, true
	}
}

func (s *store) Replace([]any, string) error { return nil }
func (s *store) Resync() error               { return nil }
func (s *store) Add(object any) error        { return s.put(object, true) }
func (s *store) Update(object any) error     { return s.put(object, true) }
func (s *store) Delete(object any) error     { return s.put(object, false) }

func (s *store) put(received any, exists bool) error {
	object, ok := received.(metav1.Object)
	if !ok {
		return fmt.Errorf("a watch of %s gave a %T", s.resource.Resource, received)
	}
	fact, err := apiserver.FactOf(s.resource, object)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch key := (snapshot.Key{Namespace: object.GetNamespace(), Name: object.GetName()}); {
	case err != nil:
		s.missed = err
		s.record("watch", err)
	case exists && fact != nil:
		s.facts[key] = fact
	default:
		delete(s.facts, key)
	}
	return err
}

func (s *store) addTo(snap *snapshot.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gap != nil {
		snap.Gaps = append(snap.Gaps, *s.gap)
		return
	}
	for _, fact := range s.facts {
		snap.Add(fact)
	}
	snap.Coverage = append(snap.Coverage, snapshot.Listing{Kind: s.resource.Kind})
}
