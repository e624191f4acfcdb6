package hostlocal

import (
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// AddGKERange returns the step that gives a GKE cluster a further pod range.
func AddGKERange() finding.Step {
	return finding.Cloud(
		"Add a node pool with its own pod range. With a lower --max-pods-per-node, more nodes fit in the range",
		"gcloud container node-pools create POOL --cluster CLUSTER --location LOCATION "+
			"--create-pod-ipv4-range range=/18", finding.Nothing)
}

// editControllerManager returns the step that changes the controller manager's flags, where the distribution has them.
func editControllerManager(s *snapshot.Snapshot, what string) finding.Step {
	node := &snapshot.Node{}
	if len(s.Nodes) > 0 {
		node = s.Nodes[0]
	}
	isManaged := node.Labels.First("kubernetes.azure.com/cluster", "cloud.tencent.com/node-instance-id",
		"eks.amazonaws.com/nodegroup") != "" ||
		strings.Contains(node.KubeletVersion, "-tke") || strings.Contains(node.KubeletVersion, "-eks-")
	switch name := cni.HostOf(node).Distribution; {
	case name != "":
		return finding.Host(what+". Do it on every server, and restart "+name+" there",
			"sudoedit /etc/rancher/"+name+"/config.yaml", "restarts the control plane")
	case isManaged && !s.Runs(snapshot.ControllerManager):
		return finding.Read("See the podCIDRs in use. "+
			"Then get a larger or additional pod CIDR from your provider, who runs the controller manager",
			"kubectl get nodes -o custom-columns=NAME:.metadata.name,RANGE:.spec.podCIDR")
	}
	return finding.Host(what, "sudoedit /etc/kubernetes/manifests/kube-controller-manager.yaml",
		"restarts the controller manager")
}
