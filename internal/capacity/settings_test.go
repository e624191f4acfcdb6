package capacity_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/capacity"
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

func TestWindowsNodes(t *testing.T) {
	model := func(free int, blocks ...int) *capacity.Model {
		c := eksfixture.New(nil)
		subnet := c.AddSubnet("subnet-a", "10.0.0.0/22", "a")
		node := subnet.AddNode("a", "m5.large", 250, 4).Delegate(blocks...)
		node.Labels[corev1.LabelOSStable], subnet.Available = "windows", min(free, subnet.Available)
		return capacity.New(c.Network())
	}
	// A Windows node has one interface.
	if got, want := model(1024).PodsThatFit(anyNode), exactly(9, cni.LimitENISlots); got != want {
		t.Errorf("single addresses: got %+v, want %+v", got, want)
	}
	if got, want := model(1024, 1).PodsThatFit(anyNode), exactly(144, cni.LimitENISlots); got != want {
		t.Errorf("prefixes: got %+v, want %+v", got, want)
	}
	if got := whatIf(t, model(0), capacity.Change{Settings: snapshot.Settings{"WARM_IP_TARGET": "2"}}); got.Answer != capacity.Yes {
		t.Errorf("aws-node's settings do not reach Windows: got %+v", got)
	}
}
