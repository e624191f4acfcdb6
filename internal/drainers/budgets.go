package drainers

import (
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Owner is the operator that maintains a PodDisruptionBudget, and would undo an edit of it.
type Owner struct {
	// Advice says what the budget protects and how to change it, and Command shows the objects concerned.
	Advice, Command string
}

// guard is an operator that keeps a budget closed to protect data, and opens it once a pod may safely go.
type guard struct {
	// prefix starts a label that the budget selects, or its name.
	prefix, resources, advice string
}

var guards = []guard{
	{"longhorn.io/", "replicas.longhorn.io",
		"Longhorn keeps this PDB while the node holds a volume's last healthy replica or an attached volume, " +
			"and removing it can lose data. Add a replica on another node, " +
			"or request this node's eviction in Longhorn"},
	{"rook-ceph-", "cephclusters.ceph.rook.io",
		"Rook keeps this PDB until Ceph's data is safe without the pod. Wait for Ceph to be healthy, or repair it"},
	{"cnpg.io/", "clusters.postgresql.cnpg.io",
		"CloudNativePG keeps this PDB on a database's primary. Give the Cluster a replica to switch over to"},
	{"strimzi.io/", "kafkas.kafka.strimzi.io", "Strimzi keeps this PDB so that partitions stay available. " +
		"Let the operator roll the pod, or change the Kafka resource"},
	{"spilo-role", "postgresqls.acid.zalan.do",
		"The Postgres operator keeps this PDB on a database's primary. Give the cluster a replica to switch over to"},
}

func guardOf(budget *snapshot.Budget) (guard, bool) {
	names := []string{budget.Name}
	if budget.Selector != nil {
		names = slices.AppendSeq(names, maps.Keys(budget.Selector.MatchLabels))
	}
	for _, g := range guards {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, g.prefix) }) {
			return g, true
		}
	}
	return guard{}, false
}

// Guards reports a budget with which an operator protects data.
func Guards(budget *snapshot.Budget) bool {
	_, found := guardOf(budget)
	return found
}

// OwnerOf returns the operator behind a budget, if it has one.
func OwnerOf(budget *snapshot.Budget) (Owner, bool) {
	if g, found := guardOf(budget); found {
		return Owner{g.advice, text.Command("kubectl -n %s get %s -o wide", budget.Namespace, g.resources)}, true
	}
	owner := budget.Controller
	if owner.Name == "" {
		return Owner{
			Advice: "Change it through " + budget.Operator + ", which would undo an edit of the PDB. " +
				"First find out what the PDB protects",
			Command: text.Command("kubectl -n %s describe pdb %s", budget.Namespace, budget.Name),
		}, budget.Operator != ""
	}
	return Owner{
		Advice: "Change it through " + string(owner.Kind) + " " + owner.Name +
			", whose operator would undo an edit of the PDB. First find out what the PDB protects",
		Command: text.Command("kubectl -n %s get %s -o yaml", budget.Namespace,
			strings.ToLower(string(owner.Kind))+"/"+owner.Name),
	}, true
}

// SkipsClosedBudgets names the autoscaler that will not choose a node while a PDB of one of its pods is closed, or
// returns "". No eviction is then ever sent, so nothing can surge the pod.
func SkipsClosedBudgets(node *snapshot.Node) string {
	if node != nil && node.Labels["karpenter.sh/nodepool"] != "" {
		return "Karpenter"
	}
	return ""
}
