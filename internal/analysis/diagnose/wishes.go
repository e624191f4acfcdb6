package diagnose

import (
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The most that one diagnosis asks for, so that a broken cluster is not made to answer for every node.
const (
	logLimit     = 8
	recheckLimit = 50
)

func (a *analysis) wishes(v *view) snapshot.Wishes {
	var wishes snapshot.Wishes
	wish := func(pod *snapshot.Pod) {
		// A pod that never started has no log, and a silent node serves none.
		if pod == nil || len(wishes.Logs) == logLimit || latestStart(pod).IsZero() && !hasCrashed(pod) || a.isOnSilentNode(pod) {
			return
		}
		if log := cni.LogOf(pod); !slices.Contains(wishes.Logs, log) {
			wishes.Logs = append(wishes.Logs, log)
		}
	}
	harmed := slices.DeleteFunc(slices.Clone(a.cases), func(c *nodeCase) bool {
		return c.isDown || !c.IsHarmed() || !v.isWhole() && !v.waitsOn[c.Node.Name] && !v.runsOn[c.Node.Name]
	})
	for _, allocator := range a.network.Allocators() {
		for _, role := range allocator.Controllers() {
			if o := a.outages[role]; o != nil {
				wish(o.pod)
			} else if pods := a.snapshot.PodsOfRole(role); len(harmed) > 0 && len(pods) > 0 && role == allocator.Controllers()[0] {
				wish(pods[0])
			}
		}
	}
	// First the agents that fail, then those of nodes whose trouble has no cause yet.
	for _, c := range harmed {
		if c.Agent.IsDown() {
			wish(c.Agent.Pod)
		}
	}
	for _, c := range harmed {
		if c.Persistent && !c.IsExplained() {
			wish(c.Agent.Pod)
		}
	}
	for _, service := range a.suspects {
		inView := v.Namespace == "" || v.Namespace == service.Namespace
		if inView && len(wishes.Services) < recheckLimit && !slices.Contains(a.snapshot.Rechecked, service) {
			wishes.Services = append(wishes.Services, service)
		}
	}
	return wishes
}

func hasCrashed(pod *snapshot.Pod) bool {
	return slices.ContainsFunc(pod.Containers, func(c snapshot.Container) bool { return c.Restarts > 0 })
}

func (a *analysis) isOnSilentNode(pod *snapshot.Pod) bool {
	node := a.snapshot.Node(pod.Node)
	return node != nil && isSilent(node)
}
