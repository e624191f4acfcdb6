// Package archive stores a snapshot as one gzipped JSON document, and reads it back.
package archive

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/snapshot"
)

// Version is the format that Encode writes. It rises when an older podberth would misread an archive; an added field does not raise it.
const Version = 1

const formatName = "podberth-snapshot"

// envelope's members are in alphabetical order, so that the version still comes first after a tool has sorted them.
type envelope struct {
	Archive  string             `json:"archive"`
	Version  version            `json:"archiveVersion"`
	Evidence *snapshot.Snapshot `json:"evidence"`
}

type version int

type newerError struct{ version int }

func (e newerError) Error() string {
	return fmt.Sprintf("the archive has version %d and this podberth reads up to version %d; upgrade podberth", e.version, Version)
}

// UnmarshalJSON stops before evidence that may mean something else.
func (v *version) UnmarshalJSON(encoded []byte) error {
	if err := json.Unmarshal(encoded, (*int)(v)); err != nil {
		return fmt.Errorf("read the version: %w", err)
	}
	if *v > Version {
		return newerError{int(*v)}
	}
	return nil
}

// Encode writes a sealed snapshot. The same snapshot gives the same bytes.
func Encode(w io.Writer, snap *snapshot.Snapshot) error {
	buffered := bufio.NewWriter(w)
	packed := gzip.NewWriter(buffered)
	err := json.MarshalWrite(packed, envelope{formatName, Version, snap},
		json.Deterministic(true), json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err = errors.Join(err, packed.Close(), buffered.Flush()); err != nil {
		return fmt.Errorf("write the archive: %w", err)
	}
	return nil
}

var beginning = regexp.MustCompile(`^\s*\{\s*"archive"\s*:\s*"` + formatName + `"`)

// Begins reports whether a text is the beginning of an unpacked archive.
func Begins(head []byte) bool { return beginning.Match(head) }

// Decode reads an unpacked archive. The snapshot is not sealed.
func Decode(r io.Reader) (*snapshot.Snapshot, error) {
	var stored envelope
	err := json.UnmarshalRead(r, &stored, jsontext.AllowDuplicateNames(true))
	if newer, ok := errors.AsType[newerError](err); ok {
		return nil, newer
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the archive is damaged: %w", err)
	case stored.Version < 1 || stored.Evidence == nil:
		return nil, errors.New("the archive is damaged: its version or its evidence is missing")
	case hasNull(reflect.ValueOf(stored.Evidence).Elem()):
		return nil, errors.New("the archive is damaged: it has null in place of an object")
	}
	return stored.Evidence, nil
}

func hasNull(holder reflect.Value) bool {
	for _, field := range holder.Fields() {
		if field.Kind() == reflect.Struct && field.CanSet() && hasNull(field) {
			return true
		}
		if field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Pointer {
			for _, element := range field.Seq2() {
				if element.IsNil() {
					return true
				}
			}
		}
	}
	return false
}

// Merge adds an archive's evidence to a snapshot: lists are joined, and what is already set stays.
// The clock is left to the caller, who knows what else has been read.
func Merge(into, saved *snapshot.Snapshot) {
	now, guessed := into.ObservedAt, into.ClockGuessed
	merge(reflect.ValueOf(into).Elem(), reflect.ValueOf(saved).Elem())
	into.ObservedAt, into.ClockGuessed = now, guessed
}

// merge goes by reflection so that a field which is added to the snapshot cannot be forgotten here.
func merge(into, from reflect.Value) {
	for i := range into.NumField() {
		switch field := into.Field(i); {
		case !field.CanSet():
		case field.IsZero():
			field.Set(from.Field(i))
		case field.Kind() == reflect.Slice:
			field.Set(reflect.AppendSlice(field, from.Field(i)))
		case field.Type() == reflect.TypeFor[snapshot.Cloud]():
			merge(field, from.Field(i))
		}
	}
}
