package files

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// list is the account of one list or array: what it showed, and whether that was all.
type list struct {
	file *file
	// apiVersion and itemKind are for items that do not say their own.
	apiVersion, itemKind string
	objects              int
	// kinds tells of each that was shown whether it is namespaced.
	kinds      map[snapshot.Kind]bool
	namespaces map[string]bool

	held      []item
	heldBytes int64

	// resource is set for a typed list of a kind that we read.
	resource *extract.Resource
	version  string
	// continues marks a page that has more after it.
	continues bool
	// hasHole means that an item could not be read, so that the list proves no absence.
	hasHole bool
}

func (s *scanner) openList(d *document) *list {
	l := &list{file: s.file, kinds: map[snapshot.Kind]bool{}, namespaces: map[string]bool{}}
	l.learnKind(d)
	return l
}

func (l *list) learnKind(d *document) {
	if itemKind, isTyped := strings.CutSuffix(d.kind, genericList); isTyped {
		l.apiVersion, l.itemKind = d.apiVersion, itemKind
	}
}

func (l *list) newItem(line int) item {
	return item{file: l.file, line: line, list: l, apiVersion: l.apiVersion, kind: l.itemKind}
}

func (l *list) show(it *item) {
	l.objects++
	// A manifest may lack its namespace, which must not be taken for all of them.
	if it.scope.Kind == "" || it.namespaced && it.scope.Namespace == "" {
		return
	}
	if l.kinds[it.scope.Kind] = it.namespaced; it.namespaced {
		l.namespaces[it.scope.Namespace] = true
	}
}

// spoil records an item that could not be read. The list may be nil.
func (l *list) spoil(err error) {
	if fault, ok := errors.AsType[*faultError](err); l != nil && (!ok || !fault.isHarmless) {
		l.hasHole = true
	}
}

func (l *list) hold(it *item, limit int64) error {
	const overhead = 256
	if l.heldBytes += int64(len(it.undecided)) + overhead; l.heldBytes > limit {
		return l.file.fault(it.line,
			"more than %s of items have no kind, which is the limit; save them with `kubectl get -o json`", size(limit))
	}
	l.held = append(l.held, item{line: it.line, kind: it.kind, undecided: it.undecided})
	return nil
}

var linkedNamespace = regexp.MustCompile(`/namespaces/([^/]+)/`)

// closeList finishes a list's items and records what it proves. It reports whether the list was evidence.
func (s *scanner) closeList(d *document) (bool, error) {
	l := d.list
	if err := s.decoder.drain(); err != nil {
		return true, err
	}
	l.learnKind(d)
	recognised, err := s.takeHeld(d)
	// client-go leaves out a list's kind, but not its metadata.
	isWhole := strings.HasSuffix(d.kind, genericList) || d.kind == "" && d.hasBody && l.objects > 0
	if err != nil || !isWhole {
		return recognised || l.objects > 0, err // A bare array proves no absence: it is what is left after a filter.
	}
	var head struct {
		Metadata struct {
			Version  any    `json:"resourceVersion"`
			Continue string `json:"continue"`
			SelfLink string `json:"selfLink"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(d.head, &head, lenient); err != nil {
		return true, s.file.fault(d.line, "in the %s that begins here, %s", d.kind, explain(err))
	}
	l.version, _ = head.Metadata.Version.(string)
	l.continues = head.Metadata.Continue != ""
	if resource, known := extract.ResourceFor(l.apiVersion, l.itemKind); known {
		l.resource = &resource
		s.file.markUseful()
		if link := linkedNamespace.FindStringSubmatch(head.Metadata.SelfLink); link != nil && l.objects == 0 {
			l.namespaces[link[1]] = true
		}
	} else if l.objects == 0 {
		s.file.understood, s.file.problem = true, cmp.Or(s.file.problem, "its list is empty")
	}
	if s.command.selective {
		s.note("%s: the list on line %d was made with a selector or with names, "+
			"so podberth does not treat it as complete", s.file.name, d.line)
	} else if !l.hasHole {
		s.lists = append(s.lists, l)
	}
	return true, nil
}

// takeHeld takes the items that waited: those of a typed list, inner lists, and pages of a cloud's reply.
func (s *scanner) takeHeld(d *document) (recognised bool, err error) {
	l, held := d.list, d.list.held
	l.held = nil
	for _, it := range held {
		if it.kind == "" && l.itemKind != "" {
			if err := s.decoder.add(l.newItem(it.line), it.undecided); err != nil {
				return true, err
			}
			continue
		}
		taken, err := s.takeJSON(it.undecided, it.line)
		if err != nil {
			return true, err
		}
		if !taken && (d.kind == genericList || l.objects > 0) && string(it.undecided) != "null" {
			return true, s.file.fault(it.line, "the item has no kind: the file is cut off or incomplete")
		}
		recognised = recognised || taken
	}
	if err := s.decoder.drain(); err != nil {
		return true, err
	}
	if len(l.held) > 0 {
		return true, s.file.fault(d.line, "%s is not a kind of list", d.kind)
	}
	return recognised, nil
}
