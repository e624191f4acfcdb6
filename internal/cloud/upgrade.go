package cloud

import (
	"cmp"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Surge is the nodes that an upgrade adds before it removes any.
type Surge struct {
	Nodes int
	// InEveryZone means that they are spread evenly over the pool's zones, and that each zone must take its share.
	InEveryZone bool
	// Rule says where the number comes from.
	Rule string
	// Unread says what was not read, so that Nodes rests on a default. AtMost, if above Nodes, is what other settings
	// could make of it, and MayBeAny means that they could undo any yes.
	Unread   snapshot.Gap
	AtMost   int
	MayBeAny bool
	// Lower returns the step that makes the upgrade add only some nodes. It reports false if no setting does.
	Lower func(nodes int) (finding.Step, bool)
}

// NodesOf returns what a setting such as 3 or 10% means in a pool of some nodes, rounded up and at most all of them.
func NodesOf(setting string, nodes int) int {
	value := intstr.Parse(cmp.Or(setting, "1"))
	scaled, err := intstr.GetScaledValueFromIntOrPercent(&value, nodes, true)
	if err != nil {
		return nodes
	}
	return max(0, min(scaled, nodes))
}

// Zones counts the nodes in each zone.
func Zones(nodes []*snapshot.Node) map[string]int {
	zones := map[string]int{}
	for _, node := range nodes {
		zones[node.Zone()]++
	}
	return zones
}
