package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// listedVerdicts bounds the groups of findings, and of refusals, in a text report. Steps are never cut.
const listedVerdicts = 12

// FixPlan writes what fix has found, what it would do and what it leaves alone.
func FixPlan(w io.Writer, terminal Terminal, r *fixresult.Report) error {
	p := NewPage(terminal)
	p.Line(Faint, "Context "+r.Context)
	p.Blank()
	switch {
	case r.IsInconclusive():
		p.Hang("? ", Warn, "Found nothing to repair, but a problem cannot be ruled out. "+
			"Run 'podberth diagnose' to see what is unknown.")
	case len(r.Findings) == 0:
		p.Hang("✓ ", Good, "Nothing to repair.")
	}
	p.verdicts(r.Findings)
	p.unknowns(r)
	if len(r.Steps) > 0 {
		p.Blank()
		p.Line(Strong, "Plan")
	}
	for i, step := range r.Steps {
		number := fmt.Sprintf("  %d. ", i+1)
		p.Hang(number, Plain, step.Text)
		p.Hang(pad("", len(number))+"disrupts: ", Warn, step.Disrupts)
	}
	p.refusals(r.Refused)
	// With a plan, the steps for a person come at the end of the run; those that fix can never take are shown now too.
	if steps := stepsForPerson(r.Findings); len(r.Steps) == 0 {
		p.nextSteps(steps)
	} else {
		p.stepList("Not in this plan", slices.DeleteFunc(steps, func(s finding.Step) bool { return !needsCloud(s) }))
	}
	if len(r.Findings) > 0 && len(r.Steps) == 0 {
		p.Blank()
		p.Line(Plain, "None of this can safely be repaired from inside the cluster, so nothing was changed.")
	}
	return p.writeTo(w)
}

// needsCloud reports a step that changes the cloud account, or plans such a change.
func needsCloud(step finding.Step) bool {
	return step.Effect == finding.WritesCloud || step.Purpose == finding.Plans
}

// FixStep writes how a step has ended.
func FixStep(w io.Writer, terminal Terminal, number int, step fixresult.Step) {
	mark, tone := "·", Plain
	switch step.Status {
	case fixresult.Done:
		mark, tone = "✓", Good
	case fixresult.Failed:
		mark, tone = "✗", Bad
	case fixresult.Ineffective, fixresult.Refused, fixresult.Undone:
		mark, tone = "!", Warn
	}
	line := fmt.Sprintf("%s: %s", strings.ReplaceAll(string(step.Status), "-", " "), step.Action)
	if len(step.Targets) == 1 {
		line += " " + step.Targets[0].Name()
	} else {
		line += fmt.Sprintf(", %d of %d", len(step.Changed), len(step.Targets))
	}
	if step.Message != "" {
		line += "; " + step.Message
	}
	p := NewPage(terminal)
	p.Hang(fmt.Sprintf("%s %d. ", mark, number), tone, line)
	_ = p.writeTo(w) // A failed write shows again when the result is written.
}

// FixResult writes the second diagnosis, after the refusals that the run has added to the plan's.
func FixResult(w io.Writer, terminal Terminal, r *fixresult.Report, refused []fixresult.Refusal) error {
	p := NewPage(terminal)
	p.refusals(refused)
	p.Blank()
	p.verdicts(r.Findings)
	p.nextSteps(stepsForPerson(r.Findings))
	return p.writeTo(w)
}

// unknowns says what the plan cannot cover: harm without a known cause, and gaps that could hide one.
func (p *Page) unknowns(r *fixresult.Report) {
	if len(r.Undecided) > 0 {
		var names []string
		for _, undecided := range r.Undecided {
			names = append(names, undecided.Subject.Name())
		}
		p.Hang("? ", Warn, "No cause is known for the problem on "+text.List(names, 2)+".")
		if len(names) == 1 {
			p.Hang("  ", Plain, r.Undecided[0].Summary)
		}
	}
	gaps := slices.DeleteFunc(slices.Clone(r.Gaps), func(gap snapshot.Gap) bool { return !gap.MayHideCause })
	p.missingEvidence(gaps[:min(len(gaps), listedGaps)])
	if len(gaps) > listedGaps {
		p.Hang("? gap  ", Plain, fmt.Sprintf("and %d more, which 'podberth diagnose --details' lists", len(gaps)-listedGaps))
	}
}

// fold groups the items that have the same key, in the order in which each key first comes.
func fold[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		i, found := index[key(item)]
		if !found {
			i, groups = len(groups), append(groups, nil)
			index[key(item)] = i
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func (p *Page) verdicts(verdicts []fixresult.Verdict) {
	groups := fold(verdicts, func(v fixresult.Verdict) [3]string {
		return [3]string{string(v.Code), string(v.State), v.Summary + v.Message}
	})
	for i, group := range groups {
		if i == listedVerdicts {
			p.Line(Plain, fmt.Sprintf("and %d more; -o json lists all", len(groups)-i))
			return
		}
		v := group[0]
		names := mapped(group, func(member fixresult.Verdict) string { return member.Subject.Name() })
		mark, tone, detail := "✗ ", Bad, v.Summary
		switch v.State {
		case fixresult.Fixed:
			mark, tone, detail = "✓ ", Good, ""
		case fixresult.Relieved, fixresult.Unconfirmed:
			mark, tone = "! ", Warn
		}
		if v.State != fixresult.Found {
			mark += strings.ReplaceAll(string(v.State), "-", " ") + ": "
		}
		p.Line(tone, mark+string(v.Code)+"  "+text.List(names, 2))
		if v.Message != "" {
			detail = text.Sentence(v.Message) + "."
		}
		if detail != "" {
			p.Hang("  ", Plain, detail)
		}
	}
}

func (p *Page) refusals(refused []fixresult.Refusal) {
	groups := fold(refused, func(r fixresult.Refusal) [2]string { return [2]string{string(r.Action), r.Reason} })
	for i, group := range groups {
		if i == 0 {
			p.Blank()
			p.Line(Strong, "Left alone")
		}
		if i == listedVerdicts {
			p.Hang("  ", Plain, fmt.Sprintf("and %d more; -o json lists all", len(groups)-i))
			return
		}
		names := mapped(group, func(member fixresult.Refusal) string { return member.Target.Name() })
		p.Hang("  · ", Plain, fmt.Sprintf("%s %s: %s", group[0].Action, text.List(names, 2), group[0].Reason))
		if group[0].Command != "" {
			p.Command(4, group[0].Command)
		}
	}
}

// stepsForPerson lists the steps of one finding of each code and state, and the lifting of every cordon.
func stepsForPerson(verdicts []fixresult.Verdict) (steps []finding.Step) {
	for _, group := range fold(verdicts, func(v fixresult.Verdict) [2]string {
		return [2]string{string(v.Code), string(v.State)}
	}) {
		for i, v := range group {
			for _, step := range v.Next {
				if (i == 0 || step.Purpose == finding.Releases) && !slices.Contains(steps, step) {
					steps = append(steps, step)
				}
			}
		}
	}
	return steps
}
