// Package drainers recognises the marks that other tools leave on a node which they drain. It is pure.
package drainers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// Stage is how far a tool has come. Its values are among those of disruption.State.
type Stage string

// The stages.
const (
	Planned      Stage = "Planned"
	Draining     Stage = "Draining"
	Drained      Stage = "Drained"
	ShuttingDown Stage = "ShuttingDown"
)

// Mark is one tool's mark on a node.
type Mark struct {
	Tool  string
	Stage Stage
	// Since is zero where the mark carries no time.
	Since time.Time
	// Marker is what was read, such as "taint karpenter.sh/disrupted".
	Marker string
}

const (
	terminationHandler = "aws-node-termination-handler"
	machineConfig      = "OpenShift machine-config-operator"
)

// Marks returns the first mark of each tool.
func Marks(node *snapshot.Node) (marks []Mark) {
	add := func(isMarked bool, tool string, stage Stage, since time.Time, marker string) {
		if isMarked && !slices.ContainsFunc(marks, func(m Mark) bool { return m.Tool == tool }) {
			marks = append(marks, Mark{tool, stage, since.UTC(), marker})
		}
	}
	onceCordoned := Planned // Some tools set their mark ahead of their cordon.
	if node.Unschedulable {
		onceCordoned = Draining
	}
	for _, taint := range node.Taints {
		key, marker, since := taint.Key, "taint "+taint.Key, time.Time{}
		if seconds, err := strconv.ParseInt(taint.Value, 10, 64); err == nil &&
			key == "ToBeDeletedByClusterAutoscaler" {
			since = time.Unix(seconds, 0)
		} else if taint.TimeAdded != nil {
			since = taint.TimeAdded.Time
		}
		isKarpenters := key == "karpenter.sh/disrupted" || key == "karpenter.sh/disruption"
		add(isKarpenters, "Karpenter", Draining, cmp.Or(since, node.Deleted), marker)
		add(key == "ToBeDeletedByClusterAutoscaler", "Cluster Autoscaler", Draining, since, marker)
		add(key == "medik8s.io/drain", "medik8s node-maintenance-operator", Draining, since, marker)
		add(strings.HasPrefix(key, terminationHandler+"/"), terminationHandler, Draining, since, marker)
		add(strings.HasPrefix(key, "weave.works/kured"), "kured", onceCordoned, since, marker)
		add(key == corev1.TaintNodeOutOfService, "unknown", ShuttingDown, since, marker)
	}
	add(node.IsDeleting() && slices.Contains(node.Finalizers, "karpenter.sh/termination"),
		"Karpenter", Draining, node.Deleted, "finalizer karpenter.sh/termination")
	add(node.Labels[corev1.LabelNodeExcludeBalancers] == "karpenter",
		"Karpenter", Draining, node.Deleted, "label "+corev1.LabelNodeExcludeBalancers+"=karpenter")
	for _, label := range []string{terminationHandler + "/action", terminationHandler + "/event-id"} {
		add(node.Labels[label] != "", terminationHandler, onceCordoned, time.Time{}, "label "+label)
	}
	if value, found := node.Annotations["weave.works/kured-reboot-in-progress"]; found {
		since, _ := time.Parse(time.RFC3339, value) // Zero stands for unknown.
		add(true, "kured", Draining, since, "annotation weave.works/kured-reboot-in-progress")
	}
	const openShift = "machineconfiguration.openshift.io/"
	if desired := node.Annotations[openShift+"desiredDrain"]; strings.HasPrefix(desired, "drain") {
		isApplied, marker := desired == node.Annotations[openShift+"lastAppliedDrain"],
			"annotation "+openShift+"desiredDrain"
		add(!isApplied, machineConfig, Draining, time.Time{}, marker)
		add(node.Unschedulable, machineConfig, Drained, time.Time{}, marker)
	}
	scheduled := node.Conditions.Get("DrainScheduled")
	add(scheduled.IsTrue(), "draino", onceCordoned, scheduled.Since, "condition DrainScheduled")
	return marks
}

// IsBeingRemoved reports a node that is being deleted, or that an autoscaler has chosen to delete.
func IsBeingRemoved(node *snapshot.Node) bool {
	return node.IsDeleting() || slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool {
		return t.Key == "ToBeDeletedByClusterAutoscaler" || t.Key == "karpenter.sh/disrupted"
	})
}

// CordonedBy names whoever set a node's cordon, from its field manager.
func CordonedBy(node *snapshot.Node) string {
	name := cmp.Or(node.CordonedBy, "unknown")
	if strings.HasPrefix(name, "kubectl") {
		name = "kubectl"
	}
	for _, tool := range []struct{ manager, name string }{
		{"kured", "kured"}, {"draino", "draino"}, {"node-termination-handler", terminationHandler},
		{"capi", "Cluster API"}, {"cluster-api", "Cluster API"}, {"machine-config", machineConfig},
		{"maintenance-operator", "maintenance-operator"}, {"podberth-maintenance", "podberth"},
	} {
		if strings.Contains(node.CordonedBy, tool.manager) {
			name = tool.name
		}
	}
	// Every controller-runtime scaffold calls itself "manager".
	if node.CordonedBy == "manager" && node.Annotations["cluster.x-k8s.io/machine"] != "" {
		return "Cluster API"
	}
	return name
}
