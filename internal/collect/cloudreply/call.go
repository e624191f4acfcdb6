package cloudreply

import (
	"context"
	"errors"
	"fmt"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Call reads one list, every page of it.
type Call struct {
	// Kind and Subnet are the scope that the call covers when it succeeds.
	Kind   snapshot.Kind
	Subnet string
	Read   func(context.Context) ([]*Reply, error)
}

// Fault is why a call failed, as far as the remedy differs.
type Fault int

// The faults.
const (
	Unavailable Fault = iota
	// Unauthenticated covers credentials that are absent, expired or unknown.
	Unauthenticated
	Denied
	Throttled
	// Unidentified means that the caller must say which resource is the cluster's.
	Unidentified
)

// CallError is a failed call.
type CallError struct {
	// Action is the permission that the call needs, such as ec2:DescribeSubnets.
	Action string
	Fault  Fault
	Detail string
}

func (e *CallError) Error() string {
	if e.Action == "" {
		return text.Shorten(e.Detail, maxMessage)
	}
	return e.Action + ": " + text.Shorten(e.Detail, maxMessage)
}

// AsCallError returns the failed call within an error. Any other error counts as Unavailable.
func AsCallError(err error) *CallError {
	if failed, ok := errors.AsType[*CallError](err); ok {
		return failed
	}
	return &CallError{Detail: err.Error()}
}

// GapFor words a failure to read a kind, or with KindCloud the whole account.
func GapFor(provider snapshot.Provider, kind snapshot.Kind, err error) snapshot.Gap {
	name, check := "AWS", "aws sts get-caller-identity"
	if provider == snapshot.Tencent {
		name, check = "Tencent Cloud", "tccli sts GetCallerIdentity"
	}
	failed := AsCallError(err)
	gap := snapshot.Gap{Kind: kind, MayHideCause: mayHideCause(kind), Summary: fmt.Sprintf("The %s could not be read: %v", nouns[kind], failed)}
	if kind == snapshot.KindCloud {
		gap.Summary = fmt.Sprintf("%s was not read: %v", name, failed)
	}
	switch failed.Fault {
	case Unauthenticated:
		gap.Remedy, gap.Command = "Sign in to the cluster's account, choose it with --profile, or add saved replies with --live -f.", check
	case Denied:
		gap.Remedy = "Allow " + failed.Action + " for this identity."
	case Throttled:
		gap.Remedy = "Try again shortly. The CNI shares this rate limit, and may be throttled too."
	case Unidentified:
		gap.Remedy = "Name the cluster with --tke-cluster."
	case Unavailable:
		gap.Remedy = "Check the connection to " + name + " and try again, or pass --cloud=none."
	}
	return gap
}
