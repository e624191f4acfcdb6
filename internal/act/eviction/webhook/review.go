package webhook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

const (
	// answerWithin is under the chart's timeout, after which the API server would evict the pod unprotected.
	answerWithin = 3 * time.Second
	// reviewLimit ends a review that has gone on after its answer, so that the retry finds its work done.
	reviewLimit = 30 * time.Second
	// failureLimit is how long a protected pod's eviction is put off because its reviews fail.
	failureLimit = 30 * time.Second
)

// review is the work on one eviction.
type review struct {
	*Server
	*caches
	key     snapshot.Key
	user    string
	options metav1.DeleteOptions
	// earlier is listEarlier, remembered from its first use.
	earlier func() []eviction.Asked
	// concluded are the earlier requests that the user will not retry once it has this review's answer.
	concluded []eviction.Asked
}

// requester keeps the requests of different users apart, since each may give up at its own time.
func (r *review) requester() string {
	return fmt.Sprintf("%s%.4x", eviction.WebhookRequester, sha256.Sum256([]byte(r.user)))
}

// listEarlier returns this user's requests for pods of this name.
func (r *review) listEarlier() []eviction.Asked {
	return slices.DeleteFunc(r.requests.Asks(), func(a eviction.Asked) bool {
		return a.User != r.user || a.Target.Namespace != r.key.Namespace || a.Target.Name != r.key.Name
	})
}

// answerInTime never leaves it to the API server's timeout whether a protected pod is evicted.
func (r *review) answerInTime(ctx context.Context) answer {
	type outcome struct {
		answer
		err error
	}
	log := logr.FromContextOrDiscard(ctx)
	done := make(chan outcome, 1)
	var isProtected atomic.Bool
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewLimit)
		defer cancel()
		a, err := r.answer(ctx, &isProtected)
		done <- outcome{a, err}
	}()
	timer := r.view.Clock.NewTimer(answerWithin)
	defer timer.Stop()
	o := outcome{err: errors.New("the API server is slow to answer")}
	select {
	case o = <-done:
	case <-timer.C():
		go func() {
			late := <-done
			log.Info("A review has ended after its answer", "result", late.result, "error", late.err)
		}()
	}
	if o.err == nil {
		r.failing.Delete(r.key)
		// A drainer that has hung up, or has had a 429 in place of this answer, will retry.
		if ctx.Err() == nil {
			for _, asked := range r.concluded {
				go r.expectNoRetry(ctx, asked)
			}
		}
		return o.answer
	}
	log.Error(o.err, "Could not review an eviction")
	return r.afterFailure(o.err, isProtected.Load())
}

// afterFailure puts a protected pod's eviction off for a short while, or for as long as it could cut a migration
// short or reach the pod's successor.
func (r *review) afterFailure(err error, isProtected bool) answer {
	// This lists anew, because the review may have filed a request whose migration has begun.
	now, earlier := r.view.Clock.Now(), r.listEarlier()
	noted, _ := r.failing.Get(r.key)
	since, isKnown := noted.(time.Time)
	if !isKnown {
		since = now
	}
	r.failing.Set(r.key, since, retryLimit)
	mustWait := slices.ContainsFunc(earlier, func(a eviction.Asked) bool {
		isLateRetry := a.Progress.State == eviction.Gone && mayRetryByName(a.Ask, now)
		return isLateRetry || attempt{stored: r.requests.Stored(a.Target)}.isMigrating()
	})
	mayPass := now.Sub(since) >= failureLimit || apierrors.IsForbidden(err) || !isProtected && len(earlier) == 0
	if mayPass && !mustWait {
		return answer{result: Failed, message: "podberth could not protect pod " + r.key.String() + ": " + err.Error()}
	}
	return answer{result: Postponed, message: "podberth has not finished checking the pod: " + err.Error()}
}

func (r *review) answer(ctx context.Context, foundProtected *atomic.Bool) (answer, error) {
	foundProtected.Store(len(r.namespaces.In(r.key.Namespace)) > 0)
	pod, err := r.view.Kube.CoreV1().Pods(r.key.Namespace).Get(ctx, r.key.Name, metav1.GetOptions{})
	if cluster.IgnoreNotFound(err) != nil {
		return answer{}, fmt.Errorf("read the pod: %w", err)
	}
	pin := ptr.Deref(r.options.Preconditions, metav1.Preconditions{})
	if err != nil || !podutil.IsActive(pod) {
		// The API server's own answer tells the drainer that this is over.
		r.concluded = r.expectingRetry("")
		return answer{result: Passed}, nil
	}
	if pin.UID != nil && *pin.UID != pod.UID {
		return answer{result: Passed}, nil // The API server refuses it, since it means another pod.
	} else if pin.UID == nil {
		if a, isRetry, err := r.answerLateRetry(ctx, pod); isRetry || err != nil {
			return a, err
		}
	}
	if foundProtected.Store(isProtected(pod, foundProtected.Load())); !foundProtected.Load() {
		return answer{result: Passed}, r.withdraw(ctx, pod)
	}

	return r.answerProtected(ctx, pod, pin.ResourceVersion != nil)
}

// answerLateRetry keeps a retry from reaching the pod that has taken the name of one that the engine has evicted.
func (r *review) answerLateRetry(ctx context.Context, pod *corev1.Pod) (a answer, isRetry bool, err error) {
	earlier, now := r.earlier(), r.view.Clock.Now()
	i := slices.IndexFunc(earlier, func(a eviction.Asked) bool {
		return a.Target.UID != pod.UID && mayRetryByName(a.Ask, now)
	})
	if i < 0 {
		return answer{}, false, nil
	}
	// On another node that is being drained the new pod may be the one that is meant, and a 404 would be a lie.
	isRetry = true
	if pod.Spec.NodeName != "" && pod.Spec.NodeName != earlier[i].Node {
		node, err := r.view.Kube.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		if cluster.IgnoreNotFound(err) != nil {
			return answer{}, false, fmt.Errorf("read the pod's node: %w", err)
		} else if err == nil {
			_, isDraining := drainerOf(extract.Node(node), now)
			isRetry = !isDraining
		}
	}
	r.concluded = r.expectingRetry(pod.UID)
	message := fmt.Sprintf("pod %s has left node %s; the new pod with the same name is not evicted",
		r.key, earlier[i].Node)
	return answer{Replaced, earlier[i].Drainer, message}, isRetry, nil
}

// expectingRetry returns this user's requests for pods of this name that still expect a retry.
func (r *review) expectingRetry(except types.UID) []eviction.Asked {
	return slices.DeleteFunc(slices.Clone(r.earlier()), func(a eviction.Asked) bool {
		return !a.ExpectsRetry || a.Target.UID == except
	})
}

// expectNoRetry notes that the user has had a final answer about a pod.
func (r *review) expectNoRetry(ctx context.Context, asked eviction.Asked) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewLimit)
	defer cancel()
	// The pod has gone or is going, so it does not matter that this drops the request's options.
	asked.ExpectsRetry = false
	asked.Request.Annotations = asked.Ask.Annotations()
	if err := r.requests.File(ctx, asked.Request); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Could not note the end of a drainer's retries")
	}
}

// withdraw ends this user's request for a pod that needs no protection any more.
func (r *review) withdraw(ctx context.Context, pod *corev1.Pod) error {
	if !slices.Contains(r.requests.Requesters(store.TargetOf(pod)), r.requester()) {
		return nil
	}
	return r.requests.Delete(ctx, eviction.Request{Target: store.TargetOf(pod), Requester: r.requester()})
}

func (r *review) answerProtected(ctx context.Context, pod *corev1.Pod, isPinned bool) (answer, error) {
	// A cache may not show a cordon that was set a moment before the eviction.
	node, err := r.view.Kube.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return answer{result: Passed}, cluster.Wrap(cluster.IgnoreNotFound(err), "read the pod's node")
	}
	controller, err := r.controller(ctx, r.view.Cluster)
	if err != nil {
		return answer{}, err
	}
	a := attempt{
		pod: pod, node: extract.Node(node), stored: r.requests.Stored(store.TargetOf(pod)),
		isPinned: isPinned, underKubernetes: controller.Kubernetes,
	}
	a.record, _ = record.Decode(string(pod.UID), pod.Annotations) // The engine reports a damaged one.
	drainer, isDraining := drainerOf(a.node, r.view.Clock.Now())
	if a.isReached() || !isDraining && len(migrations(pod)) == 0 {
		return answer{result: Passed}, nil
	}
	if isUnwanted, err := r.isUnwantedReplacement(ctx, a); isUnwanted || err != nil {
		return answer{result: Passed}, err
	}
	switch {
	case isDraining:
		given, err := r.protect(ctx, a, drainer)
		given.drainer = drainer
		return given, err
	case a.stored.IsWanted():
		return answer{result: Postponed, message: "podberth will evict the pod when its responders are done"}, nil
	}
	return answer{result: Refused, message: fmt.Sprintf(
		"pod %s must be migrated by %s before it goes, and its node is not being drained. Evict it with: %s",
		r.key, text.List(migrations(pod), 3), text.Command("podberth evict -n %s %s", pod.Namespace, pod.Name))}, nil
}

// isUnwantedReplacement reports a pod that a surge removes before it is Ready, because it landed in the wrong place.
func (r *review) isUnwantedReplacement(ctx context.Context, a attempt) (bool, error) {
	if record.IsReady(a.pod) || podutil.AppsController(a.pod, "ReplicaSet") == nil {
		return false, nil
	}
	pods, err := r.view.Kube.CoreV1().Pods(a.pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: record.Key})
	if err != nil {
		return false, fmt.Errorf("list the surging pods: %w", err)
	}
	return slices.ContainsFunc(pods.Items, func(other corev1.Pod) bool {
		kept, _ := record.Decode(string(other.UID), other.Annotations)
		return kept.IsDetached() && kept.Surge.LastMisplaced == string(a.pod.UID)
	}), nil
}
