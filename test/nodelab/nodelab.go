// Package nodelab runs a Kubernetes cluster with real nodes for tests: a kubelet,
// kube-proxy, containerd, runc, and the bridge and host-local plugins. Containers
// run and packets flow, in namespaces that have no link to the machine's network.
//
// A test package calls Main from TestMain, and Shared from each test.
package nodelab

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/podberth/podberth/test/lab"
)

const (
	// controlPlaneAddress is on the bridge that joins the nodes.
	controlPlaneAddress = "192.168.77.1"
	bridge              = "lab0"
	// nodeGracePeriod is the default of Kubernetes.
	nodeGracePeriod = 50 * time.Second
)

// Cluster is the control plane of package lab, with real nodes in place of simulated ones.
type Cluster struct {
	*lab.Lab
	// Nodes are node-1, node-2 and node-3, each in a zone of its own.
	// A test that changes one restores it, and does not run in parallel.
	Nodes []*Node
}

var shared struct {
	once    sync.Once
	cluster *Cluster
}

// Shared returns this test binary's cluster, starting it on first use. It skips
// the test where the node lab cannot run, or was not asked for.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	if reason := whyUnavailable(); reason != "" {
		t.Skip(reason)
	}
	if os.Getenv(cgroupsVariable) == "" {
		t.Fatal("TestMain must call nodelab.Main")
	}
	shared.once.Do(func() { shared.cluster = start(t) })
	if shared.cluster == nil {
		t.Fatal("the node lab did not start; the first failed test says why")
	}
	return shared.cluster
}

func start(t testing.TB) *Cluster {
	t.Helper()
	must(t, writeImages(imagesPath()))
	cluster := &Cluster{Lab: lab.Shared(t, lab.Options{RealNodesAddress: controlPlaneAddress, NodeGracePeriod: nodeGracePeriod})}
	for range 3 {
		node := cluster.newNode(t, NodeOptions{}, false)
		node.Boot(t)
		cluster.Nodes = append(cluster.Nodes, node)
	}
	for _, node := range cluster.Nodes {
		node.AwaitReady(t)
	}
	return cluster
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
