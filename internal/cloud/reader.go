package cloud

import (
	"context"
	"encoding/json"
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
	// NodePools asks for the node pools of a cloud where they take calls and a permission of their own.
	NodePools bool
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

// Call returns a call that gives the cluster's settings, which the search for it has read already.
func (c Cluster) Call(provider snapshot.Provider, account string) Call {
	reply := c.Reply(provider)
	reply.Account = account
	return Call{Kind: reply.Kind, Read: func(context.Context) ([]*Reply, error) { return []*Reply{reply}, nil }}
}

// DecodeRows reads the rows of a list as the saved ones are read. It leaves out a row of no known shape.
func (p *Provider) DecodeRows(rows []json.RawMessage) (replies []*Reply, _ error) {
	for _, row := range rows {
		reply, err := Registry{p}.Decode(row)
		if err != nil {
			return nil, err
		}
		if reply != nil {
			replies = append(replies, reply)
		}
	}
	return replies, nil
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
	// NoCluster means that the nodes are not those of a managed cluster.
	NoCluster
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

// ClusterOf returns the managed cluster that runs the nodes. It fails if the account lists none, or more than one.
func ClusterOf(nodes []*snapshot.Node, listed []*Reply, account string) (Cluster, error) {
	clusters := Running(Merge(listed).Clusters, nodes)
	if len(clusters) != 1 {
		return Cluster{}, &CallError{Fault: NoCluster, Detail: fmt.Sprintf("%s in %s run these nodes",
			text.Count(len(clusters), "managed cluster"), account)}
	}
	return clusters[0], nil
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
		gap.Remedy = "Sign in to the cluster's account, choose it with --profile, " +
			"or pass saved cloud output with --live -f."
		if gap.Command = r.Commands.WhoAmI; r.ListsClusters {
			gap.Remedy = "Sign in, pass saved cloud output with --live -f, or pass --cloud=none."
		}
	case Denied:
		gap.Remedy = "Allow " + failed.Action + " for this identity."
	case Throttled:
		gap.Remedy = "Try again shortly. The CNI shares this rate limit, and may be throttled too."
	case Unidentified:
		gap.Remedy = "Name the cluster with --" + r.ClusterFlag + "."
	case NoCluster:
		gap.Remedy = "Save the subnets and pass them with --live -f, or pass --cloud=none."
		gap.Command = r.Commands.SaveSubnets
	case Unavailable:
		gap.Remedy = "Check the connection to " + r.Title + " and try again, or pass --cloud=none."
	}
	return gap
}
