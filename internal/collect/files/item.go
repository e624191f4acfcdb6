package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/collect/files/prune"
	"github.com/podberth/podberth/internal/collect/files/yamljson"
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
	text, pruned     []byte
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

// scratch is what one goroutine keeps from item to item.
type scratch struct {
	converted, pruned []byte
	options           json.Options
}

func (it *item) setPruned(value prune.Result, start int) {
	it.pruned = value.JSON[start:]
	if value.Kind != "" {
		it.apiVersion, it.kind = value.APIVersion, value.Kind
	}
}

func (it *item) decode(buffers *scratch) {
	if it.isYAML {
		if it.err = it.convert(buffers); it.err != nil {
			return
		}
	}
	if it.kind == "" && isPod(it.pruned) {
		it.kind = string(snapshot.KindPod)
	}
	if it.list != nil && (it.kind == "" || isList(it.apiVersion, it.kind)) {
		whole, _ := prune.Value(nil, append(slices.Clip(it.text), '\n'), nil) // It has been checked.
		it.undecided = whole.JSON
		return
	}
	if it.apiVersion == "" && it.kind == string(snapshot.KindEvent) && contains(it.pruned, `"regarding":`) {
		it.apiVersion = "events.k8s.io/v1"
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
	if it.err = it.project(resource, it.pruned, buffers.options); it.err == nil && needsAllFields(it.fact) {
		it.err = it.project(resource, it.text, buffers.options)
	}
}

// isPod tells a pod by its shape. Sorted keys put a PodList's kind after its items, which are too many to keep waiting.
func isPod(object []byte) bool {
	return contains(object, `"containers":[`) && contains(object, `"metadata":{`) && contains(object, `"spec":{`) && !contains(object, `"template":`)
}

// convert turns a YAML sequence of one element into that element's JSON.
func (it *item) convert(buffers *scratch) error {
	source := it.text
	if it.anchors != nil {
		source = slices.Concat(it.anchors, it.text)
	}
	converted, fault := yamljson.Append(buffers.converted[:0], source)
	if fault != nil {
		return it.file.fault(it.line+max(0, fault.Line-1-bytes.Count(it.anchors, []byte{'\n'})), "%s", fault.Reason)
	}
	buffers.converted = converted
	// Each element is followed by a comma or the closing bracket, and the item is the last.
	for rest := converted[1:]; len(rest) > 0; {
		value, err := prune.Value(buffers.pruned[:0], rest, unusedFields)
		if err != nil {
			return it.file.fault(it.line, "%v", err)
		}
		buffers.pruned, it.text, rest = value.JSON, rest[:value.Length], rest[value.Length+1:]
		if len(rest) == 0 {
			it.setPruned(value, 0)
		}
	}
	return nil
}

func (it *item) project(resource extract.Resource, encoded []byte, options json.Options) error {
	object := resource.New()
	if err := json.Unmarshal(encoded, object, options); err != nil {
		// Without the shortcuts, the error has the whole path to its field.
		err = cmp.Or(json.Unmarshal(encoded, resource.New(), lenient), err)
		return it.file.fault(it.line, "in the %s that begins here, %s", it.kind, explain(err))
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
	return nil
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
