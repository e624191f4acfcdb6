package cli

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestCompletionFromSavedEvidence(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	const saved = " -f ../../test/cases/aws-slash25-scattered "
	for line, want := range map[string]string{
		"diagnose" + saved + "node/ip-10-143-0-98":      "node/ip-10-143-0-98.eu-west-1.compute.internal",
		"diagnose" + saved + "pod/catalog-6c88c85b7c-9": "pod/catalog-6c88c85b7c-9sj6f",
		"diagnose" + saved + "-n other pod/":            "",
		"diagnose" + saved + "-n sh":                    "shop",
		"map" + saved + "subnet-0436":                   "subnet-0436f2e3b0244756e",
		"diagnose -f - pod/":                            "",
		"drain w":                                       "",
	} {
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		code := Run(t.Context(), strings.Fields("podberth __complete "+line), streams)
		if offered, _, _ := strings.Cut(out.String(), ":"); code != 0 || strings.TrimSpace(offered) != want {
			t.Errorf("%s: exit %d with %q, want %q", line, code, offered, want)
		}
	}
}

func TestCompletionGivesUpOnASourceThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		login := make(chan struct{})
		defer close(login)
		cmd := &cobra.Command{}
		cmd.SetContext(t.Context())
		names, _ := offer(func(context.Context, *cobra.Command) []string {
			<-login
			return []string{"late"}
		})(cmd, nil, "")
		if len(names) > 0 {
			t.Errorf("got %q", names)
		}
	})
}

func TestOnlyAKnownShellGetsAScript(t *testing.T) {
	for shell, want := range map[string]int{"bash": 0, "zsh": 0, "fish": 0, "powershell": 0, "pwsh": 2} {
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		if code := Run(t.Context(), []string{"podberth", "completion", shell}, streams); code != want || (out.Len() > 0) != (want == 0) {
			t.Errorf("%s: exit %d with %d bytes, want exit %d", shell, code, out.Len(), want)
		}
	}
}

func TestEveryCommandHasExamples(t *testing.T) {
	for _, cmd := range NewRootCommand(genericiooptions.NewTestIOStreamsDiscard()).Commands() {
		if !strings.Contains(cmd.Example, "podberth "+cmd.Name()) {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
}
