package apiserver

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

// stillLab has no controllers, so objects stay as the test wrote them.
func stillLab(t *testing.T) *lab.Lab { return lab.Shared(t, lab.Options{APIOnly: true}) }

func readerFor(t *testing.T, who lab.Identity) *Reader {
	t.Helper()
	reader, err := NewReader(who.Config)
	if err != nil {
		t.Fatal(err)
	}
	reader.backoff.Duration, reader.pageSize = time.Millisecond, 2
	return reader
}

func read(t *testing.T, reader *Reader, scope Scope) *snapshot.Snapshot {
	t.Helper()
	snap, err := reader.Read(t.Context(), scope, nil)
	if err != nil {
		t.Fatal(err)
	}
	snap.Seal()
	return snap
}

func createPods(t *testing.T, l *lab.Lab, count int) (namespace string) {
	t.Helper()
	namespace = l.Namespace(t)
	for i := range count {
		l.Create(t, lab.Pod(namespace, "pod-"+strconv.Itoa(i)))
	}
	return namespace
}

func gapOf(snap *snapshot.Snapshot, kind snapshot.Kind) snapshot.Gap {
	if i := slices.IndexFunc(snap.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind }); i >= 0 {
		return snap.Gaps[i]
	}
	return snapshot.Gap{}
}

func TestReadsPagedProtobufAndNothingPrivate(t *testing.T) {
	l := stillLab(t)
	ns := createPods(t, l, 5)
	l.Create(t, lab.Node("a"), lab.DaemonSet(ns, "cilium"),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "cilium-config"}, Data: map[string]string{"ipam": "eni"}},
		&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "normal"}, Type: corev1.EventTypeNormal, InvolvedObject: corev1.ObjectReference{Namespace: ns}})
	proxy := l.Proxy(t, l.Identity)
	snap := read(t, readerFor(t, proxy.Identity), Scope{})

	if len(snap.PodsIn(ns)) != 5 || snap.Node("a") == nil || len(snap.Events) == 0 || snap.ConfigMap("cilium-config")["ipam"] != "eni" || len(snap.Gaps) > 0 {
		t.Errorf("got %+v", snap)
	}
	for _, kind := range []snapshot.Kind{snapshot.KindPod, snapshot.KindNode, snapshot.KindEndpointSlice,
		calico.KindIPPool} {
		if !snap.Coverage.Covers(kind, "") {
			t.Errorf("%s is not covered", kind)
		}
	}
	if pages := proxy.Requests(lab.Touching("pods")); len(pages) != 3 || !strings.HasPrefix(pages[0].Accept, "application/vnd.kubernetes.protobuf") {
		t.Errorf("5 pods came in %+v, want 3 pages of protobuf", pages)
	}
	for _, request := range proxy.Requests(lab.Everything) {
		if lab.Writes(request) || lab.Touching("secrets")(request) || strings.HasSuffix(request.Path, "/configmaps") {
			t.Errorf("sent %+v", request)
		}
	}
}

// startWithCRD starts a lab that serves one schemaless custom resource.
func startWithCRD(t *testing.T, group, version, kind string) *lab.Lab {
	t.Helper()
	l := lab.Start(t, lab.Options{APIOnly: true})
	if err := apiextensionsv1.AddToScheme(l.Objects.Scheme()); err != nil {
		t.Fatal(err)
	}
	plural := strings.ToLower(kind) + "s"
	l.Create(t, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
						Type: "object", XPreserveUnknownFields: ptr.To(true),
					},
				},
			}},
		},
	})
	return l
}

// D7.
func TestReadsACustomResourceInItsOtherGroup(t *testing.T) {
	l := startWithCRD(t, "projectcalico.org", "v3", "IPPool")
	lab.Eventually(t, "the new kind", func() error {
		return l.Objects.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "projectcalico.org/v3", "kind": "IPPool", "metadata": map[string]any{"name": "default"},
			"spec": map[string]any{"cidr": "10.8.0.0/16"},
		}})
	})
	if snap := read(t, readerFor(t, l.Identity), Scope{}); len(snap.IPPools) != 1 || len(snap.Gaps) > 0 {
		t.Errorf("got pools %+v and gaps %+v", snap.IPPools, snap.Gaps)
	}
}

func TestReadsACustomResourceInAnotherVersionAndShape(t *testing.T) {
	l := startWithCRD(t, "cilium.io", "v9", "CiliumPodIPPool")
	lab.Eventually(t, "the new kind", func() error {
		return l.Objects.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "cilium.io/v9", "kind": "CiliumPodIPPool", "metadata": map[string]any{"name": "default"},
			"spec": map[string]any{"ipv4": map[string]any{"cidrs": []any{"10.8.0.0/16"}, "maskSize": "wide"}},
		}})
	})
	snap := read(t, readerFor(t, l.Identity), Scope{})
	if len(snap.IPPools) != 1 || len(snap.IPPools[0].CIDRs) != 1 || len(snap.Gaps) > 0 {
		t.Errorf("got pools %+v and gaps %+v", snap.IPPools, snap.Gaps)
	}
}

func TestRestrictedUserGetsTheirNamespaceAndTheGaps(t *testing.T) {
	l := stillLab(t)
	home, other := createPods(t, l, 1), createPods(t, l, 1)
	who := l.User(t, "tenant", home)
	l.Grant(t, who, home, lab.Allow(lab.Read, "", "pods"))
	snap := read(t, readerFor(t, who), Scope{Home: home})

	if len(snap.Pods) != 1 || !snap.Coverage.Covers(snapshot.KindPod, home) || snap.Coverage.Covers(snapshot.KindPod, other) || snap.Coverage.Touches(snapshot.KindNode) {
		t.Errorf("got %d pods and coverage %+v", len(snap.Pods), snap.Coverage)
	}
	want := snapshot.Gap{
		Kind: snapshot.KindPod, Summary: "Not allowed to list pods; they were read only in " + home + ".",
		Remedy: `Grant "list" on pods in a ClusterRole.`, Command: "kubectl auth can-i list pods -A", MayHideCause: true,
	}
	if got := gapOf(snap, snapshot.KindPod); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if gap := gapOf(snap, calico.KindIPPool); gap.Kind != "" {
		t.Errorf("a CNI that is not installed left %+v", gap)
	}
}

func TestFaultsAreOutlastedOrNamed(t *testing.T) {
	l := stillLab(t)
	ns := createPods(t, l, 5)
	laterPods := func(r lab.Request) bool { return lab.Touching("pods")(r) && lab.LaterPages(r) }
	for name, c := range map[string]struct {
		fault lab.Fault
		times int
		gap   string
	}{
		"throttled once":        {lab.Refuse(http.StatusTooManyRequests), 1, ""},
		"failing twice":         {lab.Refuse(http.StatusInternalServerError), 2, ""},
		"cut twice":             {lab.Cut, 2, ""},
		"token always expires":  {lab.Refuse(http.StatusGone), lab.Always, ""},
		"login renewed":         {lab.Refuse(http.StatusUnauthorized), 1, ""},
		"failing":               {lab.Refuse(http.StatusInternalServerError), lab.Always, "500 Internal Server Error"},
		"cut":                   {lab.Cut, lab.Always, "Could not list pods"},
		"login expired":         {lab.Refuse(http.StatusUnauthorized), lab.Always, "401 Unauthorized"},
		"not found":             {lab.Refuse(http.StatusNotFound), lab.Always, "404 Not Found"},
		"a proxy's login page":  {lab.Reply("<html>Sign in</html>"), lab.Always, "not a Kubernetes list"},
		"a page that repeats":   {lab.Reply(`{"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": "a"}, "items": []}`), lab.Always, "the same page came twice"},
		"JSON that is not ours": {lab.Reply(`{"ok": true}`), lab.Always, "not a Kubernetes list"},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := l.Proxy(t, l.Identity)
			rule := proxy.Inject(laterPods, c.times, c.fault)
			snap := read(t, readerFor(t, proxy.Identity), Scope{Kinds: []snapshot.Kind{snapshot.KindPod, snapshot.KindNode}})
			gap, whole := gapOf(snap, snapshot.KindPod), c.gap == ""
			if rule.Hits() == 0 || snap.Coverage.Covers(snapshot.KindPod, "") != whole || (len(snap.PodsIn(ns)) == 5) != whole {
				t.Errorf("after %d faults: %d pods, coverage %+v", rule.Hits(), len(snap.PodsIn(ns)), snap.Coverage)
			}
			if !strings.Contains(gap.Summary, c.gap) || gap.MayHideCause == whole {
				t.Errorf("got gap %+v, want %q", gap, c.gap)
			}
		})
	}
}

func TestStallsEndWithAGap(t *testing.T) {
	l := stillLab(t)
	for name, stall := range map[string]lab.Fault{"before the reply": lab.Stall, "within it": lab.StallMidway} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := l.Proxy(t, l.Identity)
			proxy.Inject(lab.Touching("nodes"), lab.Always, stall)
			proxy.Config.Timeout = 2 * time.Second
			reader := readerFor(t, proxy.Identity)
			snap := read(t, reader, Scope{Kinds: []snapshot.Kind{snapshot.KindPod, snapshot.KindNode}})
			if gap := gapOf(snap, snapshot.KindNode); !strings.Contains(gap.Summary, "stopped answering") || snap.Coverage.Touches(snapshot.KindNode) {
				t.Errorf("got gap %+v and coverage %+v", gap, snap.Coverage)
			}
		})
	}
}

func TestReadingNothingIsAnError(t *testing.T) {
	l := stillLab(t)
	for code, want := range map[int]string{http.StatusUnauthorized: "Log in again", http.StatusServiceUnavailable: "503", http.StatusNotFound: "404"} {
		proxy := l.Proxy(t, l.Identity)
		proxy.Inject(lab.Everything, lab.Always, lab.Refuse(code))
		if _, err := readerFor(t, proxy.Identity).Read(t.Context(), Scope{}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d: got %v, want %q", code, err, want)
		}
	}
}

func TestNowIsTheServersClock(t *testing.T) {
	l := stillLab(t)
	proxy := l.Proxy(t, l.Identity)
	then := time.Date(2020, time.May, 1, 2, 3, 4, 0, time.UTC)
	proxy.Inject(lab.Touching("version"), lab.Always, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		w.Header().Set("Date", then.Format(http.TimeFormat))
		lab.Reply(`{"gitVersion": "v1.30.1"}`)(w, r, upstream)
	})
	if snap := read(t, readerFor(t, proxy.Identity), Scope{}); !snap.ObservedAt.Equal(then) || snap.Source.ServerVersion != "v1.30.1" {
		t.Errorf("got %s from %+v", snap.ObservedAt, snap.Source)
	}
}

func TestTargetReadsOnlyWhatItNeeds(t *testing.T) {
	l := stillLab(t)
	ns, other := l.Namespace(t), l.Namespace(t)
	waiting := lab.Pod(other, "waiting", lab.OnNodes(corev1.LabelHostname, "b"))
	ipamd := lab.Deployment(metav1.NamespaceSystem, "tke-eni-ipamd", 1)
	l.Create(t, lab.Node("a"), lab.Node("b"), lab.Deployment(ns, "web", 1), lab.Service(ns, "web"), ipamd,
		lab.Pod(ns, "web", lab.BoundTo("a")), lab.Pod(other, "neighbour", lab.BoundTo("a")), lab.Pod(other, "stranger", lab.BoundTo("b")),
		lab.Pod(metav1.NamespaceSystem, "tke-eni-ipamd", lab.BoundTo("c")), waiting)
	l.Create(t, lab.DaemonSet(metav1.NamespaceSystem, "kube-proxy"),
		lab.Pod(metav1.NamespaceSystem, "kube-proxy", lab.BoundTo("c")))
	l.UpdateStatus(t, ipamd, func() { ipamd.Status.Replicas, ipamd.Status.ReadyReplicas = 1, 1 })
	l.UpdateStatus(t, waiting, func() {
		waiting.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "1 Insufficient tke.cloud.tencent.com/eni-ip."}}
	})
	for _, c := range []struct {
		kind                  snapshot.Kind
		namespace, name       string
		pods, counted, listed string
	}{
		{snapshot.KindPod, ns, "web", "neighbour tke-eni-ipamd web", "a", ""},
		{snapshot.KindNode, "", "a", "neighbour tke-eni-ipamd web", "a", ""},
		{snapshot.KindService, ns, "web", "neighbour tke-eni-ipamd web", "a", ns},
		{snapshot.KindDeployment, ns, "web", "neighbour tke-eni-ipamd web", "a", ns},
		{snapshot.KindPod, other, "waiting", "stranger tke-eni-ipamd waiting", "b", ""},
		{snapshot.KindPod, ns, "absent", "tke-eni-ipamd web", "", ns},
	} {
		t.Run(string(c.kind)+"/"+c.name, func(t *testing.T) {
			snap := read(t, readerFor(t, l.Identity), Scope{Target: snapshot.Ref{Kind: c.kind, Key: snapshot.Key{Namespace: c.namespace, Name: c.name}}})
			var names []string
			for _, pod := range snap.Pods {
				names = append(names, pod.Name)
			}
			if got := strings.Join(distinct(names), " "); got != c.pods || len(snap.Gaps) > 0 {
				t.Errorf("read pods %q with gaps %+v, want %q", got, snap.Gaps, c.pods)
			}
			for _, node := range []string{"a", "b"} {
				if snap.Coverage.CoversPodsOn(node) != (node == c.counted) {
					t.Errorf("node %s: coverage is %+v", node, snap.Coverage)
				}
			}
			for _, namespace := range []string{ns, other, metav1.NamespaceSystem} {
				if snap.Coverage.Covers(snapshot.KindPod, namespace) != (namespace == c.listed) {
					t.Errorf("namespace %s: coverage is %+v", namespace, snap.Coverage)
				}
			}
		})
	}
}
