package gcp

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

func TestMachineStateNamesTheInstanceAndItsZone(t *testing.T) {
	node := &snapshot.Node{ProviderID: "gce://project/europe-west1-b/pool-1"}
	node.Labels = snapshot.Labels{"topology.kubernetes.io/zone": "europe-west1-b"}
	want := "gcloud compute instances describe pool-1 --zone europe-west1-b --format='value(status)'"
	if got := Provider.Commands.MachineState(node); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
