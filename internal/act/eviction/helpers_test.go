package eviction_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/test/lab"
)

// addNode adds a node that only this rig's pods use.
func (r *rig) addNode() *corev1.Node {
	node := lab.Node(lab.UniqueName("node"), lab.NodeLabel("rig", r.ns))
	r.Create(r.t, node)
	return node
}

func (r *rig) here() lab.PodOption { return lab.OnNodes("rig", r.ns) }

func (r *rig) cordon(node *corev1.Node) {
	r.Update(r.t, node, func() { node.Spec.Unschedulable = true })
}

// runningPod starts a pod without a controller.
func (r *rig) runningPod(name string, options ...lab.PodOption) *corev1.Pod {
	r.Create(r.t, lab.Pod(r.ns, name, append(options, lab.BoundTo(r.addNode().Name))...))
	return &r.ReadyPods(r.t, r.ns, name, 1)[0]
}

func request(pod *corev1.Pod) eviction.Request {
	return eviction.Request{Target: store.TargetOf(pod), Requester: "example.com/test"}
}

func surging(pod *corev1.Pod) eviction.Request {
	withSurge := request(pod)
	withSurge.Surge, withSurge.HandoverDelay = true, &metav1.Duration{Duration: 200 * time.Millisecond}
	return withSurge
}

func (r *rig) file(request eviction.Request) eviction.Request {
	r.t.Helper()
	if r.stop == nil {
		r.start()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wishes[request.Name()] = wish{request, true}
	must(r.t, r.client.File(r.t.Context(), request))
	return request
}

func (r *rig) withdraw(request eviction.Request) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wishes[request.Name()] = wish{request, false}
	must(r.t, r.client.Withdraw(r.t.Context(), request))
}

func (r *rig) progress(request eviction.Request) eviction.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.client.Progress(request)
}

// await waits for a state, with a message that holds every one of parts.
func (r *rig) await(request eviction.Request, state eviction.State, parts ...string) (progress eviction.Progress) {
	r.t.Helper()
	lab.Eventually(r.t, fmt.Sprintf("%s to be %s with %q", request.Target.Name, state, parts), func() error {
		progress = r.progress(request)
		if progress.State != state || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(progress.Message, part) }) {
			return fmt.Errorf("it is %+v", progress)
		}
		return nil
	})
	return progress
}

func (r *rig) reread(pod *corev1.Pod) *corev1.Pod {
	r.t.Helper()
	current, err := r.Client.CoreV1().Pods(r.ns).Get(r.t.Context(), pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID {
		return nil
	}
	must(r.t, err)
	return current
}

func (r *rig) expectAlive(pod *corev1.Pod) {
	r.t.Helper()
	if current := r.reread(pod); current == nil || current.DeletionTimestamp != nil {
		r.t.Fatalf("pod %s was evicted", pod.Name)
	}
}

func (r *rig) awaitGone(request eviction.Request, pod *corev1.Pod) {
	r.t.Helper()
	r.await(request, eviction.Gone)
	if r.reread(pod) != nil {
		r.t.Fatalf("pod %s is reported gone, and exists", pod.Name)
	}
}

// awaitAsBefore waits until an app has exactly these pods, with the metadata that they had.
func (r *rig) awaitAsBefore(app string, before ...corev1.Pod) {
	r.t.Helper()
	describe := func(pods []corev1.Pod) map[types.UID]metav1.ObjectMeta {
		described := map[types.UID]metav1.ObjectMeta{}
		for _, pod := range pods {
			described[pod.UID] = metav1.ObjectMeta{Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences}
		}
		return described
	}
	lab.Eventually(r.t, "the pods of "+app+" to be as before", func() error {
		if diff := cmp.Diff(describe(before), describe(r.Pods(r.t, r.ns, app))); diff != "" {
			return fmt.Errorf("(-before +now):\n%s", diff)
		}
		return nil
	})
}

func isDetached(t *testing.T, pod *corev1.Pod) bool {
	decoded, err := record.Decode(string(pod.UID), pod.Annotations)
	if err != nil {
		t.Error(err)
	}
	return decoded.IsDetached()
}

// awaitEviction waits for a stored Eviction whose condition is true for a reason, and checks its responders' states.
func (r *rig) awaitEviction(pod *corev1.Pod, condition, reason string, states map[string]lifecycle.ResponderStateType) (found *lifecycle.Eviction) {
	r.t.Helper()
	if r.store == nil {
		return nil
	}
	lab.Eventually(r.t, "an Eviction with "+reason, func() error {
		evictions := r.store.Evictions().For(store.TargetOf(pod))
		for _, found = range evictions {
			if c := meta.FindStatusCondition(found.Status.Conditions, condition); c != nil && c.Status == metav1.ConditionTrue && c.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("there are %v", evictions)
	})
	got := map[string]lifecycle.ResponderStateType{}
	for _, responder := range found.Status.TargetResponders {
		got[responder.Name] = responder.State
	}
	if diff := cmp.Diff(states, got); diff != "" {
		r.t.Errorf("responders (-want +got):\n%s", diff)
	}
	return found
}

// follow hands each event of a watch to seen until the test ends.
func follow(t *testing.T, watcher watch.Interface, seen func(watch.Event)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for event := range watcher.ResultChan() {
			if event.Type != watch.Error {
				seen(event)
			}
		}
		if t.Context().Err() == nil {
			t.Error("a watch ended early, and may have missed something")
		}
	}()
	t.Cleanup(func() { watcher.Stop(); <-done })
}

// forbidOutage gives an app a Service, and fails the test if that is ever without a ready endpoint.
func (r *rig) forbidOutage(app string) {
	r.t.Helper()
	r.Create(r.t, lab.Service(r.ns, app))
	watcher, err := r.Client.DiscoveryV1().EndpointSlices(r.ns).Watch(r.t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + app})
	must(r.t, err)
	serving, wasServing := make(chan struct{}), false
	ready := map[string]bool{}
	follow(r.t, watcher, func(event watch.Event) {
		slice := event.Object.(*discoveryv1.EndpointSlice)
		delete(ready, slice.Name)
		if event.Type != watch.Deleted && slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
			ready[slice.Name] = true
		}
		if len(ready) > 0 && !wasServing {
			wasServing = true
			close(serving)
		} else if len(ready) == 0 && wasServing && r.t.Context().Err() == nil {
			r.t.Errorf("Service %s has no ready endpoint", app)
		}
	})
	lab.Until(r.t, "a ready endpoint of "+app, func() bool {
		select {
		case <-serving:
			return true
		default:
			return false
		}
	})
}
