package files

import (
	"bytes"
	"cmp"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// item is one object on its way from a file to the snapshot.
type item struct {
	file *file
	line int
	// list is nil for an object that stands alone.
	list *list
	// apiVersion and kind are its own, or else what its list has said so far.
	apiVersion, kind string
	text             []byte
	isYAML           bool
	// anchors are earlier items of a YAML list that this one may refer to.
	anchors []byte

	// scope has no kind for an object that no check reads, and fact is nil also for one of no interest.
	scope      snapshot.Listing
	namespaced bool
	fact       snapshot.Fact
	// undecided is the JSON of an item that must wait for the end of its list.
	undecided []byte
	err       error
}

func (it *item) decode() {
	if it.isYAML {
		if it.err = it.convert(); it.err != nil {
			return
		}
	}
	it.learnType()
	if it.list != nil && (it.kind == "" || isList(it.apiVersion, it.kind)) {
		it.undecided = compact(nil, it.text)
		return
	}
	resource, known := extract.ResourceFor(it.apiVersion, it.kind)
	if !known {
		// Skipping it would leave a hole in a list that is taken to be whole.
		for _, r := range extract.Resources() {
			if kind := string(r.Kind); kind != it.kind && strings.EqualFold(kind, strings.Trim(it.kind, " .")) {
				it.err = it.file.fault(it.line, "the kind %q must be written %s", it.kind, kind)
			}
		}
		return
	}
	if it.err = it.extract(resource, skipUnused); it.err == nil && needsAllFields(it.fact) {
		it.err = it.extract(resource, lenient)
	}
}

// learnType takes the item's own apiVersion and kind, or else tells them from its shape.
func (it *item) learnType() {
	if apiVersion, kind := declaredType(it.text); kind != "" {
		it.apiVersion, it.kind = apiVersion, kind
	}
	if it.kind == "" {
		it.kind = kindByShape(it.text)
	}
	if it.apiVersion == "" && it.kind == string(snapshot.KindEvent) && contains(it.text, `"regarding"`) {
		it.apiVersion = "events.k8s.io/v1"
	}
}

// declaredType reads an object only as far as its apiVersion and kind, which usually come first.
func declaredType(object []byte) (apiVersion, kind string) {
	in := jsontext.NewDecoder(bytes.NewBuffer(object), lenient)
	if opening, _ := in.ReadToken(); opening.Kind() != '{' {
		return "", ""
	}
	// The syntax was checked when the item was split off.
	for (apiVersion == "" || kind == "") && in.PeekKind() == '"' {
		name, _ := in.ReadToken()
		key := name.String()
		switch value, _ := in.ReadValue(); key {
		case "apiVersion":
			apiVersion = unquote(value)
		case "kind":
			kind = objectKind(unquote(value))
		}
	}
	return apiVersion, kind
}

// convert turns one element of a YAML sequence into that element's JSON.
func (it *item) convert() error {
	converted, fault := it.file.convertYAML(slices.Concat(it.anchors, it.text), it.line)
	if fault != nil {
		fault.isHarmless = isUnreadKind(itemKind.FindSubmatch(it.text))
		fault.line = max(it.line, fault.line-bytes.Count(it.anchors, []byte{'\n'}))
		return fault
	}
	var elements []jsontext.Value
	if err := json.Unmarshal(converted, &elements, lenient); err != nil || len(elements) == 0 {
		return it.file.fault(it.line, "malformed YAML: the item cannot be written as JSON")
	}
	it.text = elements[len(elements)-1]
	return nil
}

var itemKind = regexp.MustCompile(`(?m)^(?: {0,2}- | {0,2})kind: *"?(\w+)`)

// isUnreadKind reports a match of itemKind that names a kind which no check reads.
func isUnreadKind(match [][]byte) bool {
	return match != nil && !strings.HasSuffix(string(match[1]), genericList) &&
		!slices.ContainsFunc(extract.Resources(), func(r extract.Resource) bool {
			return strings.EqualFold(cmp.Or(r.Written, string(r.Kind)), string(match[1]))
		})
}

func (it *item) extract(resource extract.Resource, options json.Options) error {
	object := resource.New()
	var mistyped error
	if err := json.Unmarshal(it.text, object, options); err != nil {
		fault := it.file.fault(it.line, "in the %s that begins here, %s", it.kind, explain(err))
		// The older decoder carries on past a field of the wrong type, as a live read does.
		object = resource.New()
		if _, isOneField := errors.AsType[*jsonv1.UnmarshalTypeError](jsonv1.Unmarshal(it.text, object)); !isOneField {
			return fault
		}
		fault.isHarmless, mistyped = resource.Custom, fault
	}
	if object.GetName() == "" {
		if object.SetName(object.GetGenerateName()); object.GetName() == "" {
			return it.file.fault(it.line, "the %s has no metadata.name: the file is cut off or incomplete", it.kind)
		}
	}
	it.scope, it.namespaced = snapshot.Listing{Kind: resource.Kind}, resource.Namespaced
	if resource.Namespaced {
		it.scope.Namespace = object.GetNamespace()
	} else {
		object.SetNamespace("") // Manifests may give one, which the server ignores.
	}
	it.fact = resource.Fact(object)
	return mistyped
}

var valueNames = map[jsontext.Kind]string{'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", '{': "an object", '[': "a list"}

// explain words a field of the wrong type, without its value, which may be secret.
func explain(err error) string {
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err.Error()
	}
	field := strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), ".")
	switch {
	case field == "":
		return "there is no object"
	case wrong.GoType != nil && reflect.Zero(wrong.GoType).CanInt():
		return field + " must be a whole number, without quotes"
	case wrong.Err != nil:
		return fmt.Sprintf("%s is not valid: %s", field, text.Shorten(wrong.Err.Error(), 120))
	case wrong.GoType != nil && wrong.GoType.Kind() == reflect.String:
		return fmt.Sprintf("%s is %s and must be a string; put it in quotes", field, valueNames[wrong.JSONKind])
	}
	return fmt.Sprintf("%s cannot be %s", field, valueNames[wrong.JSONKind])
}
