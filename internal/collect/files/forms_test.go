package files

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"sigs.k8s.io/yaml/kyaml"

	"github.com/podberth/podberth/internal/snapshot"
)

const deprecation = "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice\n"

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(text string) string { return must(unicode.UTF16(order, mark).NewEncoder().String(crlf(text))) }
}

func around(before, after string) func(string) string {
	return func(text string) string { return before + text + after }
}

func replacing(pattern, with string) func(string) string {
	return func(text string) string { return regexp.MustCompile(pattern).ReplaceAllString(text, with) }
}

// habits are what happens to any text on its way to us.
var habits = map[string]func(string) string{
	"CRLF":                crlf,
	"CR":                  replacing("\n", "\r"),
	"CR CR LF":            replacing("\n", "\r\r\n"),
	"BOM":                 around("\uFEFF", ""),
	"PowerShell":          utf16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":            utf16(unicode.BigEndian, unicode.UseBOM),
	"no final newline":    func(text string) string { return strings.TrimRight(text, "\n") },
	"end-of-file mark":    around("", "\x1a"),
	"trailing space":      replacing("\n", "  \n"),
	"indented":            replacing("(?m)^", "    "),
	"no-break spaces":     replacing("  ", "\u00a0 "),
	"no-break at a key":   replacing("apiVersion: ", "apiVersion:\u00a0"),
	"colours":             replacing(`(?m)^( *)(\S+)`, "$1\x1b[1;34m$2\x1b[0m"),
	"prompt":              around("me@host:~$ kubectl get all -A --chunk-size 500 -o yaml 2>&1 | tee saved\n", "me@host:~$ "),
	"root prompt":         around("[root@host ~]# kubectl get all -A -o yaml\n", "[root@host ~]# \n"),
	"PowerShell prompt":   around("PS C:\\Users\\me> kubectl.exe get all -A\n", "PS C:\\Users\\me>\n"),
	"deprecation warning": around(deprecation+"W0301 04:30:00.123456   12345 warnings.go:70] policy/v1beta1 is deprecated: see the guide\n", deprecation),
	"fence":               around("```yaml\n", "```\n"),
	"ticket":              around("# Incident\n\nHere is the output:\n\n```\n$ kubectl get all -A\n", "```\n\nCould ipamd have failed?\n- thanks\n"),
	"comments":            around("# To check:\n# kubectl logs -n kube-system aws-node-x7k2p\n", "# end\n"),
	"blank documents":     around("---\n\n---\n# nothing\n---\n", "---\n...\n"),
	"quoted":              replacing("(?m)^", "> "),
	"quoted twice": func(text string) string {
		return "Ann wrote:\n" + replacing("(?m) +$", "")(replacing("(?m)^", "> > ")(text)) + "\nThanks\n"
	},
	"shifted by a tab":  replacing("(?m)^", "\t"),
	"CI log":            replacing("(?m)^", "2026-03-01T04:30:00.1234567Z "),
	"line numbers":      replacing("(?m)^", "    17\t"),
	"fence on the line": around("```", "```\n"),
	"twice":             func(text string) string { return text + text },
	"BOM twice":         func(text string) string { return "\uFEFF" + text + "\uFEFF" + text },
	"gzip":              gzipped,
	"tar.gz":            func(text string) string { return gzipped(folder{"a/b": text, "a/._b": "\x00\x05"}.tar()) },
	"zip":               func(text string) string { return folder{"a/": "", "a/b": text}.zip() },
	"nested archives": func(text string) string {
		return gzipped(folder{"z": folder{"g": gzipped(text)}.zip()}.tar())
	},
}

const subnetsJSON = `{
    "Subnets": [
        {"SubnetId": "subnet-1", "VpcId": "vpc-1", "AvailabilityZone": "eu-west-1a", "CidrBlock": "10.0.0.0/24", "AvailableIpAddressCount": 7}
    ]
}
`

func subnetsYAML() string {
	var reply object
	check(json.Unmarshal([]byte(subnetsJSON), &reply))
	return toYAML(reply)
}

func testdata(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }

func TestEveryHabitReadsLikeTheCleanFile(t *testing.T) {
	for format, clean := range map[string]string{
		"JSON": sampleJSON, "YAML": sampleYAML, "documents": eachItem(toYAML, "---\n"), "cloud JSON": subnetsJSON, "cloud YAML": subnetsYAML(),
		"describe pod": testdata("describe-pod.txt"), "describe node": testdata("describe-node.txt"), "events": testdata("events-wide.txt"),
	} {
		want := readText(t, clean)
		for name, habit := range habits {
			t.Run(format+"/"+name, func(t *testing.T) {
				got := readPaths(t, filepath.Join(folder{"x": habit(clean)}.save(t), "x"))
				if name == "ticket" && len(got.Logs) == 1 && len(got.Logs[0].Lines) == 1 {
					got.Logs = nil // Its question names ipamd, so it is kept for the rules to judge.
				}
				expectSame(t, want.Snapshot, got.Snapshot)
			})
		}
	}
}

func TestEveryListFormGivesTheSameSnapshot(t *testing.T) {
	want := readText(t, sampleJSON)
	if len(want.Pods) != 24 || len(want.Nodes) != 4 || len(want.EndpointSets) != 2 || want.notes != "" {
		t.Fatalf("got %d pods, %d nodes, %d slices and notes %q", len(want.Pods), len(want.Nodes), len(want.EndpointSets), want.notes)
	}
	var compact, flow bytes.Buffer
	check(json.Compact(&compact, []byte(sampleJSON)))
	check(new(kyaml.Encoder).FromYAML(strings.NewReader(sampleYAML), &flow))
	items := toYAML(sampleItems())
	for name, text := range map[string]string{
		"YAML":            sampleYAML,
		"one line":        compact.String(),
		"closing fence":   "```\n" + strings.TrimSpace(sampleYAML) + "```\n",
		"tabs":            strings.ReplaceAll(sampleJSON, "    ", "\t"),
		"KYAML":           flow.String(),
		"kind first":      "kind: List\napiVersion: v1\nitems:\n" + items,
		"indented items":  "apiVersion: v1\nkind: List\nitems: # all\n\n" + replacing("(?m)^", "  ")(items),
		"flow items":      "apiVersion: v1\nkind: List\nitems: " + string(must(json.Marshal(sampleItems()))),
		"list in a list":  toJSON(listOf("List", listOf("List", sampleItems()...))),
		"YAML list twice": toYAML(listOf("List", listOf("List", sampleItems()...))),
	} {
		t.Run(name, func(t *testing.T) { expectSame(t, want.Snapshot, readText(t, text).Snapshot) })
	}
}

func TestSingleObjectsGiveTheFactsAndProveNoAbsence(t *testing.T) {
	want := readText(t, sampleJSON)
	for name, text := range map[string]string{
		"documents":         eachItem(toYAML, "---\n"),
		"appended":          eachItem(toYAML, ""),
		"concatenated JSON": eachItem(func(item any) string { return strings.TrimSpace(toJSON(item)) }, ""),
		"JSON lines":        eachItem(func(item any) string { return string(must(json.Marshal(item))) }, "\n"),
		"JSON with markers": eachItem(toJSON, "---\n"),
		"array":             toJSON(sampleItems()),
		"sequence":          toYAML(sampleItems()),
		"names":             "$ kubectl get pod a b -o yaml\n" + sampleYAML,
		"selector":          "$ kubectl get all -A -l team=a -o yaml\n" + sampleYAML,
	} {
		t.Run(name, func(t *testing.T) {
			got := readText(t, text)
			expectSame(t, want.Snapshot, got.Snapshot, ignoreCoverage)
			if len(got.Coverage) > 0 {
				t.Errorf("got coverage %v", got.Coverage)
			}
		})
	}
}

func TestKubernetesAndCloudOutputInOneStream(t *testing.T) {
	want := readPaths(t, folder{"a": sampleJSON, "b": subnetsJSON}.save(t))
	if len(want.Cloud.Subnets) != 1 {
		t.Fatalf("got subnets %v", want.Cloud.Subnets)
	}
	for _, text := range []string{sampleYAML + subnetsYAML(), subnetsYAML() + sampleYAML, sampleYAML + subnetsJSON, subnetsJSON + sampleYAML} {
		expectSame(t, want.Snapshot, readText(t, text).Snapshot)
	}
	pages := readText(t, "- "+replacing("\n(.)", "\n  $1")(subnetsYAML()))
	expectSame(t, want.Cloud, pages.Cloud)
}

func TestAFirstPageOfACloudReplyIsAGap(t *testing.T) {
	got := readText(t, "NextToken: abc\n"+subnetsYAML())
	if len(got.Cloud.Subnets) != 1 || len(got.Gaps) != 1 || got.Coverage.Touches(snapshot.KindSubnet) {
		t.Errorf("got subnets %v, gaps %v and coverage %v", got.Cloud.Subnets, got.Gaps, got.Coverage)
	}
}

func TestTheNewerCopyWins(t *testing.T) {
	older, newer := pod("a", "web"), pod("a", "web")
	older["metadata"].(object)["resourceVersion"], newer["metadata"].(object)["resourceVersion"] = "99", "100"
	for _, text := range []string{toJSON(older) + toJSON(newer), toYAML(newer) + toYAML(older)} {
		if got := readText(t, text).Pods; len(got) != 1 || got[0].ResourceVersion != "100" {
			t.Errorf("got %v", got)
		}
	}
}

func TestBothEventAPIs(t *testing.T) {
	core := readText(t, `{"kind": "EventList", "apiVersion": "v1", "items": [{"metadata": {"namespace": "a", "name": "e"}, "type": "Warning",
		"involvedObject": {"kind": "Pod", "name": "web"}, "message": "no address", "count": 3}]}`)
	newer := readText(t, `{"items": [{"metadata": {"namespace": "a", "name": "e"}, "type": "Warning", "regarding": {"kind": "Pod", "name": "web"},
		"note": "no address", "series": {"count": 3}}], "kind": "EventList", "apiVersion": "events.k8s.io/v1"}`)
	if expectSame(t, core.Snapshot, newer.Snapshot); core.Events[0].Message != "no address" {
		t.Errorf("got %+v", core.Events[0])
	}
}

func TestManifestsLoad(t *testing.T) {
	got := readText(t, `# Source: chart/templates/all.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Secret
    metadata: {name: token}
    stringData: {password: hunter2}
  - kind: DaemonSet
    apiVersion: apps/v1
    metadata:
      name: aws-node
      labels: &labels {k8s-app: aws-node}
    spec:
      template:
        spec:
          hostNetwork: yes
          containers:
            - name: aws-node
              env: [{name: WARM_IP_TARGET, value: "2"}]
  - kind: Service
    apiVersion: v1
    metadata: {name: metrics}
    spec:
      selector: *labels
`)
	expectSame(t, "skipped kinds that podberth does not use: Secret", got.notes)
	agent := got.Workloads[0]
	if !agent.HostNetwork || agent.Component.Settings["WARM_IP_TARGET"] != "2" || got.Services[0].Selector["k8s-app"] != "aws-node" || len(got.Coverage) > 0 {
		t.Errorf("got %+v, %+v and coverage %v", agent, got.Services[0], got.Coverage)
	}
}

func TestUnrelatedFilesAreSkippedWithANote(t *testing.T) {
	unrelated := folder{
		"Chart.yaml": "apiVersion: v2\nname: chart\n", "values.yaml": "image:\n  kind: Pod\n  tag: {{ broken\n", "empty": "",
		"tsconfig.json": "{\n  \"strict\": true, // why\n  \"lib\": [{\"a\": 1}]\n}\n", "shop.json": `{"items": [{"name": "pen"}, 1]}`,
		"photo.png": "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "notes.md": "We suspect ipamd: it failed before.\n",
		"app.log": "2026-03-01T04:00:00Z ERROR cannot reach the database\n", "denied.yaml": "Error from server (Forbidden): nodes is forbidden\n",
	}
	mixed := folder{"evidence.txt": sampleYAML}
	for name, content := range unrelated {
		mixed[name] = content
	}
	got := readPaths(t, mixed.save(t))
	expectSame(t, readText(t, sampleYAML).Snapshot, got.Snapshot)
	notes := strings.Split(got.notes, "\n")
	if len(notes) != 3 || !strings.Contains(notes[0], "denied.yaml: it contains an error") ||
		!strings.Contains(notes[1], "tsconfig.json: line 2") {
		t.Fatalf("want a line for each broken file, and one for the rest:\n%s", got.notes)
	}
	expectSame(t, "skipped 7 files. Nothing that podberth can use: Chart.yaml, app.log, notes.md and 2 more. "+
		"Empty: empty. Not UTF-8 text: photo.png.", notes[2])
}

func TestEveryBrokenFileIsNamedWithItsCause(t *testing.T) {
	mixed := folder{"evidence.txt": sampleYAML, "pods.json": "", "dump.tar.zst": "(\xb5/\xfd\x00\x00\x00"}
	wants := []string{"pods.json: it is empty"}
	for _, letter := range "abcdefghijklmno" {
		name := string(letter) + ".yaml"
		mixed[name] = "Error from server (Forbidden): nodes is forbidden\n"
		wants = append(wants, name+": it contains an error instead of the command's output: Error from server")
	}
	got := readPaths(t, mixed.save(t))
	for _, want := range wants {
		if !strings.Contains(got.notes, want) {
			t.Errorf("no %q in:\n%s", want, got.notes)
		}
	}
	if len(got.Gaps) != 1 || !got.Gaps[0].MayHideCause ||
		!strings.Contains(got.Gaps[0].Summary, "dump.tar.zst: it is not UTF-8 text") {
		t.Errorf("a packed file that was not read may hide a cause, but the gaps are %+v", got.Gaps)
	}
}

func TestNotesThatQuoteAnErrorAreAGapAndNoEvidence(t *testing.T) {
	got := readPaths(t, folder{"cluster": sampleYAML, "notes.md": "We suspect InsufficientCidrBlocks.\n"}.save(t))
	if len(got.Logs) > 0 || len(got.Gaps) != 1 || !strings.Contains(got.Gaps[0].Remedy, "-f of its own") {
		t.Errorf("got logs %v and gaps %v", got.Logs, got.Gaps)
	}
}

func TestLookalikesAddNothing(t *testing.T) {
	want := readText(t, sampleYAML)
	for name, text := range map[string]string{
		"Helm template":  "# Licence\n" + strings.Repeat("# text\n", 200) + "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ include \"name\" . }}\n",
		"instances":      "Reservations:\n- Instances:\n  - InstanceId: i-1\n    NetworkInterfaces:\n    - NetworkInterfaceId: eni-1\n      SubnetId: subnet-1\n",
		"CloudFormation": "Resources:\n  Web:\n    Properties:\n\n      NetworkInterfaces:\n        - DeviceIndex: \"0\"\n          SubnetId: !Ref A\n",
		"parameters":     `{"Subnets": ["subnet-1"]}`,
	} {
		t.Run(name, func(t *testing.T) {
			got := readPaths(t, folder{"evidence": sampleYAML, "other": text}.save(t))
			if expectSame(t, want.Snapshot, got.Snapshot); !strings.Contains(got.notes, "other: ") {
				t.Errorf("got notes %q", got.notes)
			}
		})
	}
}

func TestAManifestMayHoldATemplate(t *testing.T) {
	const holder = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  b: c\n  page: |\n    {{ template \"title\" . }}\n---\n"
	if got := readText(t, holder+toYAML(pod("a", "web"))); len(got.Pods) != 1 {
		t.Errorf("got pods %v and notes %q", got.Pods, got.notes)
	}
}

func TestTextBesideADocumentIsNoted(t *testing.T) {
	got := readText(t, "$ kubectl get pod web -o yaml\n"+toYAML(pod("a", "web"))+"\nand that is\nall I have\n")
	expectSame(t, "standard input: skipped 2 lines of unrecognised text, starting at line 10", got.notes)
}

func TestReadFS(t *testing.T) {
	snap := &snapshot.Snapshot{}
	must(ReadFS(t.Context(), snap, fstest.MapFS{"deep/cluster": {Data: []byte(sampleYAML)}}))
	snap.Seal()
	expectSame(t, readText(t, sampleYAML).Snapshot, snap)
}

func TestValuesInACleanFileAreNeverAltered(t *testing.T) {
	const value = "a\u00a0b\u200b\n\u00a0c\n"
	labelled := pod("a", "web")
	labelled["metadata"].(object)["labels"] = object{"note": value}
	for name, text := range map[string]string{
		"JSON":      toJSON(listOf("List", labelled)),
		"one line":  string(must(json.Marshal(labelled))),
		"YAML":      toYAML(listOf("List", labelled)),
		"CRLF YAML": crlf(toYAML(labelled)),
		"UTF-16":    habits["PowerShell"](toYAML(labelled)),
		"commented": "# a\u00a0note\n" + toYAML(labelled),
		"after a coloured log in a dump": "==== START logs for container a of pod a/b ====\n\x1b[1mhello\n" +
			"==== END logs for container a of pod a/b ====\n" + toJSON(labelled),
	} {
		if got := readText(t, text).Pods[0].Labels["note"]; got != value {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOtherEncodingsAreToldHowToSave(t *testing.T) {
	for _, text := range []string{
		utf16(unicode.LittleEndian, unicode.IgnoreBOM)(sampleYAML),
		utf16(unicode.BigEndian, unicode.IgnoreBOM)(sampleJSON),
		must(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(sampleYAML)),
		must(utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewEncoder().String(sampleJSON)),
	} {
		_, err := tryRead(t, text, Stdin)
		expectError(t, err, "save it as UTF-8")
	}
}

func TestHabitsCombineWithCRLF(t *testing.T) {
	for _, clean := range []string{sampleJSON, sampleYAML, subnetsYAML(), testdata("describe-pod.txt")} {
		want := readText(t, clean)
		for _, name := range []string{"quoted twice", "CI log", "fence on the line", "colours", "no-break spaces"} {
			got := readText(t, crlf(habits[name](clean)))
			t.Run(name, func(t *testing.T) { expectSame(t, want.Snapshot, got.Snapshot) })
		}
	}
}

func TestBzip2IsUnpacked(t *testing.T) {
	// The standard library has no bzip2 writer.
	if got := readText(t, testdata("pod.yaml.bz2")); len(got.Pods) != 1 {
		t.Errorf("got pods %v and notes %q", got.Pods, got.notes)
	}
}

func TestATarWithLongNamesIsUnpacked(t *testing.T) {
	got := readText(t, folder{strings.Repeat("long", 200): sampleJSON}.tar())
	expectSame(t, readText(t, sampleJSON).Snapshot, got.Snapshot)
}
