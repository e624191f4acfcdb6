package lab

import (
	"context"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// sharedLab is locked while it starts, so that only the tests that want it wait.
type sharedLab struct {
	sync.Mutex
	lab *Lab
}

var kept = struct {
	sync.Mutex
	shared map[Options]*sharedLab
	// idle are the labs that Borrow has started and no test now holds.
	idle map[Options][]*Lab
}{shared: map[Options]*sharedLab{}, idle: map[Options][]*Lab{}}

// Shared returns this test binary's one cluster with these options, starting it
// on first use. It ends with the binary, and needs no TestMain. What a test made
// with Create or Namespace is deleted when that test ends.
func Shared(t testing.TB, options Options) *Lab {
	t.Helper()
	kept.Lock()
	if kept.shared[options] == nil {
		kept.shared[options] = &sharedLab{}
	}
	shared := kept.shared[options]
	kept.Unlock()

	shared.Lock()
	defer shared.Unlock()
	if shared.lab == nil {
		shared.lab = start(t, options)
		shared.lab.isReused = true
	}
	return shared.lab
}

// Borrow returns a cluster that no other test uses until this one ends. Unlike Start it reuses one that an earlier test
// has given back, which saves the CPU of a start. It cleans up as Shared does, and does not reuse a failed test's lab.
func Borrow(t testing.TB, options Options) *Lab {
	t.Helper()
	var lab *Lab
	kept.Lock()
	if idle := kept.idle[options]; len(idle) > 0 {
		lab, kept.idle[options] = idle[0], idle[1:]
	}
	kept.Unlock()
	if lab == nil {
		lab = start(t, options)
		lab.isReused = true
	}
	t.Cleanup(func() {
		if t.Failed() {
			lab.reportDeaths(t)
			lab.stop()
			return
		}
		lab.sweep(t)
		kept.Lock()
		defer kept.Unlock()
		kept.idle[options] = append(kept.idle[options], lab)
	})
	return lab
}

// sweep removes the pods that outlast their deleted nodes and namespaces for a while, and would meet the next borrower.
func (l *Lab) sweep(t testing.TB) {
	t.Helper()
	ctx := context.Background()
	Eventually(t, "the test's pods to go", func() error {
		var pods corev1.PodList
		if err := l.Objects.List(ctx, &pods); err != nil || len(pods.Items) == 0 {
			return err
		}
		for _, pod := range pods.Items {
			_ = l.Objects.Delete(ctx, &pod, client.GracePeriodSeconds(0)) // The next list shows whether it went.
		}
		return fmt.Errorf("this one and %d more are left: %+v", len(pods.Items)-1, pods.Items[0].ObjectMeta)
	})
}

// Once runs setUp for the first test that asks this lab, such as to install CRDs. The other tests wait for it.
func (l *Lab) Once(t testing.TB, setUp func()) {
	t.Helper()
	l.once.Do(func() {
		setUp()
		l.isSetUp = true
	})
	if !l.isSetUp {
		t.Fatal("the lab's set-up failed in another test")
	}
}
