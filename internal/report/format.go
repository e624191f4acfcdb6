// Package report renders results as text, JSON, YAML, Markdown and HTML.
package report

import (
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/text"
)

// Format is a value of -o.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	YAML     Format = "yaml"
	Markdown Format = "markdown"
	HTML     Format = "html"
	CSV      Format = "csv"
)

// IsData reports whether the format is for programs.
func (f Format) IsData() bool { return f == JSON || f == YAML }

// Data writes a result as JSON or YAML. A nil slice prints as an empty list, never as null.
func Data[T any](w io.Writer, format Format, result T) error {
	encoded, err := json.Marshal(result, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encode the result: %w", err)
	}
	encoded = append(text.EscapeJSON(encoded), '\n')
	if format == YAML {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return fmt.Errorf("encode the result as YAML: %w", err)
		}
	}
	_, err = w.Write(encoded)
	return err
}
