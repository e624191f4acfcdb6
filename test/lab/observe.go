package lab

import (
	"context"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Observe calls seen with every version of every object of a list, until the test ends or stop is called.
// A busy API server closes watches, so it carries on from the last version seen, and fails the test if it cannot.
func Observe[T client.Object](
	t testing.TB, l *Lab, list client.ObjectList, seen func(T, watch.EventType), options ...client.ListOption,
) (stop func()) {
	t.Helper()
	if err := l.Objects.List(t.Context(), list, options...); err != nil {
		t.Fatal(err)
	}
	present, err := meta.ExtractList(list)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			return l.Objects.Watch(ctx, list,
				append([]client.ListOption{&client.ListOptions{Raw: &from}}, options...)...)
		},
	})
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	show := func(event watch.Event) {
		if object, ok := event.Object.(T); ok {
			seen(object, event.Type)
		} else if ctx.Err() == nil {
			t.Errorf("the watch has failed: %+v", event.Object)
		}
	}
	var done sync.WaitGroup
	done.Go(func() {
		for _, object := range present {
			show(watch.Event{Type: watch.Added, Object: object})
		}
		for event := range watcher.ResultChan() {
			show(event)
		}
	})
	stop = func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return stop
}
