package lab_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
)

func TestSimulatedKubelets(t *testing.T) {
	l := lab.Shared(t, lab.Options{})
	ns := l.Namespace(t)
	l.Create(t, lab.Node("simulated", lab.NodeLabel("pool", ns)), lab.Node("manual", lab.ManualNode))
	pool := lab.OnNodes("pool", ns)
	slow, failing := lab.Pod(ns, "slow", pool, lab.ReadyAfter(lab.Never)), lab.Pod(ns, "failing", pool, lab.ExitAfter(0, 3))
	untouched := []*corev1.Pod{lab.Pod(ns, "manual", pool, lab.ManualPod), lab.Pod(ns, "stranded", lab.BoundTo("manual"))}
	lingering := lab.Pod(ns, "lingering", pool, lab.StopAfter(lab.Never))
	l.Create(t, untouched[0], untouched[1], slow, failing, lingering, lab.Deployment(ns, "web", 2, pool))
	reread := func(pod *corev1.Pod) error { return l.Objects.Get(t.Context(), client.ObjectKeyFromObject(pod), pod) }

	web := l.ReadyPods(t, ns, "web", 2)
	if web[0].Status.PodIP == web[1].Status.PodIP {
		t.Errorf("both replicas have the address %q", web[0].Status.PodIP)
	}
	lab.Until(t, "the exit", func() bool { return reread(failing) == nil && failing.Status.Phase == corev1.PodFailed })
	lab.Until(t, "the slow start", func() bool { return reread(slow) == nil && slow.Status.Phase == corev1.PodRunning })
	if lab.IsReady(slow) {
		t.Error("the slow pod is Ready before its time")
	}
	l.Update(t, slow, func() { slow.Annotations[lab.ReadyAfterAnnotation] = time.Millisecond.String() })
	if ready := l.ReadyPods(t, ns, "slow", 1)[0]; strings.Contains(fmt.Sprint(ready.Status.Conditions), "warming up") {
		t.Errorf("a Ready pod is still warming up: %+v", ready.Status.Conditions)
	}

	l.ReadyPods(t, ns, "lingering", 1)
	l.Kubectl("delete", "pod", "-n", ns, "--wait=false", "lingering", "slow").Expect(t, 0)
	lab.Until(t, "the deletion", func() bool { return apierrors.IsNotFound(reread(slow)) })
	if err := reread(lingering); err != nil {
		t.Errorf("the lingering pod: %v", err)
	}
	for _, pod := range untouched {
		if err := reread(pod); err != nil || pod.Status.Phase != corev1.PodPending {
			t.Errorf("pod %s is %s (%v), want Pending", pod.Name, pod.Status.Phase, err)
		}
	}
}

func TestPodsStartWhetherTheyOrTheirNodesComeFirst(t *testing.T) {
	const nodes = 20
	l := lab.Shared(t, lab.Options{})
	ns := l.Namespace(t)
	for i := range nodes {
		name := fmt.Sprint(ns, "-", i)
		pod := lab.Pod(ns, name, lab.BoundTo(name), lab.Labelled("app", "web"), lab.ReadyAfter(time.Millisecond))
		if i%2 == 0 {
			l.Create(t, pod, lab.Node(name))
		} else {
			l.Create(t, lab.Node(name), pod)
		}
	}
	l.ReadyPods(t, ns, "web", nodes)
	l.Kubectl("wait", "--for=create", "-n", corev1.NamespaceNodeLease, "lease/"+ns+"-0").Expect(t, 0)
}

func TestBorrowedLabIsReusedButNeverShared(t *testing.T) {
	options := lab.Options{APIOnly: true}
	var first *lab.Lab
	t.Run("first borrower", func(t *testing.T) {
		first = lab.Borrow(t, options)
		first.Create(t, lab.Node("left"))
		first.Kubectl("run", "left", "--image=example.com/left").Expect(t, 0)
	})
	if first == nil {
		t.Skip("there is no lab")
	}
	if second, third := lab.Borrow(t, options), lab.Borrow(t, options); second != first || third == first {
		t.Error("want the lab that was given back, and then another")
	}
	first.Kubectl("get", "node", "left").Expect(t, 1)
	first.Kubectl("get", "pod", "left").Expect(t, 1)
}

func TestRestrictedIdentities(t *testing.T) {
	l := lab.Shared(t, lab.Options{})
	ns := l.Namespace(t)
	for _, who := range []lab.Identity{l.User(t, "reader", ns), l.ServiceAccount(t, ns, "default")} {
		l.Grant(t, who, ns, lab.Allow(lab.Read, "", "pods"))
		if _, err := who.Client.CoreV1().Pods(ns).List(t.Context(), metav1.ListOptions{}); err != nil {
			t.Errorf("%s in its namespace: %v", who.Name, err)
		}
		if _, err := who.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("%s in all namespaces: got %v, want Forbidden", who.Name, err)
		}
	}
}

func TestNativeEvictionSurvivesARestart(t *testing.T) {
	l := lab.Start(t, lab.Options{NativeEviction: true, APIOnly: true})
	ns := l.Namespace(t)
	l.RestartAPIServer(t)
	l.Kubectl("get", "namespace", ns).Expect(t, 0)
	l.Kubectl("get", "evictionrequests.lifecycle.k8s.io").Expect(t, 0)
	if served, err := l.Client.Discovery().ServerVersion(); err != nil || served.GitVersion != "v"+l.Version().String() {
		t.Errorf("the server's version is %v (%v), want %s", served, err, l.Version())
	}
}

func TestRestoredObjectsKeepTheirAgeAndStatus(t *testing.T) {
	l := lab.Start(t, lab.Options{APIOnly: true})
	born := metav1.NewTime(time.Now().Add(-time.Hour).Truncate(time.Second))
	node, pod := lab.Node("old"), lab.Pod("default", "old")
	node.CreationTimestamp, pod.Status.Phase = born, corev1.PodFailed
	l.Restore(t, slices.Values([]runtime.Object{node, pod, lab.Service("default", "old")}))
	got := l.Kubectl("get", "node,pod,service", "old", "-o", "jsonpath={.items[0].metadata.creationTimestamp} {.items[1].status.phase} {.items[2].kind}").Expect(t, 0)
	if want := born.UTC().Format(time.RFC3339) + " Failed Service"; got.Stdout != want {
		t.Errorf("got %q, want %q", got.Stdout, want)
	}
}

func TestChildrenEndWithAKilledTestBinary(t *testing.T) {
	const variable = "PODBERTH_LAB_TEST_PID_FILE"
	if path := os.Getenv(variable); path != "" {
		lab.Command{Path: "sh", Args: []string{"-c", `echo $$ >"$0"; exec sleep 600`, path}}.Run(t)
		return
	}
	path := t.TempDir() + "/pid"
	binary := lab.Command{Path: os.Args[0], Args: []string{"-test.run=^" + t.Name() + "$"}, Env: []string{variable + "=" + path, "TMPDIR=" + t.TempDir()}}.Start(t)
	var pid []byte
	lab.Until(t, "the child", func() bool { pid, _ = os.ReadFile(path); return len(pid) > 0 })
	running := func() bool {
		state := lab.Command{Path: "ps", Args: []string{"-o", "stat=", "-p", strings.TrimSpace(string(pid))}}.Run(t)
		return state.ExitCode == 0 && !strings.Contains(state.Stdout, "Z")
	}
	if !running() {
		t.Fatal("the child never ran")
	}
	binary.Kill()
	lab.Until(t, "the child's end", func() bool { return !running() })
}
