package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	// A window starts small, for folders of many short files, and grows to a size at which few items straddle its end.
	firstWindow = 8 << 10
	usualWindow = 1 << 20
)

// window is the unread part of a cleaned text that is in memory. What it returns is valid until it next reads.
type window struct {
	source io.Reader
	limit  int
	// buffer[start:end] is clean and unread, and buffer[end:filled] is yet to be cleaned.
	buffer             []byte
	start, end, filled int
	// line and column are the position of start, from 1.
	line, column int
	ended        bool
	// err is why the text ended early.
	err error
}

func newWindow(source io.Reader, limit int) *window {
	return &window{source: source, limit: limit, line: 1, column: 1}
}

// windowOver is a window on one line of text that is already clean.
func windowOver(text []byte, line int) *window {
	return &window{buffer: text, end: len(text), filled: len(text), line: line, column: 1, ended: true}
}

func (w *window) unread() []byte { return w.buffer[w.start:w.end] }

// more reads on, and reports whether there was anything to read.
func (w *window) more() bool {
	if w.ended {
		return false
	}
	kept := w.buffer[w.start:w.filled]
	if len(kept) >= w.limit {
		w.ended, w.err = true, fmt.Errorf("line %d: one object or line is larger than %s, which is the limit", w.line, size(int64(w.limit)))
		return false
	}
	if len(w.buffer) < usualWindow || len(kept) > len(w.buffer)/2 {
		w.buffer = make([]byte, min(max(firstWindow, 2*len(w.buffer)), w.limit+maxSequence))
	}
	w.start, w.end, w.filled = 0, w.end-w.start, copy(w.buffer, kept)
	for w.filled < len(w.buffer) && !w.ended {
		n, err := w.source.Read(w.buffer[w.filled:])
		if w.filled, w.ended = w.filled+n, err != nil; !errors.Is(err, io.EOF) {
			w.err = err
		}
	}
	written, read := clean(w.buffer[w.end:w.filled], w.ended)
	w.filled = w.end + written + copy(w.buffer[w.end+written:], w.buffer[w.end+read:w.filled])
	w.end += written
	return true
}

// peek returns the next n bytes, or all that are left.
func (w *window) peek(n int) []byte {
	for w.end-w.start < n && w.more() {
	}
	return w.buffer[w.start:min(w.start+n, w.end)]
}

// lineAt returns the line that starts at an offset, with its line feed. It is empty at the end.
func (w *window) lineAt(offset int) []byte {
	for {
		rest := w.unread()[offset:]
		if n := bytes.IndexByte(rest, '\n'); n >= 0 {
			return rest[:n+1]
		}
		if !w.more() {
			return rest
		}
	}
}

func (w *window) advance(n int) {
	passed := w.buffer[w.start : w.start+n]
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		w.line, w.column = w.line+bytes.Count(passed, []byte{'\n'}), n-last
	} else {
		w.column += n
	}
	w.start += n
}

// skipSpace passes over white space, and returns the next byte, or 0 at the end.
func (w *window) skipSpace() byte {
	for {
		unread := w.unread()
		n := 0
		for n < len(unread) && (unread[n] == ' ' || unread[n] == '\n' || unread[n] == '\t') {
			n++
		}
		if w.advance(n); n < len(unread) {
			return unread[n]
		}
		if !w.more() {
			return 0
		}
	}
}
