package reconcile

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

// reviewRecords advances our own maintenance that lives only in its nodes' records: a command's drain, or the guard's.
func (r *Reconciler) reviewRecords(ctx context.Context, nodes []*state.Node) error {
	name, wanted := r.Role.Order.Name, r.Role.Order.Plan
	if r.guard != nil {
		name, wanted = state.GuardHold, r.guard.Plan()
	}
	rollout := r.Role.OfRecords(name, wanted, nodes, r.statuses, r.Clock.Now())
	_, err := r.advance(ctx, rollout)
	if err == nil {
		r.statuses = rollout.Statuses()
	}
	return err
}

// advance gives a rollout's free places away, reading the workloads that its nodes have displaced.
func (r *Reconciler) advance(ctx context.Context, rollout *plan.Rollout) (waitingFor string, err error) {
	return rollout.Advance(func(m *plan.Member) (string, error) {
		var namespaces []string
		for _, displaced := range m.Status.Displaced {
			namespaces = append(namespaces, displaced.Namespace)
		}
		snap, err := r.Snapshot(ctx, plan.Unique(namespaces))
		if err != nil {
			return "", err
		}
		snap.Seal()
		replicas := func(owner snapshot.Ref) (int, error) { return r.replicas(ctx, owner) }
		return rollout.Unsettled(m, disruption.In(snap), replicas)
	})
}

// wantedReplicas is 0 for a workload that is gone.
func (r *Reconciler) wantedReplicas(ctx context.Context, owner snapshot.Ref) (int, error) {
	known := []snapshot.Kind{snapshot.KindDeployment, snapshot.KindReplicaSet, snapshot.KindStatefulSet}
	if !slices.Contains(known, owner.Kind) {
		return plan.UnknownReplicas, nil
	}
	resource := appsv1.SchemeGroupVersion.WithResource(strings.ToLower(string(owner.Kind)) + "s")
	workload, err := r.Dynamic.Resource(resource).Namespace(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return plan.UnknownReplicas, nil
	} else if err != nil {
		return 0, cluster.Wrap(cluster.IgnoreNotFound(err), "read "+string(owner.Subject()))
	}
	replicas, _, err := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	return int(replicas), err
}
