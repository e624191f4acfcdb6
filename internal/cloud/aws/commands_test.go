package aws

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

func commandOf(step finding.Step) string { return step.Command }

func TestTerminateSuitsWhatManagesTheNode(t *testing.T) {
	node := func(name, label string) *snapshot.Node {
		n := &snapshot.Node{ProviderID: "aws:///eu-west-1a/i-" + name}
		n.Name, n.Labels = name, snapshot.Labels{label: "pool"}
		return n
	}
	s := &snapshot.Snapshot{Cloud: snapshot.Cloud{Region: "eu-west-1"}}
	nodes := []*snapshot.Node{node("a", karpenterLabel), node("b", nodeGroupLabel), node("c", "other")}
	want := []string{
		"kubectl delete node a",
		"aws --region eu-west-1 autoscaling terminate-instance-in-auto-scaling-group" +
			" --should-decrement-desired-capacity --instance-id i-b",
		"aws --region eu-west-1 ec2 terminate-instances --instance-ids i-c",
	}
	if diff := cmp.Diff(want, cloud.Convert(Provider.Prefixes.Terminate(s, nodes, true), commandOf)); diff != "" {
		t.Error(diff)
	}
}

func TestRegionOfNode(t *testing.T) {
	for id, want := range map[string]string{
		"aws:///us-west-2-lax-1a/i-1": "us-west-2", "aws:///us-gov-east-1b/i-1": "us-gov-east-1", "aws:////i-1": "",
	} {
		if got := regionOfNode(&snapshot.Node{ProviderID: id}); got != want {
			t.Errorf("%s is in %q, want %q", id, got, want)
		}
	}
}
