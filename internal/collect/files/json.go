package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/podberth/podberth/internal/collect/files/prune"
)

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
	default:
		s.file.addStrays(d.line, s.in.line-d.line+1)
	}
	return err
}

// parseJSON reads an object or an array, and streams its items.
func (s *scanner) parseJSON(d *document) error {
	if s.in.skipSpace() == '[' {
		return s.parseItems(d)
	}
	d.head = append(d.head, '{')
	err := s.parseEach('}', func() error { return s.parseMember(d) })
	d.head = append(d.head, '}')
	return err
}

// parseEach passes an opening bracket, and calls a function at each member or element up to the closing one.
func (s *scanner) parseEach(closer byte, parse func() error) error {
	s.in.advance(1)
	for first := true; s.in.skipSpace() != closer; first = false {
		if !first {
			if err := s.expect(',', "a comma or "+string(closer)); err != nil {
				return err
			}
		}
		if err := parse(); err != nil {
			return err
		}
	}
	s.in.advance(1)
	return nil
}

func (s *scanner) expect(want byte, description string) error {
	if s.in.skipSpace() != want {
		return s.unexpected(description)
	}
	s.in.advance(1)
	s.in.skipSpace()
	return nil
}

func (s *scanner) unexpected(description string) error {
	if found := s.in.peek(1); len(found) > 0 {
		return s.malformed(&prune.SyntaxError{Reason: fmt.Sprintf("found %q where JSON needs %s", found, description)})
	}
	return s.malformed(prune.ErrShort)
}

func (s *scanner) parseMember(d *document) error {
	if s.in.skipSpace() != '"' {
		return s.unexpected("a quoted name")
	}
	name, err := s.parseValue(nil)
	if err == nil {
		err = s.expect(':', "a colon")
	}
	if err != nil {
		return err
	}
	key := prune.Unquote(name)
	if d.noteKey(key); key == "items" && s.in.skipSpace() == '[' {
		return s.parseItems(d)
	}
	if len(d.head) > 1 {
		d.head = append(d.head, ',')
	}
	d.head = append(append(d.head, name...), ':')
	start := len(d.head)
	if d.head, err = s.parseValue(d.head); err != nil {
		return err
	}
	switch value := d.head[start:]; {
	case int64(len(d.head)) > s.limits.value:
		return s.tooLarge(d.line)
	case key == "apiVersion":
		d.apiVersion = prune.Unquote(value)
	case key == "kind":
		d.kind = prune.Unquote(value)
	case key == "items" && string(value) != "null" && isList(d.apiVersion, cmp.Or(d.kind, genericList)) && d.isEvidence():
		return s.file.fault(s.in.line, "items must be a list")
	}
	return nil
}

func (s *scanner) tooLarge(line int) error {
	return s.file.fault(line, "one object is larger than %s, which is the limit", size(s.limits.value))
}

func (s *scanner) parseValue(buffer []byte) ([]byte, error) {
	err := s.consume(func(text []byte) (int, error) {
		value, err := prune.Value(buffer, text, nil)
		if err == nil {
			buffer = value.JSON
		}
		return value.Length, err
	})
	return buffer, err
}

func (s *scanner) parseItems(d *document) error {
	if d.list == nil {
		d.list = s.openList(d)
	}
	return s.parseEach(']', func() error {
		return s.consume(func(text []byte) (int, error) { return s.decoder.addJSON(d.list.newItem(s.in.line), text) })
	})
}

// consume runs a reader of one JSON value on the window, which it widens until the value fits.
func (s *scanner) consume(read func(text []byte) (int, error)) error {
	for {
		length, err := read(s.in.unread())
		_, isSyntax := errors.AsType[*prune.SyntaxError](err)
		switch isShort := errors.Is(err, prune.ErrShort); {
		case isShort && s.in.more():
		case isShort || isSyntax:
			return s.malformed(err)
		default:
			s.in.advance(length)
			return err
		}
	}
}

// malformed moves the window to a fault of syntax, and names the place.
func (s *scanner) malformed(err error) error {
	before, reason := s.in.unread(), "the JSON ends in the middle of a value: the file is cut off; save it again"
	if syntax, ok := errors.AsType[*prune.SyntaxError](err); ok {
		before, reason = before[:syntax.Offset], "malformed JSON: "+syntax.Reason
	}
	inObject := bytes.Contains(before, []byte(`"apiVersion"`)) || bytes.Contains(before, []byte(`"resourceVersion"`))
	s.in.advance(len(before))
	fault := s.file.fault(s.in.line, "%s", reason)
	if s.depth == 0 {
		fault.column = s.in.column
	}
	return malformedError{fault, inObject}
}

// locate gives a line to a fault in JSON that was converted or copied.
func (s *scanner) locate(line int, err error) error {
	if syntax, ok := errors.AsType[*prune.SyntaxError](err); ok {
		return s.file.fault(line, "%s", syntax.Reason)
	}
	return err
}
