package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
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
	if strings.Count(out, "✗") != 1 || !strings.Contains(out, "400 nodes") || !strings.Contains(out,
		"401 pods are waiting") {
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

func TestACaveatShowsOnlyWhereItBearsOnTheQuestion(t *testing.T) {
	const detail, ofCloud, hiding, proxy = "Only detail.", "No cloud.", "May hide a cause.", "kube-proxy"
	harmless := []snapshot.Gap{{Summary: detail, Command: "true"}, {Kind: snapshot.KindCloud, Summary: ofCloud}}
	withHiding := append(harmless, snapshot.Gap{Kind: snapshot.KindCloud, Summary: hiding, MayHideCause: true})
	for _, c := range []struct {
		target  finding.Subject
		gaps    []snapshot.Gap
		details bool
		want    []string
	}{
		{"", harmless, false, []string{detail, ofCloud, proxy}},
		{"Service/shop/web", harmless, false, []string{proxy}},
		{"Node/a", harmless, false, nil},
		{"Node/a", harmless, true, []string{detail, ofCloud}},
		{"Node/a", withHiding, false, []string{hiding}},
	} {
		d := &diagnose.Diagnosis{Scope: diagnose.Scope{Target: c.target, NodesRead: 1}, Gaps: c.gaps}
		out := renderDiagnosis(t, report.Terminal{Width: 200}, d, c.details)
		for _, caveat := range []string{detail, ofCloud, hiding, proxy} {
			if strings.Contains(out, caveat) != slices.Contains(c.want, caveat) {
				t.Errorf("for %q, want only %q in:\n%s", c.target, c.want, out)
			}
		}
	}
}
