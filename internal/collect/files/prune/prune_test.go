package prune

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

const pod = `{
    "apiVersion": "apps\/v1",
    "metadata": {"managedFields": [{"a": {"b": [1, -2.5e+3, null]}}], "name": "é\u00e9 \"x\"", "kind": "inner"},
    "containers": [ {"env": [], "name": "a"}, {"name": "b", "env": true}, {"env": false} ],
    "kind" : "Pod"
}`

func TestValueDropsWhatTheFilterNames(t *testing.T) {
	got, err := Value([]byte("before"), []byte(pod+" after"), Filter{"metadata": {"managedFields": nil}, "containers": {"env": nil}})
	want := `before{"apiVersion":"apps\/v1","metadata":{"name":"é\u00e9 \"x\"","kind":"inner"},"containers":[{"name":"a"},{"name":"b"},{}],"kind":"Pod"}`
	if err != nil || string(got.JSON) != want || got.Length != len(pod) || got.APIVersion != "apps/v1" || got.Kind != "Pod" {
		t.Errorf("got %s (%d bytes, %s %s), %v", got.JSON, got.Length, got.APIVersion, got.Kind, err)
	}
}

func TestEveryPrefixIsShort(t *testing.T) {
	for _, filter := range []Filter{nil, {"metadata": nil, "containers": nil}} {
		for n := range len(pod) {
			if _, err := Value(nil, []byte(pod[:n]), filter); !errors.Is(err, ErrShort) {
				t.Fatalf("%q: got %v", pod[:n], err)
			}
		}
	}
}

func TestFaultsAreFoundInDroppedMembersToo(t *testing.T) {
	for text, offset := range map[string]int{
		`{"a": [1,]}`: 9, `{"a": {"b" 1}}`: 11, `{"a": "\x"}`: 8, "{\"a\": \"\n\"}": 7, `{"a": [1}}`: 8, `{"a": tru}`: 9,
		`{"a": ` + strings.Repeat("[", 1e6): 5 + MaxDepth,
	} {
		for _, filter := range []Filter{nil, {"a": nil}} {
			_, err := Value(nil, []byte(text), filter)
			if fault, ok := errors.AsType[*SyntaxError](err); !ok || fault.Offset != offset {
				t.Errorf("%.20q: got %#v, want a fault at %d", text, err, offset)
			}
		}
	}
}

func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{pod, `[]`, `-0.1E-2`, `01`, `"\ud800"`, `{"a":1,}`, "\t[\r\n1 ]", `[1.]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var first json.RawMessage
		text = append(bytes.Clone(text), ' ')
		wantErr := json.NewDecoder(bytes.NewReader(text)).Decode(&first)
		got, err := Value(nil, text, nil)
		_, droppedErr := Value(nil, append(append([]byte(`{"a":`), text[:got.Length]...), '}'), Filter{"a": nil})
		if err != nil && strings.Contains(err.Error(), "limit") {
			return
		}
		if (err == nil) != (wantErr == nil) || err == nil && droppedErr != nil && !strings.Contains(droppedErr.Error(), "limit") {
			t.Fatalf("%q: got %v and %v, want %v", text, err, droppedErr, wantErr)
		}
		var want bytes.Buffer
		if err == nil && (json.Compact(&want, first) != nil || !bytes.Equal(got.JSON, want.Bytes())) {
			t.Fatalf("%q: got %s, want %s", text, got.JSON, &want)
		}
	})
}
