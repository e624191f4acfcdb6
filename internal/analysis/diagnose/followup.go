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

// logsToFetch returns the logs most likely to name a cause, the best first.
func (v *view) logsToFetch() (logs []snapshot.LogRequest) {
	s := v.snapshot
	request := func(pod *snapshot.Pod) {
		if !hasLog(s, pod) {
			return
		}
		if log := cni.LogOf(pod); len(logs) < logLimit && !slices.Contains(logs, log) {
			logs = append(logs, log)
		}
	}
	harmed := slices.DeleteFunc(slices.Clone(v.nodes.cases), func(c *nodeCase) bool {
		return c.isDown || !c.IsHarmed() || !v.isWhole() && !v.waitsOn[c.Node.Name] && !v.runsOn[c.Node.Name]
	})
	for _, allocator := range v.nodes.network.Allocators() {
		for i, role := range allocator.Controllers() {
			if o := v.nodes.outages[role]; o != nil {
				request(o.pod)
			} else if pods := s.PodsOfRole(role); len(harmed) > 0 && len(pods) > 0 && i == 0 {
				request(pods[0])
			}
		}
	}
	// First the agents that fail, then those of nodes whose trouble has no cause yet.
	for _, c := range harmed {
		if c.Result(cni.AgentHealth) == cni.Failed {
			request(c.Agent.Pod)
		}
	}
	for _, c := range harmed {
		if c.isOverdue() && len(c.Causes) == 0 {
			request(c.Agent.Pod)
		}
	}
	return logs
}

func (v *view) servicesToRecheck(suspects []snapshot.Key) []snapshot.Key {
	services := slices.DeleteFunc(suspects, func(service snapshot.Key) bool {
		return v.Namespace != "" && v.Namespace != service.Namespace || slices.Contains(v.snapshot.Rechecked, service)
	})
	return services[:min(len(services), recheckLimit)]
}

// hasLog is false for a pod that never started, and for one on a silent node, which serves none.
func hasLog(s *snapshot.Snapshot, pod *snapshot.Pod) bool {
	hasCrashed := func(c snapshot.Container) bool { return c.Restarts > 0 }
	return pod != nil && !s.IsOnSilentNode(pod) &&
		(!latestStart(pod).IsZero() || slices.ContainsFunc(pod.Containers, hasCrashed))
}
