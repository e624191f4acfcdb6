// Package managed writes small EKS, GKE and AKS clusters as kubectl and the clouds' command lines save them.
package managed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/test/fakecloud"
	"sigs.k8s.io/yaml"
)

// Cluster is one node pool, named work, in which each node runs one pod of shop/web. A node has room for three more.
type Cluster struct {
	// Objects are Kubernetes objects as YAML, and Files the cloud's saved replies by file name.
	Objects []string
	Files   map[string]string
	// Replies are the same as the cloud's API sends them.
	Replies fakecloud.Replies
	nodes   int
}

// Web is the Deployment. It takes its replicas, and further fields of its pods' spec.
const Web = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}, spec: {replicas: %d,
 selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
 spec: {containers: [{name: main, image: web, resources: {limits: {cpu: 500m}}}], %s}}}}`

// node describes one node. Its labels and spec are the insides of YAML flow mappings.
type node struct {
	name, zone, labels, spec, address, podAddress string
	maxPods                                       int
}

func (c *Cluster) add(n node) {
	c.nodes++
	c.Objects = append(c.Objects, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {
 kubernetes.io/hostname: %[1]s, topology.kubernetes.io/zone: %s, %s}}, spec: {%s}, status: {
 addresses: [{type: InternalIP, address: %s}], conditions: [{type: Ready, status: "True"}],
 capacity: {cpu: "2", pods: "%d"}, allocatable: {cpu: "2", memory: 8Gi, pods: "%[6]d"}}}`,
		n.name, n.zone, n.labels, n.spec, n.address, n.maxPods),
		fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: web-%s, labels: {app: web}},
 spec: {nodeName: %[1]s, containers: [{name: main, image: web, resources: {requests: {cpu: 500m}}}]},
 status: {phase: Running, podIP: %s, conditions: [{type: Ready, status: "True"}]}}`, n.name, n.podAddress),
		// Pods in two namespaces show that a saved list spans the cluster.
		fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: exporter-%s,
 ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: exporter, uid: a, controller: true}]},
 spec: {nodeName: %[1]s, hostNetwork: true, containers: [{name: main, image: exporter}]},
 status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`, n.name))
}

// Without drops some of the cloud's files or, with none named, all.
func (c Cluster) Without(files ...string) Cluster {
	c.Files = maps.Clone(c.Files)
	maps.DeleteFunc(c.Files, func(name, _ string) bool { return len(files) == 0 || slices.Contains(files, name) })
	return c
}

// With adds objects. A Deployment among them takes the place of the usual one.
func (c Cluster) With(objects ...string) Cluster {
	c.Objects = slices.Concat(c.Objects, objects)
	return c
}

// Save writes the files into a new folder.
func (c Cluster) Save(t testing.TB) string {
	t.Helper()
	dir, objects := t.TempDir(), c.Objects
	if !slices.ContainsFunc(objects, func(object string) bool { return strings.Contains(object, "kind: Deployment") }) {
		objects = append(slices.Clone(objects), fmt.Sprintf(Web, c.nodes, ""))
	}
	files := map[string]string{"cluster.json": asJSON("{apiVersion: v1, kind: List, items: %s}", list(objects...))}
	maps.Copy(files, c.Files)
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// asJSON fills in a YAML template, and panics at a mistake in it.
func asJSON(template string, values ...any) string {
	converted, err := yaml.YAMLToJSON(fmt.Appendf(nil, template, values...))
	var indented bytes.Buffer
	if err := cmp.Or(err, json.Indent(&indented, converted, "", "  ")); err != nil {
		panic(err)
	}
	return indented.String()
}

func list(rows ...string) string { return "[" + strings.Join(rows, ",\n") + "]" }
