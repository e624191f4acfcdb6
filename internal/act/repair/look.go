package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/apiserver"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/investigate"
	"github.com/podberth/podberth/internal/snapshot"
)

// look is one reading of the cluster, diagnosed.
type look struct {
	*snapshot.Snapshot
	network *cni.Network
	facts   *disruption.Cluster
	// asked is the diagnosis that the user asked for. All is that of everything that was read, which safety rests on.
	asked, all *diagnose.Diagnosis
}

// missingTarget is the error of a diagnosis whose one object is not there.
type missingTarget struct{ error }

func newLook(
	ctx context.Context, snap *snapshot.Snapshot, fetch investigate.Fetch, options diagnose.Options,
) (*look, error) {
	asked, network, err := investigate.Run(ctx, snap, fetch, options)
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), missingTarget{err})
	}
	l := &look{Snapshot: snap, network: network, facts: disruption.In(snap), asked: asked, all: asked}
	if options != (diagnose.Options{}) {
		l.all, err = diagnose.RunOn(network, diagnose.Options{})
	}
	return l, err
}

// read diagnoses what one object needs, or else the whole cluster.
func (f *Fixer) read(ctx context.Context, scope snapshot.Ref, options diagnose.Options) (*look, error) {
	request := f.Evidence
	request.Scope.Target = scope
	evidence, err := collect.Load(ctx, request)
	if err != nil {
		return nil, err
	}
	return newLook(ctx, evidence.Snapshot, evidence.Fetch, options)
}

func (f *Fixer) question() diagnose.Options {
	return diagnose.Options{Target: f.Target, Namespace: f.Evidence.Scope.Namespace}
}

// readService reads, past every cache, what decides a Service's endpoints. The caller has seen the fault before,
// so this counts as the second look.
func (c *cluster) readService(ctx context.Context, service snapshot.Key) (*look, error) {
	snap, err := c.reader.Read(ctx, apiserver.Scope{
		Target: snapshot.Ref{Kind: snapshot.KindService, Key: service},
		Kinds: []snapshot.Kind{
			snapshot.KindPod, snapshot.KindNode, snapshot.KindService, snapshot.KindEndpoints, snapshot.KindEndpointSlice, snapshot.KindLease,
		},
	}, nil)
	if err != nil {
		return nil, err
	}
	snap.Rechecked = []snapshot.Key{service}
	snap.Seal()
	return newLook(ctx, snap, nil, diagnose.Options{})
}

// seesAsMuchAs fails where a finding could be missing only because something was not read this time.
func (l *look) seesAsMuchAs(earlier *snapshot.Snapshot) error {
	for _, gap := range l.Gaps {
		if gap.MayHideCause && !slices.ContainsFunc(earlier.Gaps, func(old snapshot.Gap) bool { return old.Kind == gap.Kind }) {
			return errors.New(gap.Summary)
		}
	}
	return nil
}

// reread returns the evidence on which a step is vetted again.
func (f *Fixer) reread(ctx context.Context, p proposal) (l *look, err error) {
	switch {
	case p.cause.Code == finding.StaleEndpoint:
		l, err = f.readService(ctx, refOf(p.cause.Subject).Key)
	case p.action == finding.RestartAgent || p.action == finding.ClearNetworkCondition:
		l, err = f.read(ctx, refOf(p.cause.Subject), diagnose.Options{})
	case p.action == finding.RollBackSurge:
		l, err = f.read(ctx, snapshot.Ref{Kind: p.target.Kind, Key: p.target.Key}, diagnose.Options{})
	default:
		l, err = f.read(ctx, snapshot.Ref{}, diagnose.Options{})
	}
	if err == nil {
		err = l.seesAsMuchAs(f.first.Snapshot)
	}
	if err != nil {
		return nil, fmt.Errorf("reread the cluster: %w", err)
	}
	return l, nil
}

// renew returns a proposal as this look makes it, if it still does.
func (l *look) renew(p proposal) (proposal, bool) {
	repair := finding.Repair{Action: p.action, Target: p.target.Subject(), UID: p.target.UID}
	for _, findings := range [][]finding.Finding{l.all.Findings, l.all.Risks} {
		for i := range findings {
			if cause := &findings[i]; slices.Contains(cause.Repairs, repair) && (cause.Code != finding.StaleEndpoint || isSameFault(p.cause, cause)) {
				p.cause = cause
				return p, true
			}
		}
	}
	return p, false
}

// isSameFault tells a Service's lasting fault from the passing mismatches of a rollout.
func isSameFault(before, now *finding.Finding) bool {
	return before.Code == now.Code && before.Subject == now.Subject && (len(before.Affected) == 0 || now.Variant == before.Variant && len(now.Affected) == 0 ||
		slices.ContainsFunc(now.Affected, func(pod finding.Subject) bool { return slices.Contains(before.Affected, pod) }))
}

// causesOn returns the findings that keep a node from networking pods.
func (l *look) causesOn(node string) []*finding.Finding {
	var causes []*finding.Finding
	for i := range l.all.Findings {
		if slices.Contains(l.all.Findings[i].Nodes, node) {
			causes = append(causes, &l.all.Findings[i])
		}
	}
	return causes
}

// isUndecided reports a node that is harmed by something which the diagnosis cannot name.
func (l *look) isUndecided(node string) bool {
	return slices.ContainsFunc(l.all.Undecided, func(u diagnose.Undecided) bool { return u.Subject == nodeRef(node).Subject() })
}

func (l *look) hasFirstAid(name string) bool {
	node := l.Node(name)
	return node != nil && l.facts.HasFirstAid(node)
}

// stuckOn returns the pods on a node that a finding keeps from starting.
func (l *look) stuckOn(node string, cause *finding.Finding) []*snapshot.Pod {
	return slices.DeleteFunc(slices.Clone(l.PodsOn(node)), func(pod *snapshot.Pod) bool {
		_, isAffected := slices.BinarySearch(cause.Affected, pod.Subject())
		return !isAffected
	})
}

// pod returns the very pod that a reference names, or nil.
func (l *look) pod(ref snapshot.Ref) *snapshot.Pod {
	if pod := l.Pod(ref.Key); pod != nil && pod.UID == ref.UID {
		return pod
	}
	return nil
}

func nodeRef(name string) snapshot.Ref {
	return snapshot.Ref{Kind: snapshot.KindNode, Key: snapshot.Key{Name: name}}
}
