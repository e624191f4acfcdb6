package prune

import (
	"encoding/binary"
	"math/bits"
	"strings"
)

// Indentation and strings are most of a file, so both are read eight bytes at a time.
const (
	lanes    = 0x0101010101010101
	highBits = 0x80 * lanes
)

func skipSpace(text []byte, at int) int {
	if at < len(text) && text[at] > ' ' {
		return at
	}
	return skipRun(text, at)
}

func skipRun(text []byte, at int) int {
	for at < len(text) {
		if c := text[at]; c != '\n' && c != ' ' && c != '\t' && c != '\r' {
			break
		}
		for at++; at+8 <= len(text); at += 8 {
			if other := binary.LittleEndian.Uint64(text[at:]) ^ ' '*lanes; other != 0 {
				at += bits.TrailingZeros64(other) / 8
				break
			}
		}
	}
	return at
}

func (s *scanner) scalar(at int) int {
	switch s.peek(at) {
	case '"':
		return s.quoted(at)
	case 't':
		return s.literal(at, "true")
	case 'f':
		return s.literal(at, "false")
	case 'n':
		return s.literal(at, "null")
	}
	return s.number(at)
}

func (s *scanner) quoted(at int) int {
	text := s.text
	for at++; ; {
		for ; at+8 <= len(text); at += 8 {
			// A borrow marks the lowest byte that is a quote, a backslash or a control.
			word := binary.LittleEndian.Uint64(text[at:])
			quote, backslash := word^'"'*lanes, word^'\\'*lanes
			if special := ((quote - lanes) | (backslash - lanes) | (word - ' '*lanes)) &^ word & highBits; special != 0 {
				at += bits.TrailingZeros64(special) / 8
				break
			}
		}
		switch c := s.peek(at); {
		case c == '"':
			return at + 1
		case c == '\\':
			if at = s.escape(at + 1); at < 0 {
				return -1
			}
		case c < ' ':
			return s.fail(at, "the end of the string")
		default:
			at++
		}
	}
}

func (s *scanner) escape(at int) int {
	switch s.peek(at) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return at + 1
	case 'u':
		for i := at + 1; i <= at+4; i++ {
			if strings.IndexByte("0123456789abcdefABCDEF", s.peek(i)) < 0 {
				return s.fail(i, "a hexadecimal digit")
			}
		}
		return at + 5
	}
	return s.fail(at, "an escape")
}

func (s *scanner) literal(at int, word string) int {
	for i := range len(word) {
		if s.peek(at+i) != word[i] {
			return s.fail(at+i, word)
		}
	}
	return at + len(word)
}

func (s *scanner) number(at int) int {
	if s.peek(at) == '-' {
		at++
	}
	if s.peek(at) == '0' {
		at++
	} else {
		at = s.digits(at, "a value")
	}
	if s.peek(at) == '.' {
		at = s.digits(at+1, "a digit")
	}
	if s.peek(at)|' ' == 'e' {
		if at++; s.peek(at) == '+' || s.peek(at) == '-' {
			at++
		}
		at = s.digits(at, "a digit")
	}
	if at == len(s.text) {
		return s.fail(at, "") // More digits may follow.
	}
	return at
}

func (s *scanner) digits(at int, expected string) int {
	end := at
	for s.peek(end)-'0' <= 9 {
		end++
	}
	if end == at {
		return s.fail(at, expected)
	}
	return end
}
