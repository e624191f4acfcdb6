package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/report"
)

func renderDiagnosis(t *testing.T, terminal report.Terminal, d *diagnose.Diagnosis, details bool) string {
	t.Helper()
	var out strings.Builder
	if err := report.Diagnosis(&out, terminal, d, details); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func manyFindings(count int, subjectKind string) *diagnose.Diagnosis {
	d := &diagnose.Diagnosis{}
	for n := range count {
		d.Findings = append(d.Findings, finding.Finding{
			Code: finding.NodeIPLimit, Subject: finding.About(subjectKind, "", fmt.Sprint("name-", n)), Summary: strings.Repeat("Words that wrap. ", 8),
			Evidence: []finding.Evidence{{Text: "a fact"}}, Steps: []finding.Step{finding.Read("Look", "true")},
			Waiting: 2, Affected: []finding.Subject{"Pod/shop/unscheduled", finding.About("Pod", "shop", fmt.Sprint("stuck-", n))},
		})
	}
	return d
}

func TestOneFaultOnManyNodesIsOneEntry(t *testing.T) {
	out := renderDiagnosis(t, report.Terminal{Width: 200}, manyFindings(400, "Node"), false)
	if strings.Count(out, "✗") != 1 || !strings.Contains(out, "400 nodes") || !strings.Contains(out, "401 pods wait") {
		t.Errorf("got:\n%s", out)
	}
}

func TestManyDifferentFindingsFitTwoScreensUnlessDetailed(t *testing.T) {
	d := manyFindings(100, "Subnet")
	if out := renderDiagnosis(t, report.Terminal{Width: 80}, d, false); strings.Count(out, "\n") > 80 || !strings.Contains(out, "and 87 more") {
		t.Errorf("got:\n%s", out)
	}
	if out := renderDiagnosis(t, report.Terminal{Width: 80}, d, true); strings.Count(out, "✗") != 100 {
		t.Errorf("--details shows %d of 100", strings.Count(out, "✗"))
	}
}

func TestColourAddsNoMeaningAndProseFitsTheWidth(t *testing.T) {
	d := manyFindings(3, "Subnet")
	plain, coloured := renderDiagnosis(t, report.Terminal{Width: 80}, d, false), renderDiagnosis(t, report.Terminal{Width: 80, Color: true}, d, false)
	if plain == coloured || plain != ansi.Strip(coloured) {
		t.Errorf("plain:\n%s\ncoloured:\n%s", plain, coloured)
	}
	for line := range strings.Lines(plain) {
		if ansi.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
}
