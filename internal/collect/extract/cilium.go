package extract

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

type ciliumAddresses map[string]struct {
	Owner string `json:"owner"`
}

type ciliumNodeObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ENI struct {
			NodeSubnet string `json:"node-subnet-id"`
		} `json:"eni"`
		IPAM struct {
			PodCIDRs    []string        `json:"podCIDRs"`
			Pool        ciliumAddresses `json:"pool"`
			MaxAllocate int             `json:"max-allocate"`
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
			Used     ciliumAddresses `json:"used"`
			Operator struct {
				Error string `json:"error"`
			} `json:"operator-status"`
		} `json:"ipam"`
	} `json:"status"`
}

func ciliumNode(object *ciliumNodeObject) *snapshot.NodeIPAM {
	spec, status := &object.Spec.IPAM, &object.Status.IPAM
	node := &snapshot.NodeIPAM{
		Meta: meta(snapshot.KindCiliumNode, &object.ObjectMeta), PodCIDRs: prefixes(spec.PodCIDRs...),
		Held: len(spec.Pool), Max: spec.MaxAllocate, Subnet: object.Spec.ENI.NodeSubnet, Error: status.Operator.Error,
	}
	for _, request := range spec.Pools.Requested {
		node.Pools = append(node.Pools, request.Pool)
		node.Requested += request.Needed.IPv4
	}
	for _, allocated := range spec.Pools.Allocated {
		node.PodCIDRs = append(node.PodCIDRs, prefixes(allocated.CIDRs...)...)
	}
	for _, ip := range slices.Sorted(maps.Keys(status.Used)) {
		allocation := snapshot.Allocation{Address: address(ip), Node: object.Name}
		// Owners read "namespace/pod", "namespace/pod [restored]", "router" or "health".
		owner, _, _ := strings.Cut(status.Used[ip].Owner, " ")
		if namespace, pod, isPod := strings.Cut(owner, "/"); isPod {
			allocation.Pod = snapshot.Key{Namespace: namespace, Name: pod}
		}
		node.Used = append(node.Used, allocation)
	}
	return node
}

type ciliumPoolObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		IPv4 struct {
			CIDRs    []string `json:"cidrs"`
			MaskSize int      `json:"maskSize"`
		} `json:"ipv4"`
	} `json:"spec"`
}

func ciliumPool(object *ciliumPoolObject) *snapshot.IPPool {
	return &snapshot.IPPool{
		Meta: meta(snapshot.KindCiliumPodIPPool, &object.ObjectMeta), CIDRs: prefixes(object.Spec.IPv4.CIDRs...), BlockBits: object.Spec.IPv4.MaskSize,
	}
}
