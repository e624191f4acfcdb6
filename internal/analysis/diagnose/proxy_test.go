package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// addProxies gives each node a working kube-proxy, named after it, and returns their DaemonSet.
func (i incident) addProxies() *snapshot.Workload {
	set := &snapshot.Workload{Meta: meta(snapshot.KindDaemonSet, "kube-system", "kube-proxy"), HostNetwork: true, Replicas: len(i.Nodes), Ready: len(i.Nodes)}
	i.Add(set)
	i.Coverage = append(i.Coverage, snapshot.Listing{Kind: snapshot.KindPod, Namespace: "kube-system"})
	for _, node := range i.Nodes {
		pod := &snapshot.Pod{Meta: meta(snapshot.KindPod, "kube-system", "kube-proxy-"+node.Name), Node: node.Name, HostNetwork: true}
		pod.Controller, pod.Created = set.Ref, i.ago(time.Hour)
		i.heal(pod)
		i.Add(pod)
	}
	return set
}

func TestProxyDown(t *testing.T) {
	const onBirch = "kube-proxy-birch"
	with := func(changes ...func(incident)) func(incident) {
		return func(i incident) {
			i.addProxies().Ready--
			for _, change := range changes {
				change(i)
			}
		}
	}
	daemonSet := func(i incident) *snapshot.Workload { return all(i, i.Workloads, "kube-proxy")[0] }
	crash := func(i incident) { i.crash(i.pod(onBirch)) }
	drop := func(i incident) { i.Pods = without(i.Pods, onBirch) }
	unready := func(since time.Duration) func(incident) {
		return func(i incident) { i.setReady(i.pod(onBirch), "False", since) }
	}
	down := func(variant string) []string { return []string{"proxy-down/" + variant + " Node/birch"} }
	runVariations(t, []variation{
		{"it works", healthy, with(), nil},
		{"a crash loop", healthy, with(crash), down("crash-loop")},
		{"it stays unready", healthy, with(unready(5 * time.Minute)), down("unready")},
		{"it is starting", healthy, with(unready(20 * time.Second)), nil},
		{"its node has just come back", healthy, with(unready(time.Hour), func(i incident) { i.setNodeReady("birch", "True", "", 10*time.Second) }), nil},
		{"only the node controller's mark is left", healthy, with(unready(time.Hour), func(i incident) {
			setCondition(&i.pod(onBirch).Conditions, snapshot.Condition{Type: "ContainersReady", Status: "True"})
		}), nil},
		{"it is being replaced", healthy, with(func(i incident) { i.pod(onBirch).Deleted = i.ago(-20 * time.Second) }), nil},
		{"it stays missing", healthy, with(drop), down("missing")},
		{"between two pods of a rollout", healthy, with(drop, func(i incident) { i.pod("kube-proxy-alder").Created = i.ago(20 * time.Second) }), nil},
		{"another node has just joined", healthy, with(drop, func(i incident) {
			all(i, i.Nodes, "alder")[0].Created, i.pod("kube-proxy-alder").Created = i.ago(30*time.Second), i.ago(20*time.Second)
			i.event(daemonSet(i).Ref, "SuccessfulCreate", "Created pod: kube-proxy-alder")
		}), down("missing")},
		{"a rollout has just removed its first pod", healthy, with(drop, func(i incident) {
			i.event(daemonSet(i).Ref, "SuccessfulDelete", "Deleted pod: "+onBirch)
			i.Events[len(i.Events)-1].Warning = false
		}), nil},
		{"a new node", healthy, with(drop, func(i incident) {
			i.node("birch").Created = i.ago(150 * time.Second)
			i.setNodeReady("birch", "True", "", 140*time.Second)
		}), nil},
		{"the pods were saved one by one", healthy, with(drop, func(i incident) { i.forget(snapshot.KindPod) }), nil},
		{"the pods were saved with a selector", healthy, with(func(i incident) { i.Pods = without(i.Pods, "kube-proxy") }), nil},
		{"the DaemonSet lacks no pod", healthy, with(drop, func(i incident) { daemonSet(i).Replicas-- }), nil},
		{"the DaemonSet selects other nodes", healthy, with(drop, func(i incident) {
			daemonSet(i).Placement.NodeSelector = map[string]string{"proxy": "on"}
		}), nil},
		{"a taint keeps the DaemonSet away", healthy, with(drop, func(i incident) {
			i.node("birch").Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
		}), nil},
		{"there is no DaemonSet", healthy, with(crash, func(i incident) { i.Workloads = without(i.Workloads, "kube-proxy") }), nil},
	})

	i := load(t, healthy)
	with(crash)(i)
	i.setNodeReady("birch", "False", "container runtime is down", 5*time.Minute)
	found := i.diagnose().Findings
	if len(found) != 1 || found[0].Code != finding.NodeNotReady ||
		!slices.ContainsFunc(found[0].Evidence, func(e finding.Evidence) bool { return strings.Contains(e.Text, onBirch) }) {
		t.Errorf("want kube-proxy listed under the node's failure, got %+v", found)
	}
}

func TestServiceThatLooksRightIsOfferedATrafficTest(t *testing.T) {
	i := load(t, healthy)
	i.addProxies()
	service := diagnose.Options{Target: snapshot.Ref{Kind: snapshot.KindService, Key: i.wiki().Key}}
	if next := i.run(service).Next; len(next) != 1 || next[0].Command != "podberth verify --node alder --connectivity" {
		t.Errorf("got %+v", next)
	}
	if next := i.diagnose().Next; len(next) > 0 {
		t.Errorf("nobody asked about a Service, got %+v", next)
	}
	// The Service has no pod on birch, but its clients may.
	i.crash(i.pod("kube-proxy-birch"))
	if d := i.run(service); len(d.Next) > 0 || len(d.Findings) != 1 || d.Findings[0].Code != finding.ProxyDown {
		t.Errorf("want only proxy-down, got %+v and %+v", d.Findings, d.Next)
	}
}
