package files

import (
	"cmp"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what kubectl accepts.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// compact appends JSON that has already been parsed, without its white space.
func compact(buffer []byte, value jsontext.Value) []byte {
	buffer, _ = jsontext.AppendFormat(buffer, value, lenient, jsontext.PreserveRawStrings(true))
	return buffer
}

// unquote returns the text of a JSON string, and "" for any other value.
func unquote(value jsontext.Value) string {
	unquoted, _ := jsontext.AppendUnquote(nil, value)
	return string(unquoted)
}

// jsonStream decodes one document from a window. The decoder reads ahead, so the window is only advanced
// over what has been decoded, and the text after the document is left for the scanner.
type jsonStream struct {
	*jsontext.Decoder
	in *window
	// The decoder has been given fed bytes, and the window has been advanced over passed.
	fed, passed int64
}

func newJSONStream(in *window) *jsonStream {
	j := &jsonStream{in: in}
	j.Decoder = jsontext.NewDecoder(j, lenient)
	return j
}

func (j *jsonStream) Read(buffer []byte) (int, error) {
	ahead := int(j.fed - j.passed)
	if len(j.in.peek(ahead+1)) == ahead {
		return 0, io.EOF
	}
	n := copy(buffer, j.in.unread()[ahead:])
	j.fed += int64(n)
	return n, nil
}

func (j *jsonStream) advanceTo(offset int64) {
	j.in.advance(int(offset - j.passed))
	j.passed = offset
}

// value returns the next value, and moves the window to its start.
func (j *jsonStream) value() (jsontext.Value, error) {
	value, err := j.ReadValue()
	if err == nil {
		j.advanceTo(j.InputOffset() - int64(len(value)))
	}
	return value, err
}

// each calls a function at each member of the next object, or each element of the next array.
func each(in *jsontext.Decoder, parse func() error) error {
	_, err := in.ReadToken()
	for err == nil && in.PeekKind() != '}' && in.PeekKind() != ']' {
		err = parse()
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	return err
}

// malformedError is a fault of JSON's syntax, which counts only in a document that is evidence.
type malformedError struct {
	*faultError
	// inObject is set when the text before the fault looks like a Kubernetes object.
	inObject bool
}

func (s *scanner) readJSON() error {
	d := &document{line: s.in.line}
	err := s.parseJSON(d)
	if malformed, ok := errors.AsType[malformedError](err); ok {
		if err := s.decoder.drain(); err != nil {
			return err
		}
		if malformed.inObject || d.isEvidence() || d.apiVersion != "" || d.list != nil && d.list.objects > 0 {
			return err
		}
		s.file.problem = cmp.Or(s.file.problem, malformed.where())
		s.in.advance(len(s.in.lineAt(0)))
		s.file.addStrays(d.line, max(1, s.in.line-d.line))
		return nil
	}
	if err != nil {
		return err
	}
	recognised, err := s.takeDocument(d)
	switch {
	case recognised || err != nil:
	case s.in.line == d.line && d.list == nil:
		s.readLoose(string(d.head), d.line)
	case s.readErrorFields(d):
	default:
		s.file.addStrays(d.line, s.in.line-d.line+1)
	}
	return err
}

// parseJSON reads an object or an array, and streams its items.
func (s *scanner) parseJSON(d *document) (err error) {
	stream := newJSONStream(s.in)
	if stream.PeekKind() == '[' {
		err = s.parseItems(stream, d)
	} else {
		d.head = append(d.head, '{')
		err = each(stream.Decoder, func() error { return s.parseMember(stream, d) })
		d.head = append(d.head, '}')
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return s.malformed(stream, syntax)
	}
	stream.advanceTo(stream.InputOffset())
	return err
}

func (s *scanner) parseMember(stream *jsonStream, d *document) error {
	name, err := stream.value()
	if err != nil {
		return err
	}
	key, quoted := unquote(name), name.Clone()
	d.noteKey(key)
	if key == "items" && stream.PeekKind() == '[' {
		return s.parseItems(stream, d)
	}
	value, err := stream.value()
	if err != nil {
		return err
	}
	if len(d.head) > 1 {
		d.head = append(d.head, ',')
	}
	d.head = compact(append(append(d.head, quoted...), ':'), value)
	switch {
	case int64(len(d.head)) > s.limits.value:
		return s.tooLarge(d.line)
	case key == "apiVersion":
		d.apiVersion = unquote(value)
	case key == "kind":
		d.kind = objectKind(unquote(value))
	case key == "items" && value.Kind() != 'n' && isList(d.apiVersion, cmp.Or(d.kind, genericList)) && d.isEvidence():
		return s.file.fault(s.in.line, "items must be a list")
	}
	return nil
}

func (s *scanner) tooLarge(line int) error {
	return s.file.fault(line, "one object is larger than %s, which is the limit", size(s.limits.value))
}

func (s *scanner) parseItems(stream *jsonStream, d *document) error {
	if d.list == nil {
		d.list = s.openList(d)
	}
	return each(stream.Decoder, func() error {
		text, err := stream.value()
		if err != nil {
			return err
		}
		return s.decoder.add(d.list.newItem(s.in.line), text)
	})
}

// malformed moves the window to a fault of syntax, and names the place.
func (s *scanner) malformed(stream *jsonStream, syntax *jsontext.SyntacticError) error {
	offset, reason := max(syntax.ByteOffset, stream.InputOffset()), "malformed JSON: "+syntax.Err.Error()
	if errors.Is(syntax, io.ErrUnexpectedEOF) {
		offset, reason = stream.fed, "the JSON ends in the middle of a value: the file is cut off; save it again"
	}
	stream.advanceTo(stream.InputOffset())
	before := s.in.peek(int(offset - stream.passed))
	inObject := contains(before, `"apiVersion"`) || contains(before, `"resourceVersion"`)
	stream.advanceTo(offset)
	fault := s.file.fault(s.in.line, "%s", reason)
	if s.depth == 0 {
		fault.column = s.in.column
	}
	return malformedError{fault, inObject}
}
