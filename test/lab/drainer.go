package lab

import (
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// KarpenterTaint is the only mark that Karpenter puts on a node which it drains.
const KarpenterTaint = "karpenter.sh/disrupted"

// Evict sends one eviction, and returns the server's answer.
func (i Identity) Evict(t testing.TB, pod *corev1.Pod, options *metav1.DeleteOptions) error {
	return i.SendEviction(t, pod, options).Error()
}

// SendEviction is Evict for a test that also reads the warnings.
func (i Identity) SendEviction(t testing.TB, pod *corev1.Pod, options *metav1.DeleteOptions) rest.Result {
	eviction := &policyv1.Eviction{ObjectMeta: named(pod.Namespace, pod.Name), DeleteOptions: options}
	return i.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(t.Context())
}

// SetTaint adds a NoSchedule taint to a node, or removes it.
func (l *Lab) SetTaint(t testing.TB, name, key string, isTainted bool) {
	t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	l.Update(t, node, func() {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == key
		})
		if isTainted {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	})
}

// DrainAsKarpenter taints a pod's node without cordoning it, retries an eviction that is pinned to the pod's UID, and
// waits for the pod to go. It retries far more often than Karpenter, so that a try falls into every step.
func (l *Lab) DrainAsKarpenter(t testing.TB, pod *corev1.Pod) {
	t.Helper()
	l.SetTaint(t, pod.Spec.NodeName, KarpenterTaint, true)
	Eventually(t, "the eviction of "+pod.Name, func() error {
		err := l.Evict(t, pod, metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		} else if !apierrors.IsTooManyRequests(err) {
			must(t, err)
		}
		return err
	})
	Until(t, pod.Name+" to go", func() bool {
		now, err := l.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err) || err == nil && now.UID != pod.UID
	})
}

// Protect labels a namespace for the webhook.
func (l *Lab) Protect(t testing.TB, name string) {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	l.Update(t, namespace, func() { namespace.Labels["podberth.dev/protect"] = "surge" })
}

// MigrationJob builds the CronJob that a pod names in its annotation podberth.dev/eviction-job.
func MigrationJob(namespace, name string, options ...PodOption) *batchv1.CronJob {
	template := Template(name, options...)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	cron := &batchv1.CronJob{ObjectMeta: named(namespace, name), Spec: batchv1.CronJobSpec{
		Schedule: "@yearly", Suspend: new(true),
		JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: template}},
	}}
	cron.Labels = map[string]string{"podberth.dev/eviction-job": "true"}
	return cron
}
