package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/test/lab"
)

func TestAnArchiveGivesTheSameAnswersAsItsEvidence(t *testing.T) {
	t.Parallel()
	root, err := lab.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	cases, _ := filepath.Glob(filepath.Join(root, "test", "cases", "*", "expected.json"))
	evidence, _ := filepath.Glob(filepath.Join(root, "internal", "collect", "files", "testdata", "*.txt"))
	if len(cases) == 0 || len(evidence) == 0 {
		t.Fatal("the samples have moved")
	}
	for _, expected := range cases {
		evidence = append(evidence, filepath.Dir(expected))
	}
	for _, path := range evidence {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			archive := filepath.Join(t.TempDir(), "saved")
			lab.Podberth("snapshot", "-f", path, archive).Expect(t, 0)
			for _, command := range []string{"diagnose", "capacity"} {
				want := lab.Podberth(command, "-o", "json", "-f", path).Run(t)
				got := lab.Podberth(command, "-o", "json", "-f", archive).Expect(t, want.ExitCode)
				// Printed commands name the files that were read.
				if strings.ReplaceAll(got.Stdout, archive, path) != want.Stdout {
					t.Errorf("%s of the archive gives\n%s\nbut of the evidence\n%s", command, got.Stdout, want.Stdout)
				}
			}
		})
	}
}

func TestWhereAnArchiveMayGo(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	archive, other := filepath.Join(folder, "saved"), filepath.Join(folder, "cluster.yaml")
	if err := os.WriteFile(other, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{other: "is not a podberth archive", folder: "is a folder", filepath.Join(folder, "no", "saved"): "does not exist"} {
		if got := lab.Podberth("snapshot", "--demo", path).Expect(t, 2); !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %s", path, got)
		}
	}
	if kept, _ := os.ReadFile(other); string(kept) != "precious" {
		t.Errorf("the other file now holds %q", kept)
	}

	lab.Podberth("snapshot", "--demo", archive).Expect(t, 0)
	var saved report.SavedSnapshot
	replaced := lab.Podberth("snapshot", "--demo", "-o", "json", archive).Expect(t, 0)
	if err := json.Unmarshal([]byte(replaced.Stdout), &saved); err != nil || saved.File != archive || saved.Pods == 0 || saved.ArchiveVersion != 1 {
		t.Errorf("got %s, %v", replaced, err)
	}
	stored, _ := os.ReadFile(archive)
	for _, stdout := range []string{"-", "/dev/stdout"} {
		if piped := lab.Podberth("snapshot", "--demo", stdout).Expect(t, 0); piped.Stdout != string(stored) || !strings.Contains(piped.Stderr, "Saved") {
			t.Errorf("%s: got %d bytes, not the file's %d, and %q", stdout, len(piped.Stdout), len(stored), piped.Stderr)
		}
	}
}
