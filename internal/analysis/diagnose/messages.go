package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/drains"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// sandboxWrappers are what runtimes put before the plugin's own error.
var sandboxWrappers = []string{"failed (add): ", `" network: `, `to CNI network "`, `for sandbox "`}

var (
	// networkReason picks, of a node's or pod's warnings, those that come from its networking.
	networkReason = regexp.MustCompile(`CIDR|Cidr|Route|ENI|Eni|IP|Trunk|CNI|Prefix|Subnet|Alloc|Address`)
	quotedNode    = regexp.MustCompile(`[Nn]ode[ =]\\?"([a-z0-9][a-z0-9.-]*)\\?"`)
)

// ownWarnings are what Kubernetes itself says of a pod. Any other Warning on a stuck pod may come from its network.
var ownWarnings = []string{
	"FailedScheduling", "FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "FailedMapVolume",
	"FailedKillPod",
	"FailedSync", "Failed", "BackOff", "Unhealthy", "NodeNotReady", "DNSConfigForming",
	"FailedToRetrieveImagePullSecret",
}

// gist returns the plugin's part of a sandbox error, which is the same for every pod and retry.
func gist(message string) string {
	for _, wrapper := range sandboxWrappers {
		if _, after, found := strings.Cut(message, wrapper); found {
			if strings.HasSuffix(wrapper, `"`) {
				_, after, _ = strings.Cut(after, `": `)
			}
			if after != "" {
				return strings.TrimPrefix(after, "add cmd: ")
			}
		}
	}
	return message
}

var pluginType = regexp.MustCompile(`plugin type=\\*"([\w.-]+)`)

// failedPlugin returns the plugin that a sandbox error names, or "". Where one calls another, that is the last.
func failedPlugin(message string) (name string) {
	for _, match := range pluginType.FindAllStringSubmatch(message, -1) {
		name = match[1]
	}
	return name
}

// isNetworkEvent reports an event about a node that says that its network could not be set up.
func isNetworkEvent(event *snapshot.Event) bool {
	return slices.Contains([]string{"CIDRNotAvailable", "CIDRAssignmentFailed", "FailedToCreateRoute"}, event.Reason)
}

func isOfNetworking(event *snapshot.Event) bool {
	return networkReason.MatchString(event.Reason) || phrase.NetworkIn(event.Message)
}

// readLogs turns logs into messages. One that names no pod goes to the node that it names or mentions.
func (a *nodeAnalysis) readLogs() {
	s := a.snapshot
	for _, log := range s.Logs {
		var messages []cni.Message
		newest := s.ObservedAt
		if pod := s.Pod(log.Pod); pod != nil && !pod.IsReady() && len(log.Lines) > 0 {
			// A crashed agent's last words stay true until it next starts.
			newest = log.Lines[len(log.Lines)-1].At
		}
		for _, line := range slices.Backward(log.Lines) {
			if line.At.IsZero() || log.Pasted || newest.Sub(line.At) < eventLife {
				message := cni.NewMessage(finding.FromLog, "", gist(line.Text))
				message.From, message.First, message.Last = cmp.Or(log.Pod.Name, "the CNI"), line.At, line.At
				message.Plugin = failedPlugin(line.Text)
				messages = append(messages, message)
			}
		}
		if s.Pod(log.Pod) != nil {
			a.logsOf[log.Pod] = append(a.logsOf[log.Pod], messages...)
			continue
		}
		key := snapshot.Key{Name: a.nodeOfLog(log)}
		a.logsOf[key] = append(a.logsOf[key], messages...)
		// With no list of nodes or pods, the log's errors are the only symptom.
		if isFragment(s) && slices.ContainsFunc(messages, func(m cni.Message) bool { return isNetworkError(m, log) }) {
			c := a.caseFor(key.Name)
			c.Unnetworked, c.waitedLong = true, true
		}
	}
}

// checkPastedErrors keeps a pasted error in view when the objects beside it show nothing that it could explain.
func (a *nodeAnalysis) checkPastedErrors() {
	if len(a.findings.byKey)+len(a.undecided) > 0 || isFragment(a.snapshot) {
		return
	}
	for _, log := range a.snapshot.Logs {
		if !log.Pasted {
			continue
		}
		for _, line := range slices.Backward(log.Lines) {
			message := cni.NewMessage(finding.FromLog, "", gist(line.Text))
			if message.From = "the pasted text"; phrase.NetworkIn(line.Text) && !drains.IsRefusal(line.Text) &&
				!message.Says(groupAtMaximum) {
				a.undecided = append(a.undecided, Undecided{
					Subject: finding.Unnamed, Evidence: []finding.Evidence{message.Evidence()},
					Summary: "The Kubernetes objects show no effect of this error. " +
						"It may be over, or it may come from another cluster.",
					Steps: []finding.Step{finding.Read("Save the objects again while the error is happening",
						saveCluster)},
				})
				return
			}
		}
	}
}

// isFragment reports evidence such as pasted text, which lists neither the nodes nor the pods.
func isFragment(s *snapshot.Snapshot) bool {
	return !s.Coverage.Touches(snapshot.KindNode) && !s.Coverage.Touches(snapshot.KindPod)
}

var (
	// sandboxFailure is how the kubelet and the runtimes introduce a plugin's error.
	sandboxFailure = phrase.Network("setup network for sandbox", "network for pod", "pod network sandbox",
		"cni failed to set up pod", "failed (add)", "NetworkPluginNotReady")
	errorLevel  = regexp.MustCompile(`(?i)level"?[=:] ?"?(error|fatal|panic)|\[(error|fatal)\]|^[EF]\d{4} `)
	addressWord = regexp.MustCompile(`(?i)cidr|subnet|\b(route|ips?|eni|cni|ipam)\b`)
)

// isNetworkError tells a log line that proves trouble with a node's network from one that only sounds like it.
func isNetworkError(m cni.Message, log *snapshot.Log) bool {
	_, isScaleUp := scaleUpErrorIn(m)
	switch {
	case drains.IsRefusal(m.Text), m.Says(groupAtMaximum), isScaleUp && isOfAutoscaler(m):
		return false
	case phrase.NetworkIn(m.Text), m.Says(cloudErrors.Denied, cloudErrors.OverQuota, cloudErrors.Throttled):
		return true
	}
	isSandbox := slices.ContainsFunc(log.Lines, func(line snapshot.LogLine) bool {
		return line.At.Equal(m.Last) && sandboxFailure.In(line.Text)
	})
	return isSandbox || errorLevel.MatchString(m.Text) &&
		(!strings.Contains(log.Pod.Name, "controller-manager") || addressWord.MatchString(m.Text))
}

func (a *nodeAnalysis) nodeOfLog(log *snapshot.Log) string {
	if log.Node != "" {
		return log.Node
	}
	s := a.snapshot
	instanceOf := make(map[string]string, len(s.Cloud.Interfaces))
	for _, eni := range s.Cloud.Interfaces {
		instanceOf[eni.ID] = eni.Instance
	}
	for _, line := range log.Lines {
		if match := quotedNode.FindStringSubmatch(line.Text); match != nil && len(s.Nodes) == 0 {
			return match[1]
		}
		for word := range strings.FieldsFuncSeq(line.Text, func(r rune) bool { return strings.ContainsRune(` "':,=\/()[]`, r) }) {
			if node := s.NodeOfInstance(instanceOf[word]); node != nil {
				return node.Name
			}
			if node := s.NodeOfInstance(word); node != nil && strings.Contains(word, "-") {
				return node.Name
			}
			if s.Node(word) != nil && (strings.Contains(line.Text, `"`+word+`"`) || strings.Contains(word, "-")) {
				return word
			}
		}
	}
	return ""
}

// eventMessages folds the Events that bear on a node's network, newest first.
func (a *nodeAnalysis) eventMessages(c *nodeCase) []cni.Message {
	s := a.snapshot
	var folder messageFolder
	for _, pod := range c.Stuck {
		for _, event := range s.EventsAbout(pod.Ref) {
			if isNetworkFailure(event) {
				folder.add(event, true)
			} else if event.Warning && !slices.Contains(ownWarnings, event.Reason) {
				folder.add(event, false)
			}
		}
	}
	for i := range folder.messages {
		folder.messages[i].OnStuckPod = true
	}
	for _, queue := range c.Refused[:min(len(c.Refused), 3)] {
		for _, event := range s.EventsAbout(queue.Pods[0].Ref) {
			if event.Warning && (isOfNetworking(event) || cloudErrors.OverQuota.In(event.Message)) {
				folder.add(event, false)
			}
		}
	}
	events := s.EventsAbout(snapshot.Ref{Kind: snapshot.KindNode, Key: c.Node.Key, UID: c.Node.UID})
	for _, kind := range symptoms.NodeRecords {
		events = slices.Concat(events, s.EventsAbout(snapshot.Ref{Kind: kind, Key: c.Node.Key}))
	}
	for _, event := range events {
		ours := event.About.Kind != snapshot.KindNode || isOfNetworking(event) || strings.Contains(event.Message, "ENI")
		if (event.Warning && ours || isNetworkEvent(event)) && isNews(s, event) {
			folder.add(event, false)
		}
	}
	return folder.newestFirst()
}

// gatherMessages collects what has lately been said about a node, its waiting pods and its agents.
func (a *nodeAnalysis) gatherMessages(c *nodeCase) []cni.Message {
	messages := a.eventMessages(c)
	for _, agents := range a.agents {
		if pod := agents.Pod(c.Node); pod != nil {
			messages = append(messages, a.messagesOf(pod)...)
		}
	}
	messages = append(messages, a.logsOf[c.Node.Key]...)

	messages = append(messages, a.linesNaming(c.Stuck)...)
	// A log that names no node could be any one's. It counts only where one node alone has waiting pods.
	if c.Node.Name != "" && len(a.logsOf[snapshot.Key{}]) > 0 && a.isOnlyVictim(c) {
		messages = append(messages, a.logsOf[snapshot.Key{}]...)
	}
	return messages
}

// linesNaming returns what the CNIs' central components have logged about the first few of some pods.
func (a *nodeAnalysis) linesNaming(pods []*snapshot.Pod) (messages []cni.Message) {
	for _, log := range a.snapshot.Logs {
		if author := a.snapshot.Pod(log.Pod); author == nil || author.IsDaemon() || len(pods) == 0 {
			continue
		}
		for _, message := range a.logsOf[log.Pod] {
			if slices.ContainsFunc(pods[:min(len(pods), 3)], func(pod *snapshot.Pod) bool {
				return pod.Name != "" && strings.Contains(message.Text, pod.Namespace+"/"+pod.Name)
			}) {
				messages = append(messages, message)
			}
		}
	}
	return messages
}

// furtherMessages returns what the IPAM controllers, the allocator's records and the node's status say.
func (a *nodeAnalysis) furtherMessages(c *nodeCase, allocator cni.Allocator) (messages []cni.Message) {
	if c.IsHarmed() {
		// A controller speaks for every node, so only the cloud's refusals can be taken to bear on this one.
		for _, role := range controllersOf(allocator) {
			for _, pod := range a.snapshot.PodsOfRole(role) {
				messages = append(messages, slices.DeleteFunc(a.messagesOf(pod), func(m cni.Message) bool {
					return !m.Says(cloudErrors.Denied, cloudErrors.Throttled, cloudErrors.OverQuota)
				})...)
			}
		}
	}
	if source, ok := allocator.(cni.MessageSource); ok {
		messages = append(messages, source.Messages(c.Node)...)
	}
	if c.IsHarmed() && lacksNetworkPlugin(c.Node) {
		messages = append(messages, cni.StateMessage("the kubelet says", c.Node.Ready().Message))
	}
	return messages
}

func (a *nodeAnalysis) isOnlyVictim(c *nodeCase) bool {
	suffers := func(other *nodeCase) bool { return len(other.Stuck) > 0 || networkSymptom(other.Node) != "" }
	return suffers(c) && !slices.ContainsFunc(a.cases, func(other *nodeCase) bool { return other != c && suffers(other) })
}

// messagesOf returns a component's recent warnings, last words and log.
func (a *nodeAnalysis) messagesOf(pod *snapshot.Pod) []cni.Message {
	var folder messageFolder
	for _, event := range a.snapshot.EventsAbout(pod.Ref) {
		if (event.Warning || event.Reason == "SandboxChanged") && event.Reason != "BackOff" && (!pod.IsReady() || a.snapshot.Age(event.Last) < eventLife) {
			folder.add(event, false)
		}
	}
	messages := folder.newestFirst()
	for _, container := range pod.Containers {
		if exit := container.LastExit; exit != nil && exit.Message != "" && !container.Ready {
			messages = append(messages, cni.StateMessage(container.Name+" ended with", exit.Message))
		}
	}
	return append(messages, a.logsOf[pod.Key]...)
}

// messageFolder folds events that say the same into one message.
type messageFolder struct{ messages []cni.Message }

// foldLimit bounds the distinct messages of one node, for plugins that put a unique ID in each.
const foldLimit = 20

func (f *messageFolder) add(event *snapshot.Event, sandbox bool) {
	content := strings.TrimPrefix(event.Message, "(combined from similar events): ")
	if sandbox {
		content = gist(content)
	}
	i := slices.IndexFunc(f.messages, func(m cni.Message) bool { return m.Reason == event.Reason && m.Text == content })
	if i < 0 {
		message := cni.NewMessage(finding.FromEvent, event.Reason, content)
		message.Plugin = failedPlugin(event.Message)
		message.Sandbox, message.Count, message.First, message.Last = sandbox, event.Count, event.First, event.Last
		if f.messages = append(f.messages, message); len(f.messages) > foldLimit {
			f.messages = f.newestFirst()[:foldLimit]
		}
		return
	}
	m := &f.messages[i]
	m.Count, m.Last = m.Count+event.Count, snapshot.Latest(m.Last, event.Last)
	if event.First.Before(m.First) {
		m.First = event.First
	}
}

func (f *messageFolder) newestFirst() []cni.Message {
	slices.SortStableFunc(f.messages, func(a, b cni.Message) int { return b.Last.Compare(a.Last) })
	return f.messages
}
