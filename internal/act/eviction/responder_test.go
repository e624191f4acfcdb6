package eviction_test

import (
	"context"
	"errors"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/responder"
	"github.com/podberth/podberth/test/lab"
)

const migrate = "example.com/migrate"

var asksForMigration = lab.Annotated(api.RespondersAnnotation, migrate+"=10000")

// respond runs a responder with the least rights that the docs ask for, until stop is called.
func (r *rig) respond(respond, undo responder.Func) (stop func()) {
	group, user := r.api.GroupVersion().Group, r.User(r.t, lab.UniqueName("responder"), r.ns)
	r.Grant(r.t, user, r.ns, lab.Allow(lab.Read, group, "evictions"), lab.Allow([]string{"patch"}, group, "evictions/status"), lab.Allow([]string{"get"}, "", "pods"))
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := responder.Run(ctx, user.Config, responder.Options{Name: migrate, Namespace: r.ns, Undo: undo}, respond); err != nil {
			r.t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	r.t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(lab.Patience):
		t.Fatal("nothing was received")
	}
	return value
}

func TestExampleResponderMigratesBeforeThePodGoes(t *testing.T) {
	if testing.Short() {
		t.Skip("needs the lab")
	}
	example := filepath.Join(t.TempDir(), "example")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", example, "../../../responder/example").CombinedOutput(); err != nil {
		t.Fatalf("build the example: %v\n%s", err, output)
	}
	onBackends(t, storedBackends, func(t *testing.T, r *rig) {
		pod := r.runningPod("db", asksForMigration, r.here())
		r.forbidOutage("db")
		command := lab.Command{Path: example, Args: []string{"-namespace", r.ns}, Kubeconfig: r.Kubeconfig}
		running := command.Start(t)
		filed := r.file(request(pod))
		r.await(filed, eviction.Running, "Waiting for ReplicaSet")
		r.withdraw(filed)
		r.awaitAsBefore("db", *pod)

		r.file(filed)
		if progress := r.await(filed, eviction.Running, "Waiting for ReplicaSet"); progress.Responder != migrate {
			t.Errorf("progress is %+v", progress)
		}
		running.Kill()
		command.Start(t)
		r.expectAlive(pod)
		spare := r.addNode()
		r.awaitGone(filed, pod)
		r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{migrate: "Completed", protocol.Evictor: "Completed"})
		if pods := r.Pods(t, r.ns, "db"); len(pods) != 1 || pods[0].Spec.NodeName != spare.Name || !lab.IsReady(&pods[0]) {
			t.Errorf("the pods are %v", pods)
		}
	})
}

func TestLibraryHeartbeatsPastTheDeadlineAndResumes(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	r.deadline = 8 * time.Second
	pod := r.runningPod("db", asksForMigration)
	expected, resumed, finish := time.Now().Add(time.Hour).Truncate(time.Second), make(chan bool, 2), make(chan struct{})
	work := func(ctx context.Context, turn *responder.Eviction) error {
		resumed <- turn.Resumed
		turn.ExpectCompletion(expected)
		turn.Progress("Copying %s.", turn.Pod.Name)
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return nil // on cancellation too, which must not count as success
	}
	stop := r.respond(work, nil)
	filed := r.file(request(pod))
	if progress := r.await(filed, eviction.Running, "Copying db."); !progress.Expected.Equal(expected) || receive(t, resumed) {
		t.Errorf("progress is %+v, or the first turn was resumed", progress)
	}
	stop()
	r.respond(work, nil)
	if !receive(t, resumed) {
		t.Error("the second process was not told that it resumes")
	}
	lab.Until(t, "a heartbeat after the first deadline", func() bool {
		report := r.store.Evictions().For(filed.Target)[0].Status.Responders[0]
		return report.HeartbeatTime.Sub(report.StartTime.Time) > r.deadline
	})
	r.expectAlive(pod)
	close(finish)
	r.awaitGone(filed, pod)
	r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{migrate: "Completed", protocol.Evictor: "Completed"})
}

func TestLibraryTellsWhyATurnEnded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end   func(*rig, eviction.Request, *corev1.Pod)
		cause error
	}{
		"withdrawn": {func(r *rig, filed eviction.Request, _ *corev1.Pod) { r.withdraw(filed) }, responder.ErrWithdrawn},
		"deleted": {func(r *rig, filed eviction.Request, _ *corev1.Pod) {
			must(r.t, r.client.Delete(r.t.Context(), filed))
		}, responder.ErrWithdrawn},
		"pod gone": {func(r *rig, _ eviction.Request, pod *corev1.Pod) {
			must(r.t, r.Client.CoreV1().Pods(r.ns).Delete(r.t.Context(), pod.Name, metav1.DeleteOptions{}))
		}, responder.ErrPodGone},
	} {
		t.Run(name, func(t *testing.T) {
			onBackends(t, storedBackends, func(t *testing.T, r *rig) {
				pod := r.runningPod("db", asksForMigration)
				causes := make(chan error, 1)
				var undone atomic.Bool
				stop := r.respond(func(ctx context.Context, _ *responder.Eviction) error {
					<-ctx.Done()
					causes <- context.Cause(ctx)
					return nil
				}, func(context.Context, *responder.Eviction) error { undone.Store(true); return nil })
				filed := r.file(request(pod))
				r.await(filed, eviction.Running, "Started.")
				c.end(r, filed, pod)
				cause := receive(t, causes)
				stays := errors.Is(c.cause, responder.ErrWithdrawn)
				lab.Until(t, "the turn to be undone", func() bool { return !stays || undone.Load() })
				if stop(); !errors.Is(cause, c.cause) || undone.Load() != stays {
					t.Errorf("the cause is %v, and undone is %v", cause, undone.Load())
				}
			})
		})
	}
}

func TestLibraryTellsOfAnInterruption(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	pod := r.runningPod("db", asksForMigration)
	r.Create(t, lab.MinAvailable(r.ns, "db", 1)) // so that the turn does not end with the pod
	proxy := r.Proxy(t, r.Identity)
	ctx, cancel := context.WithCancel(t.Context())
	began, causes, ended := make(chan bool, 1), make(chan error, 1), make(chan error, 1)
	go func() {
		ended <- responder.Run(ctx, proxy.Config, responder.Options{Name: migrate, Namespace: r.ns}, func(ctx context.Context, _ *responder.Eviction) error {
			proxy.Inject(lab.Writes, lab.Always, lab.Refuse(http.StatusServiceUnavailable))
			began <- true
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return nil
		})
	}()
	t.Cleanup(func() { cancel(); must(t, <-ended) })
	lab.Until(t, "the responder to watch", func() bool {
		return len(proxy.Requests(func(request lab.Request) bool { return request.Query.Has("watch") })) > 0
	})
	filed := r.file(request(pod))
	receive(t, began)
	r.shortenDeadline()
	if cause := receive(t, causes); !errors.Is(cause, responder.ErrInterrupted) {
		t.Errorf("the cause is %v", cause)
	}
	r.await(filed, eviction.Running, "Blocked by")
}

func TestLibraryUndoesNothingForAPodThatIsGoing(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.CRD)
	pod := r.runningPod("db", asksForMigration, lab.StopAfter(lab.Never))
	turns := make(chan struct{}, 2)
	r.respond(func(ctx context.Context, _ *responder.Eviction) error {
		turns <- struct{}{}
		<-ctx.Done()
		return nil
	}, func(context.Context, *responder.Eviction) error {
		t.Error("the migration was undone")
		return nil
	})
	filed := r.file(request(pod))
	receive(t, turns)
	must(t, r.Client.CoreV1().Pods(r.ns).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	r.withdraw(filed)
	r.await(filed, eviction.Canceled)
	r.file(filed) // the next turn begins only after any undoing
	receive(t, turns)
}

func TestLibraryHoldsThePodThroughErrorsUntilItDeclines(t *testing.T) {
	onBackends(t, storedBackends, func(t *testing.T, r *rig) {
		pod := r.runningPod("db", asksForMigration)
		var stage atomic.Int32
		r.respond(func(context.Context, *responder.Eviction) error {
			switch stage.Load() {
			case 0:
				return errors.New("the standby is down")
			case 1:
				panic("a bug")
			}
			return responder.Decline("not the primary")
		}, nil)
		filed := r.file(request(pod))
		r.await(filed, eviction.Running, "the standby is down")
		stage.Add(1)
		r.await(filed, eviction.Running, "panic: a bug")
		r.expectAlive(pod)
		stage.Add(1)
		r.awaitGone(filed, pod)
		stored := r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{migrate: "Completed", protocol.Evictor: "Completed"})
		if got := *stored.Status.Responders[0].Message; got != "Declined: not the primary" {
			t.Errorf("the responder said %q", got)
		}
	})
}
