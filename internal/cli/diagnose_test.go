package cli_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/cli"
	"github.com/podberth/podberth/internal/finding"
)

const incidents = "../../test/cases/"

func runDiagnose(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	t.Setenv("KUBECONFIG", os.DevNull)
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	code = cli.Run(t.Context(), append([]string{"podberth", "diagnose"}, args...), streams)
	return code, out.String(), errOut.String()
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

const agentManifest = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system}
spec:
  template:
    spec:
      containers: [{name: aws-node, image: "amazon-k8s-cni:TAG"}]
`

func TestDiagnoseExitCodes(t *testing.T) {
	pinned, unpinned := strings.Replace(agentManifest, "TAG", "v1.20.0", 1), strings.Replace(agentManifest, "TAG", "latest", 1)
	for _, test := range []struct {
		name, stdin string
		args        []string
		code        int
		says        string
	}{
		{"the demo", "", []string{"--demo"}, 0, "subnet-fragmented"},
		{"healthy", "", []string{"-f", incidents + "lookalike-publish-not-ready"}, 0, "No cause found."},
		{"a cause", "", []string{"-f", incidents + "aws-subnet-full"}, 1, "subnet-exhausted"},
		{"a gap", "", []string{"-f", incidents + "aws-subnet-full/cluster.yaml"}, 3, "aws ec2 describe-subnets"},
		{"a manifest is no cluster", pinned, []string{"-f", "-"}, 3, "do not show a running cluster"},
		{"a sound manifest in CI", pinned, []string{"-f", "-", "--fail-on=risk"}, 0, "No cause found."},
		{"a risky manifest in CI", unpinned, []string{"-f", "-", "--fail-on=risk"}, 1, "cni-drift"},
		{"no cluster", "", nil, 2, "set KUBECONFIG"},
		{"an unknown format", "", []string{"--demo", "-o", "xml"}, 2, "use one of text, json"},
		{"an unknown object", "", []string{"--demo", "pod/nope"}, 2, "was not found"},
	} {
		t.Run(test.name, func(t *testing.T) {
			code, stdout, stderr := runDiagnose(t, test.stdin, test.args...)
			if code != test.code || !strings.Contains(stdout+stderr, test.says) {
				t.Errorf("exit %d, want %d with %q:\n%s%s", code, test.code, test.says, stdout, stderr)
			}
		})
	}
}

func TestTheReadmeShowsTheDemosRealOutput(t *testing.T) {
	t.Setenv("COLUMNS", "100")
	_, stdout, _ := runDiagnose(t, "", "--demo")
	if !strings.Contains(readText(t, "../../README.md"), stdout) {
		t.Errorf("README.md does not hold this output:\n%s", stdout)
	}
}

func TestTheRunbookHasASectionPerCode(t *testing.T) {
	var want, got []string
	for _, code := range append(finding.FindingCodes(), finding.RiskCodes()...) {
		want = append(want, string(code))
	}
	for _, heading := range regexp.MustCompile(`(?m)^## ([a-z-]+)$`).FindAllStringSubmatch(readText(t, "../../docs/runbook.md"), -1) {
		got = append(got, heading[1])
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-codes +sections):\n%s", diff)
	}
}

func TestDiagnosisAsDataHasEveryList(t *testing.T) {
	for _, format := range []string{"json", "yaml"} {
		_, stdout, _ := runDiagnose(t, "", "-f", incidents+"lookalike-publish-not-ready", "-o", format)
		var fields map[string]json.RawMessage
		if err := yaml.Unmarshal([]byte(stdout), &fields); err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{"kind": `"Diagnosis"`, "apiVersion": `"podberth.dev/v1alpha1"`, "findings": "[]", "risks": "[]", "checks": "[]"} {
			if got := string(fields[name]); got != want {
				t.Errorf("%s: %s is %s, want %s", format, name, got, want)
			}
		}
	}
}

func TestClusterTextStaysTextInADiagnosis(t *testing.T) {
	evidence := strings.NewReplacer(
		"loadFlannelSubnetEnv failed", `\u001b[2J\u202E <img src=x> [click](http://example.com) @oncall`,
		"larch", "x;$(reboot)",
	).Replace(asJSONStrings(t, incidents+"leftover-flannel-config/cluster.yaml"))
	for format, forbidden := range map[string][]string{
		"text":     {"\x1b", "\u202e", "ssh x;"},
		"json":     {"\x1b", "\u202e", "ssh x;"},
		"markdown": {"\x1b", " <img", " [click]", "http://", " @oncall", "ssh x;"},
	} {
		code, stdout, stderr := runDiagnose(t, evidence, "-f", "-", "-o", format)
		if code != 1 || !strings.Contains(stdout, "img src") || !strings.Contains(stdout, `ssh 'x;$(reboot)'`) {
			t.Fatalf("%s: exit %d, or the text is not shown:\n%s%s", format, code, stdout, stderr)
		}
		for _, text := range forbidden {
			if strings.Contains(stdout, text) {
				t.Errorf("%s holds %q", format, text)
			}
		}
	}
}

// asJSONStrings returns a YAML file as JSON, in which any string can be replaced without regard to folding.
func asJSONStrings(t *testing.T, path string) string {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(readText(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	return string(converted)
}

func TestDiagnoseRefusesFlagsThatDoNotGoTogether(t *testing.T) {
	for line, want := range map[string]string{
		"--demo -w":               "-w follows the live cluster",
		"-w -o html":              "-o html writes one page",
		"--demo -l app=x pod/y":   "either pod/y or -l",
		"--demo -l=":              "is not a label selector",
		"--demo -l app=(":         "is not a label selector",
		"--all-contexts -l app=x": "--selector works with only one cluster",
		"--all-contexts -w":       "--watch works with only one cluster",
	} {
		if code, _, stderr := runDiagnose(t, "", strings.Fields(line)...); code != 2 ||
			!strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d with %q, want %q", line, code, stderr, want)
		}
	}
}

func TestAPlanningCommandReadsTheSameEvidence(t *testing.T) {
	for _, source := range []string{"--demo", "-f " + incidents + "aws-prefix-fragmented"} {
		_, stdout, _ := runDiagnose(t, "", strings.Fields(source)...)
		command := regexp.MustCompile(`podberth defrag .*`).FindString(stdout)
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		if !strings.HasSuffix(command, source) || cli.Run(t.Context(), strings.Fields(command), streams) == 2 {
			t.Errorf("%q printed %q, which says %s%s", source, command, out, errOut)
		}
	}
}

func TestAPageNamesTheFilesOnceInACommand(t *testing.T) {
	source := "-f " + incidents + "aws-prefix-fragmented"
	_, page, _ := runDiagnose(t, "", strings.Fields(source+" -o html")...)
	if !strings.Contains(page, source) || strings.Contains(page, source+" "+source) {
		t.Errorf("got %q", regexp.MustCompile(`podberth defrag [^<]*`).FindAllString(page, -1))
	}
}
