package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The budgets of the release binary. docs/performance.md states them.
const (
	mostBytes    = 60_000_000
	mostModules  = 120
	mostPackages = 1250
)

func checkSize(t *testing.T, binary string) {
	t.Helper()
	info, err := os.Stat(binary)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() > mostBytes {
		t.Errorf("the binary has %d bytes, and its budget is %d. If it has doubled, something calls methods by "+
			"reflection: look for ReflectMethod in the output of go build -ldflags=-dumpdep", info.Size(), mostBytes)
	}
}

func TestDependenciesStayWithinTheirBudget(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{else}}std{{end}}",
		"github.com/podberth/podberth/cmd/podberth")
	list.Env = append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0")
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	moduleOfEachPackage := strings.Fields(string(output))
	modules := sets.New(moduleOfEachPackage...)
	if !modules.Has("k8s.io/client-go") || len(modules) > mostModules || len(moduleOfEachPackage) > mostPackages {
		t.Errorf("the binary links %d packages of %d modules, and its budget is %d of %d: %v",
			len(moduleOfEachPackage), len(modules), mostPackages, mostModules, sets.List(modules))
	}
}
