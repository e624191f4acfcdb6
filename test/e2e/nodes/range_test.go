package nodes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

// strand leaves pods without an address on the scene's node, and then gives them another node that they could use.
func (s *scene) strand(app string, replicas int32, meanwhile func()) *nodelab.Node {
	s.t.Helper()
	spare := s.AddNode(s.t, nodelab.NodeOptions{})
	s.Kubectl("cordon", spare.Name).Expect(s.t, 0)
	s.deploy(app, replicas, nodelab.On(s.node, spare))
	s.awaitRefused(app, int(replicas))
	meanwhile()
	s.Kubectl("uncordon", spare.Name).Expect(s.t, 0)
	spare.AwaitSchedulable(s.t)
	return spare
}

// fix runs podberth fix, and checks that it has cordoned the node and moved the stranded pods.
func (s *scene) fix(app string, replicas int, spare *nodelab.Node) {
	s.t.Helper()
	result := s.Podberth("fix", "node/"+s.node.Name, "--yes").Run(s.t)
	if result.ExitCode > 1 || !s.node.Object(s.t).Spec.Unschedulable {
		s.t.Fatalf("want fix to cordon the node, got %s", result)
	}
	for _, pod := range s.ReadyPods(s.t, s.ns, app, replicas) {
		if pod.Spec.NodeName != spare.Name {
			s.t.Errorf("%s is on %s, want %s", pod.Name, pod.Spec.NodeName, spare.Name)
		}
	}
}

func (s *scene) verify(exitCode int, flags ...string) verifyresult.Result {
	s.t.Helper()
	var result verifyresult.Result
	s.decode(s.Podberth(append([]string{"verify", "--node", s.node.Name, "-n", s.ns, "-o", "json"}, flags...)...).Expect(s.t, exitCode), &result)
	return result
}

// wantVerifyToBlame checks that the test pod gets no address, and that verify names the cause.
func (s *scene) wantVerifyToBlame(code finding.Code) {
	s.t.Helper()
	result := s.verify(1, "--timeout", "20s")
	if result.Address != "" || result.Diagnosis == nil || len(result.Diagnosis.Findings) != 1 || result.Diagnosis.Findings[0].Code != code {
		s.t.Errorf("want no address because of %s, got %+v with %+v", code, result, result.Diagnosis)
	}
}

func (s *scene) capacity() capacity.Room {
	s.t.Helper()
	var report capacity.Report
	s.decode(s.Podberth("capacity", "--zone", s.node.Object(s.t).Labels[corev1.LabelTopologyZone], "-o", "json").Run(s.t), &report)
	if len(report.Nodes) != 1 {
		s.t.Fatalf("want one node in the zone, got %+v", report.Nodes)
	}
	return report.Nodes[0].Room
}

// awaitUnschedulable waits until the scheduler has turned count pods of an app away because the node has maxPods.
func (s *scene) awaitUnschedulable(app string, count int) {
	s.t.Helper()
	lab.Until(s.t, "the scheduler to refuse pods of "+app, func() bool {
		return count == len(slices.DeleteFunc(s.Pods(s.t, s.ns, app), func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return strings.Contains(c.Message, "Too many pods") })
		}))
	})
}

func TestBurstThatFillsARangeIsNoLeak(t *testing.T) {
	s := newScene(t, smallRange)
	// The kubelet reports a pod's address only once its postStart hook has ended. This one lasts until the test lets it go.
	s.deploy("burst", smallRangePods+2, func(template *corev1.PodTemplateSpec) {
		template.Spec.Volumes = []corev1.Volume{{Name: "node", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/tmp"}}}}
		container := &template.Spec.Containers[0]
		container.VolumeMounts = []corev1.VolumeMount{{Name: "node", MountPath: "/node"}}
		container.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{
			Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "until [ -e /node/started ]; do sleep 1; done"}},
		}}
	})
	s.awaitRefused("burst", 2)
	if slices.ContainsFunc(s.Pods(t, s.ns, "burst"), func(pod corev1.Pod) bool { return pod.Status.PodIP != "" }) {
		t.Fatal("the kubelet has already reported an address")
	}
	if d := s.diagnose(); d.run.ExitCode != 3 || len(d.Undecided) != 1 || !slices.Contains(d.Undecided[0].Possible, finding.PoolExhausted) {
		t.Errorf("want the cause left open, got %s", d.run)
	}
	// A diagnosis of the whole cluster reads more events, and so decides sooner.
	var whole diagnose.Diagnosis
	s.decode(s.Podberth("diagnose", "-o", "json").Run(t), &whole)
	for _, f := range whole.Findings {
		if f.Subject.Name() == s.node.Name {
			t.Errorf("a burst was given a cause: %+v", f)
		}
	}

	s.node.Run(t, "touch /tmp/started")
	s.awaitCause(finding.PoolExhausted)
}

func TestPrintedMaxPodsCommandCuresAFullRange(t *testing.T) {
	s := newScene(t, smallRange)
	running := s.run("holder", smallRangePods)
	spare := s.strand("web", 2, func() {
		// These are newer than the pods that wait, so a kubelet that starts with too many pods fails these.
		running = append(running, s.run("exporter", 2, hostNetwork)...)
	})
	cause := s.awaitCause(finding.PoolExhausted)
	s.wantVerifyToBlame(finding.PoolExhausted)

	wantRefusal := func(state string) {
		t.Helper()
		result := s.step(cause, "maxPods").Expect(t, 1)
		if !strings.Contains(result.Stderr, "Nothing was changed") || strings.Contains(s.node.Run(t, "cat "+nodelab.KubeletConfigPath), "maxPods") {
			t.Fatalf("want no change %s, got %s", state, result)
		}
	}
	s.Kubectl("cordon", s.node.Name).Expect(t, 0)
	wantRefusal("while pods wait")
	s.Kubectl("uncordon", s.node.Name).Expect(t, 0)
	s.node.AwaitSchedulable(t)

	s.fix("web", 2, spare)
	lab.Until(t, "the waiting pods to be gone", func() bool {
		pods := s.Kubectl("get", "pods", "-A", "-o", "name", "--field-selector", "spec.nodeName="+s.node.Name).Expect(t, 0)
		return len(strings.Fields(pods.Stdout)) == len(running)
	})
	s.step(cause, "podberth release").Expect(t, 0)
	wantRefusal("while more pods can arrive")

	s.Kubectl("cordon", s.node.Name).Expect(t, 0)
	s.step(cause, "maxPods").Expect(t, 0)
	s.Kubectl("uncordon", s.node.Name).Expect(t, 0)
	s.deploy("late", 1)
	s.awaitUnschedulable("late", 1)

	// The kubelet starts this pod only after it has decided about all those that it found, and only if a slot is free.
	s.Kubectl("scale", "deployment/holder", "-n", s.ns, fmt.Sprint("--replicas=", smallRangePods-1)).Expect(t, 0)
	s.ReadyPods(t, s.ns, "late", 1)
	kept := s.Pods(t, s.ns, "holder")
	running = slices.DeleteFunc(running, func(pod corev1.Pod) bool {
		return !pod.Spec.HostNetwork && !slices.ContainsFunc(kept, func(other corev1.Pod) bool { return other.UID == pod.UID })
	})
	if len(running) != smallRangePods+1 {
		t.Errorf("%d of the first pods are left, want all but the one that was scaled away", len(running))
	}
	s.wantUnharmed(running)
	if d := s.diagnose(); d.run.ExitCode != 0 || slices.ContainsFunc(d.Risks, func(f finding.Finding) bool { return f.Code == finding.MaxPodsAboveLimit }) {
		t.Errorf("want no cause, and no more advice about maxPods, got %s", d.run)
	}
}

func TestCapacityPredictsHowManyPodsGetAnAddress(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		node      nodelab.NodeOptions
		limitedBy cni.Limit
		awaitRest func(s *scene, app string, count int)
	}{
		"podCIDR": {smallRange, cni.LimitNodeRange, (*scene).awaitRefused},
		"maxPods": {nodelab.NodeOptions{KubeletConfig: "maxPods: 7"}, cni.LimitMaxPods, (*scene).awaitUnschedulable},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, test.node)
			s.run("holder", 3)
			s.run("exporter", 1, hostNetwork)
			// A finished pod still shows the address that it has given back.
			s.Create(t, lab.Pod(s.ns, "finished", nodelab.Pause, nodelab.On(s.node), func(template *corev1.PodTemplateSpec) {
				template.Spec.RestartPolicy, template.Spec.Containers[0].Command = corev1.RestartPolicyNever, []string{"true"}
			}))
			lab.Until(t, "the pod to finish", func() bool { return s.Pods(t, s.ns, "finished")[0].Status.Phase == corev1.PodSucceeded })

			room := s.capacity()
			if !room.PodsThatFit.Known || room.LimitedBy != test.limitedBy {
				t.Fatalf("want a count that is limited by %s, got %+v", test.limitedBy, room)
			}
			const extra = 2
			s.deploy("more", int32(room.PodsThatFit.Value+extra))
			s.ReadyPods(t, s.ns, "more", room.PodsThatFit.Value)
			test.awaitRest(s, "more", extra)
			if room := s.capacity(); room.PodsThatFit != cni.Known(0) {
				t.Errorf("want no room on the full node, got %+v", room)
			}
		})
	}
}

func TestScalePredictsWhichPodsGetNoAddress(t *testing.T) {
	s := newScene(t, smallRange)
	s.run("web", 2)
	scale := func(replicas, exitCode int) *capacity.Verdict {
		var report capacity.Report
		s.decode(s.Podberth("capacity", "-n", s.ns, "--scale", fmt.Sprint("deploy/web=", replicas), "-o",
			"json").Expect(t, exitCode), &report)
		return report.WhatIf
	}
	scale(smallRangePods, 0)
	const replicas = smallRangePods + 3
	v := scale(replicas, 1)
	if v.LimitedBy != cni.LimitNodeRange || *v.NewNodes != 0 {
		t.Fatalf("want the node's range to be the limit, got %+v", v)
	}
	s.Kubectl("scale", "-n", s.ns, "deploy/web", fmt.Sprint("--replicas=", replicas)).Expect(t, 0)
	s.ReadyPods(t, s.ns, "web", replicas-v.Zones[0].PodsShort)
	s.awaitRefused("web", v.Zones[0].PodsShort)
}
