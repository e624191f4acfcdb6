package hostlocal

import (
	"github.com/podberth/podberth/internal/finding"
)

// AddGKERange returns the step that gives a GKE cluster a further pod range.
func AddGKERange() finding.Step {
	return finding.Cloud("Add a node pool with a pod range of its own; a lower --max-pods-per-node makes it last longer",
		"gcloud container node-pools create POOL --cluster CLUSTER --create-pod-ipv4-range range=/18", finding.Nothing)
}
