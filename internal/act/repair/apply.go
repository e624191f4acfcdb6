package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// attempt is one step as it is carried out.
type attempt struct {
	*review
	fixer  *Fixer
	report *fixresult.Report
	step   *plannedStep
	// vetted are the step's proposals that are still needed and safe.
	vetted  []proposal
	refused int
	// failures are the writes that the server turned down.
	failures []error
	// remarks make up the step's message.
	remarks []string
	// unrecorded is why an Event could not be left.
	unrecorded error
}

// Progress is called before and after each step.
type Progress func(number int, step fixresult.Step)

// Apply carries out a plan, without the steps that depend on one that failed, and then diagnoses again.
func (f *Fixer) Apply(ctx context.Context, report *fixresult.Report, progress Progress) {
	report.Applied = true
	for i, step := range f.steps {
		// The first step that Ctrl-C finds unfinished is attempted, so that the report shows a failure.
		if ctx.Err() != nil && i > 0 && f.steps[i-1].isUnfinished() {
			step.Status, step.Message = fixresult.NotRun, "interrupted"
		} else if failed := slices.IndexFunc(f.steps[:i], step.isHeldBy); failed >= 0 {
			step.Status, step.Message = fixresult.NotRun, fmt.Sprintf("step %d failed", failed+1)
		} else {
			progress(i+1, step.Step)
			a := &attempt{fixer: f, report: report, step: step}
			a.conclude(ctx, a.run(ctx))
		}
		progress(i+1, step.Step)
	}
	if ctx.Err() != nil {
		f.undoFirstAid(context.WithoutCancel(ctx), progress)
	}
	f.judge(ctx, report)
}

func (s *plannedStep) isUnfinished() bool {
	return s.Status == fixresult.Failed || s.Status == fixresult.NotRun
}

// isHeldBy reports an earlier step whose failure makes this one unsafe or useless.
func (s *plannedStep) isHeldBy(earlier *plannedStep) bool {
	switch {
	case earlier.Status != fixresult.Failed:
		return false
	case earlier.Action == finding.RestartAgent && s.Action == finding.RestartAgent:
		// Agents go one at a time, and what kept one from coming back would take down the next.
		return true
	case earlier.Action == finding.CordonNode && len(earlier.Changed) > 0:
		// Pods can leave the nodes that were cordoned, and vetting holds back those of the others.
		return false
	}
	return earlier.Subject == s.Subject
}

func (a *attempt) run(ctx context.Context) error {
	if err := a.vet(ctx, a.step.proposals); err != nil || len(a.vetted) == 0 {
		return err
	}
	remedy, _ := remedyFor(a.step.Action)
	return remedy.apply(a, ctx)
}

// vet reads the cluster again, and keeps those of some proposals that are still needed and safe.
func (a *attempt) vet(ctx context.Context, proposals []proposal) error {
	l, err := a.fixer.reread(ctx, proposals[0])
	if err != nil {
		return err
	}
	a.review, a.vetted = a.fixer.newReview(l), nil
	a.mayMarkUnready, a.restarted = a.fixer.MarkUnready, maps.Clone(a.fixer.restarted)
	for _, earlier := range a.report.Steps {
		a.nudged[earlier.Subject] = a.nudged[earlier.Subject] || earlier.Status == fixresult.Ineffective
	}
	remedy, _ := remedyFor(a.step.Action)
	for _, planned := range proposals {
		// The diagnosis lists a stuck pod only while its cause holds, and we may have cleared that ourselves.
		p, isProposed := l.renew(planned)
		if !isProposed && p.action != finding.RecreatePod {
			continue
		}
		if err := remedy.vet(a.review, ctx, p); err == nil {
			a.vetted = append(a.vetted, p)
		} else if !a.passOver(p, err) {
			return err
		}
	}
	return nil
}

// passOver reports an error that only means that one target is left alone.
func (a *attempt) passOver(p proposal, err error) bool {
	why, isRefused := errors.AsType[*refusal](err)
	if isRefused {
		a.refused++
		a.report.Refused = append(a.report.Refused, why.of(p))
	}
	return isRefused || errors.Is(err, errNotNeeded)
}

// change makes one write, and reports whether it was made.
func (a *attempt) change(ctx context.Context, p proposal, write func(context.Context, proposal) error) (bool, error) {
	err := write(ctx, p)
	if err != nil {
		if a.passOver(p, err) {
			return false, nil
		}
		return false, fmt.Errorf("%s: %w", p.target.Subject(), err)
	}
	a.step.Changed = append(a.step.Changed, p.target.Subject())
	if err := a.record(ctx, p); err != nil {
		a.unrecorded = err
	}
	return true, nil
}

// changeAll makes a write for each of some proposals, and returns those for which it was made.
// A write that the server turns down fails the step, but does not keep the other targets from their repair.
func (a *attempt) changeAll(ctx context.Context, proposals []proposal, write func(context.Context, proposal) error) (made []proposal, err error) {
	for _, p := range proposals {
		isMade, err := a.change(ctx, p, write)
		_, isAnswered := errors.AsType[*apierrors.StatusError](err)
		switch {
		case isMade:
			made = append(made, p)
		case isAnswered:
			a.failures = append(a.failures, err)
		case err != nil:
			return made, err
		}
	}
	return made, nil
}

func (a *attempt) remark(format string, args ...any) {
	a.remarks = append(a.remarks, fmt.Sprintf(format, args...))
}

func (a *attempt) conclude(ctx context.Context, err error) {
	step := a.step
	if n := len(a.failures); n > 0 {
		if a.remark("%v", a.failures[0]); n > 1 {
			a.remark("%s failed too", text.Count(n-1, "other write"))
		}
	}
	switch {
	case err != nil && ctx.Err() != nil:
		step.Status = fixresult.Failed
		a.remark("interrupted")
	case err != nil:
		step.Status = fixresult.Failed
		a.remark("%v", err)
	case len(a.failures) > 0:
		step.Status = fixresult.Failed
	case step.Status == fixresult.Ineffective:
	case len(step.Changed) > 0:
		step.Status = fixresult.Done
	case a.refused > 0:
		step.Status = fixresult.Refused
		a.remark("%s", a.report.Refused[len(a.report.Refused)-1].Reason)
	default:
		step.Status = fixresult.NotNeeded
	}
	if a.unrecorded != nil {
		a.remark("the Event could not be recorded: %v", a.unrecorded)
	}
	step.Message = strings.Join(a.remarks, "; ")
}
