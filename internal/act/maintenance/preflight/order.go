package preflight

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// checkAllowDowntime keeps a short value of --allow-downtime from permitting more than its author meant.
func (c *checker) checkAllowDowntime() error {
	for _, value := range c.flags.AllowDowntime {
		var named, namespaces []string
		for _, p := range c.Pods.Leaving {
			for _, ref := range c.Named(value, p) {
				named, namespaces = append(named, string(ref.Subject())), append(namespaces, ref.Namespace)
			}
		}
		if len(plan.Unique(namespaces)) > 1 {
			return fmt.Errorf("--allow-downtime %s could mean %s: add the namespace", value,
				text.List(plan.Unique(named), 4))
		} else if len(named) == 0 {
			c.warn(result.UnusedDowntime, nil,
				"--allow-downtime "+value+" matches no pod or workload that this drain evicts",
				"write NAMESPACE/POD or KIND/NAMESPACE/NAME")
		}
	}
	return nil
}

// checkOtherDrains finds a drain that would go before this one, and so evict pods that the forecast does not list.
func (c *checker) checkOtherDrains(n *state.Node) {
	if c.flags.Surge || disruption.WasUncordoned(n.Node, &n.Stored) {
		return
	}
	for _, hold := range n.Stored.All() {
		if hold.Name != c.order.Name && hold.IsRunning() && hold.Plan.Drain.Surge {
			c.warn(result.OtherDrain, nil, "maintenance "+hold.Name+" drains "+n.Name+" first, "+
				"because it has --surge. This drain waits for it, even if it was interrupted",
				"add --surge, resume that maintenance with the command that podberth status prints, or end it: "+
					text.Command("podberth release %s --maintenance %s", n.Name, hold.Name)+c.ConnectionFlags)
		}
	}
}

func (c *checker) checkHandovers(ctx context.Context) {
	if plan.HandoverDelay(c.flags) == 0 {
		return
	}
	pods := c.Pods.Leaving
	for i, warnings := range c.HandoverWarnings(ctx, pods, c.controller, c.Evictor == plan.InProcess,
		c.ConnectionFlags) {
		for _, warning := range warnings {
			c.warn(result.HandoverLimited, pods[i], warning.Summary, warning.Remedy)
		}
	}
}

func (c *checker) checkWebhooks(ctx context.Context) {
	if c.flags.DisableEviction {
		return
	}
	namespaces := sync.OnceValue(func() []snapshot.Namespace {
		return cluster.Map(plan.Namespaces(c.Pods.Leaving), func(name string) snapshot.Namespace {
			return precheck.ReadNamespace(ctx, c.Kube, name)
		})
	})
	for _, config := range c.Snapshot.Webhooks {
		for _, webhook := range config.Webhooks {
			if webhook.SeesEviction && slices.ContainsFunc(namespaces(), webhook.MayBlockEvictions) {
				c.warn(result.EvictionWebhook, nil,
					fmt.Sprintf("webhook %s of %s intercepts evictions, and may delay or refuse them", webhook.Name,
						config.Subject()),
					"pass --dry-run=server to see its answer for each pod")
			}
		}
	}
	var unread []string
	for _, kind := range []snapshot.Kind{snapshot.KindBudget, snapshot.KindValidatingWebhook,
		snapshot.KindMutatingWebhook} {
		if !c.Snapshot.Coverage.Covers(kind, "") {
			unread = append(unread, string(kind)+"s")
		}
	}
	if len(unread) > 0 {
		c.warn(result.Unchecked, nil, text.List(unread, 3)+" could not be read, so they were not checked",
			"ask for permission to list them")
	}
}
