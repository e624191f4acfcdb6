package files

import (
	"regexp"
)

// This file names the texts that look like evidence and are not read, so that their message can say what to save instead.

// lookalikes are told by one of a text's first lines.
var lookalikes = []struct {
	line    *regexp.Regexp
	problem string
}{
	{regexp.MustCompile(`^\s*(NAMESPACE\s+)?NAME\s+[A-Z]`), "it is a kubectl table, and podberth reads only the " +
		"tables of pods, nodes, pdb, endpoints and events; add -o yaml, or use `kubectl describe`"},
	{regexp.MustCompile(`^\s*“\w+”: `),
		"it has curly quotation marks, as a word processor writes them; save it again as plain text"},
	{
		regexp.MustCompile(`^\s*(Type\s+Status\s+LastHeartbeatTime|Controlled By:\s|Restart Count:\s|Allocatable:$|Allocated resources:$)`),
		"it is only part of the output of `kubectl describe`; paste all of it, starting at the Name line",
	},
}

// lookalikeLines spares the rest of a long log the patterns.
const lookalikeLines = 60

func (f *file) noteLookalike(line string) {
	for _, l := range lookalikes {
		if f.problem == "" && l.line.MatchString(line) {
			f.problem = l.problem
		}
	}
}

// templateHead is far enough into a chart's manifest to be past a licence.
const templateHead = 4 << 10

var (
	helmAction    = regexp.MustCompile(`\{\{-? *((include|template|define) "|[^{}\n]*\.(Values|Release|Chart)\.)`)
	manifestStart = regexp.MustCompile(`(?m)^apiVersion: `)
	// rendered marks what a server or Helm wrote, which may hold a template as its data.
	rendered = regexp.MustCompile(`(?m)^items:|^# Source: | resourceVersion: `)
	blockKey = regexp.MustCompile(`(?m): [|>][+-]?$`)
)

// isHelmTemplate tells a chart's unrendered manifest by its beginning.
func isHelmTemplate(head []byte) bool {
	if !contains(head, "{{") || !manifestStart.Match(head) || rendered.Match(head) {
		return false
	}
	action := helmAction.FindIndex(head)
	return action != nil && !blockKey.Match(head[:action[0]])
}
