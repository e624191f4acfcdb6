package pasted

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// describedPod is a pod less its times, since a description gives most of those as ages.
type describedPod struct {
	corev1.Pod
	events []*event
	// started is when the kubelet took the pod.
	started     time.Time
	terminating bool
	// overdue is the time since the end of its grace period.
	overdue time.Duration
}

func parsePod(described fields, events []*event) *describedPod {
	pod := &describedPod{Pod: corev1.Pod{ObjectMeta: described.meta()}, events: events, started: described.time("Start Time").Time}
	if kind, name, found := strings.Cut(described.value("Controlled By"), "/"); found {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
	}
	node, hostIP, _ := strings.Cut(described.value("Node"), "/")
	pod.Spec = corev1.PodSpec{
		NodeName: node, Priority: new(described.number("Priority")), NodeSelector: described.pairs("Node-Selectors", "="),
		// A description does not say so, but only such a pod has its node's address.
		HostNetwork: hostIP != "" && hostIP == described.value("IP"),
	}
	for _, line := range described.lines("Tolerations") {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, parseToleration(line))
	}
	for _, volume := range described.within("Volumes") {
		if strings.HasPrefix(parseFields(volume.below).value("Type"), "EmptyDir") {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}
	}
	pod.Spec.InitContainers, pod.Status.InitContainerStatuses = parseContainers(described.within("Init Containers"))
	pod.Spec.Containers, pod.Status.ContainerStatuses = parseContainers(described.within("Containers"))
	pod.parseStatus(described)
	return pod
}

func (p *describedPod) parseStatus(described fields) {
	status := &p.Status
	status.Phase, status.Reason, status.PodIP = corev1.PodPhase(described.value("Status")), described.value("Reason"), described.value("IP")
	for _, ip := range described.within("IPs") {
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: ip.value})
	}
	if lasts, found := strings.CutPrefix(string(status.Phase), "Terminating"); found {
		p.terminating, p.overdue, status.Phase = true, parseAge(lasts), corev1.PodPending
		p.DeletionGracePeriodSeconds = new(int64(parseAge(described.value("Termination Grace Period")).Seconds()))
		if slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil }) {
			status.Phase = corev1.PodRunning
		}
	}
	for _, line := range described.lines("Conditions") {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] == "Type" {
			continue
		}
		condition := corev1.PodCondition{Type: corev1.PodConditionType(words[0]), Status: corev1.ConditionStatus(words[1])}
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			// The scheduler writes the same message into the condition and the event.
			for _, e := range p.events {
				if e.reason == "FailedScheduling" {
					condition.Reason, condition.Message = corev1.PodReasonUnschedulable, e.message
				}
			}
		}
		status.Conditions = append(status.Conditions, condition)
	}
}

func parseContainers(described fields) (containers []corev1.Container, statuses []corev1.ContainerStatus) {
	for _, f := range described {
		own := parseFields(f.below)
		container := corev1.Container{
			Name: f.name, Image: own.value("Image"), Command: own.lines("Command"), Args: own.lines("Args"),
			Resources: corev1.ResourceRequirements{Requests: own.resources("Requests")},
		}
		for _, variable := range own.within("Environment") {
			if isReference := strings.HasPrefix(variable.value, "<set to ") || strings.Contains(variable.value, "(v1:"); !isReference {
				container.Env = append(container.Env, corev1.EnvVar{Name: variable.name, Value: variable.value})
			}
		}
		containers = append(containers, container)
		if own.has("State") {
			statuses = append(statuses, corev1.ContainerStatus{
				Name: f.name, Ready: own.value("Ready") == "True", RestartCount: own.number("Restart Count"),
				State: parseState(own, "State"), LastTerminationState: parseState(own, "Last State"),
			})
		}
	}
	return containers, statuses
}

func parseState(container fields, name string) (state corev1.ContainerState) {
	details := container.within(name)
	switch container.value(name) {
	case "Waiting":
		state.Waiting = &corev1.ContainerStateWaiting{Reason: details.value("Reason")}
	case "Running":
		state.Running = &corev1.ContainerStateRunning{StartedAt: details.time("Started")}
	case "Terminated":
		state.Terminated = &corev1.ContainerStateTerminated{
			Reason: details.value("Reason"), Message: strings.Join(details.lines("Message"), "\n"), ExitCode: details.number("Exit Code"),
			StartedAt: details.time("Started"), FinishedAt: details.time("Finished"),
		}
	}
	return state
}

var tolerationText = regexp.MustCompile(`(?s)^(.*?) ?(op=Exists)?(?: for (\d+)s)?$`)

func parseToleration(line string) corev1.Toleration {
	match := tolerationText.FindStringSubmatch(line)
	taint := parseTaint(match[1])
	toleration := corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect, Operator: corev1.TolerationOpEqual}
	if match[2] != "" {
		toleration.Operator = corev1.TolerationOpExists
	}
	if seconds, err := strconv.ParseInt(match[3], 10, 64); err == nil {
		toleration.TolerationSeconds = &seconds
	}
	return toleration
}

// printedAfter adds to the pod's start the age of what has happened to it since.
func (p *describedPod) printedAfter() time.Time {
	at := p.started
	for _, e := range p.events {
		if !p.started.IsZero() && (e.reason == "Scheduled" || e.source == kubelet) {
			at = snapshot.Latest(at, p.started.Add(e.firstAge))
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		for _, state := range []corev1.ContainerState{c.State, c.LastTerminationState} {
			if state.Running != nil {
				at = snapshot.Latest(at, state.Running.StartedAt.Time)
			}
			if state.Terminated != nil {
				at = snapshot.Latest(at, state.Terminated.FinishedAt.Time)
			}
		}
	}
	return at
}

// at returns the pod with its times. Conditions are printed without theirs, so each counts from the pod's start.
func (p *describedPod) at(now time.Time) *corev1.Pod {
	created := p.started
	if created.IsZero() {
		created = now
	}
	for _, e := range p.events {
		if first := now.Add(-e.firstAge); first.Before(created) {
			created = first
		}
	}
	p.CreationTimestamp = metav1.NewTime(created)
	for i := range p.Status.Conditions {
		p.Status.Conditions[i].LastTransitionTime = metav1.NewTime(snapshot.Latest(created, p.started))
	}
	if p.terminating {
		p.DeletionTimestamp = new(metav1.NewTime(now.Add(-p.overdue)))
	}
	return &p.Pod
}
