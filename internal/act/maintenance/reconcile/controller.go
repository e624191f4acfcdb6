package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/shutdown"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// Controller is the controller's node work.
type Controller struct {
	Cluster  *cluster.Cluster
	Evidence cluster.Evidence
	Guard    shutdown.Options
}

// Sweep deletes the requests of drains that ended while no controller ran. Whoever released them may have lacked the
// right to.
func (c Controller) Sweep(ctx context.Context, evictions *eviction.Client) error {
	requests := slices.DeleteFunc(evictions.Requests(), func(r eviction.Request) bool {
		return r.Requester != requester || r.Labels[eviction.NodeLabel] == ""
	})
	if len(requests) == 0 {
		return nil
	}
	nodes, err := c.Cluster.FindNodes(ctx, nil, "", 500)
	records := map[string]disruption.Record{}
	for _, object := range nodes {
		records[string(object.UID)] = state.ReadObject(object).Stored
	}
	for _, request := range requests {
		record, pod := records[request.Labels[eviction.NodeLabel]], string(request.Target.UID)
		isWanted := record.Any(func(h *state.Hold) bool {
			return h.IsControllers() && h.IsRunning() && h.HasTaken(pod)
		})
		if err == nil && !isWanted {
			err = evictions.Delete(ctx, request)
		}
	}
	return err
}

// Run looks after every NodeMaintenance and every shutdown until ctx ends. Only the cluster's one controller calls it.
func (c Controller) Run(ctx context.Context, evictions *eviction.Client) {
	log := logr.FromContextOrDiscard(ctx).WithName("maintenance")
	ctx = logr.NewContext(ctx, log)
	// Leader election already admits one controller, so its successor inherits its claims without a write.
	self := disruption.Claim{Version: disruption.Version, Holder: "controller", Controller: true}
	r := New(c.Cluster, plan.Role{Mode: plan.Controlling, Self: self}, c.Evidence)
	r.engine.client, r.engine.isControllers = evictions, true
	r.guard, r.queue = shutdown.NewGuard(r.View, c.Guard), startQueue(ctx, r.Wake)
	defer r.queue.stop()
	evictions.Subscribe(func(store.Target) { r.Wake() })
	var opened time.Time
	var logged error
	for ok := true; ok; ok = r.Await(ctx) {
		var err error
		if !r.IsOpen() || r.Clock.Since(opened) > 5*time.Second { // The CRD may be installed after we start.
			opened, err = r.Clock.Now(), r.Open(ctx)
		}
		if r.IsOpen() {
			err = errors.Join(err, r.Review(ctx))
		}
		if err != nil && ctx.Err() == nil && (logged == nil || err.Error() != logged.Error()) {
			log.Error(err, "Maintenance work failed, and will be retried")
		}
		logged = err
	}
}
