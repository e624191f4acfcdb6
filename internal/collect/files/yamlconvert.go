package files

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// maxYAML is the most text that is converted at once, aliases expanded. The library needs 50 times the memory.
const maxYAML = 32 << 20

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	tabIndent = regexp.MustCompile(`^ *\t`)
)

// convertYAML returns a document as JSON, with the meaning that kubectl gives it. The text begins on the given line.
func (f *file) convertYAML(text []byte, line int) ([]byte, *faultError) {
	text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	if len(text) > maxYAML || expandedSize(text) > maxYAML {
		return nil, f.fault(line, "one YAML document is larger than %s, which is the limit; save it as JSON",
			size(maxYAML))
	}
	converted, err := yaml.YAMLToJSON(text)
	if err == nil {
		return converted, nil
	}
	match := yamlError.FindStringSubmatch(err.Error())
	if match == nil || strings.Contains(match[2], "map key") {
		// These messages quote values, which may be secret.
		return nil, f.fault(line,
			"the YAML has a key or value that cannot be converted to JSON; if it is a template, render it first")
	}
	faulty, _ := strconv.Atoi(match[1]) // The library leaves out line 1.
	number := 0
	for content := range bytes.Lines(text) {
		number++
		if number >= faulty-1 && number <= faulty+1 && tabIndent.Match(content) {
			return nil, f.fault(line+number-1,
				"the line is indented with a tab, which YAML forbids; turn the tabs into spaces, as with `expand -t 2`")
		}
	}
	return nil, f.fault(line+max(faulty, 1)-1, "malformed YAML: %s", match[2])
}

// expandedSize estimates a document's size with its aliases written out. The library limits the number of aliases,
// but not the length of the strings that they repeat.
func expandedSize(text []byte) int {
	var root yamlv3.Node
	if !contains(text, "&") || !contains(text, "*") || yamlv3.Unmarshal(text, &root) != nil {
		return len(text)
	}
	anchored := map[*yamlv3.Node]int{}
	var measure func(*yamlv3.Node) int
	measure = func(node *yamlv3.Node) int {
		size := 1 + len(node.Value) + anchored[node.Alias]
		for _, child := range node.Content {
			size = min(size+measure(child), maxYAML+1)
		}
		if node.Anchor != "" {
			anchored[node] = size
		}
		return size
	}
	return measure(&root)
}
