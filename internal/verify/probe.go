package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/collect/project"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	pollEvery = 200 * time.Millisecond
	// cleanUpLimit is how long the test pods get to go.
	cleanUpLimit = 20 * time.Second
)

// errTimedOut is a test's failure. Any other error means that it could not be run.
var errTimedOut = errors.New("timed out")

// probe is one test Job.
type probe struct {
	name string
	// uid is "" while the reply to its creation has not come.
	uid     types.UID
	started time.Time
	// pod is its pod as last seen, or nil.
	pod *snapshot.Pod
}

func (r *run) start(ctx context.Context, node *snapshot.Node, container corev1.Container) (*probe, error) {
	p := &probe{name: "podberth-verify-" + rand.String(8), started: r.clock.Now()}
	// Ctrl-C must not leave it open whether the Job exists.
	job, err := r.kube.BatchV1().Jobs(r.Namespace).Create(context.WithoutCancel(ctx), r.newJob(p.name, r.survey, node, container), metav1.CreateOptions{})
	if isRefused := apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err); !isRefused {
		r.probes = append(r.probes, p)
	}
	if err != nil {
		return nil, fmt.Errorf("create the test Job in namespace %s (-n chooses another): %w", r.Namespace, err)
	}
	p.uid = job.UID
	return p, nil
}

func (r *run) podsOf(ctx context.Context, p *probe) ([]corev1.Pod, error) {
	list, err := r.kube.CoreV1().Pods(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: Label + "=" + p.name})
	if err != nil {
		return nil, fmt.Errorf("read the test pod: %w", err)
	}
	return list.Items, nil
}

// await follows a Job's pod until it passes a test. The deadline cuts no read short, since its answer would be lost.
func (r *run) await(ctx context.Context, p *probe, until time.Time, passes func(*snapshot.Pod) bool) error {
	return wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		isLast := r.clock.Now().After(until)
		pods, err := r.podsOf(ctx, p)
		if len(pods) > 0 {
			p.pod = project.Pod(new(slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })))
		} else if event := r.lastWarning(ctx, string(p.uid)); event != nil && event.Reason == "FailedCreate" {
			return false, fmt.Errorf("namespace %s does not admit the test pod (-n chooses another): %s", r.Namespace, event.Message)
		}
		switch {
		case len(pods) > 0 && passes(p.pod):
			return true, nil
		case !isLast && !apierrors.IsForbidden(err):
			return false, nil
		case err == nil && p.pod == nil:
			return false, errors.New("no pod was made for the test Job: check that kube-controller-manager runs")
		}
		return false, cmp.Or(err, errTimedOut)
	})
}

// lastWarning returns an object's newest warning, or nil. It only adds detail, so a failure to read it is no error.
func (r *run) lastWarning(ctx context.Context, uid string) *corev1.Event {
	list, err := r.kube.CoreV1().Events(r.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + uid})
	if err != nil || len(list.Items) == 0 {
		return nil
	}
	at := func(e corev1.Event) time.Time { return snapshot.Latest(e.LastTimestamp.Time, e.EventTime.Time) }
	return new(slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return at(a).Compare(at(b)) }))
}

// describe says how far a pod that did not pass has come.
func (r *run) describe(ctx context.Context, pod *snapshot.Pod) string {
	if pod.Node == "" {
		return "it was not scheduled: " + text.Shorten(cmp.Or(pod.Conditions.Get(string(corev1.PodScheduled)).Message, "the scheduler says nothing"), 200)
	}
	if event := r.lastWarning(ctx, pod.UID); event != nil && event.Reason != "FailedScheduling" {
		return event.Reason + ": " + text.Shorten(event.Message, 300)
	}
	for _, container := range pod.Containers {
		if container.Waiting != "" {
			return "it is in " + container.Waiting
		}
	}
	return "it is " + string(pod.Phase) + ", and no event says why"
}

// cleanUp removes the Jobs and waits for their pods to go, after Ctrl-C too. It returns what is left.
func (r *run) cleanUp(ctx context.Context) (leftovers []finding.Subject) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpLimit)
	defer cancel()
	left := slices.Clone(r.probes)
	deleted := map[*probe]bool{}
	// What is left when time runs out is reported below.
	_ = wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		left = slices.DeleteFunc(left, func(p *probe) bool {
			if !deleted[p] {
				options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
				if p.uid != "" {
					options.Preconditions = &metav1.Preconditions{UID: &p.uid}
				}
				err := r.kube.BatchV1().Jobs(r.Namespace).Delete(ctx, p.name, options)
				if deleted[p] = err == nil || apierrors.IsNotFound(err); apierrors.IsForbidden(err) {
					leftovers = append(leftovers, finding.About(string(snapshot.KindJob), r.Namespace, p.name))
					return true
				}
			}
			pods, err := r.podsOf(ctx, p)
			return deleted[p] && (err == nil && len(pods) == 0 || apierrors.IsForbidden(err))
		})
		return len(left) == 0, nil
	})
	for _, p := range left {
		leftovers = append(leftovers, finding.About(string(snapshot.KindJob), r.Namespace, p.name))
	}
	return leftovers
}
