package lab

import (
	"os"
	"strings"
	"testing"
)

// Soak skips a long or large test, except under make soak. That finds such tests by the word Soak in their names.
func Soak(t testing.TB) {
	t.Helper()
	if name, _, _ := strings.Cut(t.Name(), "/"); !strings.Contains(name, "Soak") {
		t.Fatal("make soak would never run this test: put Soak in its name")
	}
	if os.Getenv("PODBERTH_SOAK") == "" {
		t.Skip("only make soak runs it")
	}
}
