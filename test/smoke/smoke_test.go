// Package smoke names the tests that make test-smoke runs.
package smoke

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// go test -run passes when a name matches nothing, so a renamed test would leave the set unnoticed.
func TestEachNameIsThatOfOneTest(t *testing.T) {
	repository, declaration := os.DirFS("../.."), regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	files := map[string][]string{}
	err := fs.WalkDir(repository, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(repository, path)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			files[match[1]] = append(files[match[1]], path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	list, err := os.ReadFile("tests.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		name := strings.TrimSuffix(line, "\n")
		if name != "" && !strings.HasPrefix(name, "#") && len(files[name]) != 1 {
			t.Errorf("tests.txt names %q, which must be declared in one file, and is in %q", name, files[name])
		}
	}
}
