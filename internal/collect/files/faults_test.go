package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

// faultIn reads some paths, and returns the error or else the gaps that say what was lost.
func faultIn(t *testing.T, stdin string, paths ...string) error {
	t.Helper()
	got, err := tryRead(t, stdin, paths...)
	for _, gap := range got.Gaps {
		if gap.MayHideCause {
			err = errors.Join(err, errors.New(gap.Summary+" "+strings.ToLower(gap.Remedy)))
		}
	}
	return err
}

func TestAListThatIsCutAnywhereIsAGap(t *testing.T) {
	for format, text := range map[string]string{"JSON": sampleJSON, "YAML": sampleYAML} {
		// Once YAML has its closing kind, every item has been seen.
		end := strings.LastIndex(text, "List") + len("Lis")
		cuts := []int{end, end - 3, end - 9}
		for cut := 40; cut < end; cut += len(text) / 61 {
			cuts = append(cuts, cut, strings.LastIndex(text[:cut], "\n")+1)
		}
		for _, cut := range cuts {
			// In a folder, where it could pass for an unrelated file.
			err := faultIn(t, "", folder{"saved": text[:cut], "other": subnetsJSON}.save(t))
			if expectError(t, err, fmt.Sprintf("saved: line %d", 1+strings.Count(text[:cut], "\n")), "cut off"); t.Failed() {
				t.Fatalf("%s, cut after %q", format, text[max(0, cut-80):cut])
			}
		}
	}
}

func TestAListWithoutItsBeginningIsRefused(t *testing.T) {
	for _, text := range []string{sampleJSON, sampleYAML} {
		for cut := 500; cut < len(text)-500; cut += len(text) / 23 {
			if err := faultIn(t, text[cut:], Stdin); err == nil {
				t.Fatalf("no error for a list that begins %q", text[cut:cut+80])
			}
		}
	}
}

func TestFaultsAreNamedWithTheirPlace(t *testing.T) {
	const head = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n"
	const list = "apiVersion: v1\nitems:\n- kind: Pod\n  metadata:\n    name: a\n"
	for name, test := range map[string]struct{ text, want string }{
		"JSON syntax":        {"{\"kind\": \"List\",\n \"items\": [{\"a\": 1,}]}", `line 2, column 20: malformed JSON`},
		"YAML in an item":    {list + "- kind: Pod\n  metadata: a: b\nkind: List\n", "line 7: malformed YAML"},
		"YAML after items":   {list + "kind: List\nmetadata: a: b\n", "line 7: malformed YAML"},
		"tab":                {"# note\n" + head + "\tnamespace: a\n", "line 6: the line is indented with a tab"},
		"wrapped line":       {head + "  annotations:\n    a: long\ntext that wrapped\n  namespace: a\n", "line 7: malformed YAML: the line is not part"},
		"text in a list":     {list + "--More--\n- kind: Pod\nkind: List\n", "line 6: the list that begins on line 1"},
		"repeated key":       {head + "spec: {}\nspec: {}\n", "line 6: malformed YAML: the key appears twice"},
		"wrong type":         {head + "  labels:\n    version: 1\n", "line 1: in the Pod that begins here, metadata.labels.version is a number and must be a string"},
		"bad time":           {head + "  creationTimestamp: yesterday\n", "metadata.creationTimestamp is not valid"},
		"kind in lower case": {list + "- kind: node\nkind: List\n", `line 6: the kind "node" must be written Node`},
		"quoted number":      {head + "spec:\n  priority: \"1\"\n", "spec.priority must be a whole number"},
		"no name":            {"apiVersion: v1\nkind: Node\n", "line 1: the Node has no metadata.name"},
		"no kind":            {"apiVersion: v1\nmetadata:\n  name: a\n", "line 1: the object has no kind"},
		"item of no kind":    {list + "- metadata:\n    name: b\nkind: List\n", "line 6: the item has no kind"},
		"blank with a tab":   {head + "\t\n", "line 5: the line is indented with a tab"},
		"template":           {head + "  uid: {{ secret }}\n", "render it first"},
		"cut cloud reply":    {subnetsJSON[:60], "line 3, column 42: the JSON ends in the middle"},
		"count as a string":  {strings.Replace(subnetsJSON, "7", `"7"`, 1), "Subnets.0.AvailableIpAddressCount must be a whole number"},
		"in a quotation":     {"Ann wrote:\n> apiVersion: v1\n> kind: Pod\n> metadata: a: b\n", "line 4: malformed YAML"},

		"cut gzip":  {gzipped(sampleJSON)[:3000], "the archive is cut off"},
		"cut zip":   {folder{"a": sampleJSON}.zip()[:3000], "the zip file is cut off"},
		"cut tar":   {folder{"a": sampleJSON}.tar()[:3000], "saved/a: the archive is cut off"},
		"deep JSON": {`{"kind": "List", "items": [` + strings.Repeat("[", 1e6), "max depth"},
		"deep YAML": {head + "spec: " + strings.Repeat("[", 2e4), "max depth"},
		"deep lists": {
			strings.Repeat(`{"kind": "List", "items": [`, 9) + strings.Repeat("]}", 9), "lists nest more than 4 deep",
		},
		"aliases": {
			head + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]\n", "32 MiB",
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := faultIn(t, "", folder{"saved": test.text, "other": subnetsJSON}.save(t))
			expectError(t, err, "saved", test.want)
		})
	}
}

func TestADumpThatIsCutInALogKeepsItsLists(t *testing.T) {
	got := readText(t, sampleJSON+"==== START logs for container a of pod a/b ====\nhello\n")
	if len(got.Gaps) > 0 || len(got.Nodes) != 4 || !strings.Contains(got.notes, "has no END marker") {
		t.Errorf("got %d nodes, gaps %v and notes %q", len(got.Nodes), got.Gaps, got.notes)
	}
}

func TestAPathThatGivesNothingSaysWhatToPass(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "it is empty",
		"hello\n":                            "nothing that podberth can use",
		"\x00\x01\x02":                       "not UTF-8 text",
		"\xfd7zXZ\x00":                       "unpack it first",
		"NAME   READY\nweb    0/1\n":         "add -o yaml",
		"Name: web\nNamespace: a\n":          "only pods and nodes",
		"SUBNETS\teu-west-1a\t7\n":           "add --output json",
		"-----\n|  DescribeSubnets  |\n":     "add --output json",
		`[{"Tags": [{}], "SubnetId": "a"}]`:  "without --query",
		"- AvailableIpAddressCount: 7\n":     "without --query",
		`{"Instances": [{"SubnetId": "a"}]}`: "nothing that podberth can use",
		"{\n  “Subnets”: []\n}\n":            "curly quotation marks",
		"Conditions:\n  Type  Status  LastHeartbeatTime\n": "starting at the Name line",
		"apiVersion: v1\nkind: {{ .Values.kind }}\n":       "helm template",
		"{\"a\": oops}":                   "line 1, column 7: malformed JSON",
		toJSON(listOf("List")):            "its list is empty",
		"apiVersion: v1\nkind: Secret\n":  "such as a Secret",
		"Unable to locate credentials.\n": "an error instead of the command's output: Unable to locate",
		"==== START logs for container a of pod a/b ====\n==== END logs for a ====\n": "log of an ordinary workload",
		`{"kind": "Status", "apiVersion": "v1", "message": "pods is forbidden"}`:      "pods is forbidden",
	} {
		_, err := tryRead(t, text, Stdin)
		expectError(t, err, "standard input: ", want, "Pass the output of `kubectl get")
	}
	root := folder{"good": sampleJSON, "bad": "hello\n", "none": toJSON(listOf("List"))}.save(t)
	err := faultIn(t, "", filepath.Join(root, "good"), filepath.Join(root, "bad"))
	expectError(t, err, "bad: it contains nothing that podberth can use")
	_, err = tryRead(t, "", filepath.Join(root, "missing"))
	expectError(t, err, "missing: no such file")
	readPaths(t, filepath.Join(root, "good"), filepath.Join(root, "none"))
}

func TestLimits(t *testing.T) {
	const mebibyte = 1 << 20
	blanks := strings.Repeat(strings.Repeat(" ", 99)+"\n", 30_000)
	nested := sampleJSON
	for range 5 {
		nested = folder{"inner": nested}.zip()
	}
	for name, test := range map[string]struct {
		lower      func(*limits)
		text, want string
	}{
		"text":      {func(l *limits) { l.text = mebibyte }, blanks, "larger than 1 MiB"},
		"line":      {func(l *limits) { l.value = mebibyte }, strings.Repeat("x", 2*mebibyte), "one object or line is larger than 1 MiB"},
		"item":      {func(l *limits) { l.value = mebibyte }, `{"items": [[` + blanks, "one object or line is larger than 1 MiB"},
		"document":  {func(l *limits) { l.value = mebibyte }, "kind: Pod\n" + blanks, "one object is larger than 1 MiB"},
		"expansion": {func(l *limits) { l.freeExpansion = mebibyte }, gzipped(gzipped(blanks + blanks)), "more than 500 times its size"},
		"held":      {func(l *limits) { l.held = mebibyte }, "[" + strings.Repeat("{},", 9000) + "{}]", "have no kind"},
		"nesting":   {func(*limits) {}, nested, "archives nest more than 4 deep"},
		"files":     {func(l *limits) { l.files = 2 }, folder{"a": "", "b": "", "c": ""}.zip(), "more than 2 files"},
		"objects":   {func(l *limits) { l.objects = 9 }, sampleJSON, "more than 9 objects"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t.Context(), &snapshot.Snapshot{})
			test.lower(&r.limits)
			err := r.readPath(Stdin, strings.NewReader(test.text))
			expectError(t, errors.Join(append(r.broken, err)...), test.want, "which is the limit")
		})
	}
}

func TestAnInterruptEndsTheRead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	silent, typist := io.Pipe()
	defer typist.Close()
	go func() {
		must(io.WriteString(typist, "apiVersion: v1\n"))
		cancel()
	}()
	if _, err := Read(ctx, &snapshot.Snapshot{}, []string{Stdin}, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// The first line begins YAML once it is cleaned, and does not as it stands.
func TestAHiddenMarkInTheFirstKeyCostsOnlyItsLine(t *testing.T) {
	clean := toYAML(pod("a", "web"))
	for _, key := range []string{"api\u200BVersion", "api\uFEFFVersion", "apiVersion\u00a0", "\x1aapiVersion"} {
		got := readText(t, strings.Replace(clean, "apiVersion", key, 1))
		expectSame(t, readText(t, clean).Pods, got.Pods)
		if !strings.Contains(got.notes, "skipped 1 line") {
			t.Errorf("%q: the notes are %q", key, got.notes)
		}
	}
}

func FuzzRead(f *testing.F) {
	list := listOf("PodList", pod("a", "web"))
	for _, seed := range []string{
		toJSON(list), toYAML(list), toYAML(pod("a", "web")), subnetsJSON, subnetsYAML(), testdata("describe-pod.txt"), testdata("describe-node.txt"),
		testdata("events-wide.txt"), ipamdLog, "[pod/aws-node-x/aws-node] failed\n", "$ kubectl logs -n a cilium-x\nerror\n",
		"==== START logs for container a of pod a/b ====\n==== END logs for ====\n", "{\n  apiVersion: \"v1\",\n  kind: \"Pod\",\n}\n",
		"- apiVersion: v1\n  kind: &k Pod\n- kind: *k\n", `{"archive": "podberth-snapshot", "archiveVersion": 1, "evidence": {"Pods": [{"Name": "a"}]}}`,
		habits["PowerShell"](toYAML(list)), habits["colours"](toYAML(list)), habits["tar.gz"](toYAML(list)), habits["zip"](toYAML(list)),
		habits["quoted twice"](toYAML(list)), habits["CI log"](toJSON(list)), habits["fence on the line"](subnetsYAML()), "0/1 nodes are available: 1 Too many pods.",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := tryRead(t, text, Stdin)
		if err != nil && !strings.HasPrefix(err.Error(), "standard input") {
			t.Errorf("the error does not name its file: %v", err)
		}
		if strings.Contains(got.notes, escape) {
			t.Errorf("a note holds an escape: %q", got.notes)
		}
	})
}
