package eviction_test

import (
	"testing"
	"time"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/dynamic"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/test/lab"
)

// Each case runs against the native API too, which shows that the rule is Kubernetes' own.
func TestCRDsRejectWhatTheNativeAPIRejects(t *testing.T) {
	t.Parallel()
	for _, backend := range storedBackends {
		t.Run(string(backend), func(t *testing.T) {
			r := newRig(t, backend)
			pod := r.runningPod("db", lab.Annotated(api.RespondersAnnotation, "a.io/done=3000,a.io/active=2000,a.io/next=1000"))
			filed := r.file(request(pod))
			r.complete(pod, "a.io/done")
			lab.Until(t, "the second turn", func() bool { return r.progress(filed).Responder == "a.io/active" })
			r.stop()
			r.checkRequestRules(filed)

			live, err := r.store.Evictions().Get(t.Context(), r.ns, r.store.Evictions().All()[0].Name)
			must(t, err)
			live, err = r.store.ApplyResponderStatus(t.Context(), live, protocol.Beat(live.Status.Responders[1], protocol.Waiting("At work."), time.Now().Add(5*time.Second)))
			must(t, err)
			r.checkStatusRules(live, liveRules)

			r.start()
			r.withdraw(filed)
			r.checkStatusRules(r.awaitEviction(pod, "Failed", "CanceledDueToNoRequesters",
				states{"a.io/done": "Completed", "a.io/active": "Canceled", "a.io/next": "Inactive", protocol.Evictor: "Inactive"}), endedRules)
		})
	}
}

func (r *rig) checkRequestRules(filed eviction.Request) {
	requests := r.store.Requests()
	stored, err := requests.Get(r.t.Context(), r.ns, filed.Name())
	must(r.t, err)
	for name, spoil := range map[string]func(*lifecycle.EvictionRequestSpec){
		"no target":            func(s *lifecycle.EvictionRequestSpec) { s.Target.Pod = nil },
		"another namespace":    func(s *lifecycle.EvictionRequestSpec) { s.Target.Pod.Name = "other/db" },
		"no UID":               func(s *lifecycle.EvictionRequestSpec) { s.Target.Pod.UID = "" },
		"a malformed UID":      func(s *lifecycle.EvictionRequestSpec) { s.Target.Pod.UID = "db" },
		"a bare requester":     func(s *lifecycle.EvictionRequestSpec) { s.Requester = "me" },
		"a reserved requester": func(s *lifecycle.EvictionRequestSpec) { s.Requester = "drain.k8s.io/me" },
		"an unknown intent":    func(s *lifecycle.EvictionRequestSpec) { s.Intent = "Maybe" },
	} {
		object := &lifecycle.EvictionRequest{ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "new"}, Spec: *stored.Spec.DeepCopy()}
		spoil(&object.Spec)
		if _, err := requests.Create(r.t.Context(), object); !apierrors.IsInvalid(err) {
			r.t.Errorf("creating with %s gives %v", name, err)
		}
	}
	for name, spoil := range map[string]func(*lifecycle.EvictionRequestSpec){
		"target":    func(s *lifecycle.EvictionRequestSpec) { s.Target.Pod.UID = uuid.NewUUID() },
		"requester": func(s *lifecycle.EvictionRequestSpec) { s.Requester = "example.com/other" },
	} {
		object := stored.DeepCopy()
		spoil(&object.Spec)
		if _, err := requests.Update(r.t.Context(), object); !apierrors.IsInvalid(err) {
			r.t.Errorf("changing the %s gives %v", name, err)
		}
	}
}

type statusRules map[string]func(*lifecycle.EvictionStatus)

var liveRules = statusRules{
	"two active": func(s *lifecycle.EvictionStatus) {
		s.TargetResponders[2].State, s.Responders[2].StartTime = "Active", new(metav1.Now())
	},
	"a skipped turn": func(s *lifecycle.EvictionStatus) {
		s.TargetResponders[1].State, s.TargetResponders[3].State, s.Responders[3].StartTime = "Interrupted", "Active", new(metav1.Now())
	},
	"a turn taken back":        func(s *lifecycle.EvictionStatus) { s.TargetResponders[1].State = "Inactive" },
	"a final state changed":    func(s *lifecycle.EvictionStatus) { s.TargetResponders[0].State = "Canceled" },
	"completed without saying": func(s *lifecycle.EvictionStatus) { s.TargetResponders[1].State = "Completed" },
	"a changed priority":       func(s *lifecycle.EvictionStatus) { s.TargetResponders[0].Priority = new(int32(4000)) },
	"a dropped responder": func(s *lifecycle.EvictionStatus) {
		s.TargetResponders, s.Responders = s.TargetResponders[1:], s.Responders[1:]
	},
	"a dropped report":           func(s *lifecycle.EvictionStatus) { s.Responders = s.Responders[:3] },
	"a report out of turn":       func(s *lifecycle.EvictionStatus) { s.Responders[2].Message = new("early") },
	"a report after its turn":    func(s *lifecycle.EvictionStatus) { s.Responders[0].Message = new("late") },
	"a new start":                func(s *lifecycle.EvictionStatus) { s.Responders[1].StartTime = s.Responders[1].HeartbeatTime },
	"a heartbeat going back":     func(s *lifecycle.EvictionStatus) { s.Responders[1].HeartbeatTime = s.Responders[1].StartTime },
	"a heartbeat removed":        func(s *lifecycle.EvictionStatus) { s.Responders[1].HeartbeatTime = nil },
	"completion before start":    func(s *lifecycle.EvictionStatus) { s.Responders[1].CompletionTime = new(metav1.Unix(1, 0)) },
	"failed with one active":     func(s *lifecycle.EvictionStatus) { s.Conditions[0].Status = "True" },
	"observedGeneration removed": func(s *lifecycle.EvictionStatus) { s.ObservedGeneration = nil },
}

var endedRules = statusRules{
	"a failure reverted": func(s *lifecycle.EvictionStatus) { s.Conditions[0].Status = "False" },
	"a failure removed":  func(s *lifecycle.EvictionStatus) { s.Conditions = nil },
	"a new reason":       func(s *lifecycle.EvictionStatus) { s.Conditions[0].Reason = "Other" },
	"a rollback report":  func(s *lifecycle.EvictionStatus) { s.Responders[1].Message = new("rolled back") },
}

func (r *rig) checkStatusRules(stored *lifecycle.Eviction, rules statusRules) {
	write := func(change func(*lifecycle.EvictionStatus)) error {
		object := stored.DeepCopy()
		change(&object.Status)
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		must(r.t, err)
		_, err = dynamic.NewForConfigOrDie(r.Config).Resource(r.api.Evictions()).Namespace(r.ns).
			UpdateStatus(r.t.Context(), &unstructured.Unstructured{Object: fields}, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	must(r.t, write(func(s *lifecycle.EvictionStatus) { s.Conditions[1].Message = "A harmless change." }))
	for name, spoil := range rules {
		if err := write(spoil); !apierrors.IsInvalid(err) {
			r.t.Errorf("%s gives %v", name, err)
		}
	}
}
