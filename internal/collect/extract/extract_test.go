package extract_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/cni/cilium"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

func factOf[F snapshot.Fact](t *testing.T, document string) F {
	t.Helper()
	fact, _ := cnitest.Fact(t, document).(F)
	return fact
}

func TestRoles(t *testing.T) {
	daemon := func(name string) string {
		return "ownerReferences: [{kind: DaemonSet, name: " + name + ", controller: true}]"
	}
	for metadata, want := range map[string]snapshot.Role{
		daemon("aws-node"): awsvpc.Agent,
		daemon("renamed") + ", labels: {k8s-app: calico-node}": calico.Agent,
		"labels: {k8s-app: calico-node}":                       calico.Agent,
		"labels: {name: cilium-operator}":                      cilium.Operator,
		daemon("acme-cni"):                                     snapshot.OtherAgent,
		daemon("aws-node-termination-handler"):                 "",
		daemon("istio-cni-node"):                               "",
		"labels: {app: cilium}, ownerReferences: [{kind: ReplicaSet, name: demo-1, controller: true}]": "",
	} {
		var got snapshot.Role
		if pod := factOf[*snapshot.Pod](t, "{kind: Pod, spec: {hostNetwork: true}, metadata: {"+metadata+"}}"); pod.Component != nil {
			got = pod.Component.Role
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", metadata, got, want)
		}
	}
}

func TestOnlyKnownSettingsOfAComponentAreKept(t *testing.T) {
	pod := factOf[*snapshot.Pod](t, `
kind: Pod
metadata: {labels: {component: kube-controller-manager}}
spec:
  containers:
  - command: [sh, -c, "kcm --allocate-node-cidrs --cluster-cidr 10.0.0.0/16 --node-cidr-mask-size=25 --token=s3cret"]
    env: [{name: CLUSTER_NAME, value: harbor}, {name: PASSWORD, value: s3cret}]`)
	want := snapshot.Settings{"--allocate-node-cidrs": "true", "--cluster-cidr": "10.0.0.0/16",
		"--node-cidr-mask-size": "25"}
	if diff := cmp.Diff(want, pod.Component.Settings); diff != "" {
		t.Error(diff)
	}
	agent := factOf[*snapshot.Pod](t, `
kind: Pod
metadata: {namespace: kube-system, labels: {k8s-app: aws-node}}
spec:
  containers:
  - {name: sidecar, env: [{name: MAX_ENI, value: "1"}]}
  - {name: aws-node, env: [{name: CLUSTER_NAME, value: harbor}, {name: PASSWORD, value: s3cret}]}`)
	if diff := cmp.Diff(snapshot.Settings{"CLUSTER_NAME": "harbor"}, agent.Component.Settings); diff != "" {
		t.Error(diff)
	}
}

func TestBothEventAPIsGiveTheSameFact(t *testing.T) {
	const shared = `kind: Event, type: Warning, reason: FailedScheduling, eventTime: "2026-12-01T11:00:00.000000Z",
 series: {count: 4, lastObservedTime: "2026-12-01T11:15:00.000000Z"}`
	core := factOf[*snapshot.Event](t, `{apiVersion: v1, message: no room, involvedObject: {kind: Pod, name: a}, `+shared+`}`)
	newer := factOf[*snapshot.Event](t, `{apiVersion: events.k8s.io/v1, note: no room, regarding: {kind: Pod, name: a}, `+shared+`}`)
	if diff := cmp.Diff(core, newer); diff != "" || core.Count != 4 || core.Last.Sub(core.First) != 15*time.Minute || core.Message != "no room" {
		t.Errorf("%+v\n%s", core, diff)
	}
}

func TestOurOwnEventsAreNoEvidence(t *testing.T) {
	if event := factOf[*snapshot.Event](t, `{apiVersion: v1, kind: Event, source: {component: podberth-monitor}}`); event != nil {
		t.Errorf("got %+v", event)
	}
}

func TestAnEndpointWithNoConditionsIsReady(t *testing.T) {
	set := factOf[*snapshot.EndpointSet](t, `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, endpoints: [{addresses: [10.0.0.1]}]}`)
	if e := set.Endpoints[0]; !e.Ready || !e.Serving || e.Terminating {
		t.Errorf("got %+v", e)
	}
}

func TestLogTimes(t *testing.T) {
	for _, line := range []string{
		`{"ts":"2026-03-01T04:10:00.412Z","msg":"error"}`, `2026-03-01T12:10:00.000+0800 error`,
		`time="2026-03-01T05:10:00+01:00" level=error`, `2026-03-01 04:10:00.123 [ERROR][9] startup`,
	} {
		log := &snapshot.Log{}
		if extract.AddLogLine(log, line); !log.Lines[0].At.Equal(time.Date(2026, 3, 1, 4, 10, 0, 0, time.UTC)) {
			t.Errorf("%s reads as %v", line, log.Lines[0].At)
		}
	}
}
