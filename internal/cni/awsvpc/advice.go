package awsvpc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var tryPrefixes = []finding.Step{finding.Plan("Or check whether the subnets have room for prefix delegation",
	"podberth capacity --set "+prefixSetting+"=true")}

// RangeAdvice implements cni.RangeAdviser.
func (a *allocator) RangeAdvice() cni.RangeAdvice {
	forPrefixes := slices.ContainsFunc(a.snapshot.WorkloadsOfRole(Agent), func(daemonSet *snapshot.Workload) bool {
		return daemonSet.Component.Settings.IsOn(prefixSetting)
	})
	return cni.RangeAdvice{Steps: a.addSubnet, Terraform: a.subnetCode, Cloud: aws.Provider, ForPrefixes: forPrefixes}
}

// addSubnet gives the subnet to the CNI through an ENIConfig or a discovery tag or, failing those, a node group.
func (a *allocator) addSubnet(subnet cloud.NewSubnet, nodes []*snapshot.Node) []finding.Step {
	withNodeGroup := cni.SubnetAdvice(a.snapshot, aws.Provider).Steps
	if len(nodes) == 0 || a.state(nodes[0]).ipv6 {
		return withNodeGroup(subnet, nodes)
	}
	n := a.state(nodes[0])
	if n.home != nil {
		subnet.RoutesOf = n.home.ID
	}
	steps := withNodeGroup(subnet, nodes)
	steps, nodeGroup := steps[:len(steps)-1], steps[len(steps)-1]
	switch {
	case n.config.CustomNetworking:
		return append(steps, n.pointENIConfigAt(subnet.Word()))
	case !n.canDiscover():
		return append(steps, nodeGroup)
	}
	tags, existing := " --tags Key="+subnetRoleTag+",Value=1", a.snapshot.Subnet(subnet.ID)
	if name := n.settings["CLUSTER_NAME"]; name != "" && existing != nil && existing.Tags[subnetRoleTag] != "" {
		tags += " " + text.Quote("Key="+clusterTagPrefix+name+",Value=shared")
	}
	steps = append(steps,
		finding.Cloud("Tag the subnet for the CNI. Each node that can attach another ENI then uses it",
			aws.CLI(a.snapshot)+" ec2 create-tags --resources "+subnet.Word()+tags, finding.Nothing))
	if n.isDiscoveryOff() {
		steps = append(steps, setEnv("Let the CNI look for tagged subnets", "ENABLE_SUBNET_DISCOVERY=true"))
	}
	nodeGroup.Text = "To launch new nodes in it too: " + strings.ToLower(nodeGroup.Text[:1]) + nodeGroup.Text[1:]
	return append(steps, nodeGroup)
}

// pointENIConfigAt returns the step that puts a subnet, given as a shell word, in the ENIConfig that the node selects.
func (n *nodeState) pointENIConfigAt(subnet string) finding.Step {
	name := n.eniConfigName
	fill := func(template string) string { return text.Command("printf %s ", template) + subnet }
	if n.eniConfig != nil {
		patch := `"$(` + fill(`{"spec":{"subnet":"%s"}}`) + `)"`
		return finding.Cluster("Point ENIConfig "+name+
			" at the subnet. ENIs that are already attached stay in their old subnet",
			text.Command("kubectl patch eniconfig %s --type merge -p ", name)+patch, finding.Nothing)
	}
	var groups []string
	if len(n.snapshot.ENIConfigs) > 0 {
		groups = cloud.Convert(n.snapshot.ENIConfigs[0].SecurityGroups, strconv.Quote)
	}
	literal := strings.NewReplacer("%", "%%", `\`, `\\`).Replace
	manifest := `{"apiVersion":"crd.k8s.amazonaws.com/v1alpha1","kind":"ENIConfig",` +
		`"metadata":{"name":` + literal(strconv.Quote(name)) + `},` +
		`"spec":{"securityGroups":[` + literal(strings.Join(groups, ",")) + `],"subnet":"%s"}}`
	return finding.Cluster("Create ENIConfig "+name+", which the zone's nodes select",
		fill(manifest)+" | kubectl create -f -", finding.Nothing)
}

// subnetCode is addSubnet as HCL.
func (a *allocator) subnetCode(subnet cloud.NewSubnet, nodes []*snapshot.Node) string {
	create := cni.CloudTerraform(a.snapshot, aws.Provider)
	if len(nodes) == 0 || a.state(nodes[0]).ipv6 {
		return create(subnet, nodes)
	}
	n, more := a.state(nodes[0]), ""
	if n.home != nil {
		subnet.RoutesOf = n.home.ID
	}
	switch {
	case n.config.CustomNetworking:
		more = n.eniConfigCode(aws.SubnetInTerraform(subnet))
	case n.canDiscover():
		subnet.Tags = snapshot.Labels{subnetRoleTag: "1"}
		if n.isDiscoveryOff() {
			more = "\n" + aws.AddOnValues(a.snapshot, snapshot.Settings{"ENABLE_SUBNET_DISCOVERY": "true"})
		}
	}
	return create(subnet, nodes) + more
}

func (n *nodeState) eniConfigCode(subnet string) string {
	var groups []string
	if configs := n.snapshot.ENIConfigs; len(configs) > 0 {
		for _, group := range cmp.Or(n.eniConfig, configs[0]).SecurityGroups {
			groups = append(groups, text.HCL("%s", group))
		}
	}
	return text.HCL(`
# If this ENIConfig exists, change its subnet where it is defined.
resource "kubernetes_manifest" "eni_config" {
  manifest = {
    apiVersion = "crd.k8s.amazonaws.com/v1alpha1"
    kind       = "ENIConfig"
    metadata   = { name = %s }
`, n.eniConfigName) + "    spec       = { subnet = " + subnet +
		", securityGroups = [" + strings.Join(groups, ", ") + "] }\n  }\n}\n"
}
