package disruption

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// NoAddresses is the key of the taint that keeps pods off a node without IP addresses, and of its annotation.
const NoAddresses = "podberth.dev/no-addresses"

// AddressTaint is the annotation that goes with the taint. It outlasts the taint, so that a node is not tainted again
// too soon, or for the same failures.
type AddressTaint struct {
	Version int    `json:"version"`
	NodeUID string `json:"nodeUID"`
	// The finding is kept because moving the stuck pods removes its evidence.
	Code    finding.Code    `json:"code"`
	Subject finding.Subject `json:"subject"`
	Summary string          `json:"summary"`
	// Since is when the taint was set, and Lifted when it was removed.
	Since  time.Time `json:"since"`
	Lifted time.Time `json:"lifted,omitzero"`
	// Released means that a person removed the taint.
	Released bool `json:"released,omitempty"`
	// Repeats counts the earlier taints since the node was last well for a day.
	Repeats int `json:"repeats,omitempty"`
}

// AddressTaintOf returns a node's annotation. One that cannot be read, or is another node's, is none.
func AddressTaintOf(node *snapshot.Node) (AddressTaint, bool) {
	var kept AddressTaint
	if err := decode(node, NoAddresses, &kept); err != nil || kept.NodeUID != node.UID || kept.Version == 0 {
		return AddressTaint{Version: Version, NodeUID: node.UID}, false
	}
	return kept, true
}

// HasAddressTaint reports the taint itself. Unlike the annotation, a kubelet cannot change it.
func HasAddressTaint(node *snapshot.Node) bool {
	_, found := node.Taint(NoAddresses)
	return found
}

// WithoutAddressTaint returns a node's other taints.
func WithoutAddressTaint(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(append([]corev1.Taint{}, taints...), func(t corev1.Taint) bool {
		return t.Key == NoAddresses
	})
}
