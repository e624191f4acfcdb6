package calico

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The custom resources of Calico's IPAM.
const (
	KindIPPool        snapshot.Kind = "IPPool"
	KindIPReservation snapshot.Kind = "IPReservation"
	KindIPAMBlock     snapshot.Kind = "IPAMBlock"
	KindIPAMConfig    snapshot.Kind = "IPAMConfig"
)

const (
	crdAPI = "crd.projectcalico.org/v1"
	// publicAPI is what calicoctl prints, and where newer releases can keep the resources themselves.
	publicAPI = "projectcalico.org/v3"
)

var resources = []cni.APIResource{
	cni.NewResource(crdAPI, "ippools", KindIPPool, decodePool),
	cni.NewResource(crdAPI, "ippools", KindIPPool, decodePool).AsAlias(publicAPI),
	cni.NewResource(crdAPI, "ipreservations", KindIPReservation, decodeReservation),
	cni.NewResource(crdAPI, "ipreservations", KindIPReservation, decodeReservation).AsAlias(publicAPI),
	cni.NewResource(crdAPI, "ipamblocks", KindIPAMBlock, decodeBlock),
	cni.NewResource(crdAPI, "ipamconfigs", KindIPAMConfig, decodeConfig),
	cni.NewResource(crdAPI, "ipamblocks", KindIPAMBlock, decodeBlock).AsAlias(publicAPI),
	cni.NewResource(crdAPI, "ipamconfigurations", KindIPAMConfig,
		decodeConfig).AsAlias(publicAPI).WrittenAs("IPAMConfiguration"),
}

type poolObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		CIDR              string   `json:"cidr"`
		BlockSize         int      `json:"blockSize"`
		Disabled          bool     `json:"disabled"`
		NodeSelector      string   `json:"nodeSelector"`
		NamespaceSelector string   `json:"namespaceSelector"`
		AllowedUses       []string `json:"allowedUses"`
		AssignmentMode    string   `json:"assignmentMode"`
	} `json:"spec"`
}

func decodePool(object *poolObject) *snapshot.IPPool {
	spec := &object.Spec
	defaultBits := 26
	if strings.Contains(spec.CIDR, ":") {
		defaultBits = 122
	}
	forPods := len(spec.AllowedUses) == 0 || slices.Contains(spec.AllowedUses, "Workload")
	return &snapshot.IPPool{
		CIDRs: snapshot.ParsePrefixes(spec.CIDR), BlockBits: cmp.Or(spec.BlockSize, defaultBits),
		Disabled: spec.Disabled || !forPods || spec.AssignmentMode == "Manual", NodeSelector: spec.NodeSelector,
		NamespaceSelector: spec.NamespaceSelector,
	}
}

type reservationObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ReservedCIDRs []string `json:"reservedCIDRs"`
	} `json:"spec"`
}

func decodeReservation(object *reservationObject) *snapshot.IPPool {
	return &snapshot.IPPool{CIDRs: snapshot.ParsePrefixes(object.Spec.ReservedCIDRs...)}
}

type blockObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		CIDR        string `json:"cidr"`
		Affinity    string `json:"affinity"`
		Deleted     bool   `json:"deleted"`
		Allocations []*int `json:"allocations"`
		Attributes  []struct {
			ReleasedAt string `json:"releasedAt"`
			Secondary  struct {
				Namespace string `json:"namespace"`
				Pod       string `json:"pod"`
				Node      string `json:"node"`
				Timestamp string `json:"timestamp"`
			} `json:"secondary"`
		} `json:"attributes"`
	} `json:"spec"`
}

func decodeBlock(object *blockObject) *snapshot.IPAMBlock {
	spec := &object.Spec
	if spec.Deleted {
		return nil
	}
	block := &snapshot.IPAMBlock{CIDR: snapshot.ParsePrefix(spec.CIDR)}
	if node, isHost := strings.CutPrefix(spec.Affinity, "host:"); isHost {
		block.Node = node
	}
	next := block.CIDR.Addr()
	for _, index := range spec.Allocations {
		allocation := snapshot.Allocation{Address: next}
		next = next.Next()
		if index == nil {
			continue
		}
		if *index >= 0 && *index < len(spec.Attributes) {
			attribute := spec.Attributes[*index]
			owner := attribute.Secondary
			allocation.Node, allocation.Pod = owner.Node, snapshot.Key{Namespace: owner.Namespace, Name: owner.Pod}
			allocation.Released = attribute.ReleasedAt != ""
			if at, err := time.Parse("2006-01-02 15:04:05.999999999 -0700 MST", owner.Timestamp); err == nil {
				allocation.At = at.UTC()
			}
		}
		block.Allocations = append(block.Allocations, allocation)
	}
	return block
}

type configObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		StrictAffinity   bool `json:"strictAffinity"`
		MaxBlocksPerHost int  `json:"maxBlocksPerHost"`
	} `json:"spec"`
}

func decodeConfig(object *configObject) *snapshot.IPAMConfig {
	return &snapshot.IPAMConfig{
		StrictAffinity: object.Spec.StrictAffinity, MaxBlocksPerHost: object.Spec.MaxBlocksPerHost,
	}
}
