package yamljson

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// direct is what kubectl and the cloud tools write, all of which must stay off the slow path.
var direct = []string{
	"a: 1\nb: true\nc: null\nd:\ne: {}\nf: []\n",
	"- a: x\n  b:\n  - 1\n  - c: d\n- - x\n  - z\n-\n  k: v\n-\n",
	"  a:\n    - b # note\n\n    # note\n    - 'it''s'\n",
	"ip: 10.0.0.1\ncpu: 100m\nuid: 12345678-1234-1234-1234-123456789012\nhash: 7d9f8b6c5\nflag: --v=2\nurl: http://a#b\n",
	"f:metadata:\n  .: {}\n  k:{\"name\":\"app\"}: {}\n  \"quoted\": 0\n",
	"message: one two\n  three \"four\"\n  - five\nnext: x",
	"message: 'failed: one\n  two \\ \"three\"'\n",
	"message: \"a\\tb\\n\\\n  \\ c \n  d\"\n",
	"config: |\n  {\n\n    \"a\": 1 # kept\n  }\n\nlast: |-\n  x\n",
	"name: 节点\n",
}

var general = []string{
	"a: [1, 2]\n", "a: &x {b: 1}\nc: *x\n", "a: yes\nb: 0x10\nc: 1.5\nd: 010\ne: -1\nf: .inf\n", "a: >-\n  x\n  y\n", "a:\tb\n",
	"? a\n: b\n", "a: b: c\n", "a: 'x\n", "a:\n  b: 1\n c: 2\n", "a: x\n\n  y\n", "--- a: b\n", "a: |+\n  x\n\n", "1: 2\n",
}

// agrees fails when the direct conversion accepts a text that the library refuses or reads otherwise.
func agrees(t interface{ Fatalf(string, ...any) }, document string) bool {
	got, ok := appendBlock(nil, []byte(document))
	if !ok {
		return false
	}
	want, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		t.Fatalf("%q gave %s, but the library says: %v", document, got, err)
	}
	var gotValue, wantValue any
	if json.Unmarshal(got, &gotValue) != nil || json.Unmarshal(want, &wantValue) != nil || !cmp.Equal(gotValue, wantValue) {
		t.Fatalf("%q gave %s, want %s", document, got, want)
	}
	return true
}

func TestBlockStyleIsConvertedDirectly(t *testing.T) {
	for _, document := range direct {
		if !agrees(t, document) {
			t.Errorf("%q went to the library", document)
		}
	}
}

func TestAnyMixOfTokensAgreesWithTheLibrary(t *testing.T) {
	tokens := []string{
		"a", "b: ", "c:", "- ", "-", "\n", "\n", "\n ", "\n  ", "\n    ", " ", "'", "\"", "\\", "#", " #", ":", "|\n  ", "|-\n ",
		"{}", "[]", "0", "1", ".", "e", "_", "x", "no", "true", "---", "...", ",", "?", "é",
	}
	rapid.Check(t, func(t *rapid.T) {
		agrees(t, "k: "+strings.Join(rapid.SliceOfN(rapid.SampledFrom(tokens), 1, 12).Draw(t, "tokens"), ""))
	})
}

func FuzzAgreesWithTheLibrary(f *testing.F) {
	for _, document := range append(direct, general...) {
		f.Add(document)
	}
	f.Fuzz(func(t *testing.T, document string) { agrees(t, document) })
}

func TestErrors(t *testing.T) {
	for name, test := range map[string]struct {
		document, reason string
		line             int
	}{
		"tab":      {"a:\n  b: 1\n  c:\n\td: 2\n", "indented with a tab", 4},
		"colon":    {"a: 1\nb: c: d\n", "mapping values are not allowed", 2},
		"template": {"a: {{ .Values.secret }}\n", "render a template", 1},
		"aliases":  {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]\n", "32 MiB", 1},
	} {
		_, err := Append(nil, []byte(test.document))
		if err == nil || err.Line != test.line || !strings.Contains(err.Reason, test.reason) {
			t.Errorf("%s: got %#v, want %q on line %d", name, err, test.reason, test.line)
		}
	}
}
