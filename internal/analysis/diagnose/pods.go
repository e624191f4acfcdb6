package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// eventLife is how long an event counts as news of an object that was not itself read.
	eventLife = 15 * time.Minute
	// repeatedFailures is more retries than a warm-up takes.
	repeatedFailures = 5
	// silentStart is how long a pod may lack both a sandbox and an event that says why.
	silentStart = 5 * time.Minute

	reasonStarting = "still starting"
	reasonSilent   = "no pod sandbox yet, and no event explains why"
)

var (
	imageFailures   = []string{"sandbox image", "pull image", "pulling image", "pull and unpack"}
	networkFailures = []string{"network", "Network", "cni", "CNI", "IP address", "plugin type", "IPAM", "ipam"}
	// A CNI that hangs shows only as the runtime's timeout.
	runtimeTimeout = "DeadlineExceeded"
)

// sortPods sorts the pods that have not started into those without a network, the unscheduled and the rest.
func (a *nodeAnalysis) sortPods() {
	var unscheduled []*snapshot.Pod
	a.unreadPods = a.podsKnownByEvents()
	for _, pod := range slices.Concat(a.snapshot.Pods, a.unreadPods) {
		switch {
		case pod.Phase == "" || pod.IsTerminal() || pod.IsDeleting() || pod.IsReady() || isNetworkPart(pod):
		case pod.Node == "" && !pod.IsScheduled():
			unscheduled = append(unscheduled, pod)
		default:
			a.sortBound(pod)
		}
	}
	a.sortUnscheduled(unscheduled)
}

// isNews reports an Event that still says how things stand.
func isNews(s *snapshot.Snapshot, event *snapshot.Event) bool {
	return event.Pasted || s.Age(event.Last) < eventLife
}

// isNetworkPart reports a pod whose own state is judged as a CNI agent's or an IPAM controller's.
func isNetworkPart(pod *snapshot.Pod) bool {
	return pod.Component != nil && pod.HostNetwork && pod.Component.Role != snapshot.Autoscaler
}

func (a *nodeAnalysis) sortBound(pod *snapshot.Pod) {
	last := a.lastObstacle(pod)
	started := latestStart(pod)
	switch {
	case last != nil && isNetworkFailure(last) && !pod.HostNetwork && (!pod.HoldsAddress() || pod.Phase == corev1.PodRunning && a.failsSince(pod, last, started)):
		a.addStuck(pod, last)
	case pod.Phase != corev1.PodPending:
	case pod.HoldsAddress() || pod.HostNetwork || !started.IsZero():
		a.others[pod] = waitingReason(pod)
	case last != nil:
		a.others[pod] = obstacleReason(last)
	case waitingReason(pod) != reasonStarting:
		a.others[pod] = waitingReason(pod)
	default:
		// Events expire, so a pod without one is judged by its node's state.
		a.addStuck(pod, nil)
	}
}

// failsSince reports a running pod that has lost its sandbox, as after a reboot, and cannot get another.
func (a *nodeAnalysis) failsSince(pod *snapshot.Pod, last *snapshot.Event, started time.Time) bool {
	return last.Last.After(started) && isNews(a.snapshot, last) &&
		!pod.Conditions.Get(string(corev1.PodReadyToStartContainers)).IsTrue()
}

func (a *nodeAnalysis) addStuck(pod *snapshot.Pod, last *snapshot.Event) {
	if pod.Node != "" && a.snapshot.Node(pod.Node) == nil && !a.snapshot.IsUnread(pod.Node) {
		a.others[pod] = "its node is gone"
		return
	}
	c := a.caseFor(pod.Node)
	c.Stuck = append(c.Stuck, pod)
	since := cmp.Or(pod.Conditions.Get(string(corev1.PodScheduled)).Since, pod.Created)
	isPulling := slices.ContainsFunc(a.snapshot.EventsAbout(pod.Ref), func(event *snapshot.Event) bool {
		return event.Reason == "Pulling" || event.Reason == "Pulled"
	})
	c.isStalled = c.isStalled || !isPulling && !since.IsZero() && a.snapshot.HasLasted(since, silentStart)
	c.waitedLong = c.waitedLong || !since.IsZero() && a.snapshot.HasLasted(since, cni.PodStartUp) ||
		last != nil && (last.Count >= repeatedFailures || a.snapshot.HasLasted(last.First, cni.PodStartUp))
}

// lastObstacle returns the newest event that says why a bound pod does not start, unless it has got further since.
func (a *nodeAnalysis) lastObstacle(pod *snapshot.Pod) (ofVolumes *snapshot.Event) {
	for _, event := range slices.Backward(a.snapshot.EventsAbout(pod.Ref)) {
		switch event.Reason {
		case "FailedCreatePodSandBox":
			return cmp.Or(ofVolumes, event)
		case "FailedMount", "FailedAttachVolume", "FailedMapVolume":
			// A controller allocates beside the kubelet, so its failure counts too.
			ofVolumes = cmp.Or(ofVolumes, event)
		case "Pulling", "Pulled", "Created", "Started":
			return ofVolumes
		}
		if isNetworkFailure(event) && (ofVolumes == nil || event.Reason != "NetworkNotReady") {
			return event
		}
	}
	return ofVolumes
}

func isNetworkFailure(event *snapshot.Event) bool {
	if event.Reason == "FailedCreatePodSandBox" {
		return !containsAny(event.Message, imageFailures) &&
			(containsAny(event.Message, networkFailures) || phrase.NetworkIn(event.Message) ||
				strings.Contains(event.Message, runtimeTimeout))
	}
	isOfComponent := event.Warning && !slices.Contains(ownWarnings, event.Reason) &&
		!strings.HasSuffix(event.Reason, "ScaleUp") && isOfNetworking(event)
	return isOfComponent || event.Reason == "NetworkNotReady" || slices.Contains(symptoms.PodFailures, event.Reason)
}

func obstacleReason(event *snapshot.Event) string {
	switch {
	case event.Reason != "FailedCreatePodSandBox":
		return "volumes"
	case containsAny(event.Message, imageFailures):
		return "the sandbox image cannot be pulled"
	}
	return "the container runtime fails"
}

func waitingReason(pod *snapshot.Pod) string {
	for _, container := range pod.Containers {
		switch container.Waiting {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return "an image cannot be pulled"
		default:
			return container.Waiting
		}
	}
	return reasonStarting
}

func latestStart(pod *snapshot.Pod) (at time.Time) {
	for _, container := range pod.Containers {
		at = snapshot.Latest(at, container.Started)
	}
	return at
}

// podsKnownByEvents stands in for pods that were not read, but whose events say that they wait.
func (a *nodeAnalysis) podsKnownByEvents() []*snapshot.Pod {
	s := a.snapshot
	var pods []*snapshot.Pod
	seen := map[snapshot.Key]bool{}
	for _, event := range s.Events {
		key := event.About.Key
		if event.About.Kind != snapshot.KindPod || !event.Warning || seen[key] || s.Pod(key) != nil || s.Coverage.Covers(snapshot.KindPod, key.Namespace) ||
			event.Host != "" && s.Coverage.CoversPodsOn(event.Host) {
			continue
		}
		seen[key] = true
		pod := &snapshot.Pod{Meta: snapshot.Meta{Ref: event.About}, Phase: corev1.PodPending}
		events := s.EventsAbout(pod.Ref)
		newest := events[len(events)-1]
		pod.Created = events[0].First
		switch last := a.lastObstacle(pod); {
		case !isNews(s, newest):
		case last != nil && (last == newest || last.Pasted || newest.Reason == "SandboxChanged"):
			pod.Node = cmp.Or(last.Host, assignedNode(events))
			pod.Conditions = snapshot.Conditions{{Type: string(corev1.PodScheduled), Status: corev1.ConditionTrue}}
			pods = append(pods, pod)
		case newest.Reason == "FailedScheduling" && wasLeftOut(s, newest):
		case newest.Reason == "FailedScheduling" || strings.HasSuffix(newest.Reason, "ScaleUp"):
			pods = append(pods, pod)
		}
	}
	return pods
}

// wasLeftOut reports the scheduler's refusal of a pod that a live reading of one object chose not to read. The pod may
// be gone, or unable to use the object's nodes, so it counts only if the refusal itself is about IP addresses.
func wasLeftOut(s *snapshot.Snapshot, event *snapshot.Event) bool {
	isDenied := slices.ContainsFunc(s.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == snapshot.KindPod })
	refusal := symptoms.ParseRefusal(event.Message)
	return s.Source.Context != "" && !isDenied && !event.Pasted && !refusal.TooManyPods && !refusal.LacksAddresses()
}

func assignedNode(events []*snapshot.Event) string {
	for _, event := range events {
		if _, node, found := strings.Cut(event.Message, " to "); found && event.Reason == "Scheduled" {
			return node
		}
	}
	return ""
}
