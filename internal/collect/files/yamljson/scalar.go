package yamljson

import (
	"bytes"
	"strings"
)

// scalar reads a value that starts on this line, within a collection of some indent.
func (c *converter) scalar(parent int) bool {
	switch first := c.peek(c.at); first {
	case '"', '\'':
		end := c.quoted(parent)
		return end >= 0 && c.endLine(end)
	case '{', '[':
		empty := c.text[c.at:min(c.at+2, len(c.text))]
		c.out = append(c.out, empty...)
		return (string(empty) == "{}" || string(empty) == "[]") && c.endLine(c.at+2)
	case '|':
		return c.literal(parent)
	}
	return c.startsPlain(c.at) && c.plain(parent)
}

func byteSet(members string) (set [256]bool) {
	for _, member := range []byte(members) {
		set[member] = true
	}
	return set
}

var (
	indicators = byteSet("?:,[]{}#&*!|>'\"%@`")
	plainStops = byteSet(":#\"\\\n")
	numeric    = byteSet("0123456789+-._eE")
)

func (c *converter) startsPlain(at int) bool {
	return !indicators[c.peek(at)] && (c.peek(at) != '-' || !c.isBreak(at+1))
}

// plainEnd finds the line's end, a comment or a key's colon.
func (c *converter) plainEnd(at int) (end int, needsEscapes bool) {
	for text := c.text; at < len(text); at++ {
		if !plainStops[text[at]] {
			continue
		}
		switch b := text[at]; {
		case b == '\n', b == ':' && c.isBreak(at+1), b == '#' && c.peek(at-1) == ' ':
			return at, needsEscapes
		case b == '"', b == '\\':
			needsEscapes = true
		}
	}
	return at, needsEscapes
}

func (c *converter) plain(parent int) bool {
	c.scratch = c.scratch[:0]
	for {
		end, needsEscapes := c.plainEnd(c.at)
		words := bytes.TrimRight(c.text[c.at:end], " ")
		if !c.endLine(c.at + len(words)) {
			return false
		}
		switch {
		case c.indent > parent:
			if c.gap || c.peek(end) == '#' {
				return false
			}
			c.scratch = append(append(c.scratch, words...), ' ')
		case len(c.scratch) > 0:
			c.appendString(append(c.scratch, words...), true)
			return true
		default:
			return c.appendPlain(words, needsEscapes)
		}
	}
}

func (c *converter) appendPlain(word []byte, needsEscapes bool) bool {
	switch resolve(word) {
	case asString:
		c.appendString(word, needsEscapes)
	case asJSON:
		c.out = append(c.out, word...)
	case unsure:
		return false
	}
	return true
}

// meaning is what YAML 1.1 makes of an unquoted word.
type meaning int

const (
	asString meaning = iota
	asJSON           // a number, boolean or null that JSON spells alike
	unsure
)

func resolve(word []byte) meaning {
	if first := word[0]; first-'0' <= 9 || first == '+' || first == '-' || first == '.' {
		return resolveNumber(word)
	}
	if len(word) > len("false") {
		return asString
	}
	switch string(word) {
	case "true", "false", "null":
		return asJSON
	case "y", "Y", "yes", "Yes", "YES", "True", "TRUE", "on", "On", "ON", "n", "N", "no", "No", "NO", "False", "FALSE",
		"off", "Off", "OFF", "~", "Null", "NULL", "<<":
		return unsure
	}
	return asString
}

func resolveNumber(word []byte) meaning {
	if string(word) == "." {
		return asString
	}
	var digits, dots, signs, others int
	for _, b := range word {
		switch {
		case b-'0' <= 9:
			digits++
		case b == '.':
			dots++
		case b == '+' || b == '-':
			signs++
		case !numeric[b]:
			others++
		}
	}
	unsigned := bytes.TrimLeft(word, "+-_")
	switch {
	case digits == len(word) && digits <= 18 && (word[0] != '0' || digits == 1):
		return asJSON
	case dots > 1 || signs > 2:
		return asString
	case others == 0, len(unsigned) == len(".inf") && unsigned[0] == '.',
		len(unsigned) > 2 && unsigned[0] == '0' && strings.IndexByte("xXoObB_", unsigned[1]) >= 0:
		return unsure
	}
	return asString
}

func (c *converter) appendString(text []byte, needsEscapes bool) {
	c.out = append(c.out, '"')
	if needsEscapes {
		c.appendEscaped(text)
	} else {
		c.out = append(c.out, text...)
	}
	c.out = append(c.out, '"')
}

func (c *converter) appendEscaped(text []byte) {
	out := c.out
	for _, b := range text {
		if b == '"' || b == '\\' {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	c.out = out
}

// quoted reads a quoted string whose further lines are indented beyond parent. It returns its end, or -1.
func (c *converter) quoted(parent int) int {
	quote := c.peek(c.at)
	c.out = append(c.out, '"')
	for at := c.at + 1; at >= 0 && at < len(c.text); {
		switch b := c.text[at]; {
		case b == '\'' && quote == '\'' && c.peek(at+1) == '\'':
			c.out, at = append(c.out, b), at+2
		case b == quote:
			c.out = append(c.out, '"')
			return at + 1
		case b == '\\' && quote == '"':
			at = c.escape(at+1, parent)
		case b == '\\' || b == '"':
			c.out, at = append(c.out, '\\', b), at+1
		case b == '\n' || b == ' ':
			end := c.skipSpaces(at)
			if c.peek(end) == '\n' {
				c.out, at = append(c.out, ' '), c.continuation(end, parent)
			} else {
				c.out, at = append(c.out, c.text[at:end]...), end
			}
		default:
			c.out, at = append(c.out, b), at+1
		}
	}
	return -1
}

// continuation returns where a string goes on after a line break, or -1.
func (c *converter) continuation(lineBreak, parent int) int {
	at := c.skipSpaces(lineBreak + 1)
	if c.peek(at) == '\n' || at-(lineBreak+1) <= parent {
		return -1
	}
	return at
}

func (c *converter) escape(at, parent int) int {
	switch b := c.peek(at); b {
	case '"', '\\', 'n', 't', 'r':
		c.out = append(c.out, '\\', b)
	case ' ':
		c.out = append(c.out, b)
	case '\n':
		return c.continuation(at, parent)
	default:
		return -1
	}
	return at + 1
}

// literal reads a block that begins with | or |-.
func (c *converter) literal(parent int) bool {
	header := c.at + 1
	strip := c.peek(header) == '-'
	if strip {
		header++
	}
	start := header + 1
	indent := c.skipSpaces(start) - start
	if c.peek(header) != '\n' || indent <= parent || c.peek(start+indent) == '\n' {
		return false
	}
	c.out = append(c.out, '"')
	breaks := 0
	for start < len(c.text) {
		content, end := min(c.skipSpaces(start), start+indent), c.lineEnd(start)
		if content < end {
			if content < start+indent {
				break
			}
			for ; breaks > 0; breaks-- {
				c.out = append(c.out, `\n`...)
			}
			c.appendEscaped(c.text[content:end])
		}
		if end < len(c.text) {
			breaks++
		}
		start = end + 1
	}
	if breaks > 0 && !strip {
		c.out = append(c.out, `\n`...)
	}
	c.out = append(c.out, '"')
	c.nextLine(start)
	return true
}
