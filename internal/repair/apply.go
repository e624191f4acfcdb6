package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/podberth/podberth/internal/finding"
)

// attempt is one step as it is carried out.
type attempt struct {
	*review
	fixer  *Fixer
	report *Report
	step   *Step
	// vetted are the step's proposals that are still needed and safe.
	vetted  []proposal
	refused int
	// remarks make up the step's message.
	remarks []string
	// unrecorded is why an Event could not be left.
	unrecorded error
}

// Apply carries out a plan until a step fails, and then diagnoses again. It calls progress before and after each step.
func (f *Fixer) Apply(ctx context.Context, report *Report, progress func(number int, step Step)) {
	report.Applied = true
	stopped := false
	for i := range report.Steps {
		step := &report.Steps[i]
		if stopped {
			step.Status = NotRun
			continue
		}
		progress(i+1, *step)
		a := &attempt{fixer: f, report: report, step: step}
		a.conclude(ctx, a.run(ctx))
		stopped = step.Status == Broke
		progress(i+1, *step)
	}
	if ctx.Err() != nil {
		f.undoFirstAid(context.WithoutCancel(ctx), report, progress)
	}
	f.judge(ctx, report)
}

func (a *attempt) run(ctx context.Context) error {
	l, err := a.fixer.reread(ctx, a.step.proposals[0])
	if err != nil {
		return err
	}
	a.review = a.fixer.newReview(l)
	a.mayMarkUnready, a.restarted = a.fixer.MarkUnready, maps.Clone(a.fixer.restarted)
	for _, earlier := range a.report.Steps {
		a.nudged[earlier.Subject] = a.nudged[earlier.Subject] || earlier.Status == Ineffective
	}
	remedy, _ := remedyFor(a.step.Action)
	for _, planned := range a.step.proposals {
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
	if len(a.vetted) == 0 {
		return nil
	}
	return remedy.apply(a, ctx)
}

// passOver reports an error that only means that one target is left alone.
func (a *attempt) passOver(p proposal, err error) bool {
	why, isRefused := errors.AsType[*refusal](err)
	if isRefused {
		a.refused++
		a.report.refuse(p, why)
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
func (a *attempt) changeAll(ctx context.Context, proposals []proposal, write func(context.Context, proposal) error) (made []proposal, err error) {
	for _, p := range proposals {
		isMade, err := a.change(ctx, p, write)
		if err != nil {
			return made, err
		}
		if isMade {
			made = append(made, p)
		}
	}
	return made, nil
}

func (a *attempt) remark(format string, args ...any) {
	a.remarks = append(a.remarks, fmt.Sprintf(format, args...))
}

func (a *attempt) conclude(ctx context.Context, err error) {
	step := a.step
	switch {
	case err != nil && ctx.Err() != nil:
		step.Status = Broke
		a.remark("interrupted")
	case err != nil:
		step.Status = Broke
		a.remark("%v", err)
	case step.Status == Ineffective:
	case len(step.Changed) > 0:
		step.Status = Done
	case a.refused > 0:
		step.Status = Refused
		a.remark("%s", a.report.Refused[len(a.report.Refused)-1].Reason)
	default:
		step.Status = NotNeeded
	}
	if a.unrecorded != nil {
		a.remark("no Event was left: %v", a.unrecorded)
	}
	step.Message = strings.Join(a.remarks, "; ")
}
