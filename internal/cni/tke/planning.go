package tke

import (
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const warmSetting = "ip-min-warm-target"

var planning = cni.Planning{Numbers: []string{warmSetting}, Owner: "TKE VPC-CNI, which this cluster does not run"}

// Tune implements cni.Tuner. The target is a minimum, so a lower one returns no address.
func (a *allocator) Tune(settings snapshot.Settings, nodes []*snapshot.Node) *cni.Tuning {
	annotation := keyPrefix + "route-eni-ip-min-warm-target=" + settings[warmSetting]
	return cni.TuneWarm(a, settings, nodes, finding.Cluster(
		"Apply the setting to the existing nodes, whose maximum warm target must be at least as high. "+
			"New nodes use tke-eni-ipamd's --"+warmSetting,
		text.Command("kubectl annotate nec --all --overwrite %s", annotation), finding.Nothing))
}

// RangeAdvice implements cni.RangeAdviser.
func (a *allocator) RangeAdvice() cni.RangeAdvice {
	return cni.SubnetAdvice(a.snapshot, tencent.Provider)
}
