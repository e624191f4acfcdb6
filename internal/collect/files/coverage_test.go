package files

import (
	"fmt"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/snapshot"
)

// listed words the listings of some kinds, with a star for Wide.
func listed(coverage snapshot.Coverage, kinds ...snapshot.Kind) string {
	var words []string
	for _, kind := range kinds {
		for _, l := range coverage {
			if l.Kind == kind {
				words = append(words, fmt.Sprint(l.Kind, ":", l.Namespace, map[bool]string{true: "*"}[l.Wide]))
			}
		}
	}
	return strings.Join(words, " ")
}

func withMetadata(list object, key, value string) object {
	list["metadata"].(object)[key] = value
	return list
}

func TestWhatAListProves(t *testing.T) {
	node := object{"kind": "Node", "metadata": object{"name": "n1"}}
	settings := object{"kind": "ConfigMap", "metadata": object{"namespace": "a", "name": "of-no-interest"}}
	page := withMetadata(listOf("PodList", pod("a", "x")), "continue", "token")
	for name, test := range map[string]struct {
		lists []object
		want  string
		gaps  int
	}{
		"one namespace":           {[]object{listOf("List", pod("a", "x"), node)}, "Node: Pod:a", 0},
		"several namespaces":      {[]object{listOf("List", pod("a", "x"), pod("b", "x"))}, "Pod:a* Pod:b*", 0},
		"a list for each":         {[]object{listOf("List", pod("a", "x")), listOf("List", pod("b", "x"))}, "Pod:a Pod:b", 0},
		"nothing kept":            {[]object{listOf("List", settings)}, "ConfigMap:a", 0},
		"kinds times namespaces":  {[]object{listOf("List", settings, pod("b", "x"))}, "ConfigMap:a* ConfigMap:b* Pod:a* Pod:b*", 0},
		"no namespace":            {[]object{listOf("List", pod("", "x"))}, "", 0},
		"empty":                   {[]object{listOf("NodeList"), listOf("PodList")}, "Node:", 0},
		"empty, with a link":      {[]object{withMetadata(listOf("PodList"), "selfLink", "/api/v1/namespaces/a/pods")}, "Pod:a", 0},
		"first page":              {[]object{page}, "", 1},
		"first and last page":     {[]object{page, listOf("PodList", pod("b", "x"))}, "", 1},
		"a page and a whole list": {[]object{page, listOf("List", pod("b", "x"))}, "Pod:b", 1},
	} {
		for _, format := range []func(any) string{toJSON, toYAML} {
			var text string
			for _, list := range test.lists {
				text += format(list)
			}
			got := readText(t, text)
			if words := listed(got.Coverage, snapshot.KindConfigMap, snapshot.KindNode, snapshot.KindPod); words != test.want || len(got.Gaps) != test.gaps {
				t.Errorf("%s: got %q and gaps %v, want %q", name, words, got.Gaps, test.want)
			}
		}
	}
}

func TestClusterInfoDump(t *testing.T) {
	want := readText(t, sampleJSON)
	for name, format := range map[string]func(any) string{"JSON": toJSON, "YAML": toYAML} {
		names, files := dump(format, "default", "kube-system", "team-000", "team-001")
		var stream strings.Builder
		for _, name := range names {
			stream.WriteString(files[name])
		}
		for form, got := range map[string]result{"folder": readPaths(t, files.save(t)), "tar": readText(t, files.tar()), "stream": readText(t, stream.String())} {
			t.Run(name+"/"+form, func(t *testing.T) {
				expectSame(t, want.Pods, got.Pods)
				expectSame(t, want.Nodes, got.Nodes)
				expectSame(t, want.Workloads, got.Workloads)
				// Only a folder's name tells the namespace of a section with nothing in it.
				services := "Service:default* Service:kube-system* Service:team-000* Service:team-001*"
				if form == "stream" {
					services = "Service:kube-system Service:team-000"
				}
				if words := listed(got.Coverage, snapshot.KindNode, snapshot.KindService); words != "Node: "+services {
					t.Errorf("got %s", words)
				}
				if len(got.Logs) != 8 || !strings.Contains(got.notes, "skipped 16 logs of ordinary workloads") {
					t.Fatalf("got %d logs, and notes %q", len(got.Logs), got.notes)
				}
				for _, log := range got.Logs {
					role := got.Pod(log.Pod).Component.Role
					if role != hostlocal.Flannel && role != snapshot.KubeProxy || log.Node == "" ||
						!strings.HasSuffix(log.Lines[0].Text, log.Pod.String()) {
						t.Errorf("got %+v", log)
					}
				}
			})
		}
	}
}

func TestADumpOfTheDefaultNamespacesIsNotWide(t *testing.T) {
	_, files := dump(toJSON, "kube-system", "team-000")
	expectSame(t, "Pod:kube-system Pod:team-000", listed(readPaths(t, files.save(t)).Coverage, snapshot.KindPod))
}
