package watchcache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// server serves one pod, and notes the UIDs that a cache tells of.
type server struct {
	mu      sync.Mutex
	uid     types.UID
	down    error
	watcher *watch.RaceFreeFakeWatcher
	// expired makes the next watch fail, as it does when a server has restarted.
	expired bool
	told    []types.UID
}

func (s *server) pod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", UID: s.uid, ResourceVersion: "1"}}
}

func (s *server) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &corev1.PodList{Items: []corev1.Pod{*s.pod()}}, s.down
}

func (s *server) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down != nil {
		return nil, s.down
	}
	if s.expired {
		s.expired = false
		return nil, apierrors.NewResourceExpired("too old")
	}
	s.watcher = watch.NewRaceFreeFake()
	return s.watcher, nil
}

// after makes a change, lets some time pass, and returns what was told meanwhile.
func (s *server) after(span time.Duration, change func()) []types.UID {
	synctest.Wait()
	s.mu.Lock()
	s.told = nil
	change()
	s.mu.Unlock()
	time.Sleep(span)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.told
}

func (s *server) cache(ctx context.Context) (*Cache[*corev1.Pod], error) {
	return Start(ctx, s, Options[*corev1.Pod]{Example: &corev1.Pod{}, Changed: func(pod *corev1.Pod) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.told = append(s.told, pod.UID)
	}})
}

func TestAMirrorCatchesUpSoonAfterALongOutage(t *testing.T) {
	for _, outage := range []error{syscall.ECONNREFUSED, apierrors.NewServiceUnavailable("starting")} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{uid: "first"}
			copied, err := s.cache(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			s.after(time.Minute, func() {})
			s.after(100*time.Second, func() { s.down = outage; s.watcher.Stop() })
			told := s.after(12*time.Second, func() { s.down, s.uid, s.expired = nil, "namesake", true })
			if !slices.Contains(told, "first") || !slices.Contains(told, "namesake") || copied.All()[0].UID != "namesake" {
				t.Errorf("after %v it told of %v, and holds %s", outage, told, copied.All()[0].UID)
			}
			told = s.after(time.Second, func() { s.watcher.Delete(s.pod()) })
			if !slices.Contains(told, "namesake") || len(copied.All()) > 0 {
				t.Errorf("after a deletion it told of %v, and holds %d pods", told, len(copied.All()))
			}
		})
	}
}

func TestStartReturnsTheFirstFailure(t *testing.T) {
	s := &server{down: syscall.ECONNREFUSED}
	if _, err := s.cache(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v", err)
	}
}
