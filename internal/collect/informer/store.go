package informer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// lookAgainAfter is how soon a CNI's resource is noticed once it has been installed.
var lookAgainAfter = time.Minute

// store holds the facts of one kind for a reflector, and knows whether they are current.
type store struct {
	source *source
	// answered is closed after the first list, whether or not it succeeded.
	answered chan struct{}
	answer   func()

	mu    sync.Mutex
	facts map[snapshot.Key]snapshot.Fact
	// failure is set while the facts cannot be trusted.
	failure error
}

func newStore(source *source) *store {
	s := &store{source: source, answered: make(chan struct{})}
	s.answer = sync.OnceFunc(func() { close(s.answered) })
	return s
}

// pagedListWatch declines streamed lists, for which a reflector would keep a second store.
type pagedListWatch struct{ *cache.ListWatch }

func (pagedListWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (s *store) run(ctx context.Context) {
	source := pagedListWatch{&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}}
	cache.NewReflectorWithOptions(source, &entry{}, s, cache.ReflectorOptions{Name: s.source.name(), TypeDescription: s.source.name()}).RunWithContext(ctx)
}

func (s *store) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	for {
		list, err := s.source.list(ctx)
		if !errors.Is(err, errNotServed) {
			if err != nil {
				s.setFailure(err)
			}
			return list, err
		}
		s.replace(nil)
		select {
		case <-time.After(lookAgainAfter):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *store) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	changes, err := s.source.watch(ctx, options)
	s.setFailure(err)
	return changes, err
}

func (s *store) setFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
	s.answer()
}

func (s *store) replace(facts map[snapshot.Key]snapshot.Fact) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.facts, s.failure = facts, nil
	s.answer()
}

func (s *store) Replace(objects []any, _ string) error {
	facts := make(map[snapshot.Key]snapshot.Fact, len(objects))
	for _, object := range objects {
		if e, ok := object.(*entry); ok && e.fact != nil {
			facts[e.key()] = e.fact
		}
	}
	s.replace(facts)
	return nil
}

func (s *store) Add(object any) error    { return s.put(object, true) }
func (s *store) Update(object any) error { return s.put(object, true) }
func (s *store) Delete(object any) error { return s.put(object, false) }
func (s *store) Resync() error           { return nil }

func (s *store) put(object any, exists bool) error {
	e, ok := object.(*entry)
	if !ok {
		return fmt.Errorf("a watch of %s gave a %T", s.source.name(), object)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if exists && e.fact != nil {
		s.facts[e.key()] = e.fact
	} else {
		delete(s.facts, e.key())
	}
	return nil
}

func (s *store) addTo(snap *snapshot.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind := s.source.resource.Kind
	if s.failure == nil {
		for _, fact := range s.facts {
			snap.Add(fact)
		}
		snap.Coverage = append(snap.Coverage, snapshot.Listing{Kind: kind})
		return
	}
	gap := snapshot.Gap{
		Kind: kind, MayHideCause: true, Remedy: "it resumes once the API server has recovered",
		Summary: fmt.Sprintf("could not watch %s: %s", s.source.name(), text.Shorten(s.failure.Error(), 200)),
	}
	if apierrors.IsForbidden(s.failure) {
		gap.Remedy = fmt.Sprintf(`grant "list" and "watch" on %s in a ClusterRole`, s.source.name())
	}
	snap.Gaps = append(snap.Gaps, gap)
}
