// Package prune checks a JSON value and copies it without white space and unwanted members, in one pass.
// Most of a saved pod is fields that no analysis reads, and passing over them is many times cheaper than decoding them.
package prune

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deeply values may nest.
const MaxDepth = 200

// ErrShort means that the text ends before the value does.
var ErrShort = errors.New("the value is incomplete")

// SyntaxError is a fault at an offset from the start of the text.
type SyntaxError struct {
	Offset int
	Reason string
}

func (e *SyntaxError) Error() string { return e.Reason }

// Filter names members of an object. One that maps to nil is dropped, and any other is filtered in turn.
// Members that it does not name are kept whole. The filter of an array applies to each element.
type Filter map[string]Filter

// Result is a pruned value.
type Result struct {
	// JSON is the buffer that was passed in, with the value appended.
	JSON []byte
	// Length is how much of the text the value took up.
	Length int
	// APIVersion and Kind are an object's members of those names.
	APIVersion, Kind string
}

// Value appends the first value of a text to a buffer.
func Value(buffer, text []byte, filter Filter) (Result, error) {
	s := scanner{text: text, out: buffer}
	end := s.copy(0, filter, 0)
	if end < 0 {
		return Result{}, s.err
	}
	return Result{JSON: s.out, Length: end, APIVersion: Unquote(s.apiVersion), Kind: Unquote(s.kind)}, nil
}

// Unquote returns the text of a JSON string, and "" for any other value.
func Unquote(value []byte) string {
	if len(value) < 2 || value[0] != '"' {
		return ""
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	unquoted, _ := jsontext.AppendUnquote(nil, value) // Invalid UTF-8 is replaced, which is all that can be wrong.
	return string(unquoted)
}

// scanner's methods take an offset and return the offset after what they read, or -1 with err set.
type scanner struct {
	text, out        []byte
	apiVersion, kind []byte
	err              error
}

func (s *scanner) fail(at int, expected string) int {
	if s.err = ErrShort; at < len(s.text) {
		s.err = &SyntaxError{Offset: at, Reason: fmt.Sprintf("found %q where JSON needs %s", s.text[at:at+1], expected)}
	}
	return -1
}

// peek returns the byte at an offset, or 0 at the end.
func (s *scanner) peek(at int) byte {
	if uint(at) < uint(len(s.text)) {
		return s.text[at]
	}
	return 0
}

func (s *scanner) copy(at int, filter Filter, depth int) int {
	at = skipSpace(s.text, at)
	opener := s.peek(at)
	if opener != '{' && opener != '[' {
		end := s.scalar(at)
		if end >= 0 {
			s.out = append(s.out, s.text[at:end]...)
		}
		return end
	}
	s.out = append(s.out, opener)
	at, more := s.open(at, depth)
	for more {
		if opener == '{' {
			at = s.copyMember(at, filter, depth)
		} else {
			s.separate()
			at = s.copy(at, filter, depth+1)
		}
		at, more = s.next(at, opener)
	}
	s.out = append(s.out, closer(opener))
	return at
}

func (s *scanner) copyMember(at int, filter Filter, depth int) int {
	end, value := s.name(at)
	if value < 0 {
		return -1
	}
	name := s.text[at+1 : end-1]
	inner, named := filter[string(name)]
	if named && inner == nil {
		return s.skip(value, depth+1)
	}
	s.separate()
	s.out = append(append(s.out, s.text[at:end]...), ':')
	start := len(s.out)
	end = s.copy(value, inner, depth+1)
	if depth == 0 {
		switch string(name) {
		case "apiVersion":
			s.apiVersion = s.out[start:]
		case "kind":
			s.kind = s.out[start:]
		}
	}
	return end
}

func (s *scanner) separate() {
	if last := s.out[len(s.out)-1]; last != '{' && last != '[' {
		s.out = append(s.out, ',')
	}
}

func (s *scanner) skip(at, depth int) int {
	at = skipSpace(s.text, at)
	opener := s.peek(at)
	if opener != '{' && opener != '[' {
		return s.scalar(at)
	}
	at, more := s.open(at, depth)
	for more {
		if opener == '{' {
			if _, at = s.name(at); at < 0 {
				return -1
			}
		}
		at, more = s.next(s.skip(at, depth+1), opener)
	}
	return at
}

func closer(opener byte) byte { return opener + ('}' - '{') } // The same distance parts [ from ].

// open enters an object or array, and reports whether it has content.
func (s *scanner) open(at, depth int) (int, bool) {
	if depth >= MaxDepth {
		s.err = &SyntaxError{Offset: at, Reason: fmt.Sprintf("values nest more than %d deep, which is the limit", MaxDepth)}
		return -1, false
	}
	first := skipSpace(s.text, at+1)
	if s.peek(first) == closer(s.text[at]) {
		return first + 1, false
	}
	return first, true
}

// next moves on after a member or element, and reports whether another follows.
func (s *scanner) next(at int, opener byte) (int, bool) {
	if at < 0 {
		return -1, false
	}
	switch at = skipSpace(s.text, at); s.peek(at) {
	case ',':
		return skipSpace(s.text, at+1), true
	case closer(opener):
		return at + 1, false
	}
	return s.fail(at, "a comma or "+string(closer(opener))), false
}

// name reads a member's name and colon, and returns the offset after each.
func (s *scanner) name(at int) (end, value int) {
	if s.peek(at) != '"' {
		return -1, s.fail(at, "a quoted name")
	}
	if end = s.quoted(at); end < 0 {
		return -1, -1
	}
	colon := skipSpace(s.text, end)
	if s.peek(colon) != ':' {
		return -1, s.fail(colon, "a colon")
	}
	if s.peek(colon+1) == ' ' {
		return end, colon + 2
	}
	return end, colon + 1
}
