package drain_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

const slowAnswer = "the API server is slow to answer"

// isSlowAnswer reports the 429 that the webhook sends in place of a decision that has taken too long.
func isSlowAnswer(err error) bool {
	return apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), slowAnswer)
}

// verdict evicts a pod and returns what the webhook decides. Like every drainer, it asks again after a slow answer.
// It fails the test if the webhook then gives up and lets the eviction through undecided.
func (s *site) verdict(pod *corev1.Pod, options *metav1.DeleteOptions) error {
	s.t.Helper()
	result := s.SendEviction(s.t, pod, options)
	if isSlowAnswer(result.Error()) {
		lab.Until(s.t, "the webhook to decide", func() bool {
			result = s.SendEviction(s.t, pod, options)
			return !isSlowAnswer(result.Error())
		})
		if warnings := fmt.Sprint(result.Warnings()); strings.Contains(warnings, slowAnswer) {
			s.t.Fatalf("the webhook never decided: %s", warnings)
		}
	}
	return result.Error()
}

// slowSite has a controller whose requests pass through a proxy.
type slowSite struct {
	*site
	proxy      *lab.Proxy
	controller *lab.Running
}

func newSlowSite(t *testing.T) slowSite {
	l, flags := webhookLab(t)
	proxy := l.Proxy(t, l.Identity)
	controller := startController(t, l, proxy.Identity, flags...)
	awaitWebhook(t, l)
	return slowSite{protectedSite(t, l), proxy, controller}
}

// evictSlowly holds the webhook's read of the pod until the eviction has had its answer, and then lets the review end.
func (s slowSite) evictSlowly(pod *corev1.Pod) {
	s.t.Helper()
	logged := func(text string) int { return strings.Count(s.controller.Stderr(), text) }
	before, answered := logged(slowAnswer), make(chan struct{})
	s.proxy.Inject(lab.Touching(pod.Name), lab.Always, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-answered
		next.ServeHTTP(w, r)
	})
	err := s.Evict(s.t, pod, nil)
	if close(answered); !isSlowAnswer(err) {
		s.t.Fatalf("want the eviction put off, got %v", err)
	}
	lab.Until(s.t, "every slow review to end", func() bool {
		slow := logged(slowAnswer)
		return slow > before && logged("A review has ended after its answer") == slow
	})
	s.proxy.Mend()
}

func TestASlowReviewStartsTheSurgeAfterItsAnswer(t *testing.T) {
	t.Parallel()
	s := newSlowSite(t)
	pod := s.deploy("web", 1)[0]
	s.cordon(s.node)
	s.evictSlowly(&pod)
	lab.Until(t, "the replacement", func() bool { return len(s.pods()) == 2 })
	if s.wantPostponed(&pod); !s.lives(&pod) {
		t.Error("the pod went before its replacement was Ready")
	}
}

func TestAFailedReviewOfALateRetrySparesThePodOfTheSameName(t *testing.T) {
	t.Parallel()
	s := newSlowSite(t)
	old, successor := s.migrateDatabase()

	s.evictSlowly(old)
	s.Kubectl("wait", "pbreq", "--all", "-n", s.ns, "--for=condition=TargetEvicted",
		"--timeout="+lab.Patience.String()).Expect(t, 0)
	// Any other eviction passes when podberth lacks a permission.
	s.proxy.Inject(lab.Touching(old.Name), lab.Always, lab.Refuse(http.StatusForbidden))
	if err := s.verdict(old, nil); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("want the eviction put off, got %v", err)
	}
	s.proxy.Mend()

	if err := s.verdict(old, nil); !apierrors.IsNotFound(err) || !s.lives(successor) {
		t.Fatalf("want a 404 and the new pod spared, got %v", err)
	}
	s.awaitNothingLeft()
}
