package maintenance

import (
	"context"
	"slices"
	"time"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// handoverDelay is zero for a drain that hands no traffic over.
func handoverDelay(options api.DrainOptions) time.Duration {
	switch {
	case !options.Surge:
		return 0
	case options.HandoverDelay != nil:
		return options.HandoverDelay.Duration
	}
	return lifecycleapi.DefaultHandoverDelay
}

// handoverWarnings calls warn for each way in which a pod's requests may fail in spite of its handover.
func (c *Cluster) handoverWarnings(ctx context.Context, pods []*pod, controller store.Controller, ownRights bool, connectionFlags string, warn func(*pod, handover.Warning)) {
	namespaces := Unique(namespacesOf(pods))
	routes := make([]handover.Routes, len(namespaces))
	sideBySide(namespaces, func(i int, namespace string) {
		routes[i] = handover.ReadRoutes(ctx, c.kube, namespace, controller, ownRights)
	})
	for _, p := range pods {
		for _, warning := range routes[slices.Index(namespaces, p.Namespace)].Warnings(p.object, connectionFlags) {
			warn(p, warning)
		}
	}
}

func (p *preflight) checkHandovers(ctx context.Context, leaving []*pod, controller store.Controller, connectionFlags string) {
	if !p.hasController {
		controller = store.Controller{API: store.InProcess}
	}
	if handoverDelay(p.options) > 0 {
		p.handoverWarnings(ctx, leaving, controller, !p.hasController, connectionFlags, func(about *pod, warning handover.Warning) {
			p.add(HandoverLimited, Warns, about, warning.Summary, warning.Remedy)
		})
	}
}

// warnOfHandovers gives the same warnings as Events, since nobody reads the checks of a NodeMaintenance that was applied.
func (e *evicting) warnOfHandovers(ctx context.Context, pods []*pod) {
	if handoverDelay(e.hold.Plan.Drain) == 0 || !e.actor.self.Controller {
		return
	}
	about, said := &node{Node: e.node.Node}, map[handover.Warning]bool{}
	e.handoverWarnings(ctx, pods, e.client.Controller(), true, "", func(_ *pod, warning handover.Warning) {
		if !said[warning] {
			said[warning] = true
			about.warn("HandoverLimited", "Warning: %s", warning)
		}
	})
	e.Cluster.send(ctx, about)
}
