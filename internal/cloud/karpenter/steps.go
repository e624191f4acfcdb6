package karpenter

import (
	"fmt"
	"strings"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	corev1 "k8s.io/api/core/v1"
)

const save = "kubectl get nodepools,nodeclaims,ec2nodeclasses -o yaml > karpenter.yaml"

// SaveFor returns the command that saves what is read here from the cluster of a node, which may run EKS Auto Mode.
func SaveFor(node *snapshot.Node) string {
	if node.Labels["eks.amazonaws.com/compute-type"] == "auto" {
		return strings.Replace(save, "ec2nodeclasses", "nodeclasses", 1)
	}
	return save
}

// appendTo returns a JSON patch that adds to a list. It applies only to the object as it was read, and so only once.
func appendTo(meta *snapshot.Meta, generation int64, path, value string) string {
	tests := ""
	if meta.UID != "" {
		tests = fmt.Sprintf(`{"op":"test","path":"/metadata/uid","value":%q},`+
			`{"op":"test","path":"/metadata/generation","value":%d},`, meta.UID, generation)
	}
	return fmt.Sprintf(`[%s{"op":"add","path":"%s/-","value":%s}]`, tests, path, value)
}

func copyStep(resource, name, change string) finding.Step {
	return finding.Read("EKS does not let you edit "+name+". Create a copy of it that "+change,
		text.Command("kubectl get %s %s -o yaml", resource, name))
}

// keepOut returns the step after which the pool starts no node in a zone.
func (p *Pool) keepOut(zone string) finding.Step {
	if p.Data.BuiltIn {
		return copyStep("nodepools.karpenter.sh", p.Name, "leaves out "+zone)
	}
	patch := appendTo(p.Meta, p.Data.Generation, "/spec/template/spec/requirements",
		fmt.Sprintf(`{"key":%q,"operator":"NotIn","values":[%q]}`, corev1.LabelTopologyZone, zone))
	return finding.Cluster("Keep NodePool "+p.Name+" out of "+zone+", unless pods or their volumes are tied to that "+
		"zone",
		text.Command("kubectl patch nodepools.karpenter.sh %s --type json -p %s", p.Name, patch),
		"Karpenter replaces the pool's nodes in that zone, within its disruption budgets")
}

// UseSubnet returns the step after which the pool's class selects a subnet, which is given as a shell word.
func (p *Pool) UseSubnet(subnet string) finding.Step {
	class, resource, terms := p.Class, "ec2nodeclasses.karpenter.k8s.aws", "subnetSelectorTerms"
	if class.Kind == KindAutoModeClass {
		resource = "nodeclasses.eks.amazonaws.com"
	}
	if len(class.Data.PodTerms) > 0 {
		terms = "podSubnetSelectorTerms"
	}
	if class.Data.BuiltIn {
		return copyStep(resource, class.Name, "has the subnet in its "+terms)
	}
	before, after, _ := strings.Cut(appendTo(class.Meta, class.Data.Generation, "/spec/"+terms, `{"id":"SUBNET"}`),
		"SUBNET")
	return finding.Cluster("Add the subnet to the "+terms+" of "+string(class.Kind)+" "+class.Name,
		text.Command("kubectl patch %s %s --type json -p %s", resource, class.Name, before)+subnet+text.Quote(after),
		finding.Nothing)
}

// raiseLimits returns the step for a pool that has reached its limits.
func (p *Pool) raiseLimits() finding.Step {
	return finding.Cluster("Raise spec.limits of NodePool "+p.Name,
		text.Command("kubectl edit nodepools.karpenter.sh %s", p.Name), finding.Nothing)
}
