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
	case kind.IsOfCloud():
		return restsOnCloud(code)
	case kind == snapshot.KindService, kind == snapshot.KindEndpoints, kind == snapshot.KindEndpointSlice:
		return code == finding.StaleEndpoint || code == finding.IPAMUnhealthy
	case kind == snapshot.KindBudget, kind == snapshot.KindDeployment, kind == snapshot.KindReplicaSet, kind == snapshot.KindStatefulSet:
		return ofBudgets || kind == snapshot.KindDeployment && code == finding.IPAMUnhealthy
	}
	return !ofBudgets && code != finding.StaleEndpoint
}

// isBlindTo reports that a code could hold without having been found.
func (a *analysis) isBlindTo(code finding.Code) bool {
	return slices.ContainsFunc(a.Gaps, func(gap snapshot.Gap) bool { return gap.MayHideCause && hides(gap.Kind, code) })
}

// isClusterWhole reports that Kubernetes gave everything that could show a cause.
func isClusterWhole(snap *snapshot.Snapshot) bool {
	return !slices.ContainsFunc(snap.Gaps, func(gap snapshot.Gap) bool { return gap.MayHideCause && !gap.Kind.IsOfCloud() })
}
