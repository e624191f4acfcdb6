package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	scaleUpSummaries = map[finding.Code]string{
		finding.ClusterCIDRExhausted: "No node can be added, because the cluster's pod CIDR has no room for " +
			"another node.",
		finding.SubnetFragmented: "No node can be added, because the subnet has no free /28 block for the " +
			"node's prefix.",
		finding.SubnetExhausted: "No node can be added, because the subnet has too few free IP addresses.",
	}
	groupAtMaximum = phrase.Network("max node group size reached", "max total nodes in cluster reached")
	shortageWord   = regexp.MustCompile(`(?i:subnet|cidr|address)|(\b|[a-z])I[Pp]s?(\b|[A-Z])`)
	// launchWord tells an error about a new machine from a CNI's about its own node, which can have the same code.
	launchWord = regexp.MustCompile(
		`(?i)scale.?up|launch|nodeclaim|node ?(group|pool)|agentpool|fleet|instances|vmss|creat\w* instance|ip.space`)
)

func isOfAutoscaler(m cni.Message) bool {
	known, _ := scaleUpErrorIn(m)
	return known.IsOnlyOfLaunch || launchWord.MatchString(m.Reason+" "+m.Text)
}

func scaleUpErrorIn(m cni.Message) (cni.ScaleUpError, bool) {
	if i := slices.IndexFunc(symptoms.ScaleUps, func(known cni.ScaleUpError) bool {
		return m.Says(known.Phrases)
	}); i >= 0 {
		return symptoms.ScaleUps[i], true
	}
	return cni.ScaleUpError{}, false
}

// checkScaleUps finds pods that wait for a node which could not be created for lack of addresses.
// No Node appears then, so the autoscaler's Events and its log are the only trace.
func (a *nodeAnalysis) checkScaleUps() {
	s := a.snapshot
	var waiting []*snapshot.Pod
	for _, q := range a.queues {
		for _, pod := range q.Pods {
			if !a.blamePodsScaleUp(pod) {
				waiting = append(waiting, pod)
			}
		}
	}
	// Where all pods are in view and none waits, the autoscaler has found room elsewhere.
	if len(waiting) == 0 && s.Coverage.Spans(snapshot.KindPod) {
		return
	}
	for _, event := range s.Events {
		if event.Warning {
			a.checkLaunchEvent(event, waiting)
		}
	}
	for _, log := range s.Logs {
		for _, line := range slices.Backward(log.Lines) {
			message := cni.NewMessage(finding.FromLog, "", line.Text)
			message.From = cmp.Or(log.Pod.Name, "the node autoscaler or provisioner")
			isRecent := line.At.IsZero() || s.Age(line.At) < eventLife
			if isRecent && isOfAutoscaler(message) && a.blameScaleUp(message, nil) {
				break
			}
		}
	}
}

// checkLaunchEvent reads a Warning on something that stands for a future node, such as a NodeClaim.
func (a *nodeAnalysis) checkLaunchEvent(event *snapshot.Event, waiting []*snapshot.Pod) {
	s, kind := a.snapshot, event.About.Kind
	if kind == snapshot.KindPod || kind == snapshot.KindNode || slices.Contains(symptoms.NodeRecords, kind) {
		return
	}
	message := cni.NewMessage(finding.FromEvent, event.Reason, event.Message)
	if !isOfAutoscaler(message) && !launchWord.MatchString(string(kind)) {
		return
	}
	// An autoscaler backs off for up to half an hour, so a failure stands until some node has been created.
	hasLaunched := s.AnyNode(func(node *snapshot.Node) bool { return node.Created.After(event.Last) })
	pods := a.waitingFor(event, waiting)
	if (isNews(s, event) || len(pods) > 0 && !hasLaunched) && !a.blameScaleUp(message, pods) {
		a.suspectScaleUp(message, pods)
	}
}

// suspectScaleUp keeps a failed launch open where its words are new to us, but speak of addresses.
func (a *nodeAnalysis) suspectScaleUp(message cni.Message, pods []*snapshot.Pod) {
	const summary = "A new node failed to launch, and the error mentions IP addresses or subnets."
	isListed := slices.ContainsFunc(a.undecided, func(u Undecided) bool { return u.Summary == summary })
	if len(pods) == 0 || isListed || !shortageWord.MatchString(message.Text) {
		return
	}
	subjects := snapshot.Subjects(pods)
	a.undecided = append(a.undecided, Undecided{
		Subject: subjects[0], Affected: subjects, Summary: summary, Evidence: []finding.Evidence{message.Evidence()},
		Possible: []finding.Code{finding.SubnetExhausted, finding.ClusterCIDRExhausted},
		Steps: []finding.Step{finding.Plan("Check whether there are enough IP addresses for one more node",
			"podberth capacity --add-nodes 1")},
	})
}

// blamePodsScaleUp goes by the Events that Cluster Autoscaler puts on the pod itself.
func (a *nodeAnalysis) blamePodsScaleUp(pod *snapshot.Pod) bool {
	retried := false
	for _, event := range slices.Backward(a.snapshot.EventsAbout(pod.Ref)) {
		if retried && !isNews(a.snapshot, event) {
			break // It has tried again since, and that has not failed.
		}
		retried = retried || event.Reason == "TriggeredScaleUp"
		if strings.HasSuffix(event.Reason, "ScaleUp") &&
			a.blameScaleUp(cni.NewMessage(finding.FromEvent, event.Reason, event.Message), []*snapshot.Pod{pod}) {
			return true
		}
	}
	return false
}

// waitingFor returns the pods for which a launch was tried: those that an Event has promised to that future node, or
// else all that have lacked room since before it failed.
func (a *nodeAnalysis) waitingFor(failure *snapshot.Event, pods []*snapshot.Pod) []*snapshot.Pod {
	var promised, withoutRoom []*snapshot.Pod
	for _, pod := range pods {
		if slices.ContainsFunc(a.snapshot.EventsAbout(pod.Ref), func(event *snapshot.Event) bool {
			return event.Reason == "Nominated" && strings.Contains(event.Message, "/"+failure.About.Name)
		}) {
			promised = append(promised, pod)
		}
		refusal := pod.Conditions.Get(string(corev1.PodScheduled)).Message
		if !pod.Created.After(failure.Last) && containsAny(refusal, []string{"Insufficient", "Too many pods"}) {
			withoutRoom = append(withoutRoom, pod)
		}
	}
	if len(promised) > 0 {
		return promised
	}
	return withoutRoom
}

// blameScaleUp reports whether a message says that a node could not be created for lack of addresses.
func (a *nodeAnalysis) blameScaleUp(message cni.Message, pods []*snapshot.Pod) bool {
	subjects := snapshot.Subjects(pods)
	subject := append(slices.Clone(subjects), finding.Unnamed)[0]
	const atMaximum = "The autoscaler is not adding nodes, because a node group is at its maximum size. " +
		"This is not a shortage of IP addresses."
	if message.Says(groupAtMaximum) && !slices.ContainsFunc(a.notes, func(n finding.Note) bool {
		return n.Text == atMaximum
	}) {
		a.notes = append(a.notes, finding.NewNote(subject, atMaximum))
	}
	known, found := scaleUpErrorIn(message)
	if !found {
		return false
	}
	f := finding.New(known.Code, "scale-up", subject, "%s", scaleUpSummaries[known.Code])
	if name := subnetIn(message.Text, known.Subnet); name != "" {
		f.Subject = finding.About(string(snapshot.KindSubnet), "", name)
	}
	f.Evidence = append(f.Evidence, message.Evidence(known.Phrases.List()...))
	f.Affected, f.Waiting = subjects, len(pods)
	f.Advise(known.Step)
	a.findings.add(f)
	for _, pod := range pods {
		delete(a.others, pod)
	}
	return true
}
