package awsvpc_test

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/cnitest"
)

func TestDetection(t *testing.T) {
	const name, onAWS = "AWS VPC CNI", `providerID: "aws:///eu-west-1a/i-1"`
	node := cnitest.Node("a", "", onAWS)
	cnitest.Detects(t, map[string]cnitest.Cluster{
		"its agent":         {Objects: []string{node, cnitest.Agent("aws-node", "a")}, Want: []string{name}},
		"only its manifest": {Objects: []string{cnitest.DaemonSet("aws-node", "")}, Want: []string{name}},
		"only its error": {
			Objects: []string{cnitest.SandboxError("add cmd: failed to assign an IP address to container")},
			Want:    []string{name},
		},
		"an AWS node with no podCIDR": {Objects: []string{node}, Want: []string{name}},
		"an AWS node whose pods are in the VPC": {
			Objects: []string{node, cnitest.Pod("a", "10.0.0.9")}, Subnet: "10.0.0.0/24", Want: []string{name},
		},
		"an AWS node whose pods are outside the VPC": {
			Objects: []string{node, cnitest.Pod("a", "172.16.0.9")}, Subnet: "10.0.0.0/24", Want: []string{""},
		},
		"nodes that its DaemonSet does not select": {
			Objects: []string{
				cnitest.DaemonSet("aws-node", "cni: aws"),
				cnitest.Node("auto", "eks.amazonaws.com/compute-type: auto", onAWS),
				cnitest.Node("fargate", "eks.amazonaws.com/compute-type: fargate, cni: aws", onAWS),
				cnitest.Node("hybrid", "eks.amazonaws.com/compute-type: hybrid, cni: aws", ""),
				cnitest.Node("plain", "", onAWS),
				cnitest.Node("windows", "kubernetes.io/os: windows", onAWS),
			},
			Want: []string{name, "", "", "", name},
		},
	})
}

func TestDecoding(t *testing.T) {
	cnitest.Decodes(t, map[string]snapshot.Fact{
		`{apiVersion: crd.k8s.amazonaws.com/v1alpha1, kind: ENIConfig,
  spec: {subnet: subnet-1, securityGroups: [sg-1]}}`: &snapshot.ENIConfig{
			Subnet: "subnet-1", SecurityGroups: []string{"sg-1"},
		},
	})
}

func TestAnnotationsThatMaySelectAnENIConfigAreKept(t *testing.T) {
	kept := cnitest.Fact(t, `{kind: Node, metadata: {annotations:
  {k8s.amazonaws.com/eniConfig: a, example.com/eni-config: b, example.com/token: c}}}`).Metadata().Annotations
	if len(kept) != 2 || kept["example.com/token"] != "" {
		t.Errorf("got %v", kept)
	}
}
