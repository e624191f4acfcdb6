package files

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/text"
)

// The problems of files that are usually unrelated to the cluster, and not broken.
const (
	isEmpty    = "it is empty"
	notRegular = "it is not a regular file"
	isTemplate = "it is a Helm template; pass the output of `helm template` instead"
	notText    = "it is not UTF-8 text; if it is text, save it as UTF-8, or as UTF-16 with a byte-order mark, " +
		"and if it is packed with anything but gzip, bzip2, tar or zip, unpack it first"
)

// unrelatedLabels name those problems in the summary.
var unrelatedLabels = map[string]string{
	"": "Nothing that podberth can use", isEmpty: "Empty", notText: "Not UTF-8 text", notRegular: "Not a regular file",
	isTemplate: "Helm template (run `helm template` first)",
}

// evidenceExtensions suggest that a file was saved as evidence, so that it is broken if it is empty or binary.
var evidenceExtensions = []string{".json", ".yaml", ".yml", ".xz", ".zst", ".7z", ".rar"}

// isUnrelated reports that a skipped file shows no sign of being evidence that could not be read.
func (f *file) isUnrelated() bool {
	if (f.problem == isEmpty || f.problem == notText) && slices.Contains(evidenceExtensions, path.Ext(f.name)) {
		return false
	}
	return f.failure == "" && unrelatedLabels[f.problem] != ""
}

func (f *file) skippedNote() string { return "skipped " + f.name + ": " + f.whySkipped() }

// summarise returns at most one note: how many files were skipped, why, and the first few names for each reason.
func summarise(unrelated []*file) []string {
	const listed = 3
	switch len(unrelated) {
	case 0:
		return nil
	case 1:
		return []string{unrelated[0].skippedNote()}
	}
	names := map[string][]string{}
	for _, f := range unrelated {
		names[f.problem] = append(names[f.problem], path.Base(f.name))
	}
	parts := []string{fmt.Sprintf("skipped %d files.", len(unrelated))}
	for _, problem := range slices.Sorted(maps.Keys(names)) {
		parts = append(parts, unrelatedLabels[problem]+": "+text.List(names[problem], listed)+".")
	}
	return []string{strings.Join(parts, " ")}
}
