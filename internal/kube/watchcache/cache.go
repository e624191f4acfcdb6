// Package watchcache keeps a local copy of a few API objects, and says so at once when it cannot.
package watchcache

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// Source is the part of a client that a cache reads. L is its list type.
type Source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Options choose what is cached and how.
type Options[T any] struct {
	Labels, Fields string
	// Example is an empty object of the type that the source returns.
	Example runtime.Object
	// Convert turns what the source returns into a T. It is nil when that is a T already.
	Convert cache.TransformFunc
	// Group names the group under which In finds an object.
	Group func(T) string
	// Changed is told of every addition, change and deletion. It must not block.
	Changed func(T)
}

// Cache is a copy that follows the API server.
type Cache[T any] struct {
	indexer cache.Indexer
	stop    context.CancelFunc
}

const groupIndex = "group"

// retries paces a copy that has lost the server. An informer's pauses grow to a minute and cannot be
// shortened, and for that long after an outage nobody would hear of a budget that has opened.
var retries = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 4, Cap: 2 * time.Second}

// backoffReset is how long a copy must go without a retry for its pauses to start small again.
const backoffReset = 2 * time.Minute

// Start returns once the copy is complete, or with the error of the first attempt to fill it.
// The copy follows the server until Stop is called or ctx ends.
func Start[T any, L runtime.Object](ctx context.Context, source Source[L], options Options[T]) (*Cache[T], error) {
	if _, err := logr.FromContext(ctx); err != nil {
		ctx = logr.NewContext(ctx, logr.Discard()) // or client-go would log to a command's stderr
	}
	ctx, stop := context.WithCancel(ctx)
	copies := &store[T]{
		indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, options.indexers()),
		convert: options.Convert, changed: options.Changed, filled: make(chan struct{}),
	}
	failed := make(chan error, 1)
	go listAndWatch(ctx, cache.NewReflectorWithOptions(listWatch(source, options.Labels, options.Fields),
		options.Example, copies,
		cache.ReflectorOptions{Name: "cache", Backoff: new(retries)}), failed)
	var err error
	select {
	case <-copies.filled:
	case err = <-failed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	// A copy that was filled counts even if its watch has failed since: listing again keeps it current.
	if err != nil && (ctx.Err() != nil || !copies.isFilled()) {
		stop()
		return nil, err
	}
	return &Cache[T]{indexer: copies.indexer, stop: stop}, nil
}

func (o Options[T]) indexers() cache.Indexers {
	if o.Group == nil {
		return cache.Indexers{}
	}
	return cache.Indexers{groupIndex: func(object any) ([]string, error) {
		typed, ok := object.(T)
		if !ok {
			return nil, fmt.Errorf("unexpected %T in a watch", object)
		}
		return []string{o.Group(typed)}, nil
	}}
}

// listAndWatch lists and watches until ctx ends, and reports the first failure.
func listAndWatch(ctx context.Context, reflector *cache.Reflector, failed chan<- error) {
	// It ends only with ctx.
	_ = retries.DelayWithReset(clock.RealClock{}, backoffReset).Until(ctx, true, true,
		func(ctx context.Context) (bool, error) {
			if err := reflector.ListAndWatchWithContext(ctx); err != nil {
				select {
				case failed <- err:
				default:
				}
				logr.FromContextOrDiscard(ctx).V(1).Info("A watch failed and will be retried", "error", err.Error())
			}
			return false, nil
		})
}

func listWatch[L runtime.Object](source Source[L], labels, fields string) cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// With no resourceVersion the list is current, so that an absence from it can be believed.
			options.LabelSelector, options.FieldSelector, options.ResourceVersion = labels, fields, ""
			return source.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = labels, fields
			return source.Watch(ctx, options)
		},
	}, plainLists{})
}

// plainLists turns off streamed lists, which retry a refused connection forever without a word.
type plainLists struct{}

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

// All returns every object, in no order.
func (m *Cache[T]) All() []T { return typed[T](m.indexer.List()) }

// In returns the objects of one group, in no order.
func (m *Cache[T]) In(group string) []T {
	objects, err := m.indexer.ByIndex(groupIndex, group)
	if err != nil {
		return nil // the cache has no groups
	}
	return typed[T](objects)
}

// Stop ends the watch.
func (m *Cache[T]) Stop() { m.stop() }

func typed[T any](objects []any) []T {
	result := make([]T, 0, len(objects))
	for _, object := range objects {
		if item, ok := object.(T); ok {
			result = append(result, item)
		}
	}
	return result
}
