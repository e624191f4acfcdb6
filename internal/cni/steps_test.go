package cni_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

func TestDeletePodIsPinnedWhereTheNameCanBeReused(t *testing.T) {
	const plain = "kubectl -n shop delete pod db-0"
	const pinned = `echo '{"preconditions":{"uid":"u"}}' | ` +
		"kubectl delete --raw /api/v1/namespaces/shop/pods/db-0 -f - > /dev/null"
	for _, test := range []struct {
		owner                snapshot.Kind
		namespace, uid, want string
	}{
		{snapshot.KindStatefulSet, "shop", "u", pinned},
		{"StrimziPodSet", "shop", "u", pinned},
		{"", "shop", "u", pinned},
		{snapshot.KindReplicaSet, "shop", "u", plain},
		{snapshot.KindDaemonSet, "shop", "u", plain},
		{snapshot.KindJob, "shop", "u", plain},
		{snapshot.KindStatefulSet, "shop", "", plain},
		{snapshot.KindStatefulSet, "", "u", "kubectl -n NAMESPACE delete pod db-0"},
	} {
		pod := &snapshot.Pod{}
		pod.Namespace, pod.Name, pod.UID, pod.Controller.Kind = test.namespace, "db-0", test.uid, test.owner
		if got := cni.DeletePod("", pod, "").Command; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestPastingDeletePodAgainSparesTheSuccessor(t *testing.T) {
	l := lab.Start(t, lab.Options{APIOnly: true})
	ns := l.Namespace(t)
	first, successor := lab.Pod(ns, "db-0"), lab.Pod(ns, "db-0")
	l.Create(t, first)
	command := finding.Aim{"kubectl": {"--context=lab"}}.Command(cni.DeletePod("", extract.Pod(first), "").Command)
	paste := lab.Command{Path: "/bin/sh", Args: []string{"-c", command}, Kubeconfig: l.Kubeconfig}.
		WithEnv("PATH=" + filepath.Dir(l.KubectlPath()))
	paste.Expect(t, 0)

	l.Create(t, successor)
	if refusal := paste.Expect(t, 1).Stderr; !strings.Contains(refusal, "(Conflict)") {
		t.Errorf("it failed for another reason: %s", refusal)
	}
	l.Kubectl("get", "pod", "-n", ns, successor.Name).Expect(t, 0)
}
