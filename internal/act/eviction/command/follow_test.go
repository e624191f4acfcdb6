package command

import (
	"context"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// finishingJob is a backend whose Job succeeds just after the first read of its eviction.
type finishingJob struct {
	store.Backend
	store.Store[*lifecycle.Eviction]
	reads int
}

func (b *finishingJob) Evictions() store.Store[*lifecycle.Eviction] { return b }

func (b *finishingJob) For(store.Target) []*lifecycle.Eviction {
	state, message := lifecycle.ResponderStateActive, "Job move is running."
	if b.reads++; b.reads > 1 {
		state, message = lifecycle.ResponderStateCompleted, "Job move succeeded."
	}
	return []*lifecycle.Eviction{{Status: lifecycle.EvictionStatus{
		TargetResponders: []lifecycle.TargetResponder{{Name: api.JobResponder, State: state}},
		Responders:       []lifecycle.ResponderStatus{{Name: api.JobResponder, Message: &message}},
	}}}
}

func TestAResponderSaysNothingAfterItsLastWord(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var said []string
	backend := &finishingJob{Backend: store.NewMemory(clock.RealClock{})}
	r := &run{client: eviction.NewClient(backend), Options: Options{
		Clock: clock.RealClock{}, Wait: true, Requester: "example.com/upgrade",
		Updated: func(entry result.Entry) {
			said = append(said, entry.Message)
			stop()
		},
	}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "1"}}
	r.request = eviction.Request{Target: store.TargetOf(pod), Requester: r.Requester}
	if err := r.client.File(ctx, r.request); err != nil {
		t.Fatal(err)
	}
	filed := backend.Requests().All()[0]
	seen := lifecycle.EvictionRequestStatus{ObservedGeneration: &filed.Generation}
	if err := backend.ApplyRequestStatus(ctx, filed, seen); err != nil {
		t.Fatal(err)
	}
	if r.follow(ctx); !slices.Equal(said, []string{"Job move succeeded."}) {
		t.Errorf("it said %q", said)
	}
}

func TestCommandsToWithdrawNameTheCluster(t *testing.T) {
	r := &run{Options: Options{Namespace: "shop", Pod: "db", Requester: "a.io/b", ConnectionFlags: " --context=prod"}}
	abandoned := eviction.Progress{
		Responder: api.SurgeResponder, Message: protocol.AskForWithdrawal("shop", "web").String(),
	}
	for _, message := range []string{r.unfinished(), abandoned.Aimed(r.ConnectionFlags).Message} {
		if !strings.HasSuffix(message, " --withdraw --context=prod") {
			t.Errorf("the connection flags are missing from %q", message)
		}
	}
	abandoned.Responder = "example.com/mover"
	if got := abandoned.Aimed(r.ConnectionFlags); got != abandoned {
		t.Errorf("a third party's message became %q", got.Message)
	}
}

func TestADeletedPodIsNotCalledEvicted(t *testing.T) {
	if got := stillTerminating(&corev1.Pod{}); got != "The pod is being deleted, and is still terminating." {
		t.Errorf("got %q", got)
	}
}
