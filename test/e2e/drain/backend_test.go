package drain_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/test/lab"
)

func TestDrainOnTheNativeBackend(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{NativeEviction: true})
	l.Podberth("install").Expect(t, 0)
	controller := startController(t, l, l.Identity, "--eviction-api=native")
	requestsIn := func(s *site) string {
		return l.Kubectl("get", "evictionrequests.lifecycle.k8s.io", "-n", s.ns, "-o", "name").Expect(t, 0).Stdout
	}
	wantReleased := func(s *site) {
		t.Helper()
		l.Podberth("release", s.node).Expect(t, 0)
		s.wantOneReplicaAndNothingLeft()
		if left := requestsIn(s); left != "" {
			t.Errorf("requests are left: %s", left)
		}
	}

	s, stopServing := surgeSite(t, l)
	s.drain("--surge").Expect(t, 0)
	s.wantDrained(s.node)
	wantReleased(s)
	stopServing()

	s = newSite(t, l)
	pod := s.deploy("web", 1)[0]
	running := s.drain("--surge").Start(t)
	lab.Until(t, "a replacement with nowhere to go", func() bool { return len(s.pods()) == 2 })
	wantText(t, requestsIn(s), pod.Name)
	running.Kill()
	controller.Interrupt(t)
	controller.Wait(t)
	wantReleased(s)
	if !s.lives(&pod) {
		t.Error("the rollback lost the first pod")
	}
}

func TestAMigrationJobRunsBeforeItsPodGoes(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		s := newSite(t, l)
		pod := s.stateful("db", 1, lab.Annotated(lifecycleapi.JobAnnotation, "move-db"))[0]
		s.addNode("spare")
		template := lab.Template("mover", s.inPool()...)
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		l.Create(t, &batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "move-db", Labels: map[string]string{lifecycleapi.JobOptInLabel: "true"}},
			Spec:       batchv1.CronJobSpec{Schedule: "@yearly", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}},
		})
		wantJobs := func(want int) {
			t.Helper()
			jobs, err := l.Client.BatchV1().Jobs(s.ns).List(t.Context(), metav1.ListOptions{})
			if must(t, err); len(jobs.Items) != want {
				t.Fatalf("there are %d Jobs, want %d", len(jobs.Items), want)
			}
		}
		command := s.drain()
		if !hasController {
			wantText(t, s.drain("--dry-run").Expect(t, 1).Stdout, "pass --run-jobs")
			held := command.Start(t)
			s.awaitOutput(held, "db-0 held")
			held.Kill()
			wantJobs(0)
			command = s.drain("--run-jobs")
		}

		running := command.Start(t)
		mover := &l.ReadyPods(t, s.ns, "mover", 1)[0]
		running.Kill()
		running = command.Start(t)
		s.awaitOutput(running, "is running")
		if !s.lives(&pod) {
			t.Fatal("the pod went before its Job had finished")
		}
		l.Update(t, mover, func() { mover.Annotations = map[string]string{lab.ExitAfterAnnotation: "0s"} })
		wantExit(t, running, 0)
		s.wantDrained(s.node)
		wantJobs(1)
		l.Podberth("release", s.node).Expect(t, 0)
	})
}
