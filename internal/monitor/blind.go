package monitor

import (
	"slices"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// restsOnCloud reports a code whose absence means something only if the cloud was read.
func restsOnCloud(code finding.Code) bool {
	return slices.Contains([]finding.Code{
		finding.PodSubnetMissing, finding.SubnetExhausted, finding.SubnetFragmented, finding.IPLeak, finding.NodeIPLimit,
		finding.HeadroomLow, finding.SubnetTooSmall, finding.WarmPoolUnwise,
	}, code)
}

// hides reports whether a gap in a kind could hide a code.
func hides(kind snapshot.Kind, code finding.Code) bool {
	ofBudgets := code == finding.DrainBlocked || code == finding.BudgetUndrainable
	switch {
	case kind == snapshot.KindPod, kind == snapshot.KindNode:
		return true
	case code == finding.ProxyDown:
		return kind == snapshot.KindDaemonSet
	case kind.IsOfCloud():
		return restsOnCloud(code)
	case kind == snapshot.KindService, kind == snapshot.KindEndpoints, kind == snapshot.KindEndpointSlice:
		return code == finding.StaleEndpoint || code == finding.IPAMUnhealthy
	case kind == snapshot.KindBudget, kind == snapshot.KindDeployment, kind == snapshot.KindReplicaSet, kind == snapshot.KindStatefulSet:
		return ofBudgets || kind == snapshot.KindDeployment && code == finding.IPAMUnhealthy
	}
	return !ofBudgets && code != finding.StaleEndpoint
}

// hiding returns the kinds whose gaps could let a code hold without being found.
func (a *analysis) hiding(code finding.Code) (kinds []snapshot.Kind) {
	for _, gap := range a.Gaps {
		if gap.MayHideCause && hides(gap.Kind, code) {
			kinds = append(kinds, gap.Kind)
		}
	}
	return kinds
}

// isBlindTo reports that a gap could hide a code, leaving out those in some kinds.
func (a *analysis) isBlindTo(code finding.Code, except ...snapshot.Kind) bool {
	return slices.ContainsFunc(a.hiding(code), func(kind snapshot.Kind) bool { return !slices.Contains(except, kind) })
}

// seesSymptoms is false without Events, which alone tell a pod that gets no network from one that is slow to start.
func (a *analysis) seesSymptoms() bool { return a.snap.Coverage.Covers(snapshot.KindEvent, "") }

// isClusterWhole reports that Kubernetes gave everything that could show a cause.
func isClusterWhole(snap *snapshot.Snapshot) bool {
	return !slices.ContainsFunc(snap.Gaps, func(gap snapshot.Gap) bool { return gap.MayHideCause && !gap.Kind.IsOfCloud() })
}
