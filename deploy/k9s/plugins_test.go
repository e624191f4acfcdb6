// Package k9s_test runs the plugins' command lines as k9s does.
package k9s_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/cli"
	_ "github.com/podberth/podberth/test/nocloud"
)

// plugin has those fields of k9s's schema that the file uses.
type plugin struct {
	ShortCut, Description, Command string
	Scopes, Args                   []string
	Confirm, Dangerous             bool
}

// variable is what k9s replaces in each argument, quoted or not.
var variable = regexp.MustCompile(`\$!?[\w-]+|\$\{[^}]*}`)

// recorder stands in for podberth. It fails, as diagnose does when it finds a cause.
const recorder = `#!/bin/sh
printf '%s\0' "$KUBECONFIG" "$@" >"$0.args"
exit 1
`

func TestPluginsPassAwkwardValuesUnchanged(t *testing.T) {
	const awkward = `-a b'; "$(exit)" *` + "`exit`"
	values := map[string]string{
		"$KUBECONFIG": "/a b/config:/c" + awkward, "$CONTEXT": "arn:aws:eks:cluster/" + awkward,
		"$NAMESPACE": awkward + "namespace", "$NAME": awkward + "name",
	}
	kinds := map[string]string{"pods": "pod/", "services": "svc/", "nodes": "node/"}
	for name, p := range readPlugins(t) {
		t.Run(name, func(t *testing.T) {
			kubeconfig, args := p.run(t, values)
			cmd, rest, err := cli.NewRootCommand(genericiooptions.NewTestIOStreamsDiscard()).Find(args)
			must(t, err)
			must(t, cmd.ParseFlags(rest))
			namespace := values["$NAMESPACE"]
			if p.Scopes[0] == "nodes" {
				namespace = ""
			}
			flag := func(name string) string { return cmd.Flag(name).Value.String() }
			got := append([]string{kubeconfig, flag("context"), flag("namespace")}, cmd.Flags().Args()...)
			want := []string{values["$KUBECONFIG"], values["$CONTEXT"], namespace, kinds[p.Scopes[0]] + values["$NAME"]}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if writes := cmd.GroupID != "read"; p.Confirm != writes || p.Dangerous != writes {
				t.Errorf("%s must have confirm and dangerous set to %t", cmd.Name(), writes)
			}
		})
	}
}

// podberth checks its arguments before it looks for the context, so an error about that shows that it took them.
func TestPodberthAcceptsThePluginsArguments(t *testing.T) {
	values := map[string]string{
		"$KUBECONFIG": os.DevNull, "$CONTEXT": "no-such-context", "$NAMESPACE": "shop", "$NAME": "web-0",
	}
	for name, p := range readPlugins(t) {
		kubeconfig, args := p.run(t, values)
		t.Setenv("KUBECONFIG", kubeconfig)
		streams, _, _, errOut := genericiooptions.NewTestIOStreams()
		code := cli.Run(t.Context(), append([]string{"podberth"}, args...), streams)
		if code != 2 || !strings.Contains(errOut.String(), values["$CONTEXT"]) {
			t.Errorf("%s: exit code %d: %s", name, code, errOut)
		}
	}
}

func readPlugins(t *testing.T) map[string]plugin {
	content, err := os.ReadFile("plugins.yaml")
	must(t, err)
	var file struct{ Plugins map[string]plugin }
	must(t, yaml.UnmarshalStrict(content, &file))
	var keys []string
	for _, p := range file.Plugins {
		keys = append(keys, strings.Join(p.Scopes, ",")+" "+p.ShortCut)
	}
	slices.Sort(keys)
	want := []string{"nodes Shift-G", "nodes Shift-Y", "pods Shift-Y", "services Shift-Y"}
	if !slices.Equal(keys, want) {
		t.Fatalf("the shortcuts are %q, want %q", keys, want)
	}
	return file.Plugins
}

// run returns what podberth would get, and checks that the plugin then waits for one line from the user.
func (p plugin) run(t *testing.T, values map[string]string) (kubeconfig string, args []string) {
	for _, arg := range p.Args {
		args = append(args, variable.ReplaceAllStringFunc(arg, func(name string) string {
			if values[name] == "" {
				t.Errorf("k9s would take %s for a variable of its own", name)
			}
			return values[name]
		}))
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "podberth"), []byte(recorder), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "typed"), []byte("\nfor k9s"), 0o600))
	typed, err := os.Open(filepath.Join(dir, "typed"))
	must(t, err)
	defer typed.Close()

	cmd := exec.CommandContext(t.Context(), p.Command, args...)
	cmd.Env, cmd.Stdin = []string{"PATH=" + dir + ":" + os.Getenv("PATH")}, typed
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("k9s would show an error: %v: %s", err, output)
	}
	if left, err := io.ReadAll(typed); string(left) != "for k9s" {
		t.Errorf("want one line read, but %q is left: %v", left, err)
	}
	recorded, err := os.ReadFile(filepath.Join(dir, "podberth.args"))
	must(t, err)
	words := strings.Split(string(recorded), "\x00")
	return words[0], words[1 : len(words)-1]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
