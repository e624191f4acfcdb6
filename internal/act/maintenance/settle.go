package maintenance

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	unknownReplicas = -1
	// recreationLimit is how long an operator, whose replica count we cannot read, has to create a replacement.
	recreationLimit = time.Minute
)

// surroundings are all nodes as a pass found them. Unlike the nodes of the pass, they never change.
type surroundings struct {
	nodes []*snapshot.Node
	// draining names the nodes whose turn has come.
	draining map[string]bool
}

func newSurroundings(nodes []*node) *surroundings {
	s := &surroundings{draining: map[string]bool{}}
	for _, n := range nodes {
		s.nodes = append(s.nodes, n.Node)
		if n.anyHold(isActive) {
			s.draining[n.Name] = true
		}
	}
	return s
}

// neighbourhood returns a snapshot of some nodes, all budgets, and the pods of some namespaces.
func (r *reconciler) neighbourhood(ctx context.Context, nodes []*snapshot.Node, namespaces []string) (*snapshot.Snapshot, error) {
	budgets, err := r.allBudgets(ctx)
	if err != nil {
		return nil, err
	}
	snap := &snapshot.Snapshot{ObservedAt: r.now(), Nodes: slices.Clone(nodes), Budgets: budgets}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		pods, err := r.podsInNamespace(ctx, namespace)
		if err != nil {
			return nil, err
		}
		snap.Pods = append(snap.Pods, pods...)
	}
	return snap, nil
}

// noteDisplaced records, before a pod is evicted, how many Ready replicas its workload must get back to.
func noteDisplaced(hold *disruption.Hold, cluster *disruption.Cluster, pod *snapshot.Pod) {
	owner := cluster.Owner(pod)
	if !disruption.IsReplica(pod) || !pod.IsReady() || pod.IsDeleting() || owner.Kind == snapshot.KindPod {
		return
	}
	if !slices.ContainsFunc(hold.Displaced, func(d api.Displaced) bool { return ownerOf(d) == owner }) {
		ready := int32(len(cluster.ReadyReplicas(owner))) //nolint:gosec // A count of pods.
		hold.Displaced = append(hold.Displaced, api.Displaced{Kind: string(owner.Kind), Namespace: owner.Namespace, Name: owner.Name, Ready: ready})
	}
}

func ownerOf(displaced api.Displaced) snapshot.Ref {
	return snapshot.Ref{Kind: snapshot.Kind(displaced.Kind), Key: snapshot.Key{Namespace: displaced.Namespace, Name: displaced.Name}}
}

// unsettled names a workload that a node displaced and that is not Ready again, or returns "".
// It counts pods, because a workload's status may not show the loss yet.
func (r *reconciler) unsettled(ctx context.Context, plan api.Plan, m *member) (string, error) {
	waited := r.clock.Since(m.status.Since.Time)
	limit := plan.SettleTimeoutSeconds
	if limit != nil && waited >= time.Duration(*limit)*time.Second {
		return "", nil
	}
	var namespaces []string
	for _, displaced := range m.status.Displaced {
		namespaces = append(namespaces, displaced.Namespace)
	}
	snap, err := r.neighbourhood(ctx, nil, namespaces)
	if err != nil {
		return "", err
	}
	snap.Seal()
	cluster := disruption.In(snap)
	// The namespace's feed may still show a pod that the node's feed has seen go.
	hasLeft := func(pod *snapshot.Pod) bool {
		return pod.Node == m.status.Name && (m.node == nil || m.status.Phase == api.PhaseDrained && slices.Contains(m.hold.Taken, shortUID(pod.UID)))
	}
	for _, displaced := range m.status.Displaced {
		owner := ownerOf(displaced)
		ready := len(slices.DeleteFunc(cluster.ReadyReplicas(owner), hasLeft))
		if ready >= int(displaced.Ready) {
			continue
		}
		wanted, err := r.replicas.get(ctx, owner)
		if err != nil {
			return "", err
		}
		starting := slices.DeleteFunc(slices.Clone(cluster.Replicas(owner)), func(p *snapshot.Pod) bool { return p.IsReady() || p.IsTerminal() || p.IsDeleting() })
		switch {
		case wanted != unknownReplicas && ready >= wanted:
		case wanted == unknownReplicas && len(starting) == 0 && waited > recreationLimit:
		case limit != nil && slices.ContainsFunc(starting, isUnschedulable):
		default:
			return string(owner.Subject()), nil
		}
	}
	return "", nil
}

func isUnschedulable(pod *snapshot.Pod) bool {
	return pod.Conditions.Get(string(corev1.PodScheduled)).IsFalse()
}

// wantedReplicas is 0 for a workload that is gone.
func (c *Cluster) wantedReplicas(ctx context.Context, owner snapshot.Ref) (int, error) {
	var replicas *int32
	var err error
	switch apps := c.kube.AppsV1(); owner.Kind {
	case snapshot.KindDeployment:
		var workload *appsv1.Deployment
		if workload, err = apps.Deployments(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}); err == nil {
			replicas = workload.Spec.Replicas
		}
	case snapshot.KindReplicaSet:
		var workload *appsv1.ReplicaSet
		if workload, err = apps.ReplicaSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}); err == nil {
			replicas = workload.Spec.Replicas
		}
	case snapshot.KindStatefulSet:
		var workload *appsv1.StatefulSet
		if workload, err = apps.StatefulSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}); err == nil {
			replicas = workload.Spec.Replicas
		}
	default:
	}
	switch {
	case apierrors.IsNotFound(err):
		return 0, nil
	case err != nil && !apierrors.IsForbidden(err):
		return 0, fmt.Errorf("read %s: %w", owner.Subject(), err)
	}
	return int(ptr.Deref(replicas, unknownReplicas)), nil
}
