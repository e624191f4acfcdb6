// Package responder lets an application act before one of its pods is evicted.
//
// Implement one Func and call Run. The package watches for the responder's turn, sends heartbeats,
// publishes progress and cancels the Func's context when the eviction is called off. It works on
// podberth's CRDs and on Kubernetes' native lifecycle.k8s.io API alike.
//
// A pod asks for a responder in its spec.evictionResponders, or with the annotation
//
//	podberth.dev/eviction-responders: example.com/migrate=10000
package responder

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
)

// Func prepares for one pod's eviction. Different pods are handled at the same time.
//
// Returning nil lets the pod go on to the next responder, and so does Decline. Any other error, or
// a panic, is published and holds the pod, and the Func is called again after a back-off.
//
// It is also called again after a restart, so it must find and continue its earlier work. When ctx
// ends it should return; context.Cause gives ErrWithdrawn, ErrInterrupted or ErrPodGone, or else
// the process is stopping.
type Func func(ctx context.Context, eviction *Eviction) error

// The causes for which a Func's context ends.
var (
	ErrWithdrawn   = errors.New("every request for the eviction was withdrawn")
	ErrInterrupted = errors.New("the heartbeat deadline passed, and the next responder took over")
	ErrPodGone     = errors.New("the pod is gone")
)

type declinedError struct{ reason string }

func (e declinedError) Error() string { return "Declined: " + e.reason }

// Decline is what a Func returns to pass the pod on without having done anything for it.
func Decline(format string, args ...any) error { return declinedError{fmt.Sprintf(format, args...)} }

// Eviction is one turn of the responder. Its methods never block, and any goroutine may call them.
type Eviction struct {
	// Pod and PodUID name the pod. A pod of that name with another UID is not the one.
	Pod    types.NamespacedName
	PodUID types.UID
	// Resumed is set when an earlier process had begun this turn.
	Resumed bool

	mu      sync.Mutex
	report  protocol.Report
	changed chan struct{}
}

// Progress publishes what the responder is doing, for whoever follows the eviction.
func (e *Eviction) Progress(format string, args ...any) {
	e.update(func(report *protocol.Report) { report.Message = fmt.Sprintf(format, args...) })
}

// ExpectCompletion publishes when the responder expects to be done. The zero time takes that back.
func (e *Eviction) ExpectCompletion(at time.Time) {
	e.update(func(report *protocol.Report) { report.Expected = at })
}

func (e *Eviction) update(change func(*protocol.Report)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.report
	if change(&e.report); e.report != before {
		signal(e.changed)
	}
}

func (e *Eviction) current() protocol.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.report
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
