package files

import (
	"bytes"
	"fmt"
	"io"
)

// window is the unread part of a text that is in memory. What it returns is valid until it next reads.
type window struct {
	// source is nil once it has ended, and err is why it ended early.
	source io.Reader
	err    error
	limit  int
	buffer bytes.Buffer
	// line and column are the position of the first unread byte, from 1.
	line, column int
}

func newWindow(source io.Reader, limit, line int) *window {
	return &window{source: source, limit: limit, line: line, column: 1}
}

func (w *window) unread() []byte { return w.buffer.Bytes() }

// more reads on, and reports whether there may be anything new.
func (w *window) more() bool {
	if w.source == nil {
		return false
	}
	if w.buffer.Len() >= w.limit {
		w.source = nil
		w.err = fmt.Errorf("line %d: one object or line is larger than %s, which is the limit", w.line, size(w.limit))
		return false
	}
	const step = 64 << 10
	var n int64
	if n, w.err = w.buffer.ReadFrom(io.LimitReader(w.source, step)); n < step || w.err != nil {
		w.source = nil
	}
	return true
}

// peek returns the next n bytes, or all that are left.
func (w *window) peek(n int) []byte {
	for w.buffer.Len() < n && w.more() {
	}
	return w.unread()[:min(n, w.buffer.Len())]
}

// lineAt returns the line that starts at an offset, with its line feed. It is empty at the end.
func (w *window) lineAt(offset int) []byte {
	for searched := offset; ; {
		if n := bytes.IndexByte(w.unread()[searched:], '\n'); n >= 0 {
			return w.unread()[offset : searched+n+1]
		}
		if searched = w.buffer.Len(); !w.more() {
			return w.unread()[offset:]
		}
	}
}

func (w *window) advance(n int) {
	passed := w.buffer.Next(n)
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		w.line, w.column = w.line+bytes.Count(passed, []byte{'\n'}), n-last
	} else {
		w.column += n
	}
}
