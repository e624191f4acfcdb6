package plan

import (
	"testing"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/state"
)

func TestStatusCountsTheDaemonPodsThatADrainEvicts(t *testing.T) {
	for apiVersion, want := range map[string]bool{"apps/v1": false, "apps.kruise.io/v1alpha1": true} {
		object := new(scene).addPod("agent", "")
		object.OwnerReferences[0].APIVersion, object.OwnerReferences[0].Kind = apiVersion, "DaemonSet"
		pod, hold := PodOf(object), &state.Hold{Plan: api.Plan{Drain: api.DrainOptions{IgnoreDaemonSets: true}}}
		sorted, err := Sort([]*Pod{pod}, hold, nil, noon)
		if err != nil || pod.MustLeave() != want || (len(sorted.Leaving) == 1) != want {
			t.Errorf("%s: MustLeave is %t, and the drain has %+v, %v", apiVersion, pod.MustLeave(), sorted, err)
		}
	}
}
