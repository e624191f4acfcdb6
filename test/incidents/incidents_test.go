// Package incidents_test runs the command on saved incidents, and holds it to their answers.
package incidents_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cli"
	"github.com/podberth/podberth/internal/finding"
)

// incident is a folder and its answer. README.md describes the fields.
type incident struct {
	name, folder string
	Run          []string `json:"run"`
	Causes       []struct {
		Code    finding.Code    `json:"code"`
		Subject finding.Subject `json:"subject"`
	} `json:"causes"`
	Suspects  []finding.Code `json:"suspects"`
	MustNot   []finding.Code `json:"must_not"`
	Harmless  bool           `json:"harmless"`
	Exit      []int          `json:"exit"`
	Says      []string       `json:"says"`
	NeverSays []string       `json:"never_says"`
}

// incidents copies each folder without its answer, whose summary would otherwise be evidence.
func incidents(t *testing.T) (all []incident) {
	t.Helper()
	for _, pattern := range []string{"../cases/*/expected.json", "testdata/*/expected.json"} {
		answers, err := filepath.Glob(pattern)
		if err != nil || len(answers) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, answer := range answers {
			in := incident{name: filepath.Base(filepath.Dir(answer)), folder: t.TempDir(), Run: []string{"diagnose"}}
			content, err := os.ReadFile(answer)
			must(t, err)
			must(t, json.Unmarshal(content, &in))
			must(t, os.CopyFS(in.folder, os.DirFS(filepath.Dir(answer))))
			must(t, os.Remove(filepath.Join(in.folder, "expected.json")))
			all = append(all, in)
		}
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// podberth returns a command's JSON on one line, or else its error, and its exit code.
func podberth(t *testing.T, folder string, args ...string) (string, int) {
	t.Helper()
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	line := slices.Concat([]string{"podberth"}, args, []string{"-f", folder, "-o", "json"})
	code := cli.Run(t.Context(), line, streams)
	answer := jsontext.Value(stdout.Bytes())
	if answer.Format(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) != nil {
		return stderr.String(), code
	}
	return answer.String(), code
}

func TestEachIncidentGetsItsAnswer(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	for _, in := range incidents(t) {
		t.Run(in.name, func(t *testing.T) {
			answer, code := podberth(t, in.folder, in.Run...)
			if !jsontext.Value(answer).IsValid() || in.Exit != nil && !slices.Contains(in.Exit, code) {
				t.Fatalf("exit %d: %s", code, answer)
			}
			if in.Run[0] == "diagnose" {
				var d diagnose.Diagnosis
				must(t, json.Unmarshal([]byte(answer), &d))
				in.checkFindings(t, &d, code)
				in.checkSuspects(t, &d)
			}
			for _, pattern := range slices.Concat(in.Says, in.NeverSays) {
				said := regexp.MustCompile("(?i)" + pattern).MatchString(answer)
				if said != slices.Contains(in.Says, pattern) {
					t.Errorf("says /%s/: %t", pattern, said)
				}
			}
			if t.Failed() {
				t.Log(answer)
			}
		})
	}
}

func (in incident) checkFindings(t *testing.T, d *diagnose.Diagnosis, code int) {
	t.Helper()
	for _, cause := range in.Causes {
		if !slices.ContainsFunc(d.Findings, func(f finding.Finding) bool {
			return f.Code == cause.Code && (cause.Subject == "" || f.Subject == cause.Subject)
		}) {
			t.Errorf("missed %v", cause)
		}
	}
	for _, f := range slices.Concat(d.Findings, d.Risks) {
		if slices.Contains(in.MustNot, f.Code) {
			t.Errorf("wrongly reported %s on %s", f.Code, f.Subject)
		}
		if len(f.Evidence) == 0 || len(f.Steps) == 0 || f.Subject.Name() == "" {
			t.Errorf("%s lacks a subject, evidence or steps", f.Code)
		}
	}
	if code == 2 || (code == 1) != (len(d.Findings) > 0) {
		t.Errorf("exit %d with %d findings", code, len(d.Findings))
	}
}

func (in incident) checkSuspects(t *testing.T, d *diagnose.Diagnosis) {
	t.Helper()
	var named []finding.Code
	for _, f := range d.Findings {
		named = append(named, f.Code)
	}
	for _, open := range d.Undecided {
		named = append(named, open.Possible[:min(len(open.Possible), 3)]...)
	}
	isSuspect := func(code finding.Code) bool { return slices.Contains(in.Suspects, code) }
	if in.Suspects != nil && !slices.ContainsFunc(named, isSuspect) {
		t.Errorf("suspects %v, and none of %v", named, in.Suspects)
	}
	if in.Harmless && len(d.Findings)+len(d.Undecided) > 0 {
		t.Error("raised an alarm")
	}
}
