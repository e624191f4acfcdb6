package lab

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Create stores objects, and fills each in with the server's answer. In a shared
// or borrowed lab they are deleted when the test ends.
func (l *Lab) Create(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		if err := l.Objects.Create(t.Context(), object); err != nil {
			t.Fatalf("create %T %s: %v", object, object.GetName(), err)
		}
		if l.isReused {
			t.Cleanup(func() {
				err := l.Objects.Delete(context.Background(), object, client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))
				if client.IgnoreNotFound(err) != nil {
					t.Logf("delete %T %s: %v", object, object.GetName(), err)
				}
			})
		}
	}
}

// Namespace creates a namespace with a new name, and returns once it admits pods.
func (l *Lab) Namespace(t testing.TB) string {
	t.Helper()
	name := UniqueName("test")
	if l.isReused {
		// This follows the namespace's deletion. A pod whose node has gone would hold that up for a minute, in which
		// the namespace controller would list every kind again and again.
		t.Cleanup(func() {
			pods := l.Client.CoreV1().Pods(name)
			must(t, pods.DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
		})
	}
	l.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if !l.options.APIOnly {
		Eventually(t, "the service account of "+name, func() error { return l.admitsPods(t.Context(), name) })
	}
	return name
}

// Update rereads object, lets change alter it, and writes it back.
func (l *Lab) Update(t testing.TB, object client.Object, change func()) {
	t.Helper()
	l.rewrite(t, object, change, func() error { return l.Objects.Update(t.Context(), object) })
}

// UpdateStatus is Update for the status.
func (l *Lab) UpdateStatus(t testing.TB, object client.Object, change func()) {
	t.Helper()
	l.rewrite(t, object, change, func() error { return l.Objects.Status().Update(t.Context(), object) })
}

func (l *Lab) rewrite(t testing.TB, object client.Object, change func(), write func() error) {
	t.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	must(t, retry.RetryOnConflict(backoff, func() error {
		if err := l.Objects.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change()
		return write()
	}))
}

// Pods lists the pods labelled app=name that are not being deleted.
func (l *Lab) Pods(t testing.TB, namespace, app string) []corev1.Pod {
	t.Helper()
	list, err := l.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	must(t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// ReadyPods waits until exactly count of Pods are Ready, and returns those.
func (l *Lab) ReadyPods(t testing.TB, namespace, app string, count int) []corev1.Pod {
	t.Helper()
	var ready []corev1.Pod
	Eventually(t, "the pods of "+app, func() error {
		ready = slices.DeleteFunc(l.Pods(t, namespace, app), func(pod corev1.Pod) bool { return !IsReady(&pod) })
		if len(ready) != count {
			return fmt.Errorf("%d are Ready, want %d", len(ready), count)
		}
		return nil
	})
	return ready
}

// IsReady reports whether a pod's Ready condition is true.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
