package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const pollEvery = 200 * time.Millisecond

// probe is one test Job.
type probe struct {
	name string
	node *snapshot.Node
	// uid is "" while the reply to its creation has not come.
	uid     types.UID
	started time.Time
	// pod is its pod as last seen, or nil. Containers are that pod's, and nil once it has gone.
	pod        *snapshot.Pod
	containers []corev1.ContainerStatus
}

func newName() string { return "podberth-verify-" + rand.String(8) }

func newProbe(node *snapshot.Node) *probe { return &probe{name: newName(), node: node} }

// container returns the status of a container, which is zero before the kubelet reports it.
func (p *probe) container(name string) corev1.ContainerStatus {
	if i := slices.IndexFunc(p.containers, func(c corev1.ContainerStatus) bool { return c.Name == name }); i >= 0 {
		return p.containers[i]
	}
	return corev1.ContainerStatus{}
}

// address returns the pod's address, which is not valid while it has none.
func (p *probe) address() netip.Addr {
	if p.pod == nil || len(p.pod.IPs) == 0 {
		return netip.Addr{}
	}
	return p.pod.IPs[0]
}

func (p *probe) hasAddress() bool { return p.address().IsValid() }

func (p *probe) serves() bool {
	return p.hasAddress() && !p.pod.IsDeleting() && p.container(mainContainer).Ready
}

// wasRefused reports an error that proves that an object was not created.
func wasRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err)
}

func (r *run) start(ctx context.Context, p *probe, containers ...corev1.Container) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.started = r.clock.Now()
	// Ctrl-C must not leave it open whether the Job exists.
	job, err := r.kube.BatchV1().Jobs(r.Namespace).Create(context.WithoutCancel(ctx), r.newJob(p.name, r.survey, p.node, containers), metav1.CreateOptions{})
	if !wasRefused(err) {
		r.probes = append(r.probes, p)
	}
	if err != nil {
		return fmt.Errorf("create the test Job in namespace %s (use -n to choose another): %w", r.Namespace, err)
	}
	p.uid = job.UID
	return nil
}

func (r *run) podsOf(ctx context.Context, probes ...*probe) ([]corev1.Pod, error) {
	var names []string
	for _, p := range probes {
		names = append(names, p.name)
	}
	list, err := r.kube.CoreV1().Pods(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: Label + " in (" + strings.Join(names, ",") + ")"})
	if err != nil {
		return nil, fmt.Errorf("read the test pod: %w", err)
	}
	return list.Items, nil
}

// await follows all test pods until a condition holds or the timeout has passed. The caller reads from them which it was,
// and an error means that the test could not be run. The deadline cuts no read short, since its answer would be lost.
func (r *run) await(ctx context.Context, holds func() bool) error {
	until := r.clock.Now().Add(r.Timeout)
	return wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		isLast := r.clock.Now().After(until)
		pods, err := r.podsOf(ctx, r.probes...)
		if err != nil && !isLast && !apierrors.IsForbidden(err) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		for _, p := range r.probes {
			if err := r.update(ctx, p, pods); err != nil {
				return false, err
			}
			if isLast && p.pod == nil {
				return false, errors.New("no pod was created for the test Job: check that kube-controller-manager runs")
			}
		}
		return holds() || isLast, nil
	})
}

// update gives a probe the newest of its pods.
func (r *run) update(ctx context.Context, p *probe, pods []corev1.Pod) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Labels[Label] != p.name })
	if len(pods) > 0 {
		newest := slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		p.pod, p.containers = extract.Pod(&newest), newest.Status.ContainerStatuses
		return nil
	}
	p.containers = nil
	if event := r.lastWarning(ctx, fields.Set{"involvedObject.uid": string(p.uid)}); event != nil && event.Reason == "FailedCreate" {
		return fmt.Errorf("namespace %s does not admit the test pod (use -n to choose another): %s", r.Namespace,
			event.Message)
	}
	return nil
}

// lastWarning returns an object's newest warning, or nil. It only adds detail, so a failure to read it is no error.
func (r *run) lastWarning(ctx context.Context, about fields.Set) *corev1.Event {
	list, err := r.kube.CoreV1().Events(r.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning," + about.String()})
	if err != nil || len(list.Items) == 0 {
		return nil
	}
	at := func(e corev1.Event) time.Time { return snapshot.Latest(e.LastTimestamp.Time, e.EventTime.Time) }
	return new(slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return at(a).Compare(at(b)) }))
}

// describe says how far a pod that did not pass has come.
func (r *run) describe(ctx context.Context, pod *snapshot.Pod) string {
	if pod.Node == "" {
		why := pod.Conditions.Get(string(corev1.PodScheduled)).Message
		return "it was not scheduled: " + text.Shorten(cmp.Or(why, "the scheduler gave no reason"), 200)
	}
	if event := r.lastWarning(ctx, fields.Set{"involvedObject.uid": pod.UID}); event != nil && event.Reason != "FailedScheduling" {
		return event.Reason + ": " + text.Shorten(event.Message, 300)
	}
	for _, container := range pod.Containers {
		if container.Waiting != "" {
			return "it is in " + container.Waiting
		}
	}
	return "it is " + string(pod.Phase) + ", and no event says why"
}
