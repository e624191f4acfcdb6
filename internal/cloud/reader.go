package cloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Reader declares how a cloud is read live. It is apart from the Provider because it brings the cloud's SDK.
type Reader struct {
	*Provider
	// Connect finds the credentials.
	Connect func(context.Context, Connection) (Account, error)
	// ClusterFlag names the flag that sets Connection.Cluster, if the reader needs one.
	ClusterFlag, ClusterFlagUsage string
}

// Connection says which account to read. Its strings may be empty.
type Connection struct {
	Profile, Region, Cluster string
	// Timeout is how long one call may take, with its retries.
	Timeout time.Duration
}

// Account is one region of one cloud account. None of its calls changes anything.
type Account interface {
	// Region returns the region in use, which a profile or the environment may have supplied.
	Region() string
	// ID returns the caller's account, or "" if it is not known.
	ID(context.Context) string
	// Locate returns the VPCs of the first few machines, or none if the account and region has none of them.
	Locate(ctx context.Context, machines []*snapshot.Node) (vpcs []string, err error)
	// Lists returns the calls that list the subnets and the interfaces.
	Lists(vpcs []string) []Call
	// Details returns the calls that remain once the subnets and interfaces are known.
	Details(cluster *snapshot.Snapshot, vpcs []string, known *snapshot.Cloud) []Call
}

// Call reads every page of one list.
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
	// Unidentified means that the user must say which managed cluster is this one.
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

// BadCredentials is the Detail of a call that was refused for its credentials, given the cloud's error code.
func BadCredentials(code string) string {
	return "the credentials are expired or invalid (" + code + ")"
}

// AsCallError returns the failed call within an error. Any other error counts as Unavailable.
func AsCallError(err error) *CallError {
	if failed, ok := errors.AsType[*CallError](err); ok {
		return failed
	}
	return &CallError{Detail: err.Error()}
}

// Gap describes a failure to read a kind, or with KindCloud the whole account.
func (r *Reader) Gap(kind snapshot.Kind, err error) snapshot.Gap {
	failed := AsCallError(err)
	gap := snapshot.Gap{
		Kind: kind, MayHideCause: mayHideCause(kind),
		Summary: fmt.Sprintf("The %s could not be read: %v", nouns[kind], failed),
	}
	if kind == snapshot.KindCloud {
		gap.Summary = fmt.Sprintf("%s was not read: %v", r.Title, failed)
	}
	switch failed.Fault {
	case Unauthenticated:
		gap.Remedy = "Sign in to the cluster's account, choose it with --profile, or add saved replies with --live -f."
		gap.Command = r.Commands.WhoAmI
	case Denied:
		gap.Remedy = "Allow " + failed.Action + " for this identity."
	case Throttled:
		gap.Remedy = "Try again shortly. The CNI shares this rate limit, and may be throttled too."
	case Unidentified:
		gap.Remedy = "Name the cluster with --" + r.ClusterFlag + "."
	case Unavailable:
		gap.Remedy = "Check the connection to " + r.Title + " and try again, or pass --cloud=none."
	}
	return gap
}
