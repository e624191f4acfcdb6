package text

import (
	"encoding/json"
	"os/exec"
	"testing"
	"time"
)

func TestCleanLeavesNothingThatATerminalActsOn(t *testing.T) {
	for in, want := range map[string]string{
		"plain, naïve 日本語":       "plain, naïve 日本語",
		"\x1b[2Jgone":            `\x1b[2Jgone`,
		"a\r\nb\tc":              "a  b c",
		"\u009b31m \u202eevil":   `\u009b31m \u202eevil`,
		"del\x7f bad\xff bell\a": "del\\x7f bad\uFFFD bell\\a",
	} {
		if got := Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestCommandPassesEachWordWhole(t *testing.T) {
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("no POSIX shell")
	}
	for _, word := range []string{"node-1", "a b", "it's", "$(echo x)", "`echo x`", "a;b|c&d", "*", "~", "%s", ""} {
		out, err := exec.CommandContext(t.Context(), shell, "-c", Command("printf %s %s", "<%s>", word)).Output()
		if err != nil || string(out) != "<"+word+">" {
			t.Errorf("%q arrived as %q (%v)", word, out, err)
		}
	}
}

func TestEscapeJSONKeepsTheValue(t *testing.T) {
	const value = "é\u009b\u202e\U000E0041"
	escaped := EscapeJSON([]byte(`"` + value + `"`))
	var got string
	if err := json.Unmarshal(escaped, &got); err != nil || got != value || Clean(string(escaped)) != string(escaped) {
		t.Errorf("got %s, which reads as %q (%v)", escaped, got, err)
	}
}

func TestWords(t *testing.T) {
	for _, pair := range [][2]string{
		{Count(1, "pod"), "1 pod"}, {Count(0, "address"), "0 addresses"}, {Count(2, "prefix"), "2 prefixes"}, {Count(3, "entry"), "3 entries"},
		{List([]string{"a"}, 2), "a"}, {List([]string{"a", "b", "c"}, 3), "a, b and c"}, {List([]string{"a", "b", "c", "d"}, 2), "a, b and 2 more"},
		{Duration(90 * time.Second), "90 s"}, {Duration(13 * time.Minute), "13 min"}, {Duration(72 * time.Hour), "3 days"},
		{Shorten("a  b\ncdef", 5), "a b …"}, {Sentence("élan"), "Élan"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %q, want %q", pair[0], pair[1])
		}
	}
}
