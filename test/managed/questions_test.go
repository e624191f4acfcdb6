package managed_test

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cli"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/test/eksfixture"
	"github.com/podberth/podberth/test/managed"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

const yes, no, unknown = 0, 1, 3

// run returns the exit code, and stdout and stderr with each run of white space as one space.
func run(t *testing.T, c managed.Cluster, line string) (code int, printed, stdout string) {
	t.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	code = cli.Run(t.Context(), slices.Concat([]string{"podberth"}, strings.Fields(line), []string{"-f", c.Save(t)}),
		streams)
	return code, strings.Join(strings.Fields(out.String()+errOut.String()), " "), out.String()
}

type question struct {
	cluster managed.Cluster
	flags   string
	want    int
	// says are parts of the output. One that starts with ! must be absent.
	says []string
}

func ask(t *testing.T, questions map[string]question) {
	t.Helper()
	for name, q := range questions {
		t.Run(name, func(t *testing.T) {
			code, printed, stdout := run(t, q.cluster, "capacity "+q.flags)
			if code != q.want {
				t.Errorf("exit code %d, want %d", code, q.want)
			}
			for _, part := range q.says {
				if part, isUnwanted := strings.CutPrefix(part, "!"); strings.Contains(printed, part) == isUnwanted {
					t.Errorf("wrong about %q", part)
				}
			}
			if t.Failed() {
				t.Log(cmp.Or(stdout, printed))
			}
		})
	}
}

func says(parts ...string) []string { return parts }

// Each cloud has a cluster with room, one without, and one whose cloud was not read.
func TestEachQuestionHasEachAnswerOnEachCloud(t *testing.T) {
	questions := map[string]question{}
	for name, pair := range map[string][2]managed.Cluster{
		"EKS": {managed.EKS{Free: []int{200, 200}}.Cluster(), managed.EKS{Free: []int{0, 0}}.Cluster()},
		"GKE": {managed.GKE{Nodes: 2}.Cluster(), managed.GKE{Nodes: 2, PodBits: 23}.Cluster()},
		"AKS node subnet": {managed.AKS{Nodes: 2, Bits: 22}.Cluster(),
			managed.AKS{Nodes: 2, Bits: 24, TakenByOthers: 159}.Cluster()},
		"AKS pod subnet": {
			managed.AKS{Mode: managed.PodSubnet, Nodes: 2, Bits: 22}.Cluster(),
			managed.AKS{Mode: managed.PodSubnet, Nodes: 2, Bits: 24, TakenByOthers: 210}.Cluster(),
		},
		"AKS overlay": {
			managed.AKS{Mode: managed.Overlay, Nodes: 2, Bits: 16}.Cluster(),
			managed.AKS{Mode: managed.Overlay, Nodes: 2, Bits: 23}.Cluster(),
		},
	} {
		for _, flags := range []string{"--upgrade work", "--scale deploy/web=10x", "--add-nodes 2 --node-pool work"} {
			questions[name+" yes "+flags] = question{pair[0], flags, yes, says("Yes")}
			questions[name+" no "+flags] = question{pair[1], flags, no, says("No", "limited by", "Next")}
			questions[name+" unknown "+flags] = question{pair[0].Without(), flags, unknown, says("Unknown")}
		}
	}
	ask(t, questions)
}

// The source is "Understand each phase of node updates" in the Amazon EKS User Guide.
func TestEKSWorkedExamples(t *testing.T) {
	five := managed.EKS{Free: []int{150, 150, 150, 150, 150}, NodesPerZone: 4}
	wide := five
	wide.UpdateConfig = "maxUnavailable: 20"
	ask(t, map[string]question{
		"five zones and maxUnavailable 1 give 10 nodes": {five.Cluster(), "--upgrade work -o json", yes,
			says(`"newNodes": 10`)},
		"maxUnavailable 20 gives 20": {wide.Cluster(), "--upgrade work -o json", yes,
			says(`"newNodes": 20`)},
		"one zone without a node fails it": {
			managed.EKS{Free: []int{200, 0, 200}}.Cluster(), "--upgrade work", no,
			says("0 of the 2 extra nodes in eu-west-1b", "--propose-subnet --zone eu-west-1b",
				"2. Upgrade with no extra node"),
		},
		"a lower maxUnavailable is the cheapest way": {
			managed.EKS{Free: []int{45, 150}, NodesPerZone: 5,
				UpdateConfig: "maxUnavailablePercentage: 100"}.Cluster(), "--upgrade work", no,
			says("1. Lower maxUnavailable",
				"--cluster-name prod --nodegroup-name work --update-config maxUnavailable="),
		},
		"an unread node group is named": {
			five.Cluster().Without("nodegroup.json"), "--upgrade work", yes,
			says("assumes the default", "describe-nodegroup"),
		},
	})
}

// The sources are "Configure maximum Pods per node" and "VPC-native clusters" in GKE's documentation.
func TestGKEWorkedExamples(t *testing.T) {
	for maxPods, bits := range map[int]int{8: 28, 9: 27, 16: 27, 17: 26, 32: 26, 33: 25, 64: 25, 65: 24, 110: 24,
		256: 23} {
		if got := gcp.NodeBits(maxPods); got != bits {
			t.Errorf("max-pods %d gets a /%d, want a /%d", maxPods, got, bits)
		}
	}
	ask(t, map[string]question{
		"a /21 holds 8 nodes of 110 pods": {managed.GKE{Nodes: 1, PodBits: 21}.Cluster(), "", 0,
			says("7 more nodes fit, limited by cluster pod CIDR")},
		"and 32 nodes of 32 pods": {managed.GKE{Nodes: 1, PodBits: 21, MaxPods: 32}.Cluster(), "", 0,
			says("31 more nodes fit")},
		"a /29 subnet holds 4 nodes": {managed.GKE{Nodes: 1, SubnetBits: 29}.Cluster(), "", 0,
			says("3 more nodes fit, limited by subnet IP addresses")},
		"a /24 subnet holds 252": {managed.GKE{Nodes: 1, SubnetBits: 24}.Cluster(), "", 0,
			says("251 more nodes fit")},
	})
}

func TestGKE(t *testing.T) {
	ask(t, map[string]question{
		"another cluster has the rest of the range": {
			managed.GKE{Nodes: 2, PodBits: 21, TakenByOthers: 6 * 256}.Cluster(), "--upgrade work", no,
			says("cluster pod CIDR", "--max-surge-upgrade 0"),
		},
		"a spare range comes before a new one": {
			managed.GKE{Nodes: 2, PodBits: 23, HasSpareRange: true}.Cluster(), "--add-nodes 1", no,
			says("1. Add a node pool in spare", "--pod-ipv4-range spare"),
		},
		"a full node subnet is widened in the host project": {
			managed.GKE{Nodes: 4, SubnetBits: 29}.Cluster(), "--add-nodes 1", no,
			says("expand-ip-range nodes --region europe-west1 --project host --prefix-length 28", "!--propose-subnet"),
		},
		"one zone surges at a time": {managed.GKE{Nodes: 6, PodBits: 20, Upgrade: "maxSurge: 20"}.Cluster(),
			"--upgrade work", yes, says("3 extra nodes")},
		"a lower surge fits": {managed.GKE{Nodes: 6, PodBits: 21, Upgrade: "maxSurge: 3"}.Cluster(),
			"--upgrade work", no, says("--max-surge-upgrade 2")},
		"no surge needs no room": {managed.GKE{Nodes: 2, PodBits: 23, Upgrade: "maxUnavailable: 1"}.Cluster(),
			"--upgrade work", yes, nil},
		"blue-green doubles the pool": {
			managed.GKE{Nodes: 5, PodBits: 21, Upgrade: "strategy: BLUE_GREEN"}.Cluster(), "--upgrade work", no,
			says("3 of the 5"),
		},
		"small nodes beside a pool of large ones": {
			managed.GKE{Nodes: 3, PodBits: 24, MaxPods: 32, Pools: "{name: large, podIpv4CidrSize: 24}"}.Cluster(), "",
			0, says("1 more node fits"),
		},
		"an empty pool": {managed.GKE{Nodes: 1, Pools: "{name: gpu}"}.Cluster(), "--upgrade gpu",
			yes, says("no nodes")},
		"an unread subnet leaves it open": {managed.GKE{Nodes: 2}.Cluster().Without("subnets.json"), "--upgrade work",
			unknown, nil},
		"a proposal avoids every range of the network": {
			managed.GKE{Nodes: 2}.Cluster(), "--propose-subnet", yes,
			says("100.64.32.0/", "--project host --add-secondary-ranges"),
		},
	})
}

// The source is "IP address planning for your Azure Kubernetes Service (AKS) clusters".
func TestAKSWorkedExamples(t *testing.T) {
	const inSlash21 = 2043
	withRoom := func(nodes, addresses int) managed.Cluster {
		return managed.AKS{Nodes: nodes, Bits: 21, TakenByOthers: inSlash21 - addresses}.Cluster()
	}
	ask(t, map[string]question{
		"50 nodes and an upgrade take 1,581": {withRoom(50, 1581), "--upgrade work", yes, nil},
		"and not 1,580":                      {withRoom(50, 1580), "--upgrade work", no, says("subnet IP addresses")},
		"with 10 more nodes they take 1,891": {withRoom(50, 1891), "--add-nodes 11", yes, nil},
		"and not 1,890":                      {withRoom(50, 1890), "--add-nodes 11", no, nil},
		"an overlay node takes a /24": {managed.AKS{Mode: managed.Overlay, Nodes: 1, Bits: 20}.Cluster(), "", 0,
			says("15 more nodes fit")},
	})
}

func TestAKS(t *testing.T) {
	ask(t, map[string]question{
		"a percentage is rounded up": {
			managed.AKS{Nodes: 7, Bits: 24, MaxSurge: `"33%"`}.Cluster(), "--upgrade work", no,
			says("1 of the 3", "--resource-group shop --cluster-name prod --subscription s1 --name work --max-surge 1"),
		},
		"the nodes alone prove a no": {managed.AKS{Nodes: 8, Bits: 24}.Cluster().Without("usage.json"),
			"--upgrade work", no, nil},
		"but no yes": {managed.AKS{Nodes: 2, Bits: 24}.Cluster().Without("usage.json"),
			"--upgrade work", unknown, says("list-usage")},
		"an overlay's node subnet": {
			managed.AKS{Mode: managed.Overlay, Nodes: 2, Bits: 16, TakenByOthers: 249}.Cluster(), "--add-nodes 1", no,
			says("--vnet-subnet-id"),
		},
		"a proposal lies in the network": {
			managed.AKS{Nodes: 2, Bits: 24}.Cluster(), "--propose-subnet", yes,
			says("10.224.1.0/24", "--resource-group net --vnet-name main",
				"--route-table /subscriptions/s1/routeTables/main"),
		},
		"an overlap": {managed.AKS{Nodes: 2, Bits: 24}.Cluster(), "--add-subnet 10.225.0.0/16", no,
			says("net/main/pods")},
	})
}

func TestAFullRangeIsARisk(t *testing.T) {
	for _, c := range []managed.Cluster{managed.GKE{Nodes: 2, PodBits: 23}.Cluster(),
		managed.AKS{Nodes: 8, Bits: 24}.Cluster()} {
		if _, printed, _ := run(t, c, "diagnose"); !strings.Contains(printed, "headroom-low") {
			t.Error(printed)
		}
	}
}

func TestScale(t *testing.T) {
	web := func(spec string) string { return fmt.Sprintf(managed.Web, 2, spec) }
	const own = "labelSelector: {matchLabels: {app: web}}"
	spread := web("topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, " +
		"whenUnsatisfiable: DoNotSchedule, " + own + "}]")
	apart := web("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " +
		"kubernetes.io/hostname, " + own + "}]}}")
	roomy, lopsided := managed.EKS{Free: []int{200, 200}}.Cluster(), managed.EKS{Free: []int{200, 0}}.Cluster()
	ask(t, map[string]question{
		"today's nodes have room": {roomy, "--scale deploy/web=8", yes,
			says("6 more pods and 0 new nodes", "cpu=500m")},
		"CPU decides the nodes": {roomy, "-n shop --scale deploy/web=17", yes,
			says("15 more pods and 3 new nodes")},
		"one to a node": {roomy.With(apart), "--scale deploy/web=5", yes, says("3 new nodes")},
		"around a full zone": {lopsided, "--scale deploy/web=20", yes,
			says("Yes, but only by avoiding eu-west-1b")},
		"a spread needs that zone": {lopsided.With(spread), "--scale deploy/web=20", no, says("--zone eu-west-1b")},
		"a selector": {lopsided.With(web("nodeSelector: {topology.kubernetes.io/zone: eu-west-1a}")),
			"--scale deploy/web=20", yes, says("!avoiding")},
		"no such node": {roomy.With(web("nodeSelector: {gpu: x}")), "--scale deploy/web=3", no,
			says("would stay Pending")},
		"the group's maximum": {
			managed.EKS{Free: []int{200, 200}, NodesPerZone: 20}.Cluster(), "--scale deploy/web=161", no,
			says("node pool's limits"),
		},
		"no such workload": {roomy, "--scale deploy/cart=3", 2, says("Deployment cart was not found")},
		"no such pool":     {roomy, "--upgrade play", 2, says("pass one of work")},
		"a slip":           {roomy, "--scale web=3", 2, says("deploy/NAME=N")},
		"twice":            {roomy, "--scale deploy/web=3 --scale deploy/web=2x", 2, says("twice")},
	})
}

func TestNoDefragWhereNodesAreTheLimit(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	subnet.AddNode("a", "m5.large", 110, 4).Delegate(1)
	subnet.Balancer(40)
	for pods, wantsDefrag := range map[int]bool{50: true, 500: false} {
		v, err := capacity.New(c.Network()).WhatIf(capacity.Change{Pods: pods})
		if err != nil || strings.Contains(fmt.Sprint(v.Steps), "defrag") != wantsDefrag {
			t.Errorf("%d pods: %+v, %v", pods, v, err)
		}
	}
}

func nodePool(kind, requirement, more string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: work, uid: u1, generation: 4},
 status: {resources: {cpu: "4"}}, spec: {template: {spec: {nodeClassRef: {kind: %s, name: main}, requirements: [%s]}},
	%s}}`,
		kind, requirement, more)
}

func nodeClass(spec string, subnets ...string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass,
 metadata: {name: main, uid: u2, generation: 2},
 spec: {subnetSelectorTerms: [{tags: {team: '${file("x")}'}}], %s}, status: {subnets: [{id: subnet-%s}]}}`,
		spec, strings.Join(subnets, "}, {id: subnet-"))
}

func TestKarpenter(t *testing.T) {
	eks := managed.EKS{Free: []int{0, 200}, SpareFree: 200, Labels: "karpenter.sh/nodepool: work"}
	c, pool := eks.Cluster(), nodePool("EC2NodeClass", "", "")
	const inA, claim = "--add-nodes 1 --zone eu-west-1a", `{apiVersion: karpenter.sh/v1, kind: NodeClaim,
 metadata: {name: work-1, labels: {karpenter.sh/nodepool: work, topology.kubernetes.io/zone: eu-west-1a}}}`
	eks.SpareFree = 15
	tight := eks.Cluster().With(pool, nodeClass("", "a", "b", "spare"))
	ask(t, map[string]question{
		"unread": {c, "", 0, says("kubectl get nodepools,nodeclaims,ec2nodeclasses")},
		"a selected subnet that no node uses yet": {c.With(pool, nodeClass("", "a", "b", "spare")), inA, yes, nil},
		"a full zone": {c.With(pool, nodeClass("", "a", "b")), "", 0, says("--propose-subnet --zone eu-west-1a",
			`"path":"/metadata/generation","value":4`, `"operator":"NotIn","values":["eu-west-1a"]`,
			"replaces the pool's nodes")},
		"a new subnet": {c.With(pool, nodeClass("", "a", "b")), "--propose-subnet --zone eu-west-1a", yes,
			says("patch ec2nodeclasses.karpenter.k8s.aws main",
				`/spec/subnetSelectorTerms/-","value":{"id":"'"$SUBNET"'"}}]'`)},
		"a zone that the pool leaves out": {
			c.With(nodePool("EC2NodeClass", "{key: topology.kubernetes.io/zone, operator: In, values: [eu-west-1a]}",
				""), nodeClass("", "a", "b")),
			"--add-nodes 1", no, nil,
		},
		"limits": {c.With(nodePool("EC2NodeClass", "", `limits: {cpu: 9}`), nodeClass("", "a", "b")), "--add-nodes 3",
			no,
			says("Only 2 of the 3", "Raise spec.limits")},
		"max-pods": {c.With(pool, nodeClass("kubelet: {maxPods: 3}", "b")), "--scale deploy/web=12", yes,
			says("2 new nodes")},
		"room for one node":     {tight, inA, yes, nil},
		"which a NodeClaim has": {tight.With(claim), inA, no, says("has already requested")},
	})
}

func TestAutoMode(t *testing.T) {
	eks := managed.EKS{Free: []int{200}, SpareFree: 1,
		Labels: "karpenter.sh/nodepool: work, eks.amazonaws.com/compute-type: auto"}
	with := func(spec string) managed.Cluster {
		return eks.Cluster().With(nodePool("NodeClass", "", ""), `{apiVersion: eks.amazonaws.com/v1, kind: NodeClass,
 metadata: {name: main}, spec: {subnetSelectorTerms: [{id: subnet-a}], `+spec+"}}")
	}
	const singles = `advancedNetworking: {ipv4PrefixSize: "32"}`
	ask(t, map[string]question{
		"in the nodes' subnet": {with(singles), "--add-nodes 2", yes, nil},
		"in a full pod subnet": {with(singles + ", podSubnetSelectorTerms: [{id: subnet-spare}]"), "--add-nodes 2", no,
			nil},
		"in an unread one": {with("podSubnetSelectorTerms: [{tags: {a: b}}]"), "--add-nodes 2", unknown,
			says("nodeclasses")},
	})
}

func TestTerraformParses(t *testing.T) {
	eks := managed.EKS{Free: []int{200}, SpareFree: 200}
	const propose = "--propose-subnet"
	for name, test := range map[string]struct {
		cluster            managed.Cluster
		flags, blocks, has string
	}{
		"EKS": {eks.Cluster(), propose, "aws_subnet aws_route_table aws_route_table_association",
			`"kubernetes.io/role/cni" = "1"`},
		"an existing subnet": {eks.Cluster(), "--add-subnet subnet-spare", "aws_ec2_tag", `"subnet-spare"`},
		"Karpenter": {
			managed.EKS{Free: []int{200},
				Labels: "karpenter.sh/nodepool: work"}.Cluster().With(nodePool("EC2NodeClass", "", ""),
				nodeClass("", "a")),
			propose, "aws_subnet aws_route_table aws_route_table_association", `"$${file(\"x\")}"`,
		},
		"settings": {eks.Cluster(), "--set WARM_IP_TARGET=3", "aws_eks_addon", `"WARM_IP_TARGET" = "3"`},
		"GKE": {managed.GKE{Nodes: 2}.Cluster(), propose, "google_container_node_pool",
			`{ pod_range = "pods-100-64-32-0-`},
		"an overlay": {managed.AKS{Mode: managed.Overlay, Nodes: 2, Bits: 16}.Cluster(), propose, "",
			`"10.244.0.0/15"`},
		"AKS": {
			managed.AKS{Mode: managed.PodSubnet, Nodes: 2, Bits: 24}.Cluster(), propose,
			"azurerm_subnet azurerm_subnet_route_table_association azurerm_kubernetes_cluster_node_pool",
			"pod_subnet_id = azurerm_subnet.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, printed, code := run(t, test.cluster, "capacity --emit terraform "+test.flags)
			file, faults := hclsyntax.ParseConfig([]byte(code), "main.tf", hcl.InitialPos)
			body, _ := file.Body.(*hclsyntax.Body)
			var types []string
			for _, block := range body.Blocks {
				types = append(types, block.Labels[:min(1, len(block.Labels))]...)
			}
			if faults.HasErrors() || strings.Join(types, " ") != test.blocks || !strings.Contains(printed, test.has) ||
				string(hclwrite.Format([]byte(code))) != code {
				t.Errorf("%v, with blocks %v, in:\n%s", faults, types, cmp.Or(code, printed))
			}
		})
	}
}

func TestClusterTextStaysText(t *testing.T) {
	c := managed.GKE{Nodes: 1}.Cluster()
	c.Objects[0] = strings.Replace(c.Objects[0], "zone: europe-west1-b", `zone: " =cmd|x;@SUM(1)"`, 1)
	_, _, table := run(t, c, "capacity -o csv")
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	if err != nil || len(rows) < 4 || rows[1][2] != "' =cmd|x;'@SUM(1)" {
		t.Errorf("%v in:\n%s", err, table)
	}
	if _, printed, _ := run(t, c, "capacity --upgrade work -o markdown"); !strings.Contains(printed, `| =cmd\|x;`) {
		t.Error(printed)
	}
}

func TestASnapshotKeepsTheCloud(t *testing.T) {
	for _, c := range []managed.Cluster{managed.GKE{Nodes: 2, PodBits: 22}.Cluster(),
		managed.AKS{Nodes: 2, Bits: 24}.Cluster()} {
		archive, flags := filepath.Join(t.TempDir(), "saved.json.gz"), "capacity --scale deploy/web=40 -o json"
		run(t, c, "snapshot "+archive)
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		cli.Run(t.Context(), strings.Fields("podberth "+flags+" -f "+archive), streams)
		_, _, want := run(t, c, flags)
		source := regexp.MustCompile(` -f [^ "]+`) // Printed commands name the files that were read.
		if source.ReplaceAllString(out.String(), "") != source.ReplaceAllString(want, "") || want == "" {
			t.Errorf("got\n%s\nwant\n%s", out, want)
		}
	}
}

func TestAnUncountedSubnetIsNoRisk(t *testing.T) {
	_, printed, _ := run(t, managed.AKS{Nodes: 2, Bits: 16}.Cluster().Without("usage.json"), "diagnose --details")
	if strings.Contains(printed, "headroom-low") || !strings.Contains(printed, "Azure CNI") {
		t.Errorf("got %s", printed)
	}
}

// edited returns a cluster with some text of one of its files replaced.
func edited(c managed.Cluster, file, old, replacement string) managed.Cluster {
	c.Files = maps.Clone(c.Files)
	c.Files[file] = strings.ReplaceAll(c.Files[file], old, replacement)
	return c
}

func TestPartialEvidenceProvesNoYes(t *testing.T) {
	const upgrade = "--upgrade work"
	roomy, lopsided := managed.EKS{Free: []int{200, 200}}.Cluster(), managed.EKS{Free: []int{200, 0}}.Cluster()
	ask(t, map[string]question{
		"a subnet of the group": {edited(roomy, "nodegroup.json", `"subnet-b"`, `"subnet-b", "subnet-c"`), upgrade,
			unknown, says("subnet-c")},
		"a full zone that the group may span": {
			edited(managed.EKS{Free: []int{200}, SpareFree: 1}.Cluster(), "subnets.json",
				"1a\",\n  \"AvailableIpAddressCount\": 1,",
				`1c", "AvailableIpAddressCount": 1,`).Without("nodegroup.json"), upgrade, unknown, nil,
		},
		"a maxUnavailable that would not fit": {managed.EKS{Free: []int{45},
			NodesPerZone: 9}.Cluster().Without("nodegroup.json"), upgrade, unknown, nil},
		"another cluster's group": {edited(lopsided, "nodegroup.json", `"subnet-b"`, `"subnet-a"`),
			upgrade, no, says("was ignored")},
		"a count that is no number": {
			edited(managed.AKS{Nodes: 2, Bits: 24}.Cluster(), "usage.json", "62.0", `"n/a"`), upgrade, unknown, nil,
		},
		"a subnet without its use": {
			edited(managed.GKE{Nodes: 2}.Cluster(), "subnets.json", "utilizationDetails", "other"), upgrade, unknown,
			says("--view=WITH_UTILIZATION"),
		},
	})
}

func TestNodesWithoutLabelsProveNoEmptyPool(t *testing.T) {
	c := managed.GKE{Nodes: 1}.Cluster()
	c.Objects[0] = strings.Replace(c.Objects[0], "cloud.google.com/gke-nodepool: work,", "", 1)
	if code, printed, _ := run(t, c, "capacity --upgrade work"); code != unknown {
		t.Error(printed)
	}
}

func TestPoolSettingsDecideTheAnswer(t *testing.T) {
	const scale, batch = "--scale deploy/web=20", "{name: batch, autoscaling: {enabled: true, totalMaxNodeCount: 9}"
	const ownRange = ", networkConfig: {podIpv4CidrBlock: 10.9.0.0/20}"
	karpenter := managed.EKS{Free: []int{0, 200}, Labels: "karpenter.sh/nodepool: work"}
	roomy := managed.EKS{Free: []int{200, 200}, Labels: karpenter.Labels}.Cluster()
	full := func(pool string) managed.Cluster {
		return managed.GKE{Nodes: 2, PodBits: 23, Pools: pool + "}"}.Cluster()
	}
	aks := managed.AKS{Nodes: 8, Bits: 24}.Cluster()
	ask(t, map[string]question{
		"the minimal strategy": {managed.EKS{Free: []int{0},
			UpdateConfig: "updateStrategy: MINIMAL"}.Cluster(), "--upgrade work", yes, nil},
		"an idle pool with its own range": {full(batch + ownRange), scale, unknown,
			says("batch may have room for the rest, but it has no nodes")},
		"one in the same range": {full(batch), scale, no, nil},
		"one with a taint": {full(batch + ownRange + ", config: {taints: [{key: gpu}]}"), scale, no,
			nil},
		"a zone by its ID": {
			karpenter.Cluster().With(nodePool("EC2NodeClass", "", ""), nodeClass("", "a", "b"),
				fmt.Sprintf(managed.Web, 2, "nodeSelector: {topology.k8s.aws/zone-id: az0}")), scale, no, nil,
		},
		"limits with room for one": {roomy.With(nodePool("EC2NodeClass", "", "limits: {cpu: 6}"),
			nodeClass("", "a", "b")), "--upgrade work", yes, nil},
		"a system pool": {edited(aks, "aks.json", `"maxPods"`, `"mode": "System", "maxPods"`),
			"--upgrade work", no, says("!--max-surge")},
		"a network that AKS made": {edited(aks, "aks.json", "vnetSubnetId", "other"), "--propose-subnet", no,
			says("!az network")},
		"a peered network": {aks, "--add-subnet 10.246.0.0/24", no, says("a peered network", "!az network")},
		"a spare range that is full": {
			edited(managed.GKE{Nodes: 2, PodBits: 23, HasSpareRange: true}.Cluster(), "gke.json", `"podRangeNames"`,
				`"podRangeInfo": [{"rangeName": "spare", "utilization": 1}], "podRangeNames"`), "--add-nodes 1", no,
			says("!--pod-ipv4-range spare"),
		},
	})
}

func TestDefragCountsOnKarpentersOtherSubnet(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	old := c.AddSubnet("subnet-a", "10.0.0.0/26", "a").AddNode("a", "m5.large", 110, 20).Delegate(2)
	old.Run(3)
	old.Labels["karpenter.sh/nodepool"] = "work"
	c.AddSubnet("subnet-b", "10.0.4.0/22", "a")
	c.Add(cnitest.Fact(t, nodePool("EC2NodeClass", "", "")))
	c.Add(cnitest.Fact(t, nodeClass("", "a", "b")))
	r := capacity.New(c.Network()).Replace([]*snapshot.Node{old.Node}, "subnet-a", 2)
	if r.Subnet != "subnet-b" || r.NeedsNodeGroup || r.BlocksRetaken != cni.Known(0) {
		t.Errorf("want the replacement in subnet-b with nothing to change, got %+v", r)
	}
}
