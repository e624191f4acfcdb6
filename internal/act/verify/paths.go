package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

func (r *recorder) paths(result cni.Result, kinds ...verifyresult.Via) []verifyresult.Path {
	return slices.DeleteFunc(slices.Clone(r.Paths), func(path verifyresult.Path) bool {
		return path.Result != result || !slices.Contains(kinds, path.Via)
	})
}

// checkPaths sums up the direct paths.
func (r *recorder) checkPaths(namespace string) {
	passed, failed := r.paths(cni.Passed, verifyresult.Direct), r.paths(cni.Failed, verifyresult.Direct)
	untested := r.paths(cni.Unknown, verifyresult.Direct)
	switch {
	case len(failed) > 0:
		var broken []string
		for _, path := range failed {
			broken = append(broken, fmt.Sprintf("a pod on %s did not reach one on %s", path.From, path.To))
		}
		hint := ""
		if len(passed) == 0 {
			hint = ". A NetworkPolicy in " + namespace + " can cause that too"
		}
		r.check(checkConnectivity, cni.Failed, "%s%s", strings.Join(broken, "; "), hint)
	case !slices.ContainsFunc(passed, func(path verifyresult.Path) bool { return path.From != path.To }):
		r.check(checkConnectivity, cni.Failed, "not tested, since %s", untested[0].Detail)
	case len(untested) > 0:
		r.skip(checkConnectivity, "from %s to %s, %s", untested[0].From, untested[0].To, untested[0].Detail)
	default:
		r.check(checkConnectivity, cni.Passed, "traffic flows in both directions between %s and its %s %s", r.Node,
			text.Agree(len(r.PeerNodes), "peer", "peers"), text.List(r.PeerNodes, maxPeers))
	}
}

// checkServiceRules sums up the paths through the Service. The problem, if any, is what kept it from being tested in full.
func (r *recorder) checkServiceRules(problem error) {
	var stale []string
	for _, path := range r.paths(cni.Failed, verifyresult.ThroughService, verifyresult.ThroughNewEndpoint) {
		what := "through a new Service"
		if path.Via == verifyresult.ThroughNewEndpoint {
			what = "through a Service whose endpoint was replaced"
		}
		stale = append(stale, fmt.Sprintf("%s has stale Service rules: its pod reaches %s directly, but not %s", path.From, path.To, what))
	}
	switch untested := r.paths(cni.Unknown, verifyresult.ThroughService, verifyresult.ThroughNewEndpoint); {
	case len(stale) > 0:
		r.check(checkService, cni.Failed, "%s", strings.Join(stale, "; "))
	case problem != nil:
		r.skip(checkService, "%v", problem)
	case len(untested) > 0:
		r.skip(checkService, "on %s, %s", untested[0].From, untested[0].Detail)
	default:
		r.check(checkService, cni.Passed, "%s reached a Service's new endpoint after the old one was replaced",
			text.List(append([]string{r.Node}, r.PeerNodes...), 1+maxPeers))
	}
}

// advise adds the steps for the first broken pair and for the first node with stale rules.
func (t *traffic) advise() {
	failed := func(matches func(*trial) bool) *trial {
		if i := slices.IndexFunc(t.trials, func(trial *trial) bool { return trial.Result == cni.Failed && matches(trial) }); i >= 0 {
			return t.trials[i]
		}
		return nil
	}
	if broken := failed(func(trial *trial) bool {
		return trial.Via == verifyresult.Direct && trial.From != trial.To && trial.client.hasAddress()
	}); broken != nil {
		// A reply takes the way back, so either node may lack its route.
		for _, ends := range [][2]*probe{{broken.client, broken.server}, {broken.server, broken.client}} {
			from, to := ends[0].node, ends[1]
			t.result.Next = append(t.result.Next, finding.Read("See where "+from.Name+" sends traffic for the pods of "+to.node.Name,
				(&cni.Case{Node: from}).OnHost("ip route get "+to.address().String())))
		}
	}
	if stale := failed(func(trial *trial) bool { return trial.Via != verifyresult.Direct }); stale != nil {
		t.result.Next = append(t.result.Next, finding.Read("Find kube-proxy on "+stale.From+
			", or the agent that replaces it, and read its log. If it has no pod, look on the node itself",
			text.Command("kubectl get pods -A --field-selector %s", "spec.nodeName="+stale.From)))
	}
}
