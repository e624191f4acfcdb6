package gcp

import (
	"cmp"
	"net/netip"
	"strconv"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// clusterOf has words to fill in where the cluster was not read.
func clusterOf(s *snapshot.Snapshot) *snapshot.ManagedCluster {
	return cmp.Or(s.Cloud.Cluster, &snapshot.ManagedCluster{ID: "CLUSTER", Location: "LOCATION"})
}

func poolCommand(s *snapshot.Snapshot, verb, pool string) string {
	cluster := clusterOf(s)
	command := text.Command("gcloud container node-pools %s %s --cluster %s --location %s",
		verb, pool, cluster.ID, cluster.Location)
	if cluster.Project != "" {
		command += text.Command(" --project %s", cluster.Project)
	}
	return command
}

func subnetCommand(verb, id string) string {
	project, region, name := SplitSubnet(id)
	return text.Command("gcloud compute networks subnets %s %s --region %s --project %s", verb, name, region, project)
}

// UseRange returns the step that puts a range of the cluster's subnet to use.
func UseRange(s *snapshot.Snapshot, what, name string) finding.Step {
	maxPods := 0
	for _, node := range s.Nodes {
		maxPods = max(maxPods, node.MaxPods())
	}
	return finding.Cloud(what+". Copy the machine type, labels and taints from the existing pool",
		poolCommand(s, "create", "POOL")+text.Command(" --pod-ipv4-range %s --num-nodes 1 --max-pods-per-node %s",
			name, strconv.Itoa(cmp.Or(maxPods, 110))), finding.Nothing)
}

func addPodRange(s *snapshot.Snapshot, podRange cloud.NewSubnet) []finding.Step {
	subnet, cidr := clusterOf(s).Subnet, podRange.CIDR.String()
	if subnet == "" {
		return []finding.Step{finding.Cloud("Add a node pool with this CIDR as its pod range",
			poolCommand(s, "create", "POOL")+
				text.Command(" --create-pod-ipv4-range %s", "name="+podRange.Name+",range="+cidr), finding.Nothing)}
	}
	// Under Shared VPC, GKE cannot create the range itself.
	return []finding.Step{
		finding.Cloud("Add the CIDR to the nodes' subnet as a secondary range",
			subnetCommand("update", subnet)+text.Command(" --add-secondary-ranges %s", podRange.Name+"="+cidr),
			finding.Nothing),
		UseRange(s, "Add a node pool that uses it", podRange.Name),
	}
}

func expandSubnet(_ *snapshot.Snapshot, subnet *snapshot.Subnet) finding.Step {
	wider := netip.PrefixFrom(subnet.CIDR.Addr(), subnet.CIDR.Bits()-1).Masked()
	return finding.Cloud("Expand the nodes' subnet to "+wider.String()+", if that CIDR is free. This cannot be undone",
		subnetCommand("expand-ip-range", subnet.ID)+" --prefix-length "+strconv.Itoa(wider.Bits()), finding.Nothing)
}

func terraform(s *snapshot.Snapshot, like *snapshot.Node, podRange cloud.NewSubnet) string {
	cluster := clusterOf(s)
	intro := "# GKE adds the range to the cluster's subnet, whose routes it shares.\n"
	network := `    create_pod_range    = true
    pod_range           = %[1]s
    pod_ipv4_cidr_block = %[2]s
`
	if host, _, _ := SplitSubnet(cluster.Subnet); host != "" && host != cluster.Project {
		network = "    pod_range = %[1]s\n"
		intro = `# Under Shared VPC, first add this block to the google_compute_subnetwork in the host project:
#
#   secondary_ip_range {
#     range_name    = %[1]s
#     ip_cidr_range = %[2]s
#   }
`
	}
	return text.HCL(intro+`resource "google_container_node_pool" %[1]s {
  name              = %[1]s
  project           = %[3]s
  location          = %[4]s
  cluster           = %[5]s
  node_count        = 1
  max_pods_per_node = `+strconv.Itoa(cmp.Or(like.MaxPods(), 110))+`

  network_config {
`+network+`  }

  # Copy the labels, taints and service account from the existing pool.
  node_config {
    machine_type = %[6]s
  }
}
`, podRange.Name, podRange.CIDR.String(), cmp.Or(cluster.Project, ProjectOf(like), "PROJECT"), cluster.Location,
		cluster.ID, cmp.Or(like.InstanceType(), "TYPE"))
}
