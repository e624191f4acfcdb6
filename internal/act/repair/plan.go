package repair

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// plannedStep is a step, with the repairs that it makes.
type plannedStep struct {
	fixresult.Step
	proposals []proposal
}

// remedy is all that is known about one action.
type remedy struct {
	// vet returns a refusal, errNotNeeded, or nil for a repair that is safe on this evidence.
	vet func(*review, context.Context, proposal) error
	// describe words a step.
	describe func(*review, *plannedStep)
	// apply makes the vetted repairs of a step, and waits for their effect.
	apply func(*attempt, context.Context) error
	// isSingle gives each target a step of its own.
	isSingle bool
}

func remedyFor(action finding.Action) (remedy, bool) {
	r, found := map[finding.Action]remedy{
		finding.NudgeService:          {(*review).vetNudge, (*review).describeNudge, (*attempt).mendEndpoints, true},
		finding.DeleteTerminalPod:     {(*review).vetTerminalPod, (*review).describeTerminalPod, (*attempt).mendEndpoints, false},
		finding.DeleteEndpoints:       {(*review).vetEndpoints, (*review).describeEndpoints, (*attempt).mendEndpoints, true},
		finding.DeleteEndpointSlice:   {(*review).vetSlice, (*review).describeSlice, (*attempt).mendEndpoints, false},
		finding.MarkPodUnready:        {(*review).vetUnready, (*review).describeUnready, (*attempt).mendEndpoints, false},
		finding.RestartAgent:          {(*review).vetRestart, (*review).describeRestart, (*attempt).restartAgent, true},
		finding.ClearNetworkCondition: {(*review).vetCondition, (*review).describeCondition, (*attempt).clearCondition, true},
		finding.CordonNode:            {(*review).vetCordon, (*review).describeCordon, (*attempt).cordon, false},
		finding.RecreatePod:           {(*review).vetRecreate, (*review).describeRecreate, (*attempt).recreate, false},
		finding.RollBackSurge:         {(*review).vetRollBack, (*review).describeRollBack, (*attempt).rollBack, true},
	}[action]
	return r, found
}

// review vets proposals against one look, in order, and remembers what the accepted ones will bring about.
type review struct {
	*look
	*cluster
	mayMarkUnready bool
	// restarted and cordoned are the nodes whose agent is restarted, or that are cordoned, by an earlier step.
	restarted, cordoned map[string]bool
	// nudged are the Services on which the gentlest repair comes first, or has been tried in vain.
	nudged map[finding.Subject]bool
	// isPlanning means that those steps have yet to be made, so that the look does not show their effect.
	isPlanning bool
	rooms      map[finding.Action]*room
	owners     map[snapshot.Ref]*owner
	// specs are those of the pods that were read live, by UID. They take the place of their owners' templates.
	specs map[string]*corev1.PodSpec
}

func (c *cluster) newReview(l *look) *review {
	return &review{
		look: l, cluster: c, restarted: map[string]bool{}, cordoned: map[string]bool{}, nudged: map[finding.Subject]bool{},
		rooms: map[finding.Action]*room{}, owners: map[snapshot.Ref]*owner{},
	}
}

// Plan diagnoses, and returns the safe repairs in clearing order. It writes nothing.
func (f *Fixer) Plan(ctx context.Context) (*fixresult.Report, error) {
	var err error
	if f.first, err = f.read(ctx, f.Target, f.question()); err != nil {
		return nil, err
	}
	needsRoom := slices.ContainsFunc(f.proposals(), func(p proposal) bool { return p.action == finding.CordonNode || p.action == finding.RecreatePod })
	if needsRoom && f.Target.Name != "" && !packing.SeesRoom(f.first.Snapshot) {
		if f.first, err = f.read(ctx, snapshot.Ref{}, f.question()); err != nil {
			return nil, err
		}
	}
	asked := f.first.asked
	report := &fixresult.Report{
		APIVersion: finding.APIVersion, Kind: "Fix", ObservedAt: asked.ObservedAt, Context: asked.Scope.Context,
		Undecided: f.undecided(f.first), Gaps: asked.Gaps,
	}
	r := f.newReview(f.first)
	r.mayMarkUnready, r.isPlanning = f.MarkUnready, true
	for _, p := range f.proposals() {
		remedy, _ := remedyFor(p.action)
		err := remedy.vet(r, ctx, p)
		if why, isRefused := errors.AsType[*refusal](err); isRefused {
			report.Refused = append(report.Refused, why.of(p))
		} else if err == nil {
			f.addToStep(p, remedy.isSingle)
		}
	}
	for _, step := range f.steps {
		remedy, _ := remedyFor(step.Action)
		remedy.describe(r, step)
		report.Steps = append(report.Steps, &step.Step)
	}
	for _, cause := range f.causes(f.first) {
		verdict := verdictOn(cause, fixresult.Found, "")
		verdict.Next = append(verdict.Next, f.releaseSteps(cause, f.first, report)...)
		report.Findings = append(report.Findings, verdict)
		f.explainBarePods(cause, report)
	}
	return report, ctx.Err()
}

// explainBarePods says why a stuck pod without a controller stays, since a diagnosis proposes nothing for it.
func (f *Fixer) explainBarePods(cause *finding.Finding, report *fixresult.Report) {
	for _, node := range cause.Nodes {
		for _, pod := range f.first.stuckOn(node, cause) {
			isExplained := func(r fixresult.Refusal) bool { return r.Target == pod.Subject() }
			if pod.Controller.Name == "" && isStuck(pod) && f.coversPod(pod) && !slices.ContainsFunc(report.Refused, isExplained) {
				p := proposal{cause: cause, action: finding.RecreatePod, target: pod.Ref}
				report.Refused = append(report.Refused, refuseBarePod().of(p))
			}
		}
	}
}

// undecided adds to the harm without a cause each node that has long had NetworkUnavailable, and no finding.
// A diagnosis gives a new agent time to clear the condition, but meanwhile the node takes no pods.
func (f *Fixer) undecided(l *look) []diagnose.Undecided {
	all := slices.Clone(l.asked.Undecided)
	for _, node := range l.Nodes {
		isAsked := node.Subject() == f.Target.Subject() || f.Target.Name == "" && f.Evidence.Scope.Namespace == ""
		condition := node.NetworkUnavailable()
		if isAsked && condition.IsTrue() && l.Age(condition.Since) > time.Minute && len(l.causesOn(node.Name)) == 0 && !l.isUndecided(node.Name) {
			all = append(all, diagnose.Undecided{
				Subject: node.Subject(), Zone: node.Zone(), Possible: []finding.Code{finding.NetworkConditionStale},
				Summary: "The node has NetworkUnavailable. If that lasts another minute, run fix again.",
			})
		}
	}
	return all
}

// addToStep puts a repair in the step that has its action and cause, or else in a new one.
func (f *Fixer) addToStep(p proposal, isSingle bool) {
	i := slices.IndexFunc(f.steps, func(step *plannedStep) bool {
		return step.Action == p.action && step.proposals[0].cause == p.cause
	})
	if i < 0 || isSingle {
		step := fixresult.Step{Action: p.action, Code: p.cause.Code, Subject: p.cause.Subject,
			Status: fixresult.Planned}
		i, f.steps = len(f.steps), append(f.steps, &plannedStep{Step: step})
	}
	step := f.steps[i]
	step.Targets, step.proposals = append(step.Targets, p.target.Subject()), append(step.proposals, p)
}

// causes returns the findings that the run is about, and the risks that it can repair.
func (f *Fixer) causes(l *look) []*finding.Finding {
	var causes []*finding.Finding
	add := func(cause *finding.Finding) {
		if len(f.Only) == 0 || slices.Contains(f.Only, cause.Code) {
			causes = append(causes, cause)
		}
	}
	for i := range l.asked.Findings {
		add(&l.asked.Findings[i])
	}
	for i := range l.asked.Risks {
		if len(l.asked.Risks[i].Repairs) > 0 {
			add(&l.asked.Risks[i])
		}
	}
	return causes
}

// proposals returns each repair within the run's scope once, although several causes may ask for it.
// Those that move pods come last, or the replacements would land on the next node that is yet to be cordoned.
func (f *Fixer) proposals() []proposal {
	var proposals, moves []proposal
	seen := map[finding.Repair]bool{}
	for _, cause := range f.causes(f.first) {
		for i, p := range proposalsOf(cause) {
			if _, isKnown := remedyFor(p.action); !isKnown || seen[cause.Repairs[i]] || !f.covers(p) {
				continue
			}
			if seen[cause.Repairs[i]] = true; p.action == finding.RecreatePod || p.action == finding.RollBackSurge {
				moves = append(moves, p)
			} else {
				proposals = append(proposals, p)
			}
		}
	}
	return append(proposals, moves...)
}

// covers keeps a run to what it was asked about: one subnet's finding spans many nodes and namespaces.
func (f *Fixer) covers(p proposal) bool {
	switch {
	case p.cause.Code == finding.StaleEndpoint && p.cause.Subject == f.Target.Subject():
		return true
	case p.action == finding.CordonNode:
		return slices.ContainsFunc(f.first.stuckOn(p.target.Name, p.cause), f.coversPod)
	case p.action == finding.RestartAgent || p.action == finding.ClearNetworkCondition:
		return f.Target.Kind != snapshot.KindNode || p.cause.Subject == f.Target.Subject()
	case p.target.Kind == snapshot.KindPod:
		pod := f.first.pod(p.target)
		return pod != nil && f.coversPod(pod)
	}
	return true
}

func (f *Fixer) coversPod(pod *snapshot.Pod) bool {
	target := f.Target
	switch namespace := f.Evidence.Scope.Namespace; target.Kind {
	case snapshot.KindPod:
		return pod.Key == target.Key
	case snapshot.KindService:
		service := f.first.Service(target.Key)
		return service != nil && pod.Namespace == target.Namespace && service.Selector.Selects(pod.Labels)
	case snapshot.KindDeployment, snapshot.KindStatefulSet, snapshot.KindDaemonSet:
		return f.first.facts.Owner(pod).Subject() == target.Subject()
	default:
		return (namespace == "" || pod.Namespace == namespace) && (target.Name == "" || pod.Node == target.Name)
	}
}

// names returns the names of a step's targets.
func (s *plannedStep) names() []string {
	names := make([]string, len(s.Targets))
	for i, target := range s.Targets {
		names[i] = target.Name()
	}
	return names
}
