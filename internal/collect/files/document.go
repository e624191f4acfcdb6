package files

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/podberth/podberth/internal/collect/extract"
)

// document is one top-level value. A list's items stream past, and the rest is kept.
type document struct {
	line             int
	apiVersion, kind string
	// head is the JSON of all but the items.
	head []byte
	// list is set once items have begun.
	list                                  *list
	hasItems, hasBody, isReply, isArchive bool
}

func (d *document) noteKey(key string) {
	switch key {
	case "items":
		d.hasItems = true
	case "archiveVersion":
		d.isArchive = true
	case "metadata", "spec", "involvedObject", "eventTime", "endpoints", "data":
		d.hasBody = true
	default:
		d.isReply = d.isReply || slices.Contains(cloudOutput.Keys, key)
	}
}

// isEvidence reports keys that no unrelated file is likely to have. A fault in such a document is an error.
func (d *document) isEvidence() bool {
	return d.isReply || d.isArchive || d.kind == genericList || d.apiVersion != "" && d.kind != "" || (d.apiVersion != "" || d.kind != "") && (d.hasItems || d.hasBody)
}

const genericList = "List"

// isList reports the kind of a list that may hold evidence.
func isList(apiVersion, kind string) bool {
	itemKind, listed := strings.CutSuffix(kind, genericList)
	if !listed || itemKind == "" {
		return listed
	}
	_, known := extract.ResourceFor(apiVersion, itemKind)
	return known
}

// takeDocument files a whole document, and reports whether it was recognised.
func (s *scanner) takeDocument(d *document) (bool, error) {
	switch {
	case d.list != nil:
		return s.closeList(d)
	case d.kind == "" && d.hasBody && kindByShape(d.head) != "":
		return true, s.decoder.add(item{file: s.file, line: d.line}, d.head)
	case !d.isEvidence():
		return false, nil
	case d.isArchive:
		return true, s.readArchive(s.file, bytes.NewReader(d.head))
	case isList(d.apiVersion, d.kind):
		if !d.hasItems {
			return true, s.file.fault(d.line, "the %s has no items: the file is cut off", d.kind)
		}
		d.list = s.openList(d)
		return s.closeList(d)
	case d.kind == "Status":
		var status struct {
			Message string `json:"message"`
		}
		_ = json.Unmarshal(d.head, &status) // It is a failure even without a message.
		s.noteFailure(status.Message)
		return true, nil
	case d.kind != "":
		return true, s.decoder.add(item{file: s.file, line: d.line}, d.head)
	case d.apiVersion != "":
		return true, s.file.fault(d.line, "the object has no kind: the file is cut off or incomplete")
	}
	isReply, err := s.replies.Add(s.file.name, d.head)
	if err != nil {
		return true, s.file.fault(d.line, "in the cloud output that begins here, %s", explain(err))
	}
	if isReply {
		s.file.markUseful()
	}
	return isReply, nil
}

// takeJSON files a document that is already in memory.
func (s *scanner) takeJSON(text []byte, line int) (bool, error) {
	if s.depth > s.limits.nesting+1 {
		return true, s.file.fault(line, "lists nest more than %d deep, which is the limit", s.limits.nesting)
	}
	if !opens(text, "{[") {
		return false, nil
	}
	in := newWindow(bytes.NewReader(text), s.in.limit, line)
	inner := &scanner{reader: s.reader, file: s.file, in: in, depth: s.depth + 1, command: s.command}
	d := &document{line: line}
	if err := inner.parseJSON(d); err != nil {
		return true, err
	}
	return inner.takeDocument(d)
}

// cutOff is the fault of a list that lacks what kubectl writes last.
func (s *scanner) cutOff(d *document) error {
	reason := "the file is cut off; save it again"
	if len(s.in.peek(1)) > 0 {
		reason = "it is cut off here, or other text is mixed into it"
	}
	return s.file.fault(s.in.line, "the list that begins on line %d ends before its closing `kind: List`: %s", d.line, reason)
}
