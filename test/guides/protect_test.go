package guides_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	lifecycle "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

func TestSingleReplicas(t *testing.T) {
	t.Parallel()
	l := startCluster(t)
	addNode(t, l, "worker-1")
	l.Create(t, lab.Deployment(shop, "web", 1, lab.ReadyAfter(lab.Never)), lab.Service(shop, "web"))
	old := awaitPod(t, l, "web", "worker-1")
	steer(t, l, old, lab.ReadyAfterAnnotation, "0s")
	awaitAvailable(t, l, "web")
	addNode(t, l, "worker-2")
	g := open(t, "single-replicas", l)

	g.run(0) // label
	// A controller that starts after the label cannot miss it.
	startWebhook(t, l)
	g.run(0) // the dry run

	l.SetTaint(t, "worker-1", lab.KarpenterTaint, true)
	karpenter := l.User(t, "system:serviceaccount:kube-system:karpenter", "", "system:masters")
	if err := karpenter.Evict(t, old, nil); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("want the eviction postponed, got %v", err)
	}
	replacement := awaitPod(t, l, "web", "worker-2")
	lab.Until(t, "the surge to wait for its replacement", func() bool {
		return strings.Contains(l.Podberth("status", "-o", "json").Expect(t, 0).Stdout, replacement.Name)
	})
	g.run(0) // status
	wantOn(t, l, "web", "worker-1")

	steer(t, l, replacement, lab.ReadyAfterAnnotation, "0s")
	l.DrainAsKarpenter(t, old)
	wantOn(t, l, "web", "worker-2")
}

// startWebhook stands in for the chart, whose Deployment cannot run on a simulated kubelet.
func startWebhook(t *testing.T, l *lab.Lab) {
	l.Podberth("install").Expect(t, 0)
	webhook := l.NewWebhook(t)
	l.Podberth(append([]string{"controller", "--leader-elect=false"}, webhook.Flags...)...).Start(t)
	lab.Until(t, "the controller to announce itself", func() bool {
		found, err := store.Discover(t.Context(), l.Config, "")
		return err == nil && found.Holder != ""
	})
	l.Create(t, webhook.Configuration())
	// The webhook refuses to evict such a pod from a node that nobody drains, and changes nothing for it.
	lab.Until(t, "the API server to call the webhook", func() bool {
		canary := lab.Pod(shop, lab.UniqueName("canary"), lab.BoundTo("worker-2"),
			lab.Annotated(lifecycle.RespondersAnnotation, "example.com/a=9000"))
		l.Create(t, canary)
		l.ReadyPods(t, shop, canary.Name, 1)
		defer l.Kubectl("-n", shop, "delete", "pod", canary.Name, "--ignore-not-found").Expect(t, 0)
		return apierrors.IsForbidden(l.Evict(t, canary, nil))
	})
}
