package cilium

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The custom resources of Cilium's IPAM.
const (
	KindCiliumNode      snapshot.Kind = "CiliumNode"
	KindCiliumPodIPPool snapshot.Kind = "CiliumPodIPPool"
)

var resources = []cni.APIResource{
	cni.NewResource("cilium.io/v2", "ciliumnodes", KindCiliumNode, decodeNode),
	cni.NewResource("cilium.io/v2alpha1", "ciliumpodippools", KindCiliumPodIPPool, decodePool),
}

type addressOwners map[string]struct {
	Owner string `json:"owner"`
}

type nodeObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ENI struct {
			NodeSubnet     string `json:"node-subnet-id"`
			FirstInterface int    `json:"first-interface-index"`
		} `json:"eni"`
		IPAM struct {
			PodCIDRs    []string      `json:"podCIDRs"`
			Pool        addressOwners `json:"pool"`
			MaxAllocate int           `json:"max-allocate"`
			Pools       struct {
				Requested []struct {
					Pool   string `json:"pool"`
					Needed struct {
						IPv4 int `json:"ipv4-addrs"`
					} `json:"needed"`
				} `json:"requested"`
				Allocated []struct {
					CIDRs []string `json:"cidrs"`
				} `json:"allocated"`
			} `json:"pools"`
		} `json:"ipam"`
	} `json:"spec"`
	Status struct {
		IPAM struct {
			Used     addressOwners `json:"used"`
			Operator struct {
				Error string `json:"error"`
			} `json:"operator-status"`
		} `json:"ipam"`
	} `json:"status"`
}

func decodeNode(object *nodeObject) *snapshot.NodeIPAM {
	spec, status := &object.Spec.IPAM, &object.Status.IPAM
	node := &snapshot.NodeIPAM{
		PodCIDRs:       snapshot.ParsePrefixes(spec.PodCIDRs...),
		Held:           len(spec.Pool),
		Max:            spec.MaxAllocate,
		Subnet:         object.Spec.ENI.NodeSubnet,
		Error:          status.Operator.Error,
		FirstInterface: object.Spec.ENI.FirstInterface,
	}
	for _, request := range spec.Pools.Requested {
		node.Pools = append(node.Pools, request.Pool)
		node.Requested += request.Needed.IPv4
	}
	for _, allocated := range spec.Pools.Allocated {
		node.PodCIDRs = append(node.PodCIDRs, snapshot.ParsePrefixes(allocated.CIDRs...)...)
	}
	// From 1.20, ENI mode lists the ENIs' addresses as a pool's CIDRs, and the agent uses only those.
	if len(node.PodCIDRs) > 0 && (node.Held > 0 || node.Subnet != "") && len(spec.PodCIDRs) == 0 {
		node.OnInterfaces, node.Held = node.Held, 0
		for _, cidr := range cni.IPv4(node.PodCIDRs) {
			node.Held += cni.Size(cidr)
		}
		node.PodCIDRs, node.Pools = nil, nil
	}
	for _, ip := range slices.Sorted(maps.Keys(status.Used)) {
		allocation := snapshot.Allocation{Address: snapshot.ParseAddr(ip), Node: object.Name}
		// Owners read "namespace/pod", "namespace/pod [restored]", "router" or "health".
		owner, _, _ := strings.Cut(status.Used[ip].Owner, " ")
		if namespace, pod, isPod := strings.Cut(owner, "/"); isPod {
			allocation.Pod = snapshot.Key{Namespace: namespace, Name: pod}
		}
		node.Used = append(node.Used, allocation)
	}
	return node
}

type poolObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		IPv4 struct {
			CIDRs    []string `json:"cidrs"`
			MaskSize int      `json:"maskSize"`
		} `json:"ipv4"`
	} `json:"spec"`
}

func decodePool(object *poolObject) *snapshot.IPPool {
	return &snapshot.IPPool{
		CIDRs: snapshot.ParsePrefixes(object.Spec.IPv4.CIDRs...), BlockBits: object.Spec.IPv4.MaskSize,
	}
}
