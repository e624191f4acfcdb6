package informer

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/cni/cilium"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

func start(t *testing.T, config *rest.Config) *Cache {
	t.Helper()
	cache, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		cache.Run(ctx)
	}()
	t.Cleanup(func() {
		stop()
		<-done
	})
	return cache
}

func await(t *testing.T, cache *Cache, what string, holds func(*snapshot.Snapshot) bool) {
	t.Helper()
	lab.Eventually(t, what, func() error {
		snap, err := cache.Snapshot(t.Context())
		if err != nil {
			return err
		}
		if snap.Seal(); !holds(snap) {
			return fmt.Errorf("%d nodes, %d pools, gaps %v", len(snap.Nodes), len(snap.IPPools), snap.Gaps)
		}
		return nil
	})
}

func parse(t *testing.T, document string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(document), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func shortPages(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	query := r.URL.Query()
	query.Set("limit", "2")
	r.URL.RawQuery = query.Encode()
	upstream.ServeHTTP(w, r)
}

func TestCache(t *testing.T) {
	lookAgainAfter = 200 * time.Millisecond
	l := lab.Start(t, lab.Options{APIOnly: true})
	const nodes = 3
	for i := range nodes {
		l.Create(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{"pool": "a"}}})
	}
	l.Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "cilium-config"}, Data: map[string]string{"ipam": "eni"}})
	proxy := l.Proxy(t, l.Identity)
	proxy.Inject(func(r lab.Request) bool { return r.Query.Has("limit") }, lab.Always, shortPages)
	cache := start(t, proxy.Config)
	await(t, cache, "every page and kind", func(s *snapshot.Snapshot) bool {
		return len(s.Nodes) == nodes && len(s.Gaps) == 0 && s.Coverage.Covers(calico.KindIPPool, "") &&
			s.ConfigMap("cilium-config")["ipam"] == "eni"
	})

	t.Run("follows changes", func(t *testing.T) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-0"}}
		l.Update(t, node, func() { node.Spec.Unschedulable = true })
		await(t, cache, "the cordon and its owner", func(s *snapshot.Snapshot) bool { return s.Node("node-0").CordonedBy != "" })
		if err := l.Objects.Delete(t.Context(), node); err != nil {
			t.Fatal(err)
		}
		await(t, cache, "the deletion", func(s *snapshot.Snapshot) bool { return s.Node("node-0") == nil })
	})

	t.Run("notices a CNI that is installed later, in another version", func(t *testing.T) {
		l.Create(t, parse(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ippools.crd.projectcalico.org},
spec: {group: crd.projectcalico.org, scope: Cluster, names: {kind: IPPool, plural: ippools},
versions: [{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
		lab.Eventually(t, "a pool can be made", func() error {
			return l.Objects.Create(t.Context(), parse(t, `{apiVersion: crd.projectcalico.org/v2, kind: IPPool, metadata: {name: a}, spec: {cidr: 10.1.0.0/16, disabled: "no"}}`))
		})
		await(t, cache, "the pool", func(s *snapshot.Snapshot) bool { return len(s.IPPools) == 1 && len(s.Gaps) == 0 })
	})

	t.Run("a refused kind is a gap", func(t *testing.T) {
		who := l.User(t, "reader", "default")
		l.Grant(t, who, "", lab.Allow(lab.Read, "", "nodes"))
		await(t, start(t, who.Config), "the gap", func(s *snapshot.Snapshot) bool {
			refused := func(kind snapshot.Kind) bool {
				return slices.ContainsFunc(s.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind })
			}
			return len(s.Nodes) > 0 && !s.Coverage.Touches(snapshot.KindPod) && refused(snapshot.KindPod) &&
				!refused(cilium.KindCiliumNode)
		})
	})

	t.Run("gives no old facts while the server is down", func(t *testing.T) {
		l.StopAPIServer()
		if _, err := cache.Snapshot(t.Context()); err == nil {
			t.Error("a snapshot was taken of a dead server")
		}
		l.StartAPIServer(t)
		l.Create(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "late"}})
		await(t, cache, "recovery", func(s *snapshot.Snapshot) bool { return s.Node("late") != nil && len(s.Gaps) == 0 })
	})
}
