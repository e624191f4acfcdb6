package capacity_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

func risksOf(c *eksfixture.Cluster) (risks []string) {
	for _, risk := range capacity.Risks(c.Network()) {
		risks = append(risks, fmt.Sprint(risk.Code, " ", risk.Variant, " ", risk.Subject))
	}
	return risks
}

func TestRisks(t *testing.T) {
	const agent = " DaemonSet/kube-system/aws-node"
	type build = func(*eksfixture.Cluster, eksfixture.Subnet)
	oneNode := func(_ *eksfixture.Cluster, s eksfixture.Subnet) { idleNode(s, "a", 4).Run(3) }
	onePrefixNode := func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
		s.AddNode("a", "m5.large", 110, 4).Delegate(1, 2).Run(3)
	}
	manifestOnly := func(c *eksfixture.Cluster, _ eksfixture.Subnet) { c.Cloud = snapshot.Cloud{} }
	for name, test := range map[string]struct {
		settings snapshot.Settings
		cidr     string
		build    build
		want     []string
	}{
		"healthy":               {nil, "10.0.0.0/24", oneNode, nil},
		"healthy with prefixes": {eksfixture.Prefixes(), "10.0.0.0/24", onePrefixNode, nil},
		"packed to max-pods": {nil, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			idleNode(s, "a", 4).Attach(s, 14, offsets(15, 9)...).Attach(s, 24, offsets(25, 9)...).Run(27)
		}, nil},
		"few addresses": {nil, "10.0.0.0/24", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			oneNode(c, s)
			s.Balancer(offsets(14, 220)...)
		}, []string{"headroom-low addresses Subnet/subnet-a"}},
		"few blocks": {eksfixture.Prefixes(), "10.0.0.0/24", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			onePrefixNode(c, s)
			for block := 4; block < 15; block++ {
				s.Balancer(block * 16)
			}
		}, []string{"headroom-low blocks Subnet/subnet-a"}},
		"few addresses beside a roomy subnet": {nil, "10.0.0.0/24", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			oneNode(c, s)
			s.Balancer(offsets(14, 220)...)
			c.AddSubnet("subnet-b", "10.0.4.0/22", "a").ForCNI()
		}, nil},
		"a full node subnet, not the empty one beside it": {nil, "10.0.0.0/24", func(c *eksfixture.Cluster, s eksfixture.Subnet) {
			oneNode(c, s)
			s.Balancer(offsets(14, 241)...)
			c.AddSubnet("subnet-b", "10.0.4.0/24", "a").ForCNI()
		}, []string{"headroom-low addresses Subnet/subnet-a"}},
		"prefixes in a /25": {eksfixture.Prefixes(), "10.0.0.0/25", onePrefixNode, []string{"subnet-too-small below-24 Subnet/subnet-a"}},
		"a /24 that the pods outgrow": {eksfixture.Prefixes(), "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			for i := range 6 {
				s.AddNode(fmt.Sprint("n", i), "m5.large", 110, 4+i).Delegate(1+2*i, 2+2*i).Run(3)
			}
		}, []string{"subnet-too-small for-cluster Subnet/subnet-a", "warm-pool-unwise hoards Subnet/subnet-a"}},
		"the trunk's slot": {snapshot.Settings{"ENABLE_POD_ENI": "true"}, "10.0.0.0/24", oneNode, []string{"max-pods-above-limit eni-slots Node/a"}},
		"an unknown type":  {nil, "10.0.0.0/24", func(_ *eksfixture.Cluster, s eksfixture.Subnet) { s.AddNode("a", "z99.vast", 500, 4) }, nil},
		"a capped pool":    {snapshot.Settings{"MINIMUM_IP_TARGET": "9"}, "10.0.0.0/24", oneNode, []string{"warm-pool-unwise caps-pool" + agent}},
		"hoarding": {nil, "10.0.0.0/26", func(_ *eksfixture.Cluster, s eksfixture.Subnet) {
			for i := range 5 {
				idleNode(s, fmt.Sprint("n", i), 4+10*i)
			}
		}, []string{"warm-pool-unwise hoards Subnet/subnet-a"}},

		"a sound manifest":          {eksfixture.Prefixes(), "10.0.0.0/24", manifestOnly, nil},
		"a manifest that caps":      {snapshot.Settings{"MINIMUM_IP_TARGET": "9"}, "10.0.0.0/24", manifestOnly, []string{"warm-pool-unwise caps-pool" + agent}},
		"a manifest that hoards":    {snapshot.Settings{"WARM_ENI_TARGET": "5"}, "10.0.0.0/24", manifestOnly, []string{"warm-pool-unwise large-target" + agent}},
		"a manifest with no target": {snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true"}, "10.0.0.0/24", manifestOnly, []string{"warm-pool-unwise no-target" + agent}},
		"a manifest with MAX_ENI":   {snapshot.Settings{"MAX_ENI": "2"}, "10.0.0.0/24", manifestOnly, []string{"max-pods-above-limit default-max-pods" + agent}},
		"a manifest and a /26":      {eksfixture.Prefixes(), "10.0.0.0/26", func(*eksfixture.Cluster, eksfixture.Subnet) {}, []string{"subnet-too-small below-24 Subnet/subnet-a"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := eksfixture.New(test.settings)
			test.build(c, c.AddSubnet("subnet-a", test.cidr, "a"))
			if diff := cmp.Diff(test.want, risksOf(c)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestClusterRangeRisk(t *testing.T) {
	c := onPremises("a")
	c.Nodes[0].PodCIDRs, c.PodRanges = cidrs("10.244.0.0/24"), cidrs("10.244.0.0/24")
	if diff := cmp.Diff([]string{"headroom-low ranges ClusterRange/cluster-range"}, risksOf(c)); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkFiveThousandNodes(b *testing.B) {
	c := eksfixture.New(eksfixture.Prefixes())
	for zone := range 5 {
		subnet := c.AddSubnet(fmt.Sprint("subnet-", zone), fmt.Sprintf("10.%d.0.0/16", zone), fmt.Sprint("zone-", zone))
		for i := range 1000 {
			node := subnet.AddNode(fmt.Sprint("node-", zone, "-", i), "m5.large", 110, 4+i).Delegate(100+3*i, 101+3*i, 102+3*i)
			node.Labels["karpenter.sh/nodepool"] = fmt.Sprint("pool-", i%50)
			node.Run(28)
		}
	}
	network := c.Network()
	b.Run("risks", func(b *testing.B) {
		for b.Loop() {
			capacity.Risks(network)
		}
	})
	b.Run("report", func(b *testing.B) {
		for b.Loop() {
			if _, err := capacity.New(network).Report(""); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func TestListingTheLimitsOfNodesIsTaggedAsARead(t *testing.T) {
	c := eksfixture.New(nil)
	c.AddSubnet("subnet-a", "10.0.0.0/20", "a").AddNode("a", "m5.large", 110, 4)
	risks := capacity.Risks(c.Network())
	i := slices.IndexFunc(risks, func(risk finding.Finding) bool { return risk.Code == finding.MaxPodsAboveLimit })
	if i < 0 {
		t.Fatalf("got %+v", risks)
	}
	if step := risks[i].Steps[0]; step != finding.Read(step.Text, "podberth capacity --nodes --zone a") {
		t.Errorf("got %+v", step)
	}
}
