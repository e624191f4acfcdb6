package archive_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podberth/podberth/internal/cli"
	"github.com/podberth/podberth/internal/snapshot/archive"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachReleasedArchive runs a test on every archive that a released podberth wrote. They are never regenerated.
func eachReleasedArchive(t *testing.T, test func(t *testing.T, path string)) {
	paths, err := filepath.Glob("testdata/released/*/*.json.gz")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no archives: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, "testdata/released/"), func(t *testing.T) { test(t, path) })
	}
}

func unpack(t *testing.T, packed []byte) []byte {
	t.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	content, err := io.ReadAll(reader)
	check(t, err)
	return content
}

// flatten returns each value of a JSON document by its path.
func flatten(t *testing.T, document []byte) map[string]any {
	t.Helper()
	var root any
	check(t, json.Unmarshal(document, &root))
	values := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			for i, element := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), element)
			}
		default:
			values[path] = value
		}
	}
	walk("", root)
	return values
}

func TestReleasedArchivesOpenWhole(t *testing.T) {
	eachReleasedArchive(t, func(t *testing.T, path string) {
		packed, err := os.ReadFile(path)
		check(t, err)
		stored := unpack(t, packed)
		snap, err := archive.Decode(bytes.NewReader(stored))
		check(t, err)
		var again bytes.Buffer
		check(t, archive.Encode(&again, snap))
		read := flatten(t, unpack(t, again.Bytes()))
		for path, want := range flatten(t, stored) {
			if got := read[path]; got != want && path != ".archiveVersion" {
				t.Errorf("%s is %v in the archive, and was read as %v", path, want, got)
			}
		}
	})
}

func TestReleasedArchivesGiveTheirFindings(t *testing.T) {
	eachReleasedArchive(t, func(t *testing.T, path string) {
		answers, err := os.ReadFile(filepath.Join(filepath.Dir(path), "findings.txt"))
		check(t, err)
		var want, got []string
		for line := range strings.Lines(string(answers)) {
			if answer, found := strings.CutPrefix(line, filepath.Base(path)+" "); found {
				want = append(want, strings.TrimSpace(answer))
			}
		}
		streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
		if code := cli.Run(t.Context(), []string{"podberth", "diagnose", "-f", path, "-o", "json"}, streams); code != 1 {
			t.Fatalf("got exit code %d, want 1: %s", code, stderr)
		}
		var diagnosis struct {
			Findings []struct{ Code, Subject string }
		}
		check(t, json.Unmarshal(stdout.Bytes(), &diagnosis))
		for _, found := range diagnosis.Findings {
			got = append(got, found.Code+" "+found.Subject)
		}
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("findings (-want +got):\n%s", diff)
		}
	})
}
