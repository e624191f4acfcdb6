package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// sharedSpace is set aside by RFC 6598. AWS lets any VPC add it, and it seldom clashes with a company's own ranges.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// ProposeSubnet finds a free range that suits a zone's pods and some more, with the commands that put it to use.
func (m *Model) ProposeSubnet(zone string, morePods int) (*Verdict, error) {
	if m.provisioner() == nil {
		return nil, errors.New("podberth knows no way to give this CNI a further range; where nodes get theirs from one cluster range, widen that (--cluster-cidr, or a managed cluster's pod CIDR)\n" +
			"If nodes or the CNI's agent are missing from the evidence, pass them with -f:\n" + saveCluster)
	}
	zone, err := m.chooseZone(zone)
	if err != nil {
		return nil, err
	}
	if m.usesCloudSubnets() && m.vpc() == "" {
		return nil, blocks.NoSubnets(m.snapshot)
	}
	bits := m.advisedBits(m.inZone(zone), morePods)
	spaces := []netip.Prefix{sharedSpace}
	if m.usesCloudSubnets() {
		if bits, spaces = max(bits, largestBits), m.vpcRanges(); len(spaces) == 0 {
			spaces = m.likelyVPCRanges()
		}
	}
	taken, servicesKnown := m.takenRanges()
	var avoid []netip.Prefix
	if !servicesKnown {
		avoid = m.likelyServiceRanges()
	}
	for _, other := range taken {
		avoid = append(avoid, other.cidr)
	}
	cidr, found := firstFree(spaces, avoid, bits)
	if !found && m.snapshot.Cloud.Provider == snapshot.AWS {
		cidr, found = firstFree([]netip.Prefix{sharedSpace}, append(avoid, spaces...), bits)
	}
	if !found {
		return &Verdict{Question: "add a pod subnet" + within(zone), Answer: No, Reason: fmt.Sprintf(
			"No /%d is free in %s. Add a range to the network, and check it with --add-subnet.", bits, text.List(cidrStrings(spaces), 4))}, nil
	}
	c := &candidate{Model: m, cidr: cidr, zone: zone, morePods: morePods, addsVPCRange: !containsRange(spaces, cidr)}
	v := c.judge(cidr.String())
	if v.Answer == Yes {
		free := "free"
		if slices.ContainsFunc(v.Checks, func(check Check) bool { return check.Result == cni.Unknown }) {
			free = "free as far as the evidence shows"
		}
		v.Reason = fmt.Sprintf("%s is %s, and large enough to hold today's pods%s twice over.", cidr, free, within(zone))
	}
	v.notef("Peered and on-premises networks are not in the evidence; check that none of them uses it.")
	return v, nil
}

func (m *Model) isOn(provider snapshot.Provider) bool {
	return m.snapshot.Cloud.Provider == provider || slices.ContainsFunc(m.sites, func(st *site) bool { return st.node.Provider() == provider })
}

func (m *Model) runs(allocator string) bool {
	return slices.ContainsFunc(m.network.Allocators(), func(a cni.Allocator) bool { return a.Name() == allocator })
}

// usesAzureSubnets reports that pods get their addresses from a virtual network, and not from an overlay.
func (m *Model) usesAzureSubnets() bool {
	return m.runs("Azure CNI") && !slices.ContainsFunc(m.sites, func(st *site) bool { return st.LimitedBy == cni.LimitNodeRange })
}

// provisioner returns what writes the steps that give this cluster's CNI a further range, or nil.
func (m *Model) provisioner() func(*candidate) []finding.Step {
	switch runs := m.runs; {
	case m.usesCloudSubnets() && (m.isOn(snapshot.Tencent) || runs("TKE VPC-CNI")):
		return (*candidate).tencentSteps
	case m.usesCloudSubnets():
		return (*candidate).awsSteps
	case runs("Calico"):
		return (*candidate).calicoSteps
	case runs("Cilium (cluster-pool)"):
		return (*candidate).ciliumSteps
	case runs("Cilium (multi-pool)"):
		return (*candidate).ciliumPoolSteps
	case m.isOn(snapshot.GCE):
		return (*candidate).gkeSteps
	case m.usesAzureSubnets():
		return (*candidate).azureSteps
	}
	return nil
}

// subnetWord is the subnet's ID as a shell word: its own, or the variable in which the creating step keeps it.
func (c *candidate) subnetWord() string {
	if c.existing != nil {
		return text.Quote(c.existing.ID)
	}
	return `"$SUBNET"`
}

func (c *candidate) awsSteps() []finding.Step {
	var steps []finding.Step
	aws, vpc, sites := AWSCommand(c.snapshot), cmp.Or(c.vpc(), "VPC"), c.inZone(c.zone)
	if c.existing == nil {
		if ranges := c.vpcRanges(); c.addsVPCRange || len(ranges) > 0 && !containsRange(ranges, c.cidr) {
			steps = append(steps, finding.Cloud("Add the range to the VPC; EKS can take up to an hour to accept it",
				aws+text.Command(" ec2 associate-vpc-cidr-block --vpc-id %s --cidr-block %s", vpc, c.cidr.String()), finding.Nothing))
		}
		steps = append(steps, finding.Cloud("Create the subnet", "SUBNET=$("+aws+text.Command(
			" ec2 create-subnet --vpc-id %s --availability-zone %s --cidr-block %s --query Subnet.SubnetId --output text)", vpc, c.zone, c.cidr.String()), finding.Nothing))
		steps = append(steps, c.routeSteps(sites)...)
	}
	if len(sites) == 0 || sites[0].ENI == nil {
		return append(steps, NodeGroupStep(c.snapshot, c.someNode(), c.subnetWord()))
	}
	if sites[0].ENI.Config.CustomNetworking {
		return append(steps, c.eniConfigSteps(sites[0].node)...)
	}
	agent := c.awsNodes.Component(sites[0].node)
	if agent == nil || !canDiscover(agent) {
		return append(steps, NodeGroupStep(c.snapshot, sites[0].node, c.subnetWord()))
	}
	tags := " --tags Key=" + cniRoleTag + ",Value=1"
	if name := agent.Settings["CLUSTER_NAME"]; name != "" && c.existing != nil && c.existing.Tags[cniRoleTag] != "" {
		tags += text.Command(" %s", "Key=cni.networking.k8s.aws/cluster/"+name+",Value=shared")
	}
	steps = append(steps, finding.Cloud("Tag it for the CNI; each node with an interface to spare then draws from it",
		aws+" ec2 create-tags --resources "+c.subnetWord()+tags, finding.Nothing))
	if _, set := agent.Settings["ENABLE_SUBNET_DISCOVERY"]; set && !agent.Settings.IsOn("ENABLE_SUBNET_DISCOVERY") {
		steps = append(steps, setEnv("Let the CNI look for tagged subnets", "ENABLE_SUBNET_DISCOVERY=true"))
	}
	group := NodeGroupStep(c.snapshot, sites[0].node, c.subnetWord())
	group.Text = "If new nodes are to start there too: " + strings.ToLower(group.Text[:1]) + group.Text[1:]
	return append(steps, group)
}

func canDiscover(agent *snapshot.Component) bool {
	release, err := version.ParseGeneric(agent.Tag())
	return err != nil || release.AtLeast(version.MustParseGeneric("1.18.0"))
}

func (c *candidate) someNode() *snapshot.Node {
	if len(c.sites) == 0 {
		return &snapshot.Node{}
	}
	return c.sites[0].node
}

// routeSteps gives a new subnet the routes of the zone's nodes. A subnet with no table of its own uses the main one.
func (c *candidate) routeSteps(sites []*site) []finding.Step {
	if len(sites) == 0 || sites[0].ENI == nil || sites[0].ENI.NodeSubnet == "" {
		return nil
	}
	aws, home := AWSCommand(c.snapshot), sites[0].ENI.NodeSubnet
	what := "Give it the routes of " + home
	associate := aws + " ec2 associate-route-table --subnet-id " + c.subnetWord() + " --route-table-id "
	for _, table := range c.snapshot.Cloud.RouteTables {
		if slices.Contains(table.Subnets, home) {
			return []finding.Step{finding.Cloud(what, associate+text.Quote(table.ID), finding.Nothing)}
		}
	}
	if c.snapshot.Coverage.Covers(snapshot.KindRouteTable, "") {
		return nil
	}
	lookUp := aws + text.Command(" ec2 describe-route-tables --filters %s --query 'RouteTables[0].RouteTableId' --output text", "Name=association.subnet-id,Values="+home)
	return []finding.Step{finding.Cloud(what+", unless that uses the main table", associate+`"$(`+lookUp+`)"`, finding.Nothing)}
}

// eniConfigSteps points the ENIConfig that a node selects at the subnet.
func (c *candidate) eniConfigSteps(node *snapshot.Node) []finding.Step {
	const defaultKey = "k8s.amazonaws.com/eniConfig"
	var settings snapshot.Settings
	if agent := c.awsNodes.Component(node); agent != nil {
		settings = agent.Settings
	}
	name := cmp.Or(node.Labels["vpc.amazonaws.com/externalEniConfig"], node.Annotations[cmp.Or(settings["ENI_CONFIG_ANNOTATION_DEF"], defaultKey)],
		node.Labels[cmp.Or(settings["ENI_CONFIG_LABEL_DEF"], defaultKey)], "default")
	fill := func(template string) string { return text.Command("printf %s ", template) + c.subnetWord() }
	if slices.ContainsFunc(c.snapshot.ENIConfigs, func(config *snapshot.ENIConfig) bool { return config.Name == name }) {
		return []finding.Step{finding.Cluster("Point ENIConfig "+name+" at it; interfaces that are already attached stay where they are",
			text.Command("kubectl patch eniconfig %s --type merge -p ", name)+`"$(`+fill(`{"spec":{"subnet":"%s"}}`)+`)"`, finding.Nothing)}
	}
	var groups []string
	if len(c.snapshot.ENIConfigs) > 0 {
		groups = c.snapshot.ENIConfigs[0].SecurityGroups
	}
	literal := strings.NewReplacer("%", "%%", `\`, `\\`).Replace
	manifest := `{"apiVersion":"crd.k8s.amazonaws.com/v1alpha1","kind":"ENIConfig","metadata":{"name":` + literal(strconv.Quote(name)) +
		`},"spec":{"securityGroups":` + literal(jsonList(groups...)) + `,"subnet":"%s"}}`
	return []finding.Step{finding.Cluster("Create ENIConfig "+name+", which the zone's nodes select", fill(manifest)+" | kubectl create -f -", finding.Nothing)}
}

// AWSCommand returns the start of an AWS CLI command for the cluster's region.
func AWSCommand(s *snapshot.Snapshot) string {
	region := s.Cloud.Region
	if region == "" && len(s.Nodes) > 0 {
		region = s.Nodes[0].Labels["topology.kubernetes.io/region"]
	}
	if region == "" {
		return "aws"
	}
	return text.Command("aws --region %s", region)
}

// NodeGroupStep returns the step after which nodes like one start in a subnet, given as a shell word.
func NodeGroupStep(s *snapshot.Snapshot, node *snapshot.Node, subnet string) finding.Step {
	aws, cluster := AWSCommand(s), cmp.Or(blocks.ClusterName(s), "CLUSTER")
	if group := node.Labels["eks.amazonaws.com/nodegroup"]; group != "" {
		role := aws + text.Command(" eks describe-nodegroup --cluster-name %s --nodegroup-name %s --query nodegroup.nodeRole --output text", cluster, group)
		return finding.Cloud("Create a node group in it, since a managed group's subnets cannot change; give it the old group's size, labels, taints and launch template",
			aws+text.Command(" eks create-nodegroup --cluster-name %s --nodegroup-name %s --instance-types %s", cluster, group+"-2", cmp.Or(node.InstanceType(), "TYPE"))+
				" --subnets "+subnet+` --node-role "$(`+role+`)"`, finding.Nothing)
	}
	if node.Labels["karpenter.sh/nodepool"] != "" {
		return finding.Cloud("Give it the tag that Karpenter's subnetSelectorTerms select, usually this one",
			aws+" ec2 create-tags --resources "+subnet+text.Command(" --tags %s", "Key=karpenter.sh/discovery,Value="+cluster), finding.Nothing)
	}
	return finding.Cloud("Name it among the subnets of the nodes' Auto Scaling group; the list replaces the old one",
		aws+" autoscaling update-auto-scaling-group --auto-scaling-group-name GROUP --vpc-zone-identifier "+subnet, finding.Nothing)
}

func (c *candidate) tencentSteps() []finding.Step {
	var steps []finding.Step
	cluster, vpc := "CLUSTER_ID", cmp.Or(c.vpc(), "VPC")
	if tke := c.snapshot.Cloud.TKE; tke != nil && tke.ID != "" {
		cluster = tke.ID
	}
	region := ""
	if c.snapshot.Cloud.Region != "" {
		region = text.Command(" --region %s", c.snapshot.Cloud.Region)
	}
	ids := `"[\"$SUBNET\"]"`
	if c.existing != nil {
		ids = text.Quote(jsonList(c.existing.ID))
	} else {
		steps = append(steps, finding.Cloud("Create the subnet", text.Command("SUBNET=$(tccli vpc CreateSubnet --VpcId %s --Zone %s --CidrBlock %s --SubnetName %s",
			vpc, c.zone, c.cidr.String(), "pods-"+c.zone)+region+` --filter Subnet.SubnetId | tr -d '"')`, finding.Nothing))
	}
	return append(steps, finding.Cloud("Add it to the cluster's pod subnets",
		text.Command("tccli tke AddVpcCniSubnets --ClusterId %s --VpcId %s --SubnetIds ", cluster, vpc)+ids+region, finding.Nothing))
}

func (c *candidate) rangeName() string {
	return "pods-" + strings.NewReplacer(".", "-", "/", "-").Replace(c.cidr.String())
}

func (c *candidate) calicoSteps() []finding.Step {
	model := "default-ipv4-ippool"
	if pools := c.network.Pools(); len(pools) > 0 {
		model = pools[0].ID
	}
	// The new pool copies a node selector, so it must copy that of a pool which serves the zone.
	for _, st := range c.inZone(c.zone) {
		if len(st.Pools) > 0 && c.zone != "" {
			model = st.Pools[0]
			break
		}
	}
	edit := fmt.Sprintf(`{apiVersion, kind, metadata: {name: %q}, spec: (.spec + {cidr: %q})}`, c.rangeName(), c.cidr)
	return []finding.Step{
		finding.Cluster("Create a pool with the settings of "+model+"; under the Tigera operator, add it to the Installation instead",
			text.Command("calicoctl get ippool %s -o json | jq %s | calicoctl create -f -", model, edit), finding.Nothing),
		finding.Read("Check kube-proxy's clusterCIDR: traffic from a pool outside it is masqueraded", "kubectl -n kube-system get configmap kube-proxy -o yaml | grep clusterCIDR"),
	}
}

func (c *candidate) ciliumSteps() []finding.Step {
	ranges := strings.TrimSpace(c.snapshot.ConfigMap("cilium-config")["cluster-pool-ipv4-cidr"])
	patch := `{"data":{"cluster-pool-ipv4-cidr":` + strconv.Quote(ranges+" "+c.cidr.String()) + `}}`
	command := text.Command("kubectl -n kube-system patch configmap cilium-config --type merge -p %s", patch)
	if ranges == "" {
		command = "kubectl -n kube-system edit configmap cilium-config"
	}
	return []finding.Step{
		finding.Cluster("Append "+c.cidr.String()+" to cluster-pool-ipv4-cidr, in Helm's values too; never change the existing ranges", command, finding.Nothing),
		finding.Cluster("Restart the operator, which gives out the ranges", "kubectl -n kube-system rollout restart deployment/cilium-operator", finding.Nothing),
	}
}

func (c *candidate) ciliumPoolSteps() []finding.Step {
	pool := "POOL"
	for _, st := range c.inZone(c.zone) {
		pool = cmp.Or(st.NewNode.Pool, pool)
	}
	patch := `[{"op":"add","path":"/spec/ipv4/cidrs/-","value":` + strconv.Quote(c.cidr.String()) + `}]`
	return []finding.Step{finding.Cluster("Append it to the pool of pods that name none; never change the existing ranges",
		text.Command("kubectl patch ciliumpodippool %s --type json -p %s", pool, patch), finding.Nothing)}
}

func (c *candidate) gkeSteps() []finding.Step {
	return []finding.Step{finding.Cloud("Add a node pool with this range as its own", text.Command(
		"gcloud container node-pools create POOL --cluster CLUSTER --create-pod-ipv4-range %s", "name="+c.rangeName()+",range="+c.cidr.String()), finding.Nothing)}
}

func (c *candidate) azureSteps() []finding.Step {
	return []finding.Step{
		finding.Cloud("Create the subnet; the virtual network's address space must hold it", text.Command(
			"SUBNET=$(az network vnet subnet create --resource-group GROUP --vnet-name VNET --name %s --address-prefixes %s --query id -o tsv)",
			c.rangeName(), c.cidr.String()), finding.Nothing),
		finding.Cloud("Add a node pool in it; use --pod-subnet-id if pods have a subnet of their own",
			`az aks nodepool add --resource-group GROUP --cluster-name CLUSTER --name POOL --vnet-subnet-id "$SUBNET"`, finding.Nothing),
	}
}

func jsonList(items ...string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}
