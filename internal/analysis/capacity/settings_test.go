package capacity_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

func TestTurningPrefixesOff(t *testing.T) {
	// Without prefixes an m5.large holds 27.
	for pods, want := range map[int]capacity.Answer{27: capacity.Yes, 28: capacity.No} {
		c := eksfixture.New(eksfixture.Prefixes())
		c.AddSubnet("subnet-a", "10.0.0.0/22", "a").AddNode("a", "m5.large", 110, 4).Delegate(1, 2, 3).Run(pods)
		got := whatIf(t, capacity.New(c.Network()), capacity.Change{Settings: snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "false"}})
		if got.Answer != want || !strings.Contains(strings.Join(got.Notes, " "), "max-pods") {
			t.Errorf("with %d pods: got %+v, want %s and a note on max-pods", pods, got, want)
		}
	}
}

func TestIgnoredTargetsAreNamed(t *testing.T) {
	model := capacity.New(twoZones(snapshot.Settings{"WARM_IP_TARGET": "2"}).Network())
	if got := whatIf(t, model, capacity.Change{Settings: snapshot.Settings{"WARM_ENI_TARGET": "0"}}); !strings.Contains(wording(got), "WARM_ENI_TARGET has no effect") {
		t.Errorf("got %+v", got)
	}
}

// windowsCluster has one m5.large that offers some addresses.
func windowsCluster(offered int64) (*eksfixture.Cluster, eksfixture.Subnet) {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/22", "a")
	node := subnet.AddNode("windows", "m5.large", 250, 4)
	node.Labels[corev1.LabelOSStable], node.Capacity = "windows", snapshot.Resources{"vpc.amazonaws.com/PrivateIPv4Address": offered}
	return c, subnet
}

func TestWindowsNodesHoldWhatTheyOffer(t *testing.T) {
	for offered, want := range map[int64]capacity.Fit{9: exactly(9, cni.LimitENISlots), 144: exactly(144, cni.LimitENISlots), 0: between(0, 9)} {
		c, _ := windowsCluster(offered)
		if got := capacity.New(c.Network()).PodsThatFit(anyNode); got != want {
			t.Errorf("offering %d: got %+v, want %+v", offered, got, want)
		}
	}
}

func TestWindowsWarmTargetsAreNotGuessed(t *testing.T) {
	c, _ := windowsCluster(9)
	model := capacity.New(c.Network())
	// Of 1,018 addresses, a node takes its own and between 1 and 9 more.
	if got, want := model.NodesThatFit(anyNode), between(102, 509); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wantGap(t, model, "Windows")
}

func TestWhatIfsTellWindowsFromLinux(t *testing.T) {
	c, subnet := windowsCluster(9)
	lean := capacity.Change{Settings: snapshot.Settings{"WARM_IP_TARGET": "2"}}
	if got := whatIf(t, capacity.New(c.Network()), lean); got.Answer != capacity.No || !strings.Contains(got.Reason, "would change nothing") {
		t.Errorf("with Windows alone: got %+v", got)
	}
	idleNode(subnet, "linux", 16)
	model := capacity.New(c.Network())
	if got := whatIf(t, model, lean); got.Answer != capacity.Yes ||
		!strings.Contains(wording(got), "do not apply to 1 node") {
		t.Errorf("settings: got %+v", got)
	}
	if got := whatIf(t, model, capacity.Change{Pods: 30}); got.Answer != capacity.Yes ||
		!strings.Contains(wording(got), "The other nodes have room for 27") {
		t.Errorf("pods: got %+v", got)
	}
}

// D6.
func TestTryingSettingsLeavesTheSnapshotAlone(t *testing.T) {
	network := twoZones(snapshot.Settings{"WARM_IP_TARGET": "2"}).Network()
	before := slices.Clone(network.Snapshot.Coverage)
	whatIf(t, capacity.New(network), capacity.Change{Settings: snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true"}})
	if len(before) == 0 || !slices.Equal(before, network.Snapshot.Coverage) {
		t.Errorf("the coverage was %v, and is %v", before, network.Snapshot.Coverage)
	}
}
