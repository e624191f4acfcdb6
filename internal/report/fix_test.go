package report_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/report"
)

func TestFixSortsStepsByTheirPurpose(t *testing.T) {
	r := &fixresult.Report{Steps: []*fixresult.Step{{Text: "Cordon the node"}}, Findings: []fixresult.Verdict{
		{Next: []finding.Step{finding.Plan("Plan", "plan-first"), finding.Read("Look", "look-first")}},
		{Next: []finding.Step{finding.Plan("Plan", "plan-second"), finding.Release("Lift", "lift-second", "")}},
	}}
	var plan, outcome strings.Builder
	var terminal report.Terminal
	if err := cmp.Or(report.FixPlan(&plan, terminal, r), report.FixResult(&outcome, terminal, r, nil)); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string][2]bool{
		"plan-first": {true, true}, "look-first": {false, true}, "plan-second": {}, "lift-second": {false, true},
	} {
		got := [2]bool{strings.Contains(plan.String(), command), strings.Contains(outcome.String(), command)}
		if got != want {
			t.Errorf("%s is in the plan and in the result: %v, want %v", command, got, want)
		}
	}
}
