package snapshot

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// HasLasted reports that something began at least a while ago. What has no date is not taken for a blip.
func (s *Snapshot) HasLasted(since time.Time, while time.Duration) bool {
	return since.IsZero() || s.Age(since) >= while
}

// For returns " for 5 min", or "" when the start or the present time is not known.
func (s *Snapshot) For(since time.Time) string {
	if since.IsZero() || s.ClockGuessed {
		return ""
	}
	return " for " + text.Duration(s.Age(since))
}

// IsUnread reports a node that is not in the evidence, but may exist.
func (s *Snapshot) IsUnread(node string) bool {
	return s.Node(node) == nil && !s.Coverage.Covers(KindNode, "")
}

// SelectedBy returns the pods that a Service selects.
func (s *Snapshot) SelectedBy(service *Service) []*Pod {
	var pods []*Pod
	for _, pod := range s.PodsIn(service.Namespace) {
		if service.Selector.Selects(pod.Labels) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// WasRead is false for a stand-in that has only the name which a pod, an Event or a log gave, or not even that.
func (n *Node) WasRead() bool { return n.Kind != "" }

// IsSilent reports a node that has stopped reporting.
func (n *Node) IsSilent() bool { return n.Ready().Status == corev1.ConditionUnknown }

// NameInCommand returns the node's name, or a placeholder to fill in.
// Anyone can write an Event's host, so a name that a command would take for an option is replaced too.
func (n *Node) NameInCommand() string {
	if n.Name == "" || strings.HasPrefix(n.Name, "-") {
		return "NODE"
	}
	return n.Name
}

// Repair returns an action on the object, pinned to its UID.
func (r Ref) Repair(action finding.Action) finding.Repair {
	return finding.Repair{Action: action, Target: r.Subject(), UID: r.UID}
}

// Subjects returns the pods as subjects, without any that a pasted Event leaves unnamed.
func Subjects(pods []*Pod) []finding.Subject {
	subjects := make([]finding.Subject, 0, len(pods))
	for _, pod := range pods {
		if pod.Name != "" {
			subjects = append(subjects, pod.Subject())
		}
	}
	return subjects
}
