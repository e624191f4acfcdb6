package capacity_test

import (
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

func whatIf(t *testing.T, model *capacity.Model, change capacity.Change) *capacity.Verdict {
	t.Helper()
	verdict, err := model.WhatIf(change)
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

// twoZones has a /26 in zone a, whose two blocks hold pods and a load balancer, and a roomy /22 in zone b.
func twoZones(settings snapshot.Settings) *eksfixture.Cluster {
	c := eksfixture.New(settings)
	tight := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	tight.AddNode("a", "m5.large", 29, 4, offsets(16, 9)...).Attach(tight, 5, offsets(6, 9)...).Run(2)
	tight.Balancer(offsets(32, 31)...)
	idleNode(c.AddSubnet("subnet-b", "10.0.4.0/22", "b"), "b", 4).Run(1)
	return c
}

func wording(v *capacity.Verdict) string {
	words := slices.Concat([]string{v.Reason}, v.Notes)
	for _, step := range v.Steps {
		words = append(words, step.Command)
	}
	return strings.Join(words, "\n")
}

func TestWhatIf(t *testing.T) {
	prefixesOn := snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true"}
	for name, test := range map[string]struct {
		change capacity.Change
		want   capacity.Answer
		says   string
	}{
		"pods that fit":    {capacity.Change{Pods: 23, Zone: "a"}, capacity.Yes, "23 more pods"},
		"one pod too many": {capacity.Change{Pods: 24, Zone: "a"}, capacity.No, "Only 23 of the 24 pods"},
		"pods on new nodes": {capacity.Change{Pods: 26 + 54, Nodes: 2, Zone: "b"}, capacity.Yes,
			"the whole change"},
		"too many for the new nodes":  {capacity.Change{Pods: 26 + 55, Nodes: 2, Zone: "b"}, capacity.No, "max-pods"},
		"a surge in the tight zone":   {capacity.Change{Nodes: 2, Zone: "a"}, capacity.No, "--propose-subnet --zone a"},
		"a surge that must be skewed": {capacity.Change{Nodes: 10}, capacity.Yes, "a has room for 1"},
		"a larger type":               {capacity.Change{Nodes: 20, InstanceType: "m5.4xlarge", Zone: "b"}, capacity.No, "Only 17 of the 20"},
		"a given load":                {capacity.Change{Nodes: 100, PodsPerNode: cni.Known(0), Zone: "b"}, capacity.Yes, "101 more nodes"},
		"an unknown type":             {capacity.Change{Nodes: 1, InstanceType: "z99.vast"}, capacity.Unknown, "describe-instance-types"},
		"prefixes, with no block": {capacity.Change{Settings: prefixesOn}, capacity.No,
			"1 node in a would not have enough IP addresses"},
		"prefixes in the roomy zone": {capacity.Change{Settings: prefixesOn, Zone: "b"}, capacity.Yes,
			"podberth capacity --set ENABLE_PREFIX_DELEGATION=true --set WARM_PREFIX_TARGET=1"},
		"prefixes with no target": {
			capacity.Change{Settings: snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true", "WARM_PREFIX_TARGET": "0"}}, capacity.No, "refuses to start",
		},
		"lean targets": {capacity.Change{Settings: snapshot.Settings{"WARM_IP_TARGET": "1"}}, capacity.Yes,
			"release up to 22 IP addresses"},
		"lean targets make room": {capacity.Change{Settings: snapshot.Settings{"WARM_IP_TARGET": "1"}, Nodes: 5,
			Zone: "a"}, capacity.Yes, "the whole change"},
		"greedy targets": {capacity.Change{Settings: snapshot.Settings{"WARM_ENI_TARGET": "2"}}, capacity.No,
			"subnet IP addresses"},
		"a cap below the pods": {capacity.Change{Settings: snapshot.Settings{"MINIMUM_IP_TARGET": "1"}}, capacity.No,
			"warm targets"},
	} {
		t.Run(name, func(t *testing.T) {
			got := whatIf(t, capacity.New(twoZones(nil).Network()), test.change)
			if got.Answer != test.want || !strings.Contains(wording(got), test.says) {
				t.Errorf("got %s, want %s with %q in:\n%s", got.Answer, test.want, test.says, wording(got))
			}
		})
	}
}

func TestPrefixesCountTheAddressesThatNodesReturn(t *testing.T) {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	subnet.AddNode("a", "m5.large", 29, 4, 5, 16, 32).Run(1)
	model := capacity.New(c.Network())
	got := whatIf(t, model, capacity.Change{Settings: eksfixture.Prefixes()})
	if got.Answer != capacity.Yes || !strings.Contains(wording(got), "smaller than /24") {
		t.Errorf("only warm addresses spoil the two blocks, yet: %s", wording(got))
	}
	if len(c.Cloud.Interfaces[0].Secondaries) != 3 || c.Workloads[0].Component.Settings != nil {
		t.Error("the what-if changed the evidence")
	}
}

func TestPrefixesNeedNitro(t *testing.T) {
	c := eksfixture.New(nil)
	c.AddSubnet("subnet-a", "10.0.0.0/22", "a").AddNode("a", "t2.medium", 17, 4)
	if got := whatIf(t, capacity.New(c.Network()), capacity.Change{Settings: eksfixture.Prefixes()}); got.Answer != capacity.No || !strings.Contains(got.Reason, "Nitro") {
		t.Errorf("got %s: %s", got.Answer, got.Reason)
	}
}

func TestMissingEvidenceIsNeverAYes(t *testing.T) {
	c := twoZones(nil)
	c.Cloud = snapshot.Cloud{}
	model := capacity.New(c.Network())
	for _, change := range []capacity.Change{{Pods: 1}, {Nodes: 1}, {Settings: eksfixture.Prefixes()}, {Settings: snapshot.Settings{"WARM_IP_TARGET": "9"}}} {
		if got := whatIf(t, model, change); got.Answer != capacity.Unknown {
			t.Errorf("%s: got %s", got.Question, got.Answer)
		}
	}
	if got := whatIf(t, model, capacity.Change{Pods: 52}); got.Answer != capacity.No {
		t.Errorf("max-pods allows 51 whatever the subnets hold, yet: %s", got.Answer)
	}
}

func TestCheckSubnet(t *testing.T) {
	for name, test := range map[string]struct {
		subnet, zone, fails string
	}{
		"a good range":          {"10.0.8.0/22", "a", ""},
		"outside the VPC":       {"10.9.0.0/22", "a", "vpc"},
		"over a node's subnet":  {"10.0.0.0/22", "a", "overlap"},
		"over the Services":     {"10.0.128.0/22", "a", "overlap"},
		"too small for prefix":  {"10.0.8.0/25", "a", "size"},
		"tagged":                {"subnet-tagged", "", ""},
		"tagged, named by CIDR": {"10.0.32.0/22", "a", ""},
		"tagged, named by name": {"pods-a", "a", ""},
		"in another zone":       {"subnet-tagged", "b", "zone"},
		"not tagged":            {"subnet-plain", "a", "visible"},
		"public":                {"subnet-public", "a", "purpose"},
		"in another VPC":        {"subnet-alien", "a", "vpc"},
	} {
		t.Run(name, func(t *testing.T) {
			c := twoZones(eksfixture.Prefixes())
			c.Add(&snapshot.ServiceRange{CIDRs: cidrs("10.0.128.0/20")})
			c.AddSubnet("subnet-tagged", "10.0.32.0/22", "a").ForCNI().Name = "pods-a"
			c.AddSubnet("subnet-plain", "10.0.36.0/22", "a")
			c.AddSubnet("subnet-public", "10.0.40.0/22", "a").Public = true
			c.AddSubnet("subnet-alien", "10.0.8.0/22", "a").VPC = "vpc-2"
			got, err := capacity.New(c.Network()).CheckSubnet(test.subnet, test.zone, 0)
			if err != nil {
				t.Fatal(err)
			}
			failed := ""
			if i := slices.IndexFunc(got.Checks, func(check capacity.Check) bool { return check.Result != cni.Passed }); i >= 0 {
				failed = got.Checks[i].Name
			}
			if failed != test.fails || (got.Answer == capacity.Yes) != (test.fails == "") {
				t.Errorf("got %s with %+v, want %q to fail first", got.Answer, got.Checks, test.fails)
			}
		})
	}
}

func TestThousandsOfPodsNeedMoreThanASlash24(t *testing.T) {
	model := capacity.New(twoZones(eksfixture.Prefixes()).Network())
	if got, err := model.CheckSubnet("10.0.8.0/23", "a", 2000); err != nil || !strings.Contains(got.Reason, "/22 or larger") {
		t.Errorf("got %+v, error %v", got, err)
	}
}

// runSteps runs a verdict's commands with stand-ins for aws and kubectl, which print what they are given.
func runSteps(t *testing.T, v *capacity.Verdict) string {
	t.Helper()
	script := `aws() { echo "aws $*" >&2; echo subnet-new; }; kubectl() { echo "kubectl $*"; cat; }`
	for _, step := range v.Steps {
		script += "\n" + step.Command
	}
	printed, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	return string(printed)
}

func TestProposeSubnet(t *testing.T) {
	custom := func() snapshot.Settings {
		return snapshot.Settings{"AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": "true", "ENI_CONFIG_LABEL_DEF": "topology.kubernetes.io/zone"}
	}
	for name, test := range map[string]struct {
		settings snapshot.Settings
		change   func(*eksfixture.Cluster)
		morePods int
		cidr     string
		runs     string
	}{
		"discovery":       {nil, nil, 0, "10.0.1.0/24", "create-tags --resources subnet-new --tags Key=kubernetes.io/role/cni,Value=1"},
		"for more pods":   {nil, nil, 900, "10.0.8.0/21", "create-subnet --vpc-id vpc-1 --availability-zone a --cidr-block 10.0.8.0/21"},
		"discovery off":   {snapshot.Settings{"ENABLE_SUBNET_DISCOVERY": "false"}, nil, 0, "10.0.1.0/24", "ENABLE_SUBNET_DISCOVERY=true"},
		"a new ENIConfig": {custom(), nil, 0, "10.0.1.0/24", `"metadata":{"name":"a"},"spec":{"securityGroups":[],"subnet":"subnet-new"}`},
		"an old ENIConfig": {custom(), func(c *eksfixture.Cluster) {
			c.Add(&snapshot.ENIConfig{Meta: c.Meta(awsvpc.KindENIConfig, "", "a"), Subnet: "subnet-a"})
		}, 0, "10.0.1.0/24", `patch eniconfig a --type merge -p {"spec":{"subnet":"subnet-new"}}`},
		"a full VPC": {nil, func(c *eksfixture.Cluster) {
			c.Cloud.VPCs[0].CIDRs = []netip.Prefix{c.Cloud.Subnets[0].CIDR, c.Cloud.Subnets[1].CIDR}
		}, 0, "100.64.0.0/24", "associate-vpc-cidr-block --vpc-id vpc-1 --cidr-block 100.64.0.0/24"},
	} {
		t.Run(name, func(t *testing.T) {
			c := twoZones(test.settings)
			if test.change != nil {
				test.change(c)
			}
			got, err := capacity.New(c.Network()).ProposeSubnet("a", test.morePods)
			if err != nil || got.Answer != capacity.Yes || got.Subnet != test.cidr {
				t.Fatalf("got %+v, error %v; want %s", got, err, test.cidr)
			}
			if ran := runSteps(t, got); !strings.Contains(ran, test.runs) {
				t.Errorf("the steps do not run %q:\n%s", test.runs, ran)
			}
		})
	}
}

func TestErrorsSayWhatToPass(t *testing.T) {
	model := capacity.New(twoZones(nil).Network())
	_, zone := model.Report("c")
	_, noZone := model.ProposeSubnet("", 0)
	_, name := capacity.ParseSettings(all.Plugins, []string{"WARM=1"})
	_, number := capacity.ParseSettings(all.Plugins, []string{"WARM_IP_TARGET=-1"})
	_, flag := capacity.ParseSettings(all.Plugins, []string{"ENABLE_PREFIX_DELEGATION"})
	_, otherCNI := capacity.New(onPremises("a").Network()).WhatIf(capacity.Change{Settings: eksfixture.Prefixes()})
	for want, err := range map[string]error{
		`zone "c" was not found: pass --zone with one of a and b`: zone, "needs a zone": noZone,
		"WARM_ENI_TARGET": name,
		"whole number":    number, "true or false": flag, "shows no aws-node": otherCNI,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v does not say %q", err, want)
		}
	}
}
