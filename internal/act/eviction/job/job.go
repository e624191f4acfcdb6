// Package job is the podberth.dev/job responder: it runs the owner's own migration before a pod goes.
package job

import (
	"context"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// PodUIDLabel, on a Job, names the pod that it migrates.
const PodUIDLabel = "podberth.dev/evicted-pod-uid"

// keepFinished, in seconds, outlasts any absence of ours that should not cost us a Job's outcome.
const keepFinished = 7 * 24 * 60 * 60

// Runner runs migration Jobs. All its state is the record on the pod.
type Runner struct {
	podstate.Client
	// MayCreate is false for a command that was not given --run-jobs.
	MayCreate bool
}

// Advance starts or follows a pod's Job, and reports Done once it has succeeded.
func (r Runner) Advance(ctx context.Context, pod *podstate.Pod) (protocol.Report, error) {
	state := pod.Record.Job
	if state == nil {
		return r.start(ctx, pod)
	}
	if !state.Succeeded && state.Failure == "" {
		job, err := r.Kube.BatchV1().Jobs(pod.Namespace).Get(ctx, state.Name, metav1.GetOptions{})
		switch before := *state; {
		case apierrors.IsNotFound(err) && state.UID == "":
			return r.start(ctx, pod)
		case err != nil && !apierrors.IsNotFound(err):
			return r.failed(pod, "read Job "+state.Name, err)
		case err != nil || !isFor(job, pod):
			state.Failure = "it was deleted before it finished"
		default:
			state.UID = string(job.UID)
			if state.Succeeded, state.Failure = outcome(job); *state == before {
				return running(job), nil
			}
		}
		if err := r.Save(ctx, pod, podstate.Change{}); err != nil || !state.Succeeded && state.Failure == "" {
			return running(job), err
		}
	}
	if state.Succeeded {
		return protocol.Done("Job %s succeeded.", state.Name), nil
	}
	return protocol.Held("%s.", r.Obstacle(pod)), nil
}

// Obstacle says why a pod is held before anything is read: its Job has failed, or may not be created. Or it is "".
func (r Runner) Obstacle(pod *podstate.Pod) string {
	switch state := pod.Record.Job; {
	case state != nil && state.Failure != "":
		const format = "Job %s failed: %s. To run it again, withdraw the request and make a new one"
		return fmt.Sprintf(format, state.Name, state.Failure)
	case !r.MayCreate && (state == nil || state.UID == ""):
		const format = "the pod needs a migration Job from CronJob %s first; pass --run-jobs to run it"
		return fmt.Sprintf(format, pod.Annotations[api.JobAnnotation])
	}
	return ""
}

func (r Runner) start(ctx context.Context, pod *podstate.Pod) (protocol.Report, error) {
	name := pod.Annotations[api.JobAnnotation]
	if why := r.Obstacle(pod); why != "" {
		return protocol.Held("%s.", why), nil
	}
	template, why, err := ReadCronJob(ctx, r.Kube, pod.Pod)
	if err != nil {
		return r.failed(pod, "read CronJob "+name, err)
	} else if why != "" {
		return protocol.Held("%s.", why), nil
	}
	if pod.Record.Job == nil {
		pod.Record.Job = &record.Job{Name: name + "-" + rand.String(6)}
		if err := r.Save(ctx, pod, podstate.Change{}); err != nil {
			return protocol.Report{}, err
		}
	}
	job, err := r.Kube.BatchV1().Jobs(pod.Namespace).Create(ctx, fromTemplate(template, pod), metav1.CreateOptions{})
	if err != nil {
		return r.failed(pod, "create a Job from CronJob "+name, err)
	}
	pod.Record.Job.UID = string(job.UID)
	return running(job), r.Save(ctx, pod, podstate.Change{})
}

// ReadCronJob returns the CronJob that a pod names, or why it may not be run.
func ReadCronJob(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (*batchv1.CronJob, string, error) {
	name, why := pod.Annotations[api.JobAnnotation], ""
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		const format = "the pod's annotation %s must name a CronJob in its own namespace, and is %q"
		return nil, fmt.Sprintf(format, api.JobAnnotation, name), nil
	}
	cron, err := client.BatchV1().CronJobs(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		why = fmt.Sprintf("CronJob %s does not exist, but the pod's annotation %s names it", name, api.JobAnnotation)
	case err != nil:
		return nil, "", err
	case cron.Labels[api.JobOptInLabel] != "true":
		why = fmt.Sprintf("CronJob %s has not opted in: it needs the label %s=true", name, api.JobOptInLabel)
	case !ptr.Deref(cron.Spec.Suspend, false):
		why = "CronJob " + name + " is not suspended: it needs spec.suspend: true, so that it runs only for an eviction"
	}
	return cron, why, nil
}

func (r Runner) failed(pod *podstate.Pod, step string, err error) (protocol.Report, error) {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return protocol.Held("podberth cannot %s (the right to run Jobs is granted per namespace, here %s): %v", step, pod.Namespace, err), nil
	}
	return protocol.Report{}, fmt.Errorf("%s: %w", step, err)
}

// Stop ends a pod's Job if it still runs, and forgets it. A finished Job stays, for its logs.
func (r Runner) Stop(ctx context.Context, pod *podstate.Pod) error {
	state := pod.Record.Job
	if state == nil {
		return nil
	}
	if !state.Succeeded && state.Failure == "" {
		err := r.deleteIfRunning(ctx, pod)
		neverCreated := apierrors.IsForbidden(err) && state.UID == ""
		if err != nil && !apierrors.IsNotFound(err) && !neverCreated {
			return fmt.Errorf("stop Job %s: %w", state.Name, err)
		}
	}
	pod.Record.Job = nil
	return r.Save(ctx, pod, podstate.Change{})
}

func (r Runner) deleteIfRunning(ctx context.Context, pod *podstate.Pod) error {
	jobs := r.Kube.BatchV1().Jobs(pod.Namespace)
	job, err := jobs.Get(ctx, pod.Record.Job.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if succeeded, failure := outcome(job); succeeded || failure != "" || !isFor(job, pod) {
		return nil
	}
	// A Job's pods are left running unless the deletion says otherwise.
	return jobs.Delete(ctx, job.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &job.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
}

// isFor keeps a forged or outdated record from reaching somebody else's Job.
func isFor(job *batchv1.Job, pod *podstate.Pod) bool {
	recorded := pod.Record.Job.UID
	return job.Labels[PodUIDLabel] == string(pod.UID) && (recorded == "" || recorded == string(job.UID))
}

func outcome(job *batchv1.Job) (succeeded bool, failure string) {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return true, ""
		case condition.Type == batchv1.JobFailed:
			return false, fmt.Sprintf("%s (%s)", condition.Message, condition.Reason)
		}
	}
	return false, ""
}

func running(job *batchv1.Job) protocol.Report {
	if job.Status.Failed > 0 {
		return protocol.Waiting("Job %s is running; %d of its pods failed so far.", job.Name, job.Status.Failed)
	}
	return protocol.Waiting("Job %s is running.", job.Name)
}

func fromTemplate(template *batchv1.CronJob, pod *podstate.Pod) *batchv1.Job {
	source := template.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{Spec: source.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: pod.Record.Job.Name, Annotations: source.Annotations, Labels: map[string]string{},
		// As its controller, the CronJob would prune the Job before we had seen how it ended.
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: template.Name, UID: template.UID}},
	}}
	maps.Copy(job.Labels, source.Labels)
	job.Labels[PodUIDLabel] = string(pod.UID)
	job.Spec.TTLSecondsAfterFinished = new(max(ptr.Deref(job.Spec.TTLSecondsAfterFinished, 0), keepFinished))
	identity := []corev1.EnvVar{
		{Name: "PODBERTH_POD_NAME", Value: pod.Name},
		{Name: "PODBERTH_POD_NAMESPACE", Value: pod.Namespace},
		{Name: "PODBERTH_POD_UID", Value: string(pod.UID)},
		{Name: "PODBERTH_POD_IP", Value: pod.Status.PodIP},
		{Name: "PODBERTH_NODE_NAME", Value: pod.Spec.NodeName},
	}
	for _, containers := range [][]corev1.Container{job.Spec.Template.Spec.InitContainers, job.Spec.Template.Spec.Containers} {
		for i := range containers {
			own := slices.DeleteFunc(containers[i].Env, func(variable corev1.EnvVar) bool {
				return slices.ContainsFunc(identity, func(ours corev1.EnvVar) bool { return ours.Name == variable.Name })
			})
			// Ours come first, so that the template's own variables can refer to them.
			containers[i].Env = slices.Concat(identity, own)
		}
	}
	return job
}
