package incidents_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
)

var commandField = regexp.MustCompile(`"command": ("(?:[^"\\]|\\.)+")`)

// printedCommands returns the distinct commands that podberth prints for an incident.
func printedCommands(t *testing.T, in incident, flags ...string) (commands []string) {
	t.Helper()
	for _, question := range [][]string{in.Run, {"diagnose"}, {"capacity", "--propose-subnet"}, {"defrag"}} {
		answer, _ := podberth(t, in.folder, slices.Concat(question, flags)...)
		for _, match := range commandField.FindAllStringSubmatch(answer, -1) {
			var command string
			must(t, json.Unmarshal([]byte(match[1]), &command))
			commands = append(commands, command)
		}
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}

// callsIn returns the words of each call of kubectl or podberth in a command line.
func callsIn(t *testing.T, command string) (calls [][]string) {
	t.Helper()
	parsed, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	must(t, err)
	syntax.Walk(parsed, func(node syntax.Node) bool {
		call, isCall := node.(*syntax.CallExpr)
		if isCall && len(call.Args) > 0 && slices.Contains([]string{"kubectl", "podberth"}, call.Args[0].Lit()) {
			words, err := expand.Fields(nil, call.Args...)
			must(t, err)
			calls = append(calls, words)
		}
		return true
	})
	return calls
}

// P4.
func TestEachPrintedCommandParsesAndKeepsTheContext(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	const context = "prod $(east)"
	var script []string
	for _, in := range incidents(t) {
		for _, command := range printedCommands(t, in, "--context", context) {
			script = append(script, command)
			for _, words := range callsIn(t, command) {
				if !slices.Contains(words, "--context="+context) || slices.Contains(words, "") {
					t.Errorf("%s: no context, or a blank word, in %s", in.name, command)
				}
			}
		}
	}
	if len(script) == 0 {
		t.Fatal("no command was printed")
	}
	lab.Command{Path: "/bin/sh", Args: []string{"-n"}, Stdin: strings.Join(script, "\n")}.Expect(t, 0)
}

// absentFromTheLab are the errors of a correct command whose object, CRD or kubelet the lab lacks.
var absentFromTheLab = regexp.MustCompile(`\(NotFound\)|not found|does not exist|no (node|pod|Service) |` +
	`condition not met|already exists|"NODE" in|` +
	`resource type "(cilium|ippools|network|replicas|subnets|vpcip|nodeeni|eniconfigs|nodenetwork|` +
	`nodepools|securitygroup)`)

func TestPrintedCommandsRunAgainstTheLab(t *testing.T) {
	l := lab.Start(t, lab.Options{APIOnly: true})
	// The lab's nodes are invented, so the API server must never be asked to dial one.
	proxy := l.Proxy(t, l.Identity)
	proxy.Inject(lab.Touching("log"), lab.Always, lab.Reply("a line\n"))
	proxy.Inject(lab.Touching("proxy"), lab.Always, lab.Reply("a line\n"))
	seen, succeeded := map[string]bool{}, 0
	for _, in := range incidents(t) {
		for _, object := range objectsOf(t, in) {
			l.Restore(t, slices.Values([]runtime.Object{object})) // etcd refuses one key twice in a batch.
		}
		for _, command := range printedCommands(t, in) {
			for _, words := range callsIn(t, command) {
				shape := nameOrNumber.ReplaceAllString(strings.Join(words, " "), "X")
				if seen[shape] {
					continue
				}
				call := dryRun(l, words, in.folder)
				call.Kubeconfig = proxy.Kubeconfig
				result := call.Run(t)
				// Only 2 means that podberth could not run.
				if seen[shape] = result.ExitCode == 0 || words[0] == "podberth" && result.ExitCode != 2; seen[shape] {
					succeeded++
				} else if seen[shape] = !absentFromTheLab.MatchString(result.Stderr); seen[shape] {
					t.Errorf("%s: %s\n%s", in.name, command, result)
				}
			}
		}
	}
	if succeeded < len(seen)/2 {
		t.Errorf("only %d of %d commands found their objects", succeeded, len(seen))
	}
}

var nameOrNumber = regexp.MustCompile(`[a-z0-9.-]*\d[a-z0-9.-]*`)

// dryRun returns a call in the form that changes nothing, where it has one.
func dryRun(l *lab.Lab, words []string, folder string) lab.Command {
	has := func(verbs ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(verbs, word) })
	}
	switch args := words[1:]; {
	case words[0] == "kubectl" && has("delete") && has("--raw"):
		// kubectl ignores --dry-run beside --raw, so only the path is tried.
		return l.Kubectl("get", "--raw", words[slices.Index(words, "--raw")+1])
	case words[0] == "kubectl" && has("create", "delete", "patch", "set", "label", "annotate", "taint", "scale"):
		return l.Kubectl(append(args, "--dry-run=server")...)
	case words[0] == "kubectl" && has("wait"):
		return l.Kubectl(append(args, "--timeout=0")...)
	case words[0] == "kubectl":
		return l.Kubectl(args...).WithEnv("KUBE_EDITOR=true")
	case has("evict"):
		return l.Podberth(append(args, "--help")...) // It has no dry run, and would wait for a kubelet.
	case has("drain"):
		return l.Podberth(append(args, "--dry-run=server")...)
	case has("fix"):
		return l.Podberth(append(args, "--dry-run", "--cloud=none")...)
	case has("release"):
		return l.Podberth(append(args, "--dry-run")...)
	default:
		return l.Podberth(append(args, "-f", folder)...)
	}
}

// objectsOf returns the built-in objects of an incident's main list, or none if it has no such list.
func objectsOf(t *testing.T, in incident) (objects []runtime.Object) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(in.folder, "cluster.*"))
	must(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		if strings.HasSuffix(path, ".gz") {
			unpacked, err := gzip.NewReader(bytes.NewReader(content))
			must(t, err)
			content, err = io.ReadAll(unpacked)
			must(t, err)
		}
		var list corev1.List
		decoder := scheme.Codecs.UniversalDeserializer()
		_, _, _ = decoder.Decode(content, nil, &list) // Some incidents are about a broken file.
		for _, item := range list.Items {
			decoded, _, _ := decoder.Decode(item.Raw, nil, nil) // It gives nil for a custom resource.
			object, isBuiltIn := decoded.(client.Object)
			if isBuiltIn {
				objects = append(objects, object)
			}
			if isBuiltIn && object.GetNamespace() != "" {
				objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object.GetNamespace()}})
			}
		}
	}
	return objects
}
