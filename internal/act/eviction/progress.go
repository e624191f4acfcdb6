package eviction

import (
	"slices"
	"time"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/utils/ptr"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// State is how a request stands.
type State string

// The states.
const (
	// Absent means that there is no such request.
	Absent State = "Absent"
	// Pending means that no engine has seen the request as it is now.
	Pending State = "Pending"
	// Running means that a responder is at work, or waits for a budget.
	Running State = "Running"
	// Held means that a built-in responder keeps the pod until a person acts.
	Held State = "Held"
	// Gone means that the pod is deleted or has stopped for good.
	Gone State = "Gone"
	// Refused means that the pod will not be evicted as it is.
	Refused State = "Refused"
	// Canceled means that every request has been withdrawn.
	Canceled State = "Canceled"
	// Retrying means that an attempt failed and another will follow.
	Retrying State = "Retrying"
)

// Progress is what a requester can see of its request. A withdrawn request still shows the work
// that goes on for other requesters.
type Progress struct {
	State     State
	Responder string
	Message   string
	// Expected is when the responder expects to be done, or zero.
	Expected time.Time
	// Blocked is set when the ordinary eviction was tried and refused.
	Blocked bool
	// HandingOver is set while the pod's traffic is being moved, during which its own mark closes its budget.
	HandingOver bool
	// Final is set when waiting will probably not end that refusal. It is retried all the same.
	Final bool
	// CannotSurge is set when the pod is held because it cannot surge.
	CannotSurge bool
}

// Aimed returns the progress with the connection flags added to the command that a surge asks a person to run.
// Any other responder's message is only text.
func (p Progress) Aimed(connectionFlags string) Progress {
	if p.Responder == api.SurgeResponder {
		p.Message = protocol.Aim(p.Message, connectionFlags)
	}
	return p
}

// Progress reads the cache, and never waits.
func (c *Client) Progress(r Request) Progress {
	if stored, found := c.refusals.Load(r.Name()); found {
		refusal, _ := stored.(string)
		return Progress{State: Refused, Message: refusal}
	}
	request := c.cached(r)
	if request == nil {
		return Progress{State: Absent}
	}
	progress := c.progressOf(request)
	if c.engine != nil && (progress.State == Pending || progress.State == Running) {
		if err := c.engine.lastError(r.Target); err != nil {
			progress.Message = "Trying again after an error: " + err.Error()
		}
	}
	return progress
}

func (c *Client) progressOf(request *lifecycle.EvictionRequest) Progress {
	conditions := request.Status.Conditions
	if protocol.IsEvicted(conditions) {
		return Progress{State: Gone}
	}
	if isUnseen(request) {
		return Progress{State: Pending}
	}
	if live := protocol.Live(c.backend.Evictions().For(store.RequestTarget(request))); live != nil && protocol.Failure(conditions) == nil {
		return progressOfLive(live)
	}
	switch failure := protocol.Failure(conditions); {
	case failure == nil:
		return Progress{State: Running}
	case protocol.ParseMessage(failure.Message).Kind == protocol.PodMissing:
		return Progress{State: Gone}
	case !protocol.Wants(request):
		return Progress{State: Canceled, Message: failure.Message}
	case failure.Reason == string(lifecycle.EvictionConditionReasonEvictionInvalid):
		return Progress{State: Refused, Message: failure.Message}
	default:
		return Progress{State: Retrying, Message: failure.Message}
	}
}

func isUnseen(request *lifecycle.EvictionRequest) bool {
	return ptr.Deref(request.Status.ObservedGeneration, 0) < request.Generation
}

// IsAcknowledged reports that an engine has seen whatever the requester has filed for the pod, under any name.
func (c *Client) IsAcknowledged(r Request) bool {
	return !slices.ContainsFunc(c.backend.Requests().For(r.Target), func(request *lifecycle.EvictionRequest) bool {
		return request.Spec.Requester == r.Requester && isUnseen(request)
	})
}

func progressOfLive(eviction *lifecycle.Eviction) Progress {
	active := protocol.Active(&eviction.Status)
	if active == nil {
		return Progress{State: Running}
	}
	progress := Progress{State: Running, Responder: active.Name, Message: ptr.Deref(active.Message, "")}
	if active.ExpectedCompletionTime != nil {
		progress.Expected = active.ExpectedCompletionTime.Time
	}
	message := protocol.ParseMessage(progress.Message)
	if protocol.IsBuiltIn(active.Name) && message.Kind.IsHeld() {
		progress.State, progress.CannotSurge = Held, message.Kind == protocol.CannotSurge
	}
	if active.Name == protocol.Evictor {
		attempts := attemptsIn(message)
		progress.HandingOver = message.Kind == protocol.HandingOver
		progress.Blocked, progress.Final = attempts.Count > 0, attempts.IsFinal()
	}
	return progress
}

// LastWords returns the last word of each responder that has passed the pod on, in order.
// Progress alone would miss one that finished, or declined, in an instant.
func (c *Client) LastWords(target store.Target) []Progress {
	current := protocol.World{Evictions: c.backend.Evictions().For(target)}.Relevant()
	if current == nil || protocol.Failure(current.Status.Conditions) != nil {
		return nil
	}
	var words []Progress
	for _, responder := range current.Status.TargetResponders {
		switch report := protocol.ReportOf(&current.Status, responder.Name); {
		case responder.Name == protocol.Evictor || report == nil:
		case responder.State == lifecycle.ResponderStateCompleted:
			words = append(words, Progress{Responder: responder.Name, Message: ptr.Deref(report.Message, "Done.")})
		case responder.State == lifecycle.ResponderStateInterrupted:
			const message = "It was interrupted before it reported success."
			words = append(words, Progress{Responder: responder.Name, Message: message})
		}
	}
	return words
}

// Summary is one pod that a request wants evicted.
type Summary struct {
	Target store.Target
	Progress
	// Since is when its eviction began, or else when it was requested.
	Since time.Time
}

// Summaries returns each pod that is wanted and not gone, once however many requests it has.
func (c *Client) Summaries() []Summary {
	var summaries []Summary
	seen := map[store.Target]bool{}
	for _, request := range c.backend.Requests().All() {
		target := store.RequestTarget(request)
		if !protocol.Wants(request) || seen[target] {
			continue
		}
		seen[target] = true
		summary := Summary{Target: target, Progress: c.progressOf(request), Since: request.CreationTimestamp.Time}
		if live := protocol.Live(c.backend.Evictions().For(target)); live != nil {
			summary.Since = live.CreationTimestamp.Time
		}
		if summary.State != Gone {
			summaries = append(summaries, summary)
		}
	}
	return summaries
}
