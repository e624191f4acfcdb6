package eviction_test

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

// migrating starts a pod whose migration runs until finishJob.
func (r *rig) migrating() (*corev1.Pod, *batchv1.CronJob) {
	pod := r.runningPod("db", lab.Annotated(api.JobAnnotation, "move-db"))
	template := lab.Template("mover", r.here())
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	cron := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.ns, Name: "move-db", Labels: map[string]string{api.JobOptInLabel: "true"}},
		Spec: batchv1.CronJobSpec{Schedule: "@yearly", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{
			Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), TTLSecondsAfterFinished: new(int32(0)), Template: template},
		}},
	}
	r.Create(r.t, cron)
	return pod, cron
}

func (r *rig) finishJob(exitCode string) {
	mover := &r.ReadyPods(r.t, r.ns, "mover", 1)[0]
	r.Update(r.t, mover, func() {
		mover.Annotations = map[string]string{lab.ExitAfterAnnotation: "0s", lab.ExitCodeAnnotation: exitCode}
	})
}

func (r *rig) expectJobs(count int) []batchv1.Job {
	r.t.Helper()
	jobs, err := r.Client.BatchV1().Jobs(r.ns).List(r.t.Context(), metav1.ListOptions{})
	if must(r.t, err); len(jobs.Items) != count {
		r.t.Fatalf("there are %d Jobs, want %d", len(jobs.Items), count)
	}
	return jobs.Items
}

func TestJobRunsOnceBeforeThePodGoes(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		pod, _ := r.migrating()
		filed := r.file(request(pod))
		r.await(filed, eviction.Running, "Job move-db-", "is running")
		r.expectAlive(pod)
		r.finishJob("0")
		r.awaitGone(filed, pod)
		r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{api.JobResponder: "Completed", protocol.Evictor: "Completed"})
		env := r.expectJobs(1)[0].Spec.Template.Spec.Containers[0].Env
		for name, value := range map[string]string{
			"PODBERTH_POD_NAME": "db", "PODBERTH_POD_NAMESPACE": r.ns, "PODBERTH_POD_UID": string(pod.UID),
			"PODBERTH_POD_IP": pod.Status.PodIP, "PODBERTH_NODE_NAME": pod.Spec.NodeName,
		} {
			if !slices.Contains(env, corev1.EnvVar{Name: name, Value: value}) {
				t.Errorf("%s is not %s in %v", name, value, env)
			}
		}
	})
}

func TestFailedJobHoldsThePodUntilANewRequest(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		pod, _ := r.migrating()
		filed := r.file(request(pod))
		r.finishJob("1")
		r.await(filed, eviction.Held, "failed", "BackoffLimitExceeded")
		r.expectAlive(pod)
		r.withdraw(filed)
		r.awaitAsBefore("db", *pod)
		r.expectJobs(1)

		r.file(filed)
		r.finishJob("0")
		r.awaitGone(filed, pod)
		r.expectJobs(2)
	})
}

func TestWithdrawalStopsTheJob(t *testing.T) {
	onBackends(t, everyBackend, func(t *testing.T, r *rig) {
		pod, _ := r.migrating()
		filed := r.file(request(pod))
		r.ReadyPods(t, r.ns, "mover", 1)
		r.withdraw(filed)
		r.awaitAsBefore("db", *pod)
		r.expectJobs(0)
		r.awaitAsBefore("mover")
	})
}

func TestJobIsResumedAfterAnAbsence(t *testing.T) {
	onBackends(t, []store.API{store.CRD}, func(t *testing.T, r *rig) {
		r.deadline = time.Second
		pod, _ := r.migrating()
		filed := r.file(request(pod))
		r.await(filed, eviction.Running, "is running")
		r.stayAway(filed)
		r.expectAlive(pod)
		r.finishJob("0")
		r.awaitGone(filed, pod)
		r.awaitEviction(pod, "TargetEvicted", "PodDeleted", states{api.JobResponder: "Completed", protocol.Evictor: "Completed"})
		r.expectJobs(1)
	})
}

func TestDeletedJobIsNoConsent(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.InProcess)
	pod, _ := r.migrating()
	filed := r.file(request(pod))
	r.await(filed, eviction.Running, "is running")
	must(t, r.Objects.Delete(t.Context(), &r.expectJobs(1)[0]))
	r.await(filed, eviction.Held, "deleted before it finished")
	r.expectAlive(pod)
}

func TestJobNeedsEveryConsent(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*rig, *corev1.Pod, *batchv1.CronJob){
		"--run-jobs":       func(r *rig, _ *corev1.Pod, _ *batchv1.CronJob) { r.runJobs = false },
		"has not opted in": func(r *rig, _ *corev1.Pod, cron *batchv1.CronJob) { r.Update(r.t, cron, func() { cron.Labels = nil }) },
		"is not suspended": func(r *rig, _ *corev1.Pod, cron *batchv1.CronJob) {
			r.Update(r.t, cron, func() { cron.Spec.Suspend = nil })
		},
		"does not exist": func(r *rig, _ *corev1.Pod, cron *batchv1.CronJob) { must(r.t, r.Objects.Delete(r.t.Context(), cron)) },
		"in its own namespace": func(r *rig, pod *corev1.Pod, _ *batchv1.CronJob) {
			r.Update(r.t, pod, func() { pod.Annotations[api.JobAnnotation] = "elsewhere/move-db" })
		},
		"granted per namespace": func(r *rig, _ *corev1.Pod, _ *batchv1.CronJob) {
			user := r.User(r.t, lab.UniqueName("user"), r.ns)
			r.Grant(r.t, user, r.ns, lab.Allow([]string{"get", "list", "watch", "patch"}, "", "pods"), lab.Allow(lab.Read, "batch", "cronjobs"))
			r.config = user.Config
		},
	}
	for reason, spoil := range cases {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t, store.InProcess)
			pod, cron := r.migrating()
			spoil(r, pod, cron)
			filed := r.file(request(pod))
			r.await(filed, eviction.Held, reason)
			r.withdraw(filed)
			r.awaitAsBefore("db", *pod)
			r.expectJobs(0)
		})
	}
}
