package cluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/snapshot"
)

// Checks reads what a plan.Drain needs and no watch provides. The dry run, the drain and status all use it.
type Checks struct {
	cluster         *Cluster
	daemonSetExists func(context.Context, snapshot.Key) (bool, error)
	surgeObstacle   func(context.Context, *corev1.Pod) (string, error)
}

// NewChecks returns checks that remember their answers for a few seconds.
func (c *Cluster) NewChecks() *Checks {
	return &Checks{
		cluster: c,
		daemonSetExists: Cached(c.Clock, 10*time.Second, func(ctx context.Context, key snapshot.Key) (bool, error) {
			_, err := c.Kube.AppsV1().DaemonSets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
			return err == nil, Wrap(IgnoreNotFound(err), "read DaemonSet "+key.String())
		}),
		surgeObstacle: Cached(c.Clock, 5*time.Second, func(ctx context.Context, pod *corev1.Pod) (string, error) {
			facts, err := surge.Gather(ctx, c.Kube, pod)
			if err != nil {
				return "", err
			} else if obstacle := surge.Check(facts); obstacle != nil {
				return obstacle.Reason, nil
			}
			return "", nil
		}),
	}
}

// Sort is plan.Sort, after asking the server which of the selected pods' DaemonSets exist.
func (c *Checks) Sort(ctx context.Context, pods []*plan.Pod, hold *state.Hold) (plan.Sorted, error) {
	gone := map[snapshot.Key]bool{}
	sorted, err := plan.Sort(pods, hold, gone, c.cluster.Clock.Now())
	if err != nil {
		return sorted, err
	}
	for _, key := range sorted.DaemonSets {
		exists, err := c.daemonSetExists(ctx, key)
		if err != nil {
			return sorted, err
		}
		gone[key] = !exists
	}
	return plan.Sort(pods, hold, gone, c.cluster.Clock.Now())
}

// Complete fills in a drain's SurgeChecks.
func (c *Checks) Complete(ctx context.Context, d *plan.Drain) {
	pods := d.SurgeCandidates()
	checks := Map(pods, func(p *plan.Pod) plan.SurgeCheck {
		obstacle, err := c.surgeObstacle(ctx, p.Object)
		return plan.SurgeCheck{Obstacle: obstacle, Err: err}
	})
	d.SurgeChecks = map[string]plan.SurgeCheck{}
	for i, p := range pods {
		d.SurgeChecks[p.UID] = checks[i]
	}
}

// HandoverWarnings returns, for each pod, the ways in which its requests may fail in spite of its handover.
func (c *Cluster) HandoverWarnings(
	ctx context.Context, pods []*plan.Pod, controller store.Controller, ownRights bool, connectionFlags string,
) [][]handover.Warning {
	namespaces := plan.Namespaces(pods)
	routes := Map(namespaces, func(name string) handover.Routes {
		return handover.ReadRoutes(ctx, c.Kube, name, controller, ownRights)
	})
	warnings := make([][]handover.Warning, len(pods))
	for i, p := range pods {
		warnings[i] = routes[slices.Index(namespaces, p.Namespace)].Warnings(p.Object, connectionFlags)
	}
	return warnings
}

// EvictorOf says who carries out requests under a controller.
func EvictorOf(controller store.Controller) plan.Evictor {
	switch {
	case controller.API == store.InProcess:
		return plan.InProcess
	case controller.Kubernetes:
		return plan.KubernetesController
	}
	return plan.PodberthController
}
