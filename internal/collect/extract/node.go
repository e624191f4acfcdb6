package extract

import (
	"bytes"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// Node cuts down a node.
func Node(object *corev1.Node) *snapshot.Node {
	node := &snapshot.Node{
		Meta:           labelled(snapshot.KindNode, &object.ObjectMeta),
		ProviderID:     object.Spec.ProviderID,
		Unschedulable:  object.Spec.Unschedulable,
		Finalizers:     object.Finalizers,
		Taints:         object.Spec.Taints,
		PodCIDRs:       snapshot.ParsePrefixes(append([]string{object.Spec.PodCIDR}, object.Spec.PodCIDRs...)...),
		Capacity:       resourceAmounts(object.Status.Capacity),
		Allocatable:    resourceAmounts(object.Status.Allocatable),
		KubeletVersion: object.Status.NodeInfo.KubeletVersion,
		BootID:         object.Status.NodeInfo.BootID,
	}
	node.PodCIDRUnknown = !node.HasPodCIDR() && object.Spec.PodCIDR+strings.Join(object.Spec.PodCIDRs, "") != ""
	for _, entry := range object.Status.Addresses {
		if entry.Type == corev1.NodeInternalIP {
			node.InternalIPs = append(node.InternalIPs, snapshot.ParseAddrs(entry.Address)...)
		}
	}
	for _, c := range object.Status.Conditions {
		node.Conditions = append(node.Conditions, snapshot.Condition{
			Type: string(c.Type), Status: c.Status, Reason: c.Reason, Message: c.Message,
			Since: c.LastTransitionTime.UTC(), Heartbeat: c.LastHeartbeatTime.UTC(),
		})
	}
	for _, entry := range object.ManagedFields {
		if node.Unschedulable && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			node.CordonedBy = entry.Manager
			if entry.Time != nil {
				node.CordonedAt = entry.Time.UTC()
			}
		}
	}
	return node
}

// Lease cuts down a node's lease or the controller manager's, and returns nil for any other.
func Lease(object *coordinationv1.Lease) *snapshot.Lease {
	if object.Spec.RenewTime == nil || object.Namespace != corev1.NamespaceNodeLease && object.Name != string(snapshot.ControllerManager) {
		return nil
	}
	return &snapshot.Lease{Meta: meta(snapshot.KindLease, &object.ObjectMeta), Renewed: object.Spec.RenewTime.UTC()}
}
