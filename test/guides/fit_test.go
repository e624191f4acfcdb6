package guides_test

import (
	"testing"

	"github.com/podberth/podberth/test/managed"
)

func TestWillItFit(t *testing.T) {
	t.Parallel()
	g := open(t, "will-it-fit", nil)
	g.link("saved", managed.EKS{Free: []int{200, 15}, NodesPerZone: 3}.Cluster().Save(t))
	g.runAbridged(1, 3, 1) // the upgrade
	g.runAbridged(0, 3, 0) // three times the replicas
}
