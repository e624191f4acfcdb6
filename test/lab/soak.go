package lab

import (
	"os"
	"strings"
	"testing"
)

// SoakSize returns large under make soak, and otherwise small. That target finds tests by the word Soak in their names.
func SoakSize(t testing.TB, small, large int) int {
	t.Helper()
	if name, _, _ := strings.Cut(t.Name(), "/"); !strings.Contains(name, "Soak") {
		t.Fatal("make soak would never run this test: put Soak in its name")
	}
	if os.Getenv("PODBERTH_SOAK") == "" {
		return small
	}
	return large
}
