// Package repair carries out the repairs that a diagnosis proposes, for fix and for the controller.
// A proposal is only that: each is vetted when it is planned, and again on fresh evidence just before it is made.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/apiserver"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// requestTimeout keeps one lost request from hanging a repair.
	requestTimeout = 20 * time.Second
	// controllerLag is how long Kubernetes' own controllers get to react to a change.
	controllerLag = 10 * time.Second
	pollEvery     = 500 * time.Millisecond
)

// FixComponent is the source of the Events that fix leaves.
const FixComponent = "podberth-fix"

// Options are the choices of one run of fix.
type Options struct {
	// Evidence says how to read the live cluster. Its namespace narrows the run.
	Evidence collect.Request
	// Target is the one object to repair, or zero.
	Target snapshot.Ref
	// Only, if set, are the codes to repair.
	Only []finding.Code
	// MarkUnready allows pods on a dead node to be marked unready.
	MarkUnready bool
	// Timeout is how long one step may take to show its effect.
	Timeout time.Duration
	// Cordon cordons a node in a way that podberth release undoes, and leaves an Event.
	Cordon func(ctx context.Context, node, uid, reason string) error
	// Uncordon takes such a cordon back, and leaves anyone else's.
	Uncordon func(ctx context.Context, node, uid string) error
}

// Fixer plans one run, and carries it out.
type Fixer struct {
	Options
	*cluster
	// first is the evidence that the plan rests on.
	first *look
	steps []*plannedStep
	// restarted are the nodes whose agent this run has brought back.
	restarted map[string]bool
}

// New prepares a run, and sends nothing yet.
func New(options Options, clock clock.WithTicker) (*Fixer, error) {
	cluster, err := connect(options.Evidence.Cluster, clock, FixComponent)
	if err != nil {
		return nil, err
	}
	return &Fixer{Options: options, cluster: cluster, restarted: map[string]bool{}}, nil
}

// cluster is the connection through which repairs are made.
type cluster struct {
	kube   kubernetes.Interface
	reader *apiserver.Reader
	clock  clock.WithTicker
	// component signs Events and writes.
	component string
}

func connect(config *rest.Config, clock clock.WithTicker, component string) (*cluster, error) {
	reader, err := apiserver.NewReader(config)
	if err != nil {
		return nil, err
	}
	bounded := rest.CopyConfig(config)
	bounded.Timeout = cmp.Or(bounded.Timeout, requestTimeout)
	client, err := kubernetes.NewForConfig(bounded)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return &cluster{kube: client, reader: reader, clock: clock, component: component}, nil
}

// proposal is a repair with the finding that asks for it.
type proposal struct {
	cause  *finding.Finding
	action finding.Action
	target snapshot.Ref
}

func proposalsOf(cause *finding.Finding) []proposal {
	proposals := make([]proposal, len(cause.Repairs))
	for i, repair := range cause.Repairs {
		proposals[i] = proposal{cause: cause, action: repair.Action, target: refOf(repair.Target)}
		proposals[i].target.UID = repair.UID
	}
	return proposals
}

func refOf(subject finding.Subject) snapshot.Ref {
	kind, namespace, name := subject.Split()
	return snapshot.Ref{Kind: snapshot.Kind(kind), Key: snapshot.Key{Namespace: namespace, Name: name}}
}

// refusal is the error of a repair that would be unsafe or useless.
type refusal struct {
	reason string
	// command is what a person could run instead, or "".
	command string
}

func (r *refusal) of(p proposal) fixresult.Refusal {
	return fixresult.Refusal{
		Action: p.action, Code: p.cause.Code, Target: p.target.Subject(), Reason: r.reason, Command: r.command,
	}
}

func (r *refusal) Error() string { return r.reason }

func refuse(format string, args ...any) *refusal {
	return &refusal{reason: fmt.Sprintf(format, args...)}
}

func (r *refusal) suggest(command string) *refusal {
	r.command = command
	return r
}

// errNotNeeded says that the object has gone, or has recovered by itself.
var errNotNeeded = errors.New("no longer needed")

// await polls until check is done. While it is not, check says what is missing, or why it could not look,
// and that is the error when time runs out. The limit cuts no check short, since its verdict would be lost.
func (c *cluster) await(ctx context.Context, limit time.Duration, check func(context.Context) (done bool, err error)) error {
	began := c.clock.Now()
	return wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		isLast := c.clock.Since(began) >= limit
		switch done, err := check(ctx); {
		case done:
			return true, err
		case isLast:
			return true, fmt.Errorf("after %s, %w", limit, err)
		}
		return false, nil
	})
}
