package snapshot

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Event is a Kubernetes event from either API. Its UID is the same in both.
type Event struct {
	Meta
	About   Ref
	Warning bool
	Reason  string
	// Message is kept only where an analysis may read it.
	Message string
	// Host is the node whose kubelet reported it.
	Host        string
	Count       int
	First, Last time.Time
	// Pasted marks a row of a table. Somebody chose to show it, so it counts however old it is.
	Pasted bool
}

// IsMisplaced reports an Event in a namespace where no kubelet or controller records one about its object.
// The API server accepts it from anyone who may edit that namespace, so it is no evidence.
func (e *Event) IsMisplaced() bool {
	if e.About.Kind == KindNode {
		return e.Namespace != "" && e.Namespace != metav1.NamespaceDefault && e.Namespace != metav1.NamespaceSystem
	}
	return e.Namespace != "" && e.About.Namespace != "" && e.Namespace != e.About.Namespace
}

// Log is the lines of interest from one network component's log.
type Log struct {
	// Pod is zero when the log does not say whose it is. Node may be known even so.
	Pod  Key
	Node string
	// Lines are oldest first.
	Lines []LogLine
	// Pasted marks a few lines that were passed by themselves. They count however old they are.
	Pasted bool
}

// LogLine is one line of a log.
type LogLine struct {
	// At is zero when the line has no time that can be read.
	At   time.Time
	Text string
}
