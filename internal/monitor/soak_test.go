package monitor

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/test/bigcluster"
	"github.com/podberth/podberth/test/lab"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (m *Monitor) await(t *testing.T, want float64, metric *metric, labels ...string) {
	t.Helper()
	lab.Eventually(t, metric.name, func() error {
		if got, present := m.current().sum(metric, labels...); !present || got != want {
			return fmt.Errorf("%q is %v (present: %v), want %v", labels, got, present, want)
		}
		return nil
	})
}

// TestSoak churns pods and failing nodes, with an outage of the API server on the way.
func TestSoak(t *testing.T) {
	const podsPerRound, bytesPerPod = 60, 40 << 10
	rounds := lab.SoakSize(t, 4, 80)
	l := lab.Start(t, lab.Options{APIOnly: true})
	l.Restore(t, bigcluster.Cluster{Nodes: 4, Pods: 40, Now: time.Now()}.Objects())
	others := goleak.IgnoreCurrent()
	m, err := New(l.Config, Options{Interval: 50 * time.Millisecond, CloudInterval: time.Second, Events: true, Identity: "soak", Clock: clock.RealClock{}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- m.Start(ctx) }()
	m.await(t, 1, evidenceComplete, fromKubernetes)
	pending, _ := m.current().sum(pendingPods)
	unready, _ := m.current().sum(findings, "node-not-ready")

	churn := func(round int) {
		node := lab.Node(fmt.Sprint("churn-", round))
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))}}
		node.CreationTimestamp = node.Status.Conditions[0].LastTransitionTime
		l.Restore(t, slices.Values([]apiruntime.Object{node}))
		for i := range podsPerRound {
			// An annotation that is kept, so that a pod that stayed in memory would show.
			pod := lab.Pod(metav1.NamespaceDefault, fmt.Sprintf("churn-%d-%d", round, i), lab.Labelled("churn", "yes"), lab.Annotated("podberth.dev/ballast", strings.Repeat("x", bytesPerPod)))
			pod.Status.Phase = corev1.PodPending
			l.Restore(t, slices.Values([]apiruntime.Object{pod}))
		}
		m.await(t, pending+podsPerRound, pendingPods)
		m.await(t, unready+1, findings, "node-not-ready")
		if err := l.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "churn"}); err != nil {
			t.Fatal(err)
		}
		if err := l.Objects.Delete(t.Context(), node); err != nil {
			t.Fatal(err)
		}
		m.await(t, pending, pendingPods)
		m.await(t, unready, findings, "node-not-ready")
	}
	churn(0)
	heap, goroutines := liveHeap(), runtime.NumGoroutine()
	for round := 1; round <= rounds; round++ {
		if churn(round); round == rounds/2 {
			l.StopAPIServer()
			lab.Until(t, "the findings to be withdrawn", func() bool {
				_, present := m.current().sum(findings)
				return !present
			})
			m.await(t, 0, evidenceComplete, fromKubernetes)
			l.StartAPIServer(t)
			m.await(t, 1, evidenceComplete, fromKubernetes)
		}
	}
	lab.Eventually(t, "memory and goroutines to settle", func() error {
		// One round's pods are a leak; a pass that is under way is not.
		if grown, more := liveHeap()-heap, runtime.NumGoroutine()-goroutines; grown > podsPerRound*bytesPerPod || more > 5 {
			return fmt.Errorf("%d more bytes and %d more goroutines", grown, more)
		}
		return nil
	})

	stop()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
	if remembered := len(m.announcer.open); remembered > len(m.known)+1 {
		t.Errorf("%d findings are remembered, and %d hold", remembered, len(m.known))
	}
	l.StopAPIServer() // It ends the idle connections' goroutines.
	goleak.VerifyNone(t, others)
}
