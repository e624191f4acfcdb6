// Package cnitest builds small snapshots from YAML, by way of the collectors' own extraction, for tests of CNI plugins.
package cnitest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// Fact returns what is kept of an object, or nil.
func Fact(t testing.TB, document string) snapshot.Fact {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		t.Fatal(err, document)
	}
	var kind metav1.TypeMeta
	if err := json.Unmarshal(converted, &kind); err != nil {
		t.Fatal(err)
	}
	resource, found := extract.ResourceFor(kind.APIVersion, kind.Kind)
	if !found {
		t.Fatalf("%v is not read", kind)
	}
	object := resource.New()
	if err := json.Unmarshal(converted, object); err != nil {
		t.Fatal(err)
	}
	return resource.Fact(object)
}

// Decodes checks what is kept of each object, apart from its Meta.
func Decodes(t *testing.T, facts map[string]snapshot.Fact) {
	t.Helper()
	for document, want := range facts {
		if diff := cmp.Diff(want, Fact(t, document), cmpopts.IgnoreTypes(snapshot.Meta{}),
			cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
			t.Errorf("%s\n(-want +got):\n%s", document, diff)
		}
	}
}

// Snapshot returns a sealed snapshot of some objects. Each kind among them counts as listed in full.
func Snapshot(t testing.TB, documents ...string) *snapshot.Snapshot {
	t.Helper()
	s := &snapshot.Snapshot{}
	for _, document := range documents {
		fact := Fact(t, document)
		if fact == nil {
			t.Fatalf("nothing is kept of %s", document)
		}
		s.Add(fact)
		s.Coverage = append(s.Coverage, snapshot.Listing{Kind: fact.Metadata().Kind})
	}
	s.Seal()
	return s
}

// Node returns a node. The labels and the spec are the insides of YAML flow mappings.
func Node(name, labels, spec string) string {
	return fmt.Sprintf(`{kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, %s}}, spec: {%s}}`,
		name, labels, spec)
}

// Pod returns a running pod.
func Pod(node, address string) string {
	return fmt.Sprintf(`{kind: Pod, metadata: {namespace: shop, name: "web-%s"}, spec: {nodeName: %s},
  status: {phase: Running, podIP: "%[1]s"}}`, address, node)
}

// Agent returns a DaemonSet's pod on a node. Each variable is written as "name: A, value: b".
func Agent(daemonSet, node string, variables ...string) string {
	env := ""
	for _, variable := range variables {
		env += "{" + variable + "},"
	}
	return fmt.Sprintf(`{kind: Pod, metadata: {namespace: kube-system, name: %s-%s,
  ownerReferences: [{kind: DaemonSet, name: %[1]s, controller: true}]},
  spec: {nodeName: %[2]s, hostNetwork: true, containers: [{name: main, env: [%s]}]}}`, daemonSet, node, env)
}

// DaemonSet returns a DaemonSet with a node selector.
func DaemonSet(name, selector string) string {
	return fmt.Sprintf(`{kind: DaemonSet, metadata: {namespace: kube-system, name: %s},
  spec: {template: {spec: {hostNetwork: true, nodeSelector: {%s}}}}}`, name, selector)
}

// ConfigMap returns a ConfigMap of kube-system.
func ConfigMap(name, data string) string {
	return fmt.Sprintf(`{kind: ConfigMap, metadata: {namespace: kube-system, name: %s}, data: {%s}}`, name, data)
}

// SandboxError returns the kubelet's Event about a pod that got no network.
func SandboxError(message string) string {
	return fmt.Sprintf(`{kind: Event, metadata: {namespace: shop, name: stuck.1}, type: Warning, message: %q,
  reason: FailedCreatePodSandBox, involvedObject: {kind: Pod, namespace: shop, name: stuck}}`, message)
}

// Cluster is a case of detection.
type Cluster struct {
	Objects []string
	// Subnet, if set, is the CIDR of the cloud's only subnet. It holds every node's own address.
	Subnet string
	// Want is the name of each node's allocator, in order of node names, with "" for none.
	// Where there are no nodes, it is the names of the cluster's allocators.
	Want []string
}

// Detects checks each cluster under the registered plugins, in many orders.
func Detects(t *testing.T, clusters map[string]Cluster) {
	t.Helper()
	for name, cluster := range clusters {
		t.Run(name, func(t *testing.T) {
			s := Snapshot(t, cluster.Objects...)
			if cidr := snapshot.ParsePrefix(cluster.Subnet); cidr.IsValid() {
				s.Cloud.Subnets = []*snapshot.Subnet{{ID: "subnet-1", CIDR: cidr}}
				for _, node := range s.Nodes {
					node.InternalIPs = []netip.Addr{cidr.Addr().Next()}
				}
			}
			plugins, random := slices.Clone(all.Plugins), rand.New(rand.NewPCG(1, 2))
			clouds := all.Detect(s).Clouds
			for range 20 {
				if got := Names(cni.NewNetwork(s, plugins, clouds)); !slices.Equal(got, cluster.Want) {
					t.Fatalf("got %q, want %q", got, cluster.Want)
				}
				random.Shuffle(len(plugins), func(i, j int) { plugins[i], plugins[j] = plugins[j], plugins[i] })
			}
		})
	}
}

// Names returns the allocators' names in the form of Cluster.Want.
func Names(network *cni.Network) (names []string) {
	for _, node := range network.Snapshot.Nodes {
		name := ""
		if allocator := network.For(node); allocator != nil {
			name = allocator.Name()
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		for _, allocator := range network.Allocators() {
			names = append(names, allocator.Name())
		}
	}
	return names
}
