package files

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/bigcluster"
	"github.com/podberth/podberth/test/lab"
)

func load(t *testing.T, l *lab.Lab, cluster bigcluster.Cluster) {
	uids := map[types.UID]types.UID{}
	for generated := range cluster.Objects() {
		wanted := generated.(client.Object)
		switch object := wanted.(type) {
		case *corev1.Service:
			continue // Its address is outside the lab's range.
		case *corev1.Event:
			object.InvolvedObject.UID = uids[object.InvolvedObject.UID]
		}
		wanted.SetResourceVersion("")
		wanted.SetManagedFields(nil)
		created := wanted.DeepCopyObject().(client.Object)
		check(l.Objects.Create(t.Context(), created))
		uids[wanted.GetUID()] = created.GetUID()
		if pod, ok := created.(*corev1.Pod); ok {
			pod.Status = wanted.(*corev1.Pod).Status
			check(l.Objects.Status().Update(t.Context(), pod))
		}
	}
}

func TestWhatTheRealKubectlPrints(t *testing.T) {
	l := lab.Start(t, lab.Options{APIOnly: true})
	load(t, l, bigcluster.Cluster{Nodes: 4, Pods: 24, Now: time.Now()})
	kubectl := func(arguments string) string {
		printed := l.Kubectl(strings.Fields(arguments)...).WithEnv("KUBECTL_KYAML=true").Expect(t, 0) // 1.34 prints kyaml only when asked so.
		return "$ kubectl " + arguments + "\n" + printed.Stderr + printed.Stdout
	}
	want := readText(t, kubectl("get nodes,pods,events,endpoints -A -o json"))
	if len(want.Pods) != 24 || len(want.Events) == 0 {
		t.Fatalf("got %d pods and %d events", len(want.Pods), len(want.Events))
	}
	expectObjects := func(t *testing.T, got result) {
		t.Helper()
		expectSame(t, []any{want.Nodes, want.Pods, want.Events}, []any{got.Nodes, got.Pods, got.Events})
		if !got.Coverage.Spans(snapshot.KindPod) || !got.Coverage.Covers(snapshot.KindNode, "") {
			t.Errorf("got coverage %v", got.Coverage)
		}
	}
	for _, arguments := range []string{
		"get nodes,pods,events,endpoints -A -o yaml --show-managed-fields", "get nodes,pods,events.events.k8s.io -A -o yaml",
		"get nodes,pods,events -A -o kyaml", "cluster-info dump -A", "cluster-info dump -A -o yaml",
	} {
		t.Run(arguments, func(t *testing.T) { expectObjects(t, readText(t, kubectl(arguments))) })
	}
	t.Run("a dump's folder", func(t *testing.T) {
		root := filepath.Join(t.TempDir(), "dump")
		l.Kubectl("cluster-info", "dump", "-A", "--output-directory", root).Expect(t, 0)
		expectObjects(t, readPaths(t, root))
	})

	// People's output leaves out identities and most times.
	unprinted := cmpopts.IgnoreFields(snapshot.Meta{}, "ResourceVersion", "Created")
	anonymous := cmpopts.IgnoreFields(snapshot.Ref{}, "UID")
	t.Run("describe", func(t *testing.T) {
		got := readText(t, kubectl("describe nodes")+kubectl("describe pods -A --show-events"))
		expectSame(t, want.Nodes, got.Nodes, unprinted, anonymous, cmpopts.IgnoreFields(corev1.Taint{}, "TimeAdded"),
			cmpopts.IgnoreFields(snapshot.Node{}, "Allocated"),
			cmpopts.SortSlices(func(a, b corev1.Taint) bool { return a.Effect < b.Effect }))
		expectSame(t, snapshot.Resources{"cpu": 1500, "memory": 3 << 30, "ephemeral-storage": 0, "pods": 6}, got.Nodes[2].Allocated)
		expectSame(t, want.Pods, got.Pods, unprinted, anonymous, cmpopts.IgnoreFields(snapshot.Condition{}, "Since"))
		if len(got.Events) != len(want.Events) || len(got.Coverage) > 0 || got.notes != "" {
			t.Errorf("got %d events, coverage %v and notes %q", len(got.Events), got.Coverage, got.notes)
		}
	})
	for arguments, leftOut := range map[string][]string{
		"get events -A -o wide": nil, "get events -n team-000": {"Host", "Count"}, "events -A": {"Host"}, "get events -A --no-headers": {"Host", "Count"},
	} {
		t.Run(arguments, func(t *testing.T) {
			expectSame(t, want.Events, readText(t, kubectl(arguments)).Events, anonymous,
				cmpopts.IgnoreFields(snapshot.Event{}, append(leftOut, "Meta", "First", "Last", "Pasted")...))
		})
	}
}
