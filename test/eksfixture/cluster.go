// Package eksfixture builds small EKS clusters, with their subnets and interfaces, for tests of the address arithmetic.
package eksfixture

import (
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/snapshot"
)

// Prefixes returns aws-node's settings for prefix delegation, as its manifest has them.
func Prefixes() snapshot.Settings {
	return snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true", "WARM_PREFIX_TARGET": "1"}
}

// Cluster is a snapshot under construction. Its subnets' free counts follow what is put into them.
type Cluster struct {
	*snapshot.Snapshot
	agent *snapshot.Component
}

// New returns a cluster whose aws-node has some settings, and whose evidence is complete.
func New(settings snapshot.Settings) *Cluster {
	c := &Cluster{
		Snapshot: &snapshot.Snapshot{
			ObservedAt: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
			Cloud:      snapshot.Cloud{Provider: aws.Provider.Name},
		},
		agent: &snapshot.Component{Role: awsvpc.Agent, Image: "amazon-k8s-cni:v1.23.0", Settings: settings},
	}
	for _, kind := range []snapshot.Kind{
		snapshot.KindNode, snapshot.KindPod, snapshot.KindDaemonSet, snapshot.KindBudget, awsvpc.KindENIConfig,
		snapshot.KindSubnet, snapshot.KindInterface, snapshot.KindReservation,
	} {
		c.Coverage = append(c.Coverage, snapshot.Listing{Kind: kind})
	}
	c.Cloud.VPCs = []*snapshot.VPC{{ID: "vpc-1", CIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}}}
	c.Add(&snapshot.Workload{Meta: c.Meta(snapshot.KindDaemonSet, "kube-system", "aws-node"), Component: c.agent})
	return c
}

// Meta returns the metadata of an object that is an hour old.
func (c *Cluster) Meta(kind snapshot.Kind, namespace, name string) snapshot.Meta {
	return snapshot.Meta{
		Ref:     snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: namespace, Name: name}},
		Created: c.ObservedAt.Add(-time.Hour), Labels: snapshot.Labels{}, Annotations: snapshot.Labels{},
	}
}

// Network seals the snapshot and detects its allocators.
func (c *Cluster) Network() *cni.Network {
	c.Seal()
	return all.Detect(c.Snapshot)
}

// Subnet is a subnet, whose addresses are named by their offsets.
type Subnet struct {
	*snapshot.Subnet
	cluster *Cluster
}

// AddSubnet adds an empty subnet.
func (c *Cluster) AddSubnet(id, cidr, zone string) Subnet {
	subnet := &snapshot.Subnet{ID: id, VPC: "vpc-1", Zone: zone, CIDR: netip.MustParsePrefix(cidr), Tags: snapshot.Labels{}}
	subnet.Available = cni.Size(subnet.CIDR) - 5
	c.Cloud.Subnets = append(c.Cloud.Subnets, subnet)
	return Subnet{subnet, c}
}

// ForCNI tags the subnet for discovery.
func (s Subnet) ForCNI() Subnet {
	s.Tags["kubernetes.io/role/cni"] = "1"
	return s
}

// At returns the address at an offset.
func (s Subnet) At(offset int) netip.Addr { return blocks.Offset(s.CIDR.Addr(), offset) }

// Block returns a /28 by its number.
func (s Subnet) Block(number int) netip.Prefix {
	return netip.PrefixFrom(s.At(number*blocks.Size), blocks.Bits)
}

func (s Subnet) addInterface(primary int, secondaries []int) *snapshot.Interface {
	cloud := &s.cluster.Cloud
	eni := &snapshot.Interface{ID: fmt.Sprintf("eni-%04d", len(cloud.Interfaces)), Subnet: s.ID, VPC: s.VPC, Primary: s.At(primary), Tags: snapshot.Labels{}}
	for _, offset := range secondaries {
		eni.Secondaries = append(eni.Secondaries, s.At(offset))
	}
	s.Available -= 1 + len(secondaries)
	cloud.Interfaces = append(cloud.Interfaces, eni)
	return eni
}

// Balancer adds a load balancer's interface at each offset.
func (s Subnet) Balancer(offsets ...int) {
	for _, offset := range offsets {
		eni := s.addInterface(offset, nil)
		eni.Attached, eni.Managed, eni.Type = true, true, "network_load_balancer"
	}
}

// Leak adds an interface that the CNI left behind.
func (s Subnet) Leak(primary int, secondaries ...int) *snapshot.Interface {
	eni := s.addInterface(primary, secondaries)
	eni.Description, eni.Tags["node.k8s.amazonaws.com/instance_id"] = "aws-K8S-i-gone", "i-gone"
	return eni
}

// Reserve adds a reservation over a block that is free, which then leaves the free count.
func (s Subnet) Reserve(block int, explicit bool) {
	s.Available -= blocks.Size
	s.cluster.Cloud.Reservations = append(s.cluster.Cloud.Reservations, &snapshot.Reservation{Subnet: s.ID, CIDR: s.Block(block), Explicit: explicit})
}

// Range returns the offsets from first on.
func Range(first, count int) []int {
	offsets := make([]int, count)
	for i := range offsets {
		offsets[i] = first + i
	}
	return offsets
}

// Node is a ready node with aws-node and kube-proxy.
type Node struct {
	*snapshot.Node
	Interfaces []*snapshot.Interface
	subnet     Subnet
	// unused are its addresses that no pod has.
	unused []netip.Addr
}

// AddNode adds a node whose first interface has these addresses.
func (s Subnet) AddNode(name, instanceType string, maxPods, primary int, secondaries ...int) *Node {
	c := s.cluster
	n := &Node{subnet: s, Node: &snapshot.Node{
		Meta: c.Meta(snapshot.KindNode, "", name), ProviderID: "aws:///" + s.Zone + "/i-" + name, InternalIPs: []netip.Addr{s.At(primary)},
		Allocatable: snapshot.Resources{corev1.ResourcePods: int64(maxPods)}, Conditions: ready(),
	}}
	n.Labels[corev1.LabelTopologyZone], n.Labels[corev1.LabelInstanceTypeStable], n.Labels[corev1.LabelHostname] = s.Zone, instanceType, name
	c.Add(n.Node)
	for _, daemon := range []string{"aws-node", "kube-proxy"} {
		pod := n.addPod("kube-system", daemon+"-"+name, snapshot.KindDaemonSet)
		if pod.HostNetwork, pod.Controller.Name = true, daemon; daemon == "aws-node" {
			pod.Component = c.agent
		}
	}
	return n.Attach(s, primary, secondaries...)
}

func ready() snapshot.Conditions {
	return snapshot.Conditions{{Type: "Ready", Status: corev1.ConditionTrue}}
}

// Attach adds a further interface.
func (n *Node) Attach(subnet Subnet, primary int, secondaries ...int) *Node {
	eni := subnet.addInterface(primary, secondaries)
	eni.Attached, eni.Instance, eni.DeviceIndex, eni.DeleteOnTermination = true, n.InstanceID(), len(n.Interfaces), true
	n.Interfaces, n.unused, n.subnet = append(n.Interfaces, eni), append(n.unused, eni.Secondaries...), subnet
	return n
}

// Delegate puts blocks on the newest interface.
func (n *Node) Delegate(numbers ...int) *Node {
	eni := n.Interfaces[len(n.Interfaces)-1]
	for _, number := range numbers {
		eni.Prefixes = append(eni.Prefixes, n.subnet.Block(number))
		n.subnet.Available -= blocks.Size
		for _, offset := range Range(number*blocks.Size, blocks.Size) {
			n.unused = append(n.unused, n.subnet.At(offset))
		}
	}
	return n
}

// Run adds replicas of one app. Those for which the node has no address wait.
func (n *Node) Run(count int) []*snapshot.Pod {
	pods := make([]*snapshot.Pod, count)
	for i := range pods {
		pod := n.addPod("shop", fmt.Sprintf("web-%d", len(n.subnet.cluster.Pods)), snapshot.KindReplicaSet)
		if pods[i], pod.Labels["app"] = pod, "web"; len(n.unused) == 0 {
			pod.Phase, pod.Conditions = corev1.PodPending, nil
			continue
		}
		pod.IPs, n.unused = n.unused[:1], n.unused[1:]
	}
	return pods
}

func (n *Node) addPod(namespace, name string, controller snapshot.Kind) *snapshot.Pod {
	c := n.subnet.cluster
	pod := &snapshot.Pod{Meta: c.Meta(snapshot.KindPod, namespace, name), Node: n.Name, Phase: corev1.PodRunning, Conditions: ready()}
	pod.Controller = snapshot.Ref{Kind: controller, Key: snapshot.Key{Namespace: namespace, Name: "web"}}
	c.Add(pod)
	return pod
}
