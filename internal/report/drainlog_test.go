package report_test

import (
	"io"
	"strings"
	"testing"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/report"
)

func TestDrainLogSaysOnceHowASurgeLooks(t *testing.T) {
	for state, want := range map[api.PodState]int{api.PodSurging: 1, api.PodEvicting: 0} {
		var said strings.Builder
		log := report.DrainLog{Out: io.Discard, Err: &said}
		pods := []api.PodStatus{{Name: "web", State: state}, {Name: "cart", State: state}}
		log.Show(&result.Drain{Nodes: []result.DrainNode{{Name: "a", Phase: api.PhaseDraining, Pods: pods}}})
		if strings.Count(said.String(), "such as 0/1") != want {
			t.Errorf("%s: got %q", state, said.String())
		}
	}
}
