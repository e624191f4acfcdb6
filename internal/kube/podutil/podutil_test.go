package podutil_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/kube/podutil"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestPodPredicates(t *testing.T) {
	tolerates := func(pod *corev1.Pod) bool { return podutil.ToleratesCordon(pod.Spec.Tolerations) }
	owned := func(owner string) string { return "metadata: {ownerReferences: [{" + owner + "}]}" }
	const cordon = "key: node.kubernetes.io/unschedulable, operator: Exists"
	for name, c := range map[string]struct {
		holds   func(*corev1.Pod) bool
		yes, no []string
	}{
		"IsReady": {
			podutil.IsReady,
			[]string{`status: {conditions: [{type: PodScheduled, status: "False"}, {type: Ready, status: "True"}]}`},
			[]string{
				`{}`, `status: {conditions: [{type: Ready, status: Unknown}]}`,
				`status: {conditions: [{type: ContainersReady, status: "True"}]}`,
			},
		},
		"IsTerminal": {
			podutil.IsTerminal,
			[]string{`status: {phase: Failed}`, `status: {phase: Succeeded}`},
			[]string{`status: {phase: Unknown}`, `status: {phase: Running}`},
		},
		"IsActive": {
			podutil.IsActive,
			[]string{`status: {phase: Pending}`, `status: {phase: Running}`},
			[]string{`status: {phase: Failed}`, `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`},
		},
		"IsMirror": {
			podutil.IsMirror, []string{`metadata: {annotations: {kubernetes.io/config.mirror: ""}}`}, []string{`{}`},
		},
		"IsDaemon": {
			podutil.IsDaemon,
			[]string{owned("apiVersion: apps/v1, kind: DaemonSet, controller: true")},
			[]string{
				`{}`, owned("apiVersion: apps/v1, kind: DaemonSet"),
				owned("apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, controller: true"),
				owned("apiVersion: apps/v1, kind: ReplicaSet, controller: true"),
			},
		},
		"ToleratesCordon": {
			tolerates,
			[]string{`spec: {tolerations: [{operator: Exists}]}`, `spec: {tolerations: [{` + cordon + `}]}`},
			[]string{
				`{}`, `spec: {tolerations: [{key: gpu, operator: Exists}]}`,
				`spec: {tolerations: [{` + cordon + `, effect: NoExecute}]}`,
			},
		},
	} {
		for _, pod := range slices.Concat(c.yes, c.no) {
			if got := c.holds(parse[corev1.Pod](t, pod)); got != slices.Contains(c.yes, pod) {
				t.Errorf("%s(%s) = %t", name, pod, got)
			}
		}
	}
}

func TestIsInlineDisk(t *testing.T) {
	for kind, want := range map[string]bool{
		"awsElasticBlockStore": true, "gcePersistentDisk": true, "azureDisk": true, "cinder": true,
		"vsphereVolume": true, "rbd": true, "iscsi": true, "fc": true,
		"nfs": false, "emptyDir": false, "persistentVolumeClaim": false, "csi": false,
	} {
		if got := podutil.IsInlineDisk(*parse[corev1.VolumeSource](t, kind+": {}")); got != want {
			t.Errorf("IsInlineDisk(%s) = %t", kind, got)
		}
	}
}

func TestBudgetPredicates(t *testing.T) {
	pod := parse[corev1.Pod](t, `metadata: {name: db-0, labels: {app: db}, creationTimestamp: "2026-01-01T12:00:00Z"}`)
	type budget = policyv1.PodDisruptionBudget
	for name, c := range map[string]struct {
		holds   func(*budget) bool
		yes, no []string
	}{
		"BudgetsOf": {
			func(b *budget) bool { return len(podutil.BudgetsOf(pod, []budget{*b})) == 1 },
			[]string{`spec: {selector: {}}`, `spec: {selector: {matchLabels: {app: db}}}`},
			[]string{
				`{}`, `spec: {selector: {matchLabels: {app: web}}}`,
				`spec: {selector: {matchExpressions: [{key: app, operator: Invalid}]}}`,
			},
		},
		"IsCharged": {
			func(b *budget) bool { return podutil.IsCharged(b, pod) },
			[]string{`status: {disruptedPods: {db-0: "2026-01-01T12:00:00Z"}}`},
			[]string{
				`status: {disruptedPods: {db-1: "2026-01-01T12:00:00Z"}}`,
				`status: {disruptedPods: {db-0: "2026-01-01T11:59:59Z"}}`,
			},
		},
		"IsSynced": {
			podutil.IsSynced,
			[]string{`{metadata: {generation: 2}, status: {observedGeneration: 2}}`},
			[]string{
				`{metadata: {generation: 2}, status: {observedGeneration: 1}}`,
				`status: {conditions: [{reason: SyncFailed}]}`,
			},
		},
	} {
		for _, text := range slices.Concat(c.yes, c.no) {
			if got := c.holds(parse[budget](t, text)); got != slices.Contains(c.yes, text) {
				t.Errorf("%s(%s) = %t", name, text, got)
			}
		}
	}
}
