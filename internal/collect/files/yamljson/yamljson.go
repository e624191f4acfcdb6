// Package yamljson converts YAML to JSON with the meaning that kubectl gives it.
//
// The block style that kubectl and the cloud tools write is converted directly, which is far faster than the
// YAML library. Any other text, and every faulty one, goes to the library, so the two cannot disagree on an error.
package yamljson

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// MaxGeneral is the most text that goes to the library at once, aliases expanded. It needs about 50 times as much memory.
const MaxGeneral = 32 << 20

// SyntaxError is a fault on a line, counted from 1.
type SyntaxError struct {
	Line   int
	Reason string
}

func (e *SyntaxError) Error() string { return e.Reason }

// Append appends the JSON form of one YAML document, whose lines end in LF alone, to a buffer.
func Append(buffer, document []byte) ([]byte, *SyntaxError) {
	if converted, ok := appendBlock(buffer, document); ok {
		return converted, nil
	}
	document = bytes.ToValidUTF8(document, []byte("\uFFFD"))
	if len(document) > MaxGeneral || expandedSize(document) > MaxGeneral {
		return nil, &SyntaxError{1, fmt.Sprintf("YAML with flow style or aliases may come to %d MiB at most; save it with -o json", MaxGeneral>>20)}
	}
	converted, err := yaml.YAMLToJSON(document)
	if err != nil && blankWithTab.Match(document) {
		document = blankWithTab.ReplaceAll(document, nil)
		converted, err = yaml.YAMLToJSON(document)
	}
	if err != nil {
		return nil, explain(document, err)
	}
	return append(buffer, converted...), nil
}

var (
	libraryError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	tabIndent    = regexp.MustCompile(`^ *\t`)
	// blankWithTab is a line that looks empty, and that the library refuses.
	blankWithTab = regexp.MustCompile(`(?m)^ *\t[ \t]*$`)
)

func explain(document []byte, err error) *SyntaxError {
	match := libraryError.FindStringSubmatch(err.Error())
	if match == nil || strings.Contains(match[2], "map key") {
		// These messages quote values, which may be secret.
		return &SyntaxError{1, "the YAML has a key or value that JSON cannot hold; render a template before passing it"}
	}
	line, _ := strconv.Atoi(match[1]) // The library leaves out line 1.
	number := 0
	for text := range bytes.Lines(document) {
		if number++; number >= line-1 && number <= line+1 && tabIndent.Match(text) {
			return &SyntaxError{number, "the line is indented with a tab, which YAML forbids; turn the tabs into spaces, as with `expand -t 2`"}
		}
	}
	return &SyntaxError{max(line, 1), "malformed YAML: " + match[2]}
}

// expandedSize estimates a document's size with its aliases written out, without writing them out.
func expandedSize(document []byte) int {
	var root yamlv3.Node
	if !bytes.ContainsRune(document, '&') || !bytes.ContainsRune(document, '*') || yamlv3.Unmarshal(document, &root) != nil {
		return len(document)
	}
	anchored := map[*yamlv3.Node]int{}
	var measure func(*yamlv3.Node) int
	measure = func(node *yamlv3.Node) int {
		size := 1 + len(node.Value) + anchored[node.Alias]
		for _, child := range node.Content {
			size = min(size+measure(child), MaxGeneral+1)
		}
		if node.Anchor != "" {
			anchored[node] = size
		}
		return size
	}
	return measure(&root)
}
