package files

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/bigcluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) { must(0, err) }

// sample is a small cluster as kubectl's JSON and, through kubectl's own library, its YAML.
var sampleJSON, sampleYAML = func() (string, string) {
	var out bytes.Buffer
	check(bigcluster.Cluster{Nodes: 4, Pods: 24}.Write(&out, bigcluster.Form{}))
	return out.String(), string(must(yaml.JSONToYAML(out.Bytes())))
}()

type object = map[string]any

func sampleItems() []object {
	var list struct{ Items []object }
	check(json.Unmarshal([]byte(sampleJSON), &list))
	return list.Items
}

func toJSON(value any) string { return string(must(json.MarshalIndent(value, "", "    "))) + "\n" }
func toYAML(value any) string { return string(must(yaml.Marshal(value))) }

func eachItem(format func(any) string, separator string) string {
	var texts []string
	for _, item := range sampleItems() {
		texts = append(texts, format(item))
	}
	return strings.Join(texts, separator)
}

// folder is file contents by name.
type folder map[string]string

func (f folder) save(t testing.TB) string {
	root := t.TempDir()
	for name, content := range f {
		path := filepath.Join(root, name)
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		check(os.WriteFile(path, []byte(content), 0o600))
	}
	return root
}

func (f folder) tar() string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		check(w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name]))}))
		must(w.Write([]byte(f[name])))
	}
	check(w.Close())
	return out.String()
}

func (f folder) zip() string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		must(must(w.Create(name)).Write([]byte(f[name])))
	}
	check(w.Close())
	return out.String()
}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write([]byte(content)))
	check(w.Close())
	return out.String()
}

type result struct {
	*snapshot.Snapshot
	notes string
}

func tryRead(t testing.TB, stdin string, paths ...string) (result, error) {
	snap := &snapshot.Snapshot{}
	notes, err := Read(t.Context(), snap, paths, strings.NewReader(stdin))
	snap.Seal()
	return result{snap, strings.Join(notes, "\n")}, err
}

func readPaths(t testing.TB, paths ...string) result {
	t.Helper()
	got, err := tryRead(t, "", paths...)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func readText(t testing.TB, content string) result {
	t.Helper()
	got, err := tryRead(t, content, Stdin)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func expectSame(t testing.TB, want, got any, options ...cmp.Option) {
	t.Helper()
	options = append(options, cmpopts.IgnoreUnexported(snapshot.Snapshot{}), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.EquateEmpty())
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func expectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

var ignoreCoverage = cmpopts.IgnoreFields(snapshot.Snapshot{}, "Coverage")

func pod(namespace, name string) object {
	return object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"namespace": namespace, "name": name}, "spec": object{"nodeName": "n1"}}
}

func listOf(kind string, items ...object) object {
	return object{"apiVersion": "v1", "kind": kind, "metadata": object{"resourceVersion": "7"}, "items": append([]object{}, items...)}
}

// dump returns the files of `kubectl cluster-info dump`, in the order in which it prints them, with a log for each pod.
func dump(format func(any) string, namespaces ...string) (names []string, files folder) {
	files = folder{}
	add := func(name, content string) { names, files[name] = append(names, name), content }
	typed := func(apiVersion, kind, namespace string) (items []object) {
		for _, item := range sampleItems() {
			if own, _ := item["metadata"].(object)["namespace"].(string); item["kind"] == kind && own == namespace {
				delete(item, "kind")
				delete(item, "apiVersion")
				items = append(items, item)
			}
		}
		list := listOf(kind+"List", items...)
		list["apiVersion"] = apiVersion
		add(filepath.Join(namespace, strings.ToLower(kind)+"s"), format(list))
		return items
	}
	typed("v1", "Node", "")
	for _, namespace := range namespaces {
		for _, kind := range []string{"Event", "ReplicationController", "Service"} {
			typed("v1", kind, namespace)
		}
		for _, kind := range []string{"DaemonSet", "Deployment", "ReplicaSet"} {
			typed("apps/v1", kind, namespace)
		}
		for _, item := range typed("v1", "Pod", namespace) {
			name := fmt.Sprint(namespace, "/", item["metadata"].(object)["name"])
			of := " logs for container main of pod " + name + " ====\n"
			add(name+"/logs.txt", "==== START"+of+"error: token hunter2 of "+name+"\n"+toJSON(pod("logged", "ghost"))+"{\"cut\": ==== END"+of)
		}
	}
	return names, files
}
