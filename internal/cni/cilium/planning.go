package cilium

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const warmSetting = "pre-allocate"

var planning = cni.Planning{Numbers: []string{warmSetting}, Owner: "Cilium (eni), which this cluster does not run"}

// Tune implements cni.Tuner. The number is a minimum, so a lower one returns no address.
func (a *allocator) Tune(settings snapshot.Settings, nodes []*snapshot.Node) *cni.Tuning {
	if a.mode != awsENI {
		return nil
	}
	patch := `{"spec":{"ipam":{"pre-allocate":` + settings[warmSetting] + `}}}`
	return cni.TuneWarm(a, settings, nodes, finding.Cluster(
		"Apply the setting to the existing nodes. "+
			"For new and restarted agents, also set ipam.pre-allocate in Cilium's CNI configuration",
		text.Command("kubectl get ciliumnodes -o name | xargs kubectl patch --type merge -p %s", patch),
		finding.Nothing))
}

// RangeAdvice implements cni.RangeAdviser.
func (a *allocator) RangeAdvice() cni.RangeAdvice {
	switch a.mode {
	case clusterPool:
		return cni.RangeAdvice{Steps: a.extendClusterPool}
	case multiPool:
		return cni.RangeAdvice{Steps: a.extendDefaultPool}
	case awsENI:
		return cni.SubnetAdvice(a.snapshot, aws.Provider)
	default:
		return cni.RangeAdvice{}
	}
}

func (a *allocator) extendClusterPool(r cloud.NewSubnet, _ []*snapshot.Node) []finding.Step {
	command := a.kubectl() + " edit configmap cilium-config"
	if ranges := strings.TrimSpace(a.config["cluster-pool-ipv4-cidr"]); ranges != "" {
		patch := `{"data":{"cluster-pool-ipv4-cidr":` + strconv.Quote(ranges+" "+r.CIDR.String()) + `}}`
		command = a.kubectl() + text.Command(" patch configmap cilium-config --type merge -p %s", patch)
	}
	return []finding.Step{
		finding.Cluster("Append "+r.CIDR.String()+
			" to cluster-pool-ipv4-cidr in the ConfigMap and in your Helm values. Never change the existing CIDRs",
			command,
			finding.Nothing),
		finding.Cluster("Restart the Cilium operator, which assigns the CIDRs to nodes",
			a.kubectl()+" rollout restart deployment/cilium-operator", finding.Nothing),
	}
}

func (a *allocator) extendDefaultPool(r cloud.NewSubnet, nodes []*snapshot.Node) []finding.Step {
	pool := "POOL"
	for _, node := range nodes {
		pool = cmp.Or(a.Count(node).NewNode.Pool, pool)
	}
	patch := `[{"op":"add","path":"/spec/ipv4/cidrs/-","value":` + strconv.Quote(r.CIDR.String()) + `}]`
	return []finding.Step{finding.Cluster(
		"Append the CIDR to the default IP pool. Never change the existing CIDRs",
		text.Command("kubectl patch ciliumpodippool %s --type json -p %s", pool, patch), finding.Nothing)}
}
