package pasted

import (
	"regexp"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

type describedNode struct {
	corev1.Node
	renewed time.Time
	// allocated is what the node's pods request, and how many they are.
	allocated corev1.ResourceList
	// hidesRange marks an excerpt that stops before it would show a podCIDR.
	hidesRange bool
}

const timePattern = `\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d [+-]\d{4}`

var (
	conditionRow = regexp.MustCompile(`^(\S+)\s+(True|False|Unknown)\s+(` + timePattern + `)\s+(` + timePattern + `)\s*(\S*)\s*(.*)$`)
	podCount     = regexp.MustCompile(`^\((\d+) in total\)`)
)

func parseNode(described fields) *describedNode {
	system := described.within("System Info")
	node := &describedNode{renewed: described.within("Lease").time("RenewTime").Time, allocated: corev1.ResourceList{}}
	node.ObjectMeta = described.meta()
	node.Spec = corev1.NodeSpec{
		ProviderID: described.value("ProviderID"), Unschedulable: described.value("Unschedulable") == "true",
		PodCIDR: described.value("PodCIDR"), PodCIDRs: strings.Split(described.value("PodCIDRs"), ","),
	}
	node.Status = corev1.NodeStatus{
		Capacity: described.resources("Capacity"), Allocatable: described.resources("Allocatable"),
		NodeInfo: corev1.NodeSystemInfo{KubeletVersion: system.value("Kubelet Version"), BootID: system.value("Boot ID")},
	}
	for _, line := range described.lines("Taints") {
		node.Spec.Taints = append(node.Spec.Taints, parseTaint(line))
	}
	for _, address := range described.within("Addresses") {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeAddressType(address.name), Address: address.value})
	}
	for _, line := range described.lines("Conditions") {
		if row := conditionRow.FindStringSubmatch(line); row != nil {
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
				Type: corev1.NodeConditionType(row[1]), Status: corev1.ConditionStatus(row[2]),
				LastHeartbeatTime: parseTime(row[3]), LastTransitionTime: parseTime(row[4]), Reason: row[5], Message: row[6],
			})
		}
	}
	for _, line := range described.lines("Allocated resources") {
		if words := strings.Fields(line); len(words) > 1 {
			addQuantity(node.allocated, words[0], words[1])
		}
	}
	if count := podCount.FindStringSubmatch(described.value("Non-terminated Pods")); count != nil {
		addQuantity(node.allocated, string(corev1.ResourcePods), count[1])
	}
	return node
}

// showsRange reports a description that has its PodCIDR line, or the lines on both sides of where that would be.
func showsRange(described fields) bool {
	later := []string{"ProviderID", "Non-terminated Pods", "Pods", "Allocated resources"}
	return described.has("PodCIDR") || described.has("PodCIDRs") || described.has("System Info") && slices.ContainsFunc(later, described.has)
}

// parseTaint reads key=value:Effect, of which any part may be absent.
func parseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

func (n *describedNode) fact() *snapshot.Node {
	node := extract.Node(&n.Node)
	node.PodCIDRUnknown = node.PodCIDRUnknown || n.hidesRange
	// Projected as a capacity, so that both are in the same units.
	node.Allocated = extract.Node(&corev1.Node{Status: corev1.NodeStatus{Capacity: n.allocated}}).Capacity
	return node
}

func (n *describedNode) lease() *snapshot.Lease {
	if n.renewed.IsZero() {
		return nil
	}
	return extract.Lease(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: n.Name},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: n.renewed}},
	})
}
