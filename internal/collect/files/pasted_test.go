package files

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
)

// TestWhatTheRealKubectlPrints compares descriptions with the objects that they describe. These tests are of what pasting adds.

func TestAgesCountFromThePodsStart(t *testing.T) {
	got := readText(t, testdata("describe-pod.txt"))
	pod, event := got.Pods[0], got.EventsAbout(got.Pods[0].Ref)[0]
	if got.Age(pod.Created) != 20*time.Minute || got.Age(event.Last) != 26*time.Second || event.Count != 92 || event.Host != "worker-0002" || !got.ClockGuessed {
		t.Errorf("at %v, got a pod from %v and %+v", got.ObservedAt, pod.Created, event)
	}
}

func TestTheClockOfPastedText(t *testing.T) {
	events := testdata("events-wide.txt")
	for name, test := range map[string]struct {
		text, want string
		guessed    bool
	}{
		"ages alone":    {events, "2000-01-01T12:00:00Z", true},
		"a log's time":  {events + "\n" + ipamdLog, "2026-03-01T04:12:00Z", true},
		"a node's":      {events + testdata("describe-node.txt"), "2026-12-25T07:17:33Z", false},
		"other objects": {"5m Warning FailedMount pod/web No volume\n" + sampleYAML, "2026-03-01T04:29:59Z", false},
	} {
		if got := readText(t, test.text); got.ObservedAt.Format(time.RFC3339) != test.want || got.ClockGuessed != test.guessed {
			t.Errorf("%s: got %v, guessed %v", name, got.ObservedAt, got.ClockGuessed)
		}
	}
	given := &snapshot.Snapshot{ObservedAt: time.Date(2030, time.May, 1, 0, 0, 0, 0, time.UTC)}
	must(Read(t.Context(), given, []string{Stdin}, strings.NewReader(events)))
	expectSame(t, "2030-04-30T23:59:34Z", given.Events[0].Last.Format(time.RFC3339))
}

func TestRowsSurviveWrappingAndSqueezing(t *testing.T) {
	squeeze := replacing(`(\S) +`, "$1 ")
	for _, name := range []string{"describe-pod.txt", "events-wide.txt"} {
		want := readText(t, testdata(name))
		expectSame(t, want.Snapshot, readText(t, squeeze(testdata(name))).Snapshot)
	}
	expectSame(t, readText(t, testdata("describe-pod.txt")).Snapshot, readText(t, replacing(`(.{80})`, "$1\n")(testdata("describe-pod.txt"))).Snapshot)
	description, events, _ := strings.Cut(testdata("describe-pod.txt"), "Events:")
	for _, pattern := range []string{`(.{80})`, `(.{120})`, `(.{60,100}) `} {
		wrapped := regexp.MustCompile(pattern).ReplaceAllString(events, "$1\n")
		expectSame(t, readText(t, testdata("describe-pod.txt")).Events, readText(t, description+"Events:"+wrapped).Events)
	}
}

func TestFragmentsOfEvents(t *testing.T) {
	const failed = "  Warning  FailedCreatePodSandBox  2m (x9 over 5m)  kubelet  No address\n"
	const scheduled = "  Normal   Scheduled  5m  default-scheduler  Successfully assigned shop/web to n1\n"
	for text, want := range map[string]string{
		failed: "Pod  on : 9 × No address",
		"0/3 nodes are available: 3 Too many pods.":              "Pod  on : 1 × 0/3 nodes are available: 3 Too many pods.",
		"0/3 nodes are available: 3 Too many pods.\n\n" + failed: "Pod  on : 9 × No address",
		"> " + failed:                    "Pod  on : 9 × No address",
		"Events:\n" + scheduled + failed: "Pod shop/web on n1: 9 × No address",
		"Warning FailedCreatePodSandBox 1s kubelet, n2 Sandbox for pod \"web_shop(0a1b)\" failed": `Pod shop/web on n2: 1 × Sandbox for pod "web_shop(0a1b)" failed`,
		"5m Normal Scheduled pod/web Successfully assigned shop/web to n1\n" +
			"2m Warning FailedCreatePodSandBox pod/web (combined from similar events): No address": "Pod shop/web on n1: 1 × (combined from similar events): No address",
		"default <unknown> Warning FailedToCreateRoute node/n1 Could not create route": "Node n1 on : 1 × Could not create route",
		"$ k get events -n shop\n1h2m Warning FailedCreate replicaset/web-1 Denied":    "ReplicaSet shop/web-1 on : 1 × Denied",
	} {
		var warnings []string
		for _, e := range readText(t, text).Events {
			if e.Warning {
				warnings = append(warnings, fmt.Sprintf("%s %s on %s: %d × %s", e.About.Kind, e.About.Key, e.Host, e.Count, e.Message))
			}
		}
		expectSame(t, []string{want}, warnings)
	}
}

func TestADescribedAgentAndAnUnscheduledPod(t *testing.T) {
	got := readText(t, `Name:           aws-node-x7k2p
Namespace:      kube-system
Node:           n1/10.0.0.5
Status:         Terminating (lasts 2m)
Termination Grace Period:  10s
IP:             10.0.0.5
Controlled By:  DaemonSet/aws-node
Containers:
  aws-node:
    Image:          cni:v1.19.0
    Command:
      kubectl get nodes
    State:          Running
      Started:      Sun, 01 Mar 2026 12:30:00 +0800
    Last State:     Terminated
      Reason:       Error
      Exit Code:    2
    Restart Count:  4
    Environment:
      ENABLE_PREFIX_DELEGATION:  true
      WARM_IP_TARGET:            <set to the key 'warm' of config map 'cni'>  Optional: false
Events:  <none>


Name:         web
Namespace:    shop
Node:         <none>
Status:       Pending
Conditions:
  Type           Status
  PodScheduled   False
Events:
  Warning  FailedScheduling  13m  default-scheduler  0/2 nodes are available: 2 Insufficient tke.cloud.tencent.com/eni-ip.
`)
	agent, web := got.Pods[0], got.Pods[1]
	expectSame(t, snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true"}, agent.Component.Settings)
	expectSame(t, "2026-03-01T04:30:00Z", got.ObservedAt.Format(time.RFC3339))
	if !agent.HostNetwork || agent.Phase != "Running" || got.Age(agent.DeletionBegan()) != 130*time.Second || agent.Containers[0].LastExit.Code != 2 {
		t.Errorf("got %+v", agent)
	}
	if scheduled := web.Conditions.Get("PodScheduled"); got.Age(scheduled.Since) != 13*time.Minute || !strings.Contains(scheduled.Message, "eni-ip") {
		t.Errorf("got %+v", scheduled)
	}
}

func TestObjectsWinOverTheirDescriptions(t *testing.T) {
	want, got := readText(t, sampleJSON), readText(t, testdata("describe-pod.txt")+sampleJSON+testdata("events-wide.txt"))
	expectSame(t, []any{want.Pods, want.Events}, []any{got.Pods, got.Events})
}

func TestAnExcerptIsNotANodeWithoutARange(t *testing.T) {
	whole := testdata("describe-node.txt")
	top, _, _ := strings.Cut(whole, "PodCIDR:")
	for _, excerpt := range []string{top, replacing(`(?s)Addresses:.*(Allocated resources:)`, "$1")(whole)} {
		if got := readText(t, excerpt); len(got.Nodes) != 1 || got.Nodes[0].ShowsPodCIDR() {
			t.Errorf("got %+v", got.Nodes)
		}
	}
	for name, text := range map[string]string{
		"whole, with no range": replacing(`PodCIDR.*\n`, "")(whole),
		"unreachable":          replacing(`(Ready +)True`, "${1}Unknown")(top),
	} {
		if got := readText(t, text); len(got.Nodes) != 1 || len(got.Nodes[0].PodCIDRs) != 0 {
			t.Errorf("%s: got %+v", name, got.Nodes)
		}
	}
}
