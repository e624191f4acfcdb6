package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// judge diagnoses again, and says of each finding whether it is fixed.
func (f *Fixer) judge(ctx context.Context, report *fixresult.Report) {
	last, err := f.read(ctx, f.Target, f.question())
	_, isTargetGone := errors.AsType[missingTarget](err)
	if isTargetGone {
		last, err = f.read(ctx, snapshot.Ref{}, diagnose.Options{})
	}
	before := f.causes(f.first)
	var remaining []*finding.Finding
	if err == nil {
		remaining, report.ObservedAt, report.Gaps = f.causes(last), last.asked.ObservedAt, last.asked.Gaps
		if err = last.seesAsMuchAs(f.first.Snapshot); !isTargetGone {
			report.Undecided = f.undecided(last)
		}
	} else if ctx.Err() != nil {
		err = errors.New("interrupted")
	}

	report.Findings = nil
	for _, cause := range before {
		i := slices.IndexFunc(remaining, func(now *finding.Finding) bool { return now.Code == cause.Code && now.Subject == cause.Subject })
		var verdict fixresult.Verdict
		switch {
		case i >= 0 && remaining[i].Variant == diagnose.FirstAidVariant:
			if verdict = f.judgeVanished(cause, last, report); verdict.State == fixresult.Fixed {
				verdict = verdictOn(cause, fixresult.Relieved, "first aid does not fix the cause")
			}
			remaining = slices.Delete(remaining, i, i+1)
		case i >= 0:
			verdict = verdictOn(remaining[i], fixresult.NotFixed, "")
			remaining = slices.Delete(remaining, i, i+1)
		case err != nil:
			verdict = verdictOn(cause, fixresult.Unconfirmed, "could not diagnose again: "+err.Error())
		default:
			verdict = f.judgeVanished(cause, last, report)
		}
		verdict.Next = append(slices.DeleteFunc(verdict.Next, f.outdates), f.releaseSteps(cause, last, report)...)
		report.Findings = append(report.Findings, verdict)
	}
	for _, cause := range remaining {
		if !isTargetGone && cause.Variant != diagnose.FirstAidVariant {
			report.Findings = append(report.Findings,
				verdictOn(cause, fixresult.NotFixed, "it has appeared since the plan was made"))
		}
	}
}

// judgeVanished judges a finding that the diagnosis no longer makes. That alone proves little:
// a diagnosis takes what has only just changed for a blip, and needs a waiting pod to see some causes at all.
func (f *Fixer) judgeVanished(cause *finding.Finding, last *look, report *fixresult.Report) fixresult.Verdict {
	for _, step := range report.Steps {
		if step.Status == fixresult.Failed && step.Code == cause.Code && step.Subject == cause.Subject {
			return verdictOn(cause, fixresult.NotFixed, step.Message)
		}
	}
	hadFirstAid := false
	for _, name := range cause.Nodes {
		node := last.Node(name)
		if node == nil || f.Target.Kind == snapshot.KindNode && f.Target.Name != name {
			continue
		}
		stuck := f.first.stuckOn(name, cause)
		waiting := slices.DeleteFunc(slices.Clone(stuck), func(pod *snapshot.Pod) bool { return !f.coversPod(pod) || !isStuck(last.pod(pod.Ref)) })
		switch {
		case len(waiting) > 0:
			return verdictOn(cause, fixresult.NotFixed, fmt.Sprintf("%s on %s still %s no network",
				text.Count(len(waiting), "pod"), name, text.Agree(len(waiting), "has", "have")))
		case node.NetworkUnavailable().IsTrue():
			return verdictOn(cause, fixresult.NotFixed,
				"node "+name+" still has NetworkUnavailable; if that lasts a minute, run fix again")
		}
		isCured := cause.Code == finding.CNIAgentDown && f.restarted[name]
		hadFirstAid = hadFirstAid || !isCured && (report.Changed(finding.CordonNode, node.Subject()) ||
			slices.ContainsFunc(stuck, func(pod *snapshot.Pod) bool {
				return report.Changed(finding.RecreatePod, pod.Subject())
			}))
	}
	if hadFirstAid {
		return verdictOn(cause, fixresult.Relieved,
			"its pods now run on other nodes, but first aid does not fix the cause")
	}
	verdict := fixresult.Verdict{Code: cause.Code, Subject: cause.Subject, Summary: cause.Summary,
		State: fixresult.Fixed}
	if cause.Code == finding.StaleEndpoint {
		verdict.Message = "the API objects are correct; kube-proxy and load balancers were not checked"
	} else if subject := refOf(cause.Subject); subject.Kind == snapshot.KindNode {
		verdict.Next = []finding.Step{finding.Cluster("Confirm the fix with a test pod",
			text.Command("podberth verify --node %s", subject.Name), finding.Nothing)}
	}
	return verdict
}

// verdictOn keeps those of a finding's steps that are not fix's own.
func verdictOn(cause *finding.Finding, state fixresult.State, message string) fixresult.Verdict {
	isOwn := func(step finding.Step) bool { return step.Purpose == finding.Fixes }
	next := slices.DeleteFunc(slices.Clone(cause.Steps), isOwn)
	return fixresult.Verdict{Code: cause.Code, Subject: cause.Subject, Summary: cause.Summary, State: state,
		Message: message, Next: next}
}

// releaseSteps goes by the cluster too, since a cordon may be an earlier run's, or one whose reply was lost.
// The last look is nil if it failed.
func (f *Fixer) releaseSteps(cause *finding.Finding, last *look, report *fixresult.Report) []finding.Step {
	command := ""
	for _, node := range cause.Nodes {
		if report.Changed(finding.CordonNode, nodeRef(node).Subject()) || cmp.Or(last, f.first).hasFirstAid(node) {
			command += " " + text.Quote(node)
		}
	}
	if command == "" {
		return nil
	}
	return []finding.Step{finding.Release("Once the cause is fixed, remove the cordon", "podberth release"+command,
		finding.Nothing)}
}

// outdates reports a step about an agent's pod that the run has replaced.
func (f *Fixer) outdates(next finding.Step) bool {
	return slices.ContainsFunc(f.steps, func(step *plannedStep) bool {
		return step.Action == finding.RestartAgent && slices.Contains(step.Changed, next.Pod)
	})
}
