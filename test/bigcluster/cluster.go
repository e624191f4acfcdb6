// Package bigcluster generates a large, realistic flannel cluster with a few planted faults, for benchmarks.
// The same Cluster always gives the same objects.
package bigcluster

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is the shape of a cluster. It needs at least 4 nodes, and from 4 to 100 pods for each.
type Cluster struct {
	// Pods includes the two DaemonSet pods of each node.
	Nodes, Pods int
	// Stuck is how many more pods wait for a network, on nodes whose agent crashes. One node always has that fault.
	Stuck int
	// Now is the time of the newest heartbeat. Zero stands for a fixed date.
	Now time.Time
}

// Fault is a finding that a diagnosis must report.
type Fault struct{ Code, Subject string }

const (
	replicas         = 15
	appsPerNamespace = 20
	daemonsPerNode   = 2
	// The first node is unreachable and the second holds a failed pod that is still an endpoint. Crashing agents follow.
	deadNode, staleNode, firstBrokenNode = 0, 1, 2
	// failedPod runs on staleNode, since pods are dealt to the nodes in turn.
	failedPod = staleNode
)

// Planted returns the faults.
func (c Cluster) Planted() []Fault {
	stale := c.app(failedPod / replicas)
	faults := []Fault{
		{"node-not-ready", "Node/" + nodeName(deadNode)},
		{"stale-endpoint", "Service/" + stale.namespace + "/" + stale.name},
	}
	for node := firstBrokenNode; c.isBroken(node); node++ {
		faults = append(faults, Fault{"cni-agent-down", "Node/" + nodeName(node)})
	}
	return faults
}

func (c Cluster) workloadPods() int { return c.Pods - daemonsPerNode*c.Nodes }
func (c Cluster) apps() int         { return (c.workloadPods() + replicas - 1) / replicas }

func (c Cluster) isBroken(node int) bool {
	podsPerNode := c.workloadPods() / c.Nodes
	broken := 1 + (c.Stuck+podsPerNode-1)/podsPerNode
	return node >= firstBrokenNode && node < min(firstBrokenNode+broken, c.Nodes)
}

func (c Cluster) ago(d time.Duration) metav1.Time {
	now := c.Now
	if now.IsZero() {
		now = time.Date(2026, time.March, 1, 4, 30, 0, 0, time.UTC)
	}
	return metav1.NewTime(now.Add(-d).Truncate(time.Second))
}

const (
	clusterAge = 30 * 24 * time.Hour
	rolloutAge = 26 * time.Hour
	faultAge   = 20 * time.Minute
)

// Objects returns every object with its kind, status and managed fields. Namespaces and owners come first.
func (c Cluster) Objects() iter.Seq[runtime.Object] {
	return func(yield func(runtime.Object) bool) {
		managers := fieldManagers{}
		more := true
		each := func(n int, build func(i int) runtime.Object) {
			for i := 0; i < n && more; i++ {
				if object := build(i); object != nil {
					managers.stamp(object)
					more = yield(object)
				}
			}
		}
		each((c.apps()+appsPerNamespace-1)/appsPerNamespace, c.namespace)
		each(c.Nodes, c.node)
		each(c.Nodes, c.lease)
		each(1, c.flannelConfig)
		each(daemonsPerNode, c.daemonSet)
		each(c.apps(), c.deployment)
		each(c.apps(), c.replicaSet)
		each(c.apps(), c.budget)
		each(daemonsPerNode*c.Nodes, c.daemonPod)
		each(c.workloadPods(), c.workloadPod)
		each(c.apps(), c.service)
		each(c.apps(), c.endpointSlice)
		each(c.workloadPods(), c.event)
	}
}

func digest(name string) [sha256.Size]byte { return sha256.Sum256([]byte(name)) }

func uid(kind, name string) types.UID {
	d := digest(kind + "/" + name)
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", d[:4], d[4:6], d[6:8], d[8:10], d[10:16]))
}

// suffix writes a number as Kubernetes writes generated names. Different numbers give different suffixes.
func suffix(n, length int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	letters := make([]byte, length)
	for i, rest := 0, (n+1)*7_654_321; i < length; i, rest = i+1, rest/len(alphabet) {
		letters[i] = alphabet[rest%len(alphabet)]
	}
	return string(letters)
}

func (c Cluster) meta(kind, namespace, name string, age time.Duration) metav1.ObjectMeta {
	d := digest(name)
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: uid(kind, name), CreationTimestamp: c.ago(age),
		ResourceVersion: fmt.Sprint(binary.BigEndian.Uint32(d[:]) >> 4),
	}
}

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: uid(kind, name), Controller: new(true), BlockOwnerDeletion: new(true)}}
}

func address(network string, offset int) string {
	base := netip.MustParseAddr(network).As4()
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(base[:])+uint32(offset)))).String()
}

func nodeName(node int) string    { return fmt.Sprintf("worker-%04d", node) }
func nodeAddress(node int) string { return address("172.16.0.10", node) }
func zone(node int) string        { return "region-1" + string(rune('a'+node%3)) }
