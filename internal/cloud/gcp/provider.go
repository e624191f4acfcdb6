// Package gcp declares Google Cloud. Its networks are not read.
package gcp

import (
	"regexp"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: "gcp", Title: "Google Cloud",
	ProviderID: regexp.MustCompile(`^gce://`),
	// These hold for a subnet's primary range. A secondary range has no reserved addresses.
	Subnets: cloud.SubnetRules{ReservedFirst: 2, ReservedLast: 2, LargestBits: 4, SmallestBits: 29},
	Commands: cloud.Commands{
		MachineState: func(node *snapshot.Node) string {
			return text.Command("gcloud compute instances describe %s --zone %s --format='value(status)'",
				node.InstanceID(), node.Zone())
		},
		AddPodRange: func(podRange cloud.NewSubnet) []finding.Step {
			return []finding.Step{finding.Cloud("Add a node pool with this range as its own",
				text.Command("gcloud container node-pools create POOL --cluster CLUSTER --location LOCATION "+
					"--create-pod-ipv4-range %s",
					"name="+podRange.Name+",range="+podRange.CIDR.String()), finding.Nothing)}
		},
	},
}
