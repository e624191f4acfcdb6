// Package guides_test runs the commands in docs/guides, and compares their output with the pages.
// To rewrite the pages: go test ./test/guides -update
package guides_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/test/lab"
)

var update = flag.Bool("update", false, "rewrite the output in the guides")

var (
	consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```$")
	// yamlBlock begins with a comment that names its file.
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(?:# (\\S+)\n)?(.*?)^```$")
	// prompt matches a command, which a backslash continues.
	prompt = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)\n`)
	// varying matches the random ends of names, dates, times of day and durations.
	varying = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz24-9]{5,10}\b|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|` +
		`\b[\d.]+ ?(s|min|seconds?|minutes?)\b`)
)

// guide is a page whose commands a test runs in order, and the folder in which they run.
type guide struct {
	t               *testing.T
	path, page, dir string
	shell           lab.Command
	// commands are those that have not begun, and outputs are of those that have ended.
	commands, outputs []string
}

// open saves a page's manifests, and compares the page when the test ends. The lab is nil for a guide that needs none.
func open(t *testing.T, name string, l *lab.Lab, env ...string) *guide {
	g := &guide{t: t, path: filepath.Join("../../docs/guides", name+".md"), dir: t.TempDir()}
	page, err := os.ReadFile(g.path)
	must(t, err)
	g.page = string(page)
	g.shell = lab.Command{Path: "sh", Env: env}.WithEnv("PATH=" + g.dir + ":" + os.Getenv("PATH"))
	g.link("podberth", lab.Binary(t))
	if l != nil {
		g.link("kubectl", l.KubectlPath())
		g.shell.Kubeconfig = l.Kubeconfig
	}
	for _, block := range yamlBlock.FindAllStringSubmatch(g.page, -1) {
		if block[1] == "" {
			t.Fatalf("no command can apply a manifest that does not begin with # NAME.yaml:\n%s", block[2])
		}
		g.write(block[1], block[2])
	}
	for _, block := range consoleBlock.FindAllString(g.page, -1) {
		for _, command := range prompt.FindAllStringSubmatch(block, -1) {
			g.commands = append(g.commands, command[1])
		}
	}
	t.Cleanup(g.compare)
	return g
}

func (g *guide) link(name, target string) { must(g.t, os.Symlink(target, filepath.Join(g.dir, name))) }

func (g *guide) write(name, content string) {
	must(g.t, os.WriteFile(filepath.Join(g.dir, name), []byte(content), 0o700))
}

// run runs the next command, and records all that it prints.
func (g *guide) run(exitCode int) {
	g.t.Helper()
	g.record(g.wait(g.start("2>&1"), exitCode))
}

// runAbridged is run, but keeps only the first paragraphs of a report and its last ones.
func (g *guide) runAbridged(exitCode, first, last int) {
	g.t.Helper()
	paragraphs := strings.Split(strings.TrimSpace(g.wait(g.start("2>&1"), exitCode)), "\n\n")
	if end := len(paragraphs) - last; first < end {
		paragraphs = slices.Replace(paragraphs, first, end, "...")
	}
	g.record(strings.Join(paragraphs, "\n\n") + "\n")
}

// start begins the next command, with the shell's redirections if any.
func (g *guide) start(redirections string) *lab.Running {
	g.t.Helper()
	if len(g.commands) == 0 {
		g.t.Fatal("the guide has fewer commands than its test")
	}
	g.shell.Args = []string{"-c", `cd "$0" && exec ` + g.commands[0] + " " + redirections, g.dir}
	g.commands = g.commands[1:]
	return g.shell.Start(g.t)
}

// wait returns the standard output of the command that began last.
func (g *guide) wait(running *lab.Running, exitCode int) string {
	g.t.Helper()
	result := running.Wait(g.t)
	if result.ExitCode != exitCode {
		g.t.Fatalf("%s: want exit code %d, got %s", g.shell.Args[1], exitCode, result)
	}
	return result.Stdout
}

func (g *guide) record(output string) { g.outputs = append(g.outputs, output) }

// compare rewrites a page whole or not at all, so that a pod has one name throughout.
func (g *guide) compare() {
	if g.t.Failed() {
		g.t.Log("the output so far:\n" + strings.Join(g.outputs, "\n"))
		return
	}
	if len(g.commands) > 0 {
		g.t.Fatalf("the test does not run %q", g.commands)
	}
	page := consoleBlock.ReplaceAllStringFunc(g.page, func(block string) string {
		fresh := "```console\n"
		for _, command := range prompt.FindAllString(block, -1) {
			fresh += command + g.outputs[0]
			g.outputs = g.outputs[1:]
		}
		return fresh + "```"
	})
	switch diff := cmp.Diff(steady(g.page), steady(page)); {
	case diff == "":
	case *update:
		must(g.t, os.WriteFile(g.path, []byte(page), 0o600))
	default:
		g.t.Errorf("%s is out of date; run go test ./test/guides -update (-page +output):\n%s", g.path, diff)
	}
}

// steady masks what varies between runs. That includes where lines wrap, which a longer duration can change.
func steady(page string) string {
	return varying.ReplaceAllString(strings.Join(strings.Fields(page), " "), "*")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
