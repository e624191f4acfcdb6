package files

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// decodeText returns a stream as UTF-8, given its beginning, or false if it is not text.
func decodeText(head []byte, source io.Reader) (io.Reader, bool) {
	starts := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	// Without a mark, UTF-16 shows itself by the zero in each ASCII character.
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	mostly := func(side int) bool { return zeros[side] > len(head)/3 && zeros[1-side] <= len(head)/50 }
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Reader(source), true
	case starts("\xff\xfe"), mostly(1):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(source), true
	case starts("\xfe\xff"), mostly(0):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(source), true
	}
	// A crash leaves zeros in a log, but a binary file has them from its first few bytes on.
	const textBeforeZero = 64
	before, _, hasZero := bytes.Cut(head, []byte{0})
	return source, !hasZero || len(before) >= textBeforeZero && utf8.Valid(before)
}

const (
	escape        = 0x1b
	endOfFileMark = 0x1a
	byteOrderMark = "\uFEFF"
	zeroWidth     = "\u200B"
	noBreakSpace  = "\u00A0"
	// maxSequence is the longest sequence that clean rewrites.
	maxSequence = 32
)

var suspects = []byte{'\r', escape, endOfFileMark, byteOrderMark[0], zeroWidth[0], noBreakSpace[0]}

// clean undoes, in place, what editors, terminals and web pages do to text: it makes every line end in LF,
// makes no-break spaces plain, and drops colours and invisible marks. It returns the lengths written and read;
// unless the text is final, it leaves a tail unread, in which a sequence might begin.
func clean(text []byte, final bool) (written, read int) {
	stop := len(text)
	if !final {
		stop = max(0, stop-maxSequence)
	}
	read = stop
	for _, suspect := range suspects {
		if at := bytes.IndexByte(text[:read], suspect); at >= 0 {
			read = at
		}
	}
	for written = read; read < stop; {
		b := text[read]
		if b >= ' ' && b < noBreakSpace[0] {
			text[written] = b
			written, read = written+1, read+1
			continue
		}
		length, replacement := rewrite(text[read:min(read+maxSequence, len(text))])
		written, read = written+copy(text[written:], replacement), read+length
	}
	return written, read
}

// rewrite returns how many bytes at the start of a text are to be replaced, and by what.
func rewrite(text []byte) (int, []byte) {
	starts := func(sequence string) bool { return bytes.HasPrefix(text, []byte(sequence)) }
	switch {
	case starts("\r\n"), starts("\r\r\n"), text[0] == endOfFileMark:
		return 1, nil
	case text[0] == '\r':
		return 1, []byte{'\n'}
	case starts(byteOrderMark), starts(zeroWidth):
		return len(byteOrderMark), nil
	case starts(noBreakSpace):
		return len(noBreakSpace), []byte{' '}
	case starts("\x1b["):
		if end := bytes.IndexFunc(text[2:], func(r rune) bool { return r < '0' || r > '?' }); end >= 0 && text[2+end] >= '@' && text[2+end] <= '~' {
			return end + 3, nil
		}
	}
	return 1, text[:1]
}
