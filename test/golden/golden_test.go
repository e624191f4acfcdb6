// Package golden_test compares the whole output of the reading commands, printed commands included, with committed files.
package golden_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/podberth/podberth/test/nocloud"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podberth/podberth/internal/cli"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// everyCase are the commands that run on each case.
var everyCase = []string{
	"diagnose --details",
	"capacity --nodes",
	"capacity --add-pods 20 --add-nodes 2",
	"capacity --propose-subnet",
	"map",
	"defrag",
}

// questions are further commands that only some cases can answer.
var questions = map[string][]string{
	"demo":                     {"capacity --add-subnet 10.143.8.0/22 --zone eu-west-1a", "defrag --blocks 2"},
	"aws-slash25-scattered":    {"map --block 10.143.0.40", "defrag --blocks 6"},
	"calico-pool-leaked":       {"capacity --add-subnet 10.233.65.0/24", "capacity --propose-subnet --zone dc1-b"},
	"gke-failed-pod-ip-reused": {"capacity --add-nodes 1 --pod-range 10.0.0.0/8"},
	"aws-subnet-full": {
		"capacity --set ENABLE_PREFIX_DELEGATION=true",
		"capacity --set WARM_IP_TARGET=2",
		"capacity --add-nodes 3 --instance-type m5.24xlarge --zone eu-west-1b",
	},
	"tke-three-zones": {
		"capacity --set ip-min-warm-target=10 --zone ap-guangzhou-3",
		"capacity --propose-subnet --zone ap-guangzhou-4",
	},
}

func TestOutputMatchesTheGoldenFiles(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("COLUMNS", "120")
	answers, err := filepath.Glob("../cases/*/expected.json")
	if err != nil || len(answers) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	t.Run("demo", func(t *testing.T) { checkCase(t, "demo", "--demo") })
	for _, answer := range answers {
		folder := filepath.Dir(answer)
		t.Run(filepath.Base(folder), func(t *testing.T) { checkCase(t, filepath.Base(folder), "-f "+folder) })
	}
}

func checkCase(t *testing.T, name, source string) {
	for _, format := range []string{"text", "json"} {
		var transcript strings.Builder
		for _, commands := range [][]string{everyCase, questions[name]} {
			for _, command := range commands {
				transcript.WriteString(run(t, fmt.Sprintf("podberth %s %s -o %s", command, source, format)))
			}
		}
		compare(t, filepath.Join("testdata", name+"."+format+".golden"), transcript.String())
	}
}

func run(t *testing.T, line string) string {
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	code := cli.Run(t.Context(), strings.Fields(line), streams)
	return fmt.Sprintf("$ %s\n%s%s[exit %d]\n\n", line, stdout, stderr, code)
}

func compare(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v; write it with: go test ./test/golden -update", err)
	}
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("%s differs (-want +got); if that is meant, run: go test ./test/golden -update\n%s", path, diff)
	}
}
