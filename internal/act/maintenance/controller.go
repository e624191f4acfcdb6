package maintenance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
)

// NodeController is the controller's node work.
type NodeController struct {
	Cluster  *Cluster
	Evidence Evidence
	Guard    GuardOptions
}

// Sweep deletes the requests of drains that ended while no controller ran. Whoever released them may have lacked the right to.
func (c NodeController) Sweep(ctx context.Context, evictions *eviction.Client) error {
	requests := slices.DeleteFunc(evictions.Requests(), func(r eviction.Request) bool { return r.Requester != requester || r.Labels[nodeLabel] == "" })
	if len(requests) == 0 {
		return nil
	}
	objects, err := c.Cluster.FindNodes(ctx, nil, "", 500)
	if err != nil {
		return err
	}
	nodes := map[string]*node{}
	for _, object := range objects {
		nodes[string(object.UID)] = readNode(extract.Node(object))
	}
	for _, request := range requests {
		isFor := func(hold *disruption.Hold) bool {
			return hold.IsControllers() && isRunning(hold) && slices.Contains(hold.Taken, shortUID(string(request.Target.UID)))
		}
		if n := nodes[request.Labels[nodeLabel]]; n == nil || !n.anyHold(isFor) {
			if err := evictions.Delete(ctx, request); err != nil {
				return err
			}
		}
	}
	return nil
}

// Run looks after every NodeMaintenance and every shutdown until ctx ends. Only the cluster's one controller may call it.
func (c NodeController) Run(ctx context.Context, evictions *eviction.Client) {
	log := logr.FromContextOrDiscard(ctx).WithName("maintenance")
	ctx = logr.NewContext(ctx, log)
	r := newReconciler(c.Cluster, true, c.Evidence)
	r.connect = func(context.Context) (*eviction.Client, error) { return evictions, nil }
	r.guard = newGuard(r.view, c.Guard)
	evictions.Subscribe(func(store.Target) { r.wake() })
	var opened time.Time
	var lastFailure string
	for ok := true; ok; ok = r.pause(ctx) {
		var err error
		// The CRD may be installed after we start.
		if r.nodes == nil || r.clock.Since(opened) > 5*time.Second {
			opened, err = r.clock.Now(), r.open(ctx)
		}
		if r.nodes != nil {
			err = errors.Join(err, r.pass(ctx), r.sweepRequests(ctx, evictions))
		}
		failure := ""
		if err != nil && ctx.Err() == nil {
			if failure = err.Error(); failure != lastFailure {
				log.Error(err, "Maintenance is held up, and will be retried")
			}
			// Errors wake nothing, but other changes would repeat the failing request without a break.
			r.sleep(ctx, tick)
		}
		lastFailure = failure
	}
}
