package extract

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

type calicoPoolObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		CIDR           string   `json:"cidr"`
		BlockSize      int      `json:"blockSize"`
		Disabled       bool     `json:"disabled"`
		NodeSelector   string   `json:"nodeSelector"`
		AllowedUses    []string `json:"allowedUses"`
		AssignmentMode string   `json:"assignmentMode"`
	} `json:"spec"`
}

func calicoPool(object *calicoPoolObject) *snapshot.IPPool {
	spec := &object.Spec
	defaultBits := 26
	if strings.Contains(spec.CIDR, ":") {
		defaultBits = 122
	}
	forPods := len(spec.AllowedUses) == 0 || slices.Contains(spec.AllowedUses, "Workload")
	return &snapshot.IPPool{
		Meta: meta(snapshot.KindIPPool, &object.ObjectMeta), CIDRs: prefixes(spec.CIDR), BlockBits: cmp.Or(spec.BlockSize, defaultBits),
		Disabled: spec.Disabled || !forPods || spec.AssignmentMode == "Manual", NodeSelector: spec.NodeSelector,
	}
}

type calicoReservationObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ReservedCIDRs []string `json:"reservedCIDRs"`
	} `json:"spec"`
}

func calicoReservation(object *calicoReservationObject) *snapshot.IPPool {
	return &snapshot.IPPool{Meta: meta(snapshot.KindIPReservation, &object.ObjectMeta), CIDRs: prefixes(object.Spec.ReservedCIDRs...)}
}

type calicoBlockObject struct {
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

func calicoBlock(object *calicoBlockObject) *snapshot.IPAMBlock {
	spec := &object.Spec
	if spec.Deleted {
		return nil
	}
	block := &snapshot.IPAMBlock{Meta: meta(snapshot.KindIPAMBlock, &object.ObjectMeta), CIDR: prefix(spec.CIDR)}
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

type calicoConfigObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		StrictAffinity   bool `json:"strictAffinity"`
		MaxBlocksPerHost int  `json:"maxBlocksPerHost"`
	} `json:"spec"`
}

func calicoConfig(object *calicoConfigObject) *snapshot.IPAMConfig {
	return &snapshot.IPAMConfig{
		Meta: meta(snapshot.KindIPAMConfig, &object.ObjectMeta), StrictAffinity: object.Spec.StrictAffinity, MaxBlocksPerHost: object.Spec.MaxBlocksPerHost,
	}
}
