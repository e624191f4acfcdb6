package terway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/test/cnitest"
)

const (
	sandbox  = "FailedCreatePodSandBox"
	refused  = `Code: InvalidVSwitchId.IpNotEnough Message: The specified VSwitch "vsw-one" has not enough IpAddress.`
	timedOut = `plugin type="terway" failed (add): cmdAdd: error alloc ip rpc error: context deadline exceeded`
)

var node = cnitest.ReadyNode("a", `k8s.aliyun.com/max-available-ip: "4"`)

func config(zone string) string {
	return cnitest.ConfigMap("eni-config",
		fmt.Sprintf(`eni_conf: '{"access_secret": "hunter2", "vswitches": {"%s": ["vsw-one"]}}'`, zone))
}

func record(eni string) string {
	return `{apiVersion: network.alibabacloud.com/v1beta1, kind: Node, metadata: {name: a},
  spec: {eni: {vSwitchOptions: [vsw-two]}}, status: {networkInterfaces: {eni-1: {vSwitchID: vsw-two, ` + eni + `}}}}`
}

func TestDetection(t *testing.T) {
	bare, terway := cnitest.Node("a", "", "podCIDR: 10.1.0.0/24"), []string{"Terway"}
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent":       {Objects: []string{bare, cnitest.Agent("terway-eniip", "a")}, Want: terway},
		"its annotation":  {Objects: []string{node}, Want: terway},
		"its node record": {Objects: []string{bare, record("")}, Want: terway},
		"only its error":  {Objects: []string{cnitest.SandboxError(refused)}, Want: terway},
		"left behind by an uninstall": {
			Objects: []string{node, config("zone-a"), cnitest.Agent("calico-node", "a")}, Want: []string{"Calico"},
		},
	})
}

func TestTheAccessKeyIsNotKept(t *testing.T) {
	kept := fmt.Sprint(cnitest.Snapshot(t, config("zone-a")).ConfigMap("eni-config"))
	if strings.Contains(kept, "hunter2") || !strings.Contains(kept, "vsw-one") {
		t.Errorf("kept %s", kept)
	}
}

func TestCounting(t *testing.T) {
	held := record(`ipv4: {10.0.0.1: {status: Valid, podID: shop/web}, 10.0.0.2: {status: Valid},
  10.0.0.3: {status: Deleting}}`)
	s := cnitest.Snapshot(t, node, config("zone-a"), held, cnitest.Pod("a", "10.0.0.1"))
	network := all.Detect(s)
	count := network.Count(s.Nodes[0])
	if count.Limit != cni.Known(4) || count.Held != cni.Known(2) || count.InUse != cni.Known(1) {
		t.Errorf("limit %s, held %s, in use %s, want 4, 2 and 1", count.Limit, count.Held, count.InUse)
	}
	if pools := network.Pools(); len(pools) != 1 || pools[0].ID != "vsw-two" || pools[0].Free.Known {
		t.Errorf("pools are %+v, want only the record's vSwitch, with unknown room", pools)
	}
}

func TestAProposedVSwitchAvoidsTheCloudsOwnRange(t *testing.T) {
	onECS := strings.Replace(node, "status:", "spec: {providerID: cn-hangzhou.i-abc}, status:", 1)
	s := cnitest.Snapshot(t, onECS, config("zone-a"), cnitest.Pod("a", "10.0.0.1"))
	verdict, err := capacity.New(all.Detect(s)).ProposeSubnet("zone-a", 0)
	if err != nil {
		t.Fatal(err)
	}
	const want = "aliyun vpc CreateVSwitch --RegionId cn-hangzhou --ZoneId zone-a --VpcId VPC --CidrBlock 10."
	if !strings.Contains(fmt.Sprint(verdict.Steps), want) {
		t.Errorf("steps are %v", verdict.Steps)
	}
}

func TestFindings(t *testing.T) {
	with := func(pods int, message string, more ...string) []string {
		return slices.Concat(cnitest.Pods("a", "10.0.0.%d", 1, pods), cnitest.Stuck("a", sandbox, message), more)
	}
	insufficient := cnitest.ReadyNode("a", `k8s.aliyun.com/max-available-ip: "4"`,
		`{type: SufficientIP, status: "False", reason: InsufficientIP}`)
	short := "conditions: {InsufficientIP: {message: vsw-two ip is not enough}}"
	const noVSwitch = "no available vSwitch for zone zone-a, vswList [vsw-one]"
	cnitest.Diagnoses(t, map[string]cnitest.Incident{
		"a full vSwitch": {
			Objects: with(1, refused, node), Want: []string{"subnet-exhausted Subnet/vsw-one"},
			Command: "aliyun vpc CreateVSwitch",
		},
		"every vSwitch of the zone is full": {
			Objects: with(1, "[vsw-one no ip left, "+noVSwitch+"]", node, config("zone-a")),
			Want:    []string{"subnet-exhausted Subnet/vsw-one"},
		},
		"no vSwitch in the zone": {
			Objects: with(1, noVSwitch, node, config("zone-b")), Want: []string{"pod-subnet-missing Zone/zone-a"},
			Command: "edit configmap eni-config",
		},
		"the record names the vSwitch": {
			Objects: with(1, timedOut, node, record(short)), Want: []string{"subnet-exhausted Subnet/vsw-two"},
		},
		"an idle address rules the vSwitch out": {
			Objects: with(1, timedOut, node, record(short+", ipv4: {10.0.0.9: {status: Valid}}")),
		},
		"full ENIs also turn the condition False": {
			Objects: with(4, timedOut, insufficient), Want: []string{"node-ip-limit Node/a"},
			Command: "DescribeNetworkInterfaces",
		},
		"full ENIs with nobody waiting": {Objects: append(cnitest.Pods("a", "10.0.0.%d", 1, 4), insufficient)},
		"the condition on a node with room": {
			Objects: with(1, timedOut, insufficient), Want: []string{"subnet-exhausted Node/a"},
		},
	})
}
