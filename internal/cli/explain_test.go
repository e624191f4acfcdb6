package cli_test

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podberth/podberth/internal/cli"
	"github.com/podberth/podberth/internal/finding"
)

func explain(t *testing.T, args ...string) (code int, output string) {
	t.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	code = cli.Run(t.Context(), append([]string{"podberth", "explain"}, args...), streams)
	return code, out.String() + errOut.String()
}

func TestExplainPrintsOneSectionOfTheRunbook(t *testing.T) {
	runbook := readText(t, "../../docs/runbook.md")
	_, listed := explain(t)
	for _, code := range append(finding.FindingCodes(), finding.RiskCodes()...) {
		exit, got := explain(t, string(code))
		title, body, _ := strings.Cut(got, "\n\n")
		opening, _, _ := strings.Cut(body[:min(len(body), 40)], "(")
		if exit != 0 || title != string(code) || len(body) < 40 || !strings.Contains(listed, title+"\n") ||
			!strings.Contains(strings.ReplaceAll(runbook, "[", ""), "## "+title+"\n\n"+strings.TrimSpace(opening)) {
			t.Errorf("%s: exit %d with %q", code, exit, got)
		}
		if strings.Contains(body, "\n## ") || strings.Contains(body, "](") {
			t.Errorf("%s holds another section, or a link that a terminal cannot follow: %q", code, body)
		}
	}
	if exit, got := explain(t, "subnet"); exit != 2 || !strings.Contains(got, "'podberth explain' lists them") {
		t.Errorf("an unknown code: exit %d with %q", exit, got)
	}
}
