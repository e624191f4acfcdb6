// Package mirror keeps a local copy of a few API objects, and says so at once when it cannot.
package mirror

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Source is the part of a client that a mirror reads. L is its list type.
type Source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Options choose what is mirrored and how.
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

// Mirror is a copy that follows the API server.
type Mirror[T any] struct {
	indexer cache.Indexer
	stop    context.CancelFunc
}

const groupIndex = "group"

// Start returns once the copy is complete, or with the error of the first attempt to fill it.
// The copy follows the server until Stop is called or ctx ends.
func Start[T any, L runtime.Object](ctx context.Context, source Source[L], options Options[T]) (*Mirror[T], error) {
	informer := cache.NewSharedIndexInformer(listWatch(source, options.Labels, options.Fields), options.Example, 0, options.indexers())
	failed := make(chan error, 1)
	if err := options.configure(informer, failed); err != nil {
		return nil, fmt.Errorf("prepare a watch: %w", err)
	}
	if _, err := logr.FromContext(ctx); err != nil {
		ctx = logr.NewContext(ctx, logr.Discard()) // or client-go would log to a command's stderr
	}
	ctx, stop := context.WithCancel(ctx)
	go informer.RunWithContext(ctx)
	var err error
	select {
	case <-informer.HasSyncedChecker().Done():
		return &Mirror[T]{indexer: informer.GetIndexer(), stop: stop}, nil
	case err = <-failed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	stop()
	return nil, err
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

func (o Options[T]) configure(informer cache.SharedIndexInformer, failed chan<- error) error {
	if err := informer.SetTransform(o.Convert); err != nil {
		return err
	}
	var reported atomic.Bool
	err := informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		if !reported.Swap(true) {
			failed <- err
		}
		logr.FromContextOrDiscard(ctx).V(1).Info("A watch failed and will be retried", "error", err.Error())
	})
	if err != nil {
		return err
	}
	notify := func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(T); ok {
			o.Changed(typed)
		}
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		DeleteFunc: notify,
		// After a broken watch, a namesake arrives as an update, and both must be told.
		UpdateFunc: func(old, updated any) { notify(old); notify(updated) },
	})
	return err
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
func (m *Mirror[T]) All() []T { return typed[T](m.indexer.List()) }

// In returns the objects of one group, in no order.
func (m *Mirror[T]) In(group string) []T {
	objects, err := m.indexer.ByIndex(groupIndex, group)
	if err != nil {
		return nil // the mirror has no groups
	}
	return typed[T](objects)
}

// Stop ends the watch.
func (m *Mirror[T]) Stop() { m.stop() }

func typed[T any](objects []any) []T {
	result := make([]T, 0, len(objects))
	for _, object := range objects {
		if item, ok := object.(T); ok {
			result = append(result, item)
		}
	}
	return result
}
