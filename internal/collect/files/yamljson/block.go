package yamljson

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

const (
	maxDepth = 100
	// maxKey stays within the length at which YAML stops looking for a key's colon.
	maxKey = 1000
)

// converter reads block style. A method that returns false has met something that it leaves to the library.
type converter struct {
	text, out []byte
	// at is the next byte to read, and line is where its line starts.
	at, line int
	// indent is the column of the node at hand, or -1 at the end.
	indent int
	// gap is set when blank lines or comments came before this line.
	gap     bool
	depth   int
	scratch []byte
}

func appendBlock(buffer, document []byte) ([]byte, bool) {
	c := converter{text: document, out: buffer}
	if !isPlainText(document) || hasMarker(document) {
		return nil, false
	}
	c.nextLine(0)
	ok := c.indent >= 0 && c.collection() && c.indent < 0
	return c.out, ok
}

func hasMarker(text []byte) bool {
	return bytes.HasPrefix(text, []byte("---")) || bytes.HasPrefix(text, []byte("...")) ||
		bytes.Contains(text, []byte("... ")) && bytes.Contains(text, []byte("\n... ")) ||
		bytes.Contains(text, []byte("--- ")) && bytes.Contains(text, []byte("\n--- "))
}

// isPlainText reports text with no tab, control or unusual line break.
func isPlainText(text []byte) bool {
	const lanes, highBits = 0x0101010101010101, 0x8080808080808080
	for at := 0; at < len(text); {
		if at+8 <= len(text) {
			// In ASCII these sums carry into the high bit from a space up, for all but a line feed, and for DEL.
			word := binary.LittleEndian.Uint64(text[at:])
			printable, notLineFeed := word+0x60*lanes, (word^'\n'*lanes)+0x7f*lanes
			if (word|(word+lanes)|notLineFeed&^printable)&highBits == 0 {
				at += 8
				continue
			}
		}
		r, size := utf8.DecodeRune(text[at:])
		if r < ' ' && r != '\n' || r >= 0x7f && r < 0xa0 || r == 0x2028 || r == 0x2029 || r == 0xfeff || r >= 0xfffd && r <= 0xffff {
			return false
		}
		at += size
	}
	return true
}

// peek returns the byte at an offset. The text ends as if with a line feed.
func (c *converter) peek(at int) byte {
	if uint(at) < uint(len(c.text)) {
		return c.text[at]
	}
	return '\n'
}

func (c *converter) skipSpaces(at int) int {
	for c.peek(at) == ' ' {
		at++
	}
	return at
}

func (c *converter) lineEnd(at int) int {
	if n := bytes.IndexByte(c.text[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(c.text)
}

func (c *converter) isBreak(at int) bool { return c.peek(at) == ' ' || c.peek(at) == '\n' }
func (c *converter) atDash() bool        { return c.peek(c.at) == '-' && c.isBreak(c.at+1) }

// nextLine moves to the first content on or after the line that starts at an offset.
func (c *converter) nextLine(start int) {
	for c.gap = false; start < len(c.text); c.gap = true {
		at := c.skipSpaces(start)
		if first := c.peek(at); first != '\n' && first != '#' {
			c.at, c.line, c.indent = at, start, at-start
			return
		}
		start = c.lineEnd(at) + 1
	}
	c.at, c.indent = len(c.text), -1
}

// endLine moves to the next line, if this one has only a comment left.
func (c *converter) endLine(at int) bool {
	rest := c.skipSpaces(at)
	if c.peek(rest) == '#' && rest > at {
		rest = c.lineEnd(rest)
	}
	if c.peek(rest) != '\n' {
		return false
	}
	c.nextLine(rest + 1)
	return true
}

func (c *converter) collection() bool {
	if c.depth++; c.depth > maxDepth {
		return false
	}
	var ok bool
	if c.atDash() {
		ok = c.sequence()
	} else {
		ok = c.mapping()
	}
	c.depth--
	return ok
}

func (c *converter) mapping() bool {
	indent := c.indent
	for separator := byte('{'); c.indent == indent; separator = ',' {
		c.out = append(c.out, separator)
		if !c.key() {
			return false
		}
		if !c.endLine(c.at) {
			c.at = c.skipSpaces(c.at)
			if !c.scalar(indent) {
				return false
			}
		} else if !c.below(c.indent > indent || c.indent == indent && c.atDash()) {
			return false
		}
	}
	c.out = append(c.out, '}')
	return c.indent < indent
}

func (c *converter) sequence() bool {
	indent := c.indent
	for separator := byte('['); c.indent == indent && c.atDash(); separator = ',' {
		c.out = append(c.out, separator)
		if !c.element(indent) {
			return false
		}
	}
	c.out = append(c.out, ']')
	return c.indent <= indent
}

func (c *converter) element(indent int) bool {
	if c.endLine(c.at + 1) {
		return c.below(c.indent > indent)
	}
	c.at = c.skipSpaces(c.at + 1)
	c.indent = c.at - c.line
	if c.atDash() || c.atKey() {
		return c.collection()
	}
	return c.scalar(indent)
}

// below reads a value that starts on a later line, if there is one.
func (c *converter) below(present bool) bool {
	if present {
		return c.collection()
	}
	c.out = append(c.out, "null"...)
	return true
}

func (c *converter) atKey() bool {
	at, length := c.at, len(c.out)
	isKey := c.key()
	c.at, c.out = at, c.out[:length]
	return isKey
}

// key reads a key and its colon.
func (c *converter) key() bool {
	start := c.at
	var end int
	if first := c.peek(start); first == '"' || first == '\'' {
		if end = c.quoted(len(c.text)); end < 0 {
			return false
		}
	} else {
		var needsEscapes bool
		end, needsEscapes = c.plainEnd(start)
		name := c.text[start:end]
		if !c.startsPlain(start) || len(name) == 0 || name[len(name)-1] == ' ' || resolve(name) != asString {
			return false
		}
		c.appendString(name, needsEscapes)
	}
	c.out, c.at = append(c.out, ':'), end+1
	return c.peek(end) == ':' && c.isBreak(end+1) && end-start < maxKey
}
