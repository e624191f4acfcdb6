package guides_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func TestMigrateADatabase(t *testing.T) {
	t.Parallel()
	l := startCluster(t)
	addNode(t, l, "worker-1")
	l.Create(t, lab.StatefulSet(shop, "db", 1))
	primary := l.ReadyPods(t, shop, "db", 1)[0]
	addNode(t, l, "worker-2")
	l.Kubectl("-n", shop, "scale", "statefulset/db", "--replicas=2").Expect(t, 0)
	l.ReadyPods(t, shop, "db", 2)
	isThere := func() bool {
		return slices.ContainsFunc(l.Pods(t, shop, "db"), func(pod corev1.Pod) bool { return pod.UID == primary.UID })
	}
	g := open(t, "migrate-a-database", l)

	g.run(0) // apply
	g.run(0) // annotate
	evict := g.start("2>&1")
	var mover corev1.Pod
	var job string
	lab.Until(t, "the Job to run, and evict to say so", func() bool {
		pods, err := l.Client.CoreV1().Pods(shop).List(t.Context(), metav1.ListOptions{LabelSelector: "job-name"})
		if must(t, err); evict.Exited() {
			t.Fatal(evict.Wait(t))
		} else if len(pods.Items) == 0 {
			return false
		}
		mover, job = pods.Items[0], pods.Items[0].Labels["job-name"]
		return strings.Contains(evict.Stdout(), job)
	})
	named := corev1.EnvVar{Name: "PODBERTH_POD_NAME", Value: primary.Name}
	if env := mover.Spec.Containers[0].Env; !slices.Contains(env, named) || !isThere() {
		t.Errorf("want %s to stay while a Job that knows its name runs, got %v", primary.Name, env)
	}
	steer(t, l, &mover, lab.ExitAfterAnnotation, "0s")
	g.record(jobAndResult(g.wait(evict, 0), job))
	if isThere() {
		t.Errorf("%s was not evicted", primary.Name)
	}
}

// jobAndResult leaves out the progress of the eviction itself, of which evict shows only the steps that it catches.
func jobAndResult(output, job string) (kept string) {
	lines := slices.Collect(strings.Lines(output))
	for _, line := range lines {
		if strings.Contains(line, job) && !strings.Contains(steady(kept), steady(line)) {
			kept += line
		}
	}
	return kept + "...\n" + lines[len(lines)-1]
}
