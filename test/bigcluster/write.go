package bigcluster

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Form is how kubectl prints the cluster.
type Form struct {
	YAML bool
	// ManagedFields is --show-managed-fields.
	ManagedFields bool
}

// Write writes the cluster as the one List that `kubectl get -A` prints, an object at a time.
func (c Cluster) Write(w io.Writer, form Form) error {
	out := bufio.NewWriterSize(w, 1<<20)
	if form.YAML {
		writeYAML(out, c.encoded(form))
	} else {
		writeJSON(out, c.encoded(form))
	}
	if err := out.Flush(); err != nil {
		return fmt.Errorf("write the cluster: %w", err)
	}
	return nil
}

// encoded returns each object as JSON with sorted keys, as kubectl has them.
func (c Cluster) encoded(form Form) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		for object := range c.Objects() {
			if meta, ok := object.(metav1.Object); ok && !form.ManagedFields {
				meta.SetManagedFields(nil)
			}
			encoded, err := json.Marshal(object)
			check(err)
			value := jsontext.Value(encoded)
			check(value.Format(jsontext.ReorderRawObjects(true)))
			if !yield(value) {
				return
			}
		}
	}
}

func writeJSON(out *bufio.Writer, objects iter.Seq[jsontext.Value]) {
	const indent = "    "
	fmt.Fprint(out, "{\n    \"apiVersion\": \"v1\",\n    \"items\": [")
	separator := "\n"
	for object := range objects {
		check(object.Indent(jsontext.WithIndentPrefix(indent+indent), jsontext.WithIndent(indent)))
		fmt.Fprintf(out, "%s%s%s", separator, indent+indent, []byte(object))
		separator = ",\n"
	}
	fmt.Fprint(out, "\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n")
}

// writeYAML has its own printer, since the YAML library would take a quarter of an hour over the largest cluster.
func writeYAML(out *bufio.Writer, objects iter.Seq[jsontext.Value]) {
	fmt.Fprint(out, "apiVersion: v1\nitems:\n")
	printer := yamlPrinter{in: new(jsontext.Decoder)}
	for object := range objects {
		printer.in.Reset(strings.NewReader(string(object)))
		printer.out = append(printer.out[:0], '-')
		printer.value(0, true)
		fmt.Fprintf(out, "%s", printer.out)
	}
	fmt.Fprint(out, "kind: List\nmetadata:\n  resourceVersion: \"\"\n")
}

type yamlPrinter struct {
	in  *jsontext.Decoder
	out []byte
}

func (p *yamlPrinter) token() jsontext.Token {
	token, err := p.in.ReadToken()
	check(err)
	return token
}

// value prints what follows a key's colon, or a dash, in some column.
func (p *yamlPrinter) value(column int, afterDash bool) {
	opener := p.in.PeekKind()
	if opener != '{' && opener != '[' {
		p.out = append(p.scalar(append(p.out, ' ')), '\n')
		return
	}
	p.token()
	closer := opener + '}' - '{'
	if opener == '{' || afterDash {
		column += 2
	}
	if p.in.PeekKind() == closer {
		p.out = append(p.out, ' ', byte(opener), byte(closer), '\n')
	} else if !afterDash {
		p.out = append(p.out, '\n')
	}
	for sameLine := afterDash; p.in.PeekKind() != closer; sameLine = false {
		if sameLine {
			p.out = append(p.out, ' ')
		} else {
			p.out = append(p.out, strings.Repeat(" ", column)...)
		}
		if opener == '{' {
			p.out = append(p.scalar(p.out), ':')
		} else {
			p.out = append(p.out, '-')
		}
		p.value(column, opener == '[')
	}
	p.token()
}

var otherMeaning = regexp.MustCompile(`^([0-9]+|[0-9]+e[0-9]+|\d{4}-\d\d-\d\dT.*|(?i:true|false)|)$`)

func (p *yamlPrinter) scalar(out []byte) []byte {
	token := p.token()
	text := token.String()
	mayMislead := len(text) <= len("false") || text[0] <= '9'
	if token.Kind() == '"' && (strings.Contains(text, ": ") || strings.Contains(text, "\n") || mayMislead && otherMeaning.MatchString(text)) {
		return fmt.Appendf(out, "%q", text)
	}
	return append(out, text...)
}
