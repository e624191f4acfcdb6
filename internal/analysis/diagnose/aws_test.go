package diagnose_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	fragmented = "subnet-fragmented/no-block Subnet/subnet-0"
	exhausted  = "subnet-exhausted/full Subnet/subnet-"
)

func (i incident) addTaggedSubnet(role string) {
	like := i.Subnet("subnet-0b18bf2c580d69d4f")
	i.Cloud.Subnets = append(i.Cloud.Subnets, &snapshot.Subnet{
		ID: "subnet-0new", VPC: like.VPC, Zone: like.Zone, CIDR: netip.MustParsePrefix("100.64.0.0/24"), Available: 251,
		Tags: snapshot.Labels{"kubernetes.io/role/cni": role},
	})
}

func (i incident) runAgentVersion(tag string) {
	for _, pod := range i.PodsOfRole(awsvpc.Agent) {
		pod.Component.Image = "amazon-k8s-cni:" + tag
	}
}

// makeRoom gives the full subnet of aws-subnet-full free addresses.
func (i incident) makeRoom() { i.Subnet("subnet-0b18bf2c580d69d4f").Available = 20 }

func TestAWS(t *testing.T) {
	const starved = "ip-10-61-4-15"
	runVariations(t, []variation{
		{"state is enough once events have expired", "aws-prefix-fragmented", func(i incident) { i.Events, i.Logs = nil, nil }, []string{fragmented}},
		{"a node with no prefix is harmed though no pod waits", "aws-slash25-scattered", incident.dropPending, []string{fragmented}},
		{"a full subnet harms nothing while no pod needs it", "aws-subnet-full", incident.dropPending, nil},
		{"the event alone names no cause", "aws-slash25-scattered", incident.dropCloud, []string{"?"}},
		{"ipamd's log names it without the cloud", "aws-prefix-fragmented", incident.dropCloud, []string{"subnet-fragmented/by-message Node/ip-10-52-10-42"}},
		{"another account's files prove nothing", "aws-subnet-full", func(i incident) {
			for _, eni := range i.Cloud.Interfaces {
				eni.Instance += "-other"
			}
		}, []string{"?"}},
		{"subnets without interfaces still show a full one", "aws-subnet-full", func(i incident) {
			i.Cloud.Interfaces = nil
			i.forget(snapshot.KindInterface)
		}, []string{exhausted}},
		{"fewer than 16 addresses is exhaustion, not fragmentation", "aws-slash25-scattered", func(i incident) {
			i.Cloud.Subnets[0].Available = 9
		}, []string{exhausted}},
		{"discovery finds a tagged subnet with room", "aws-subnet-full", func(i incident) {
			i.runAgentVersion("v1.19.2")
			i.addTaggedSubnet("1")
		}, []string{"?"}},
		{"an old CNI has no discovery", "aws-subnet-full", func(i incident) { i.addTaggedSubnet("1") }, []string{exhausted}},
		{"a subnet tagged 0 is excluded", "aws-subnet-full", func(i incident) {
			i.runAgentVersion("v1.22.1")
			i.addTaggedSubnet("0")
		}, []string{exhausted}},
		{"a minimum target alone caps the pool", "aws-subnet-full", func(i incident) {
			i.makeRoom()
			i.set("MINIMUM_IP_TARGET", "4")
		}, []string{"cni-config-invalid/pool-capped Node/" + starved}},
		{"throttling", "aws-subnet-full", func(i incident) {
			i.makeRoom()
			i.logs(i.agentOn(starved), "Failed to allocate: api error RequestLimitExceeded: Request limit exceeded.")
		}, []string{"cloud-api-error/throttled Node/" + starved}},
		{"throttling beside a full subnet is its result", "aws-subnet-full", func(i incident) {
			i.logs(i.agentOn(starved), "Failed to allocate: api error RequestLimitExceeded")
		}, []string{exhausted}},
		{"the interface quota", "aws-subnet-full", func(i incident) {
			i.makeRoom()
			i.logs(i.agentOn(starved), "Failed to CreateNetworkInterface NetworkInterfaceLimitExceeded")
		}, []string{"cloud-api-error/quota Node/" + starved}},
		{"an old error in the log is no evidence", "aws-subnet-full", func(i incident) {
			i.makeRoom()
			i.logs(i.agentOn(starved), "UnauthorizedOperation")
			i.Logs[0].Lines[0].At = i.ago(3 * time.Hour)
		}, []string{"?"}},
		{"a full node in a full subnet has two causes", "aws-custom-network-max-pods", func(i incident) {
			i.Subnet("subnet-0b85ec04b1788d100").Available = 0
		}, []string{exhausted, "node-ip-limit/eni-slots Node/ip-10-84-0-133"}},
		{"the node's limit needs no cloud", "aws-custom-network-max-pods", incident.dropCloud, []string{"node-ip-limit/eni-slots"}},
		{"an unknown instance type is not guessed", "aws-custom-network-max-pods", func(i incident) {
			i.node("ip-10-84-0-133").Labels["node.kubernetes.io/instance-type"] = "zz9.plural"
		}, []string{"?"}},
		{"a full pool with few pods is a leak in ipamd", "aws-custom-network-max-pods", func(i incident) {
			i.dropRunning("ip-10-84-0-133", 7)
		}, []string{"ip-leak/ipamd-datastore Node/ip-10-84-0-133"}},
		{"a small leak does not hide exhaustion", "aws-leaked-enis", func(i incident) {
			for _, eni := range slices.DeleteFunc(slices.Clone(i.Cloud.Interfaces), func(e *snapshot.Interface) bool { return e.Attached })[1:] {
				eni.Description = "someone's spare"
			}
		}, []string{exhausted, "ip-leak/detached-enis"}},
		{"an ENIConfig with a subnet in another zone", "aws-eniconfig-zone-missing", func(i incident) {
			i.Add(&snapshot.ENIConfig{
				Meta: meta(awsvpc.KindENIConfig, "", "eu-west-1b"), Subnet: i.ENIConfigs[0].Subnet,
			})
		}, []string{"pod-subnet-missing/none Zone/eu-west-1b"}},
		{"a node that does not select its zone's ENIConfig", "aws-custom-network-max-pods", func(i incident) {
			i.node("ip-10-84-0-133").Labels["vpc.amazonaws.com/externalEniConfig"] = "typo"
			i.dropRunning("ip-10-84-0-133", 1)
		}, []string{"cni-config-invalid/eniconfig-not-selected Node/ip-10-84-0-133"}},
		{"a pod with its own interface is not judged by ipamd's pool", "aws-custom-network-max-pods", func(i incident) {
			for _, pod := range i.Pods {
				if pod.Phase == "Pending" {
					pod.Requests = snapshot.Resources{"vpc.amazonaws.com/pod-eni": 1}
					i.event(pod.Ref, "BranchAllocationFailed", "creating network interface, InvalidGroup.NotFound")
				}
			}
		}, []string{"cni-config-invalid/security-group"}},
		{"addresses that are cooling down are no leak", "aws-custom-network-max-pods", func(i incident) {
			for _, pod := range i.PodsOn(i.node("ip-10-84-0-133").Name) {
				if pod.HoldsAddress() {
					pod.Phase = "Succeeded"
					i.setReady(pod, "False", 20*time.Second)
				}
			}
		}, []string{"?"}},
		{"Auto Mode falls back to single addresses", "aws-slash25-scattered", func(i incident) {
			i.node("ip-10-143-0-98").Labels["eks.amazonaws.com/compute-type"] = "auto"
			i.dropPending()
		}, nil},
		{"a cordoned node does not grow", "aws-subnet-full", func(i incident) {
			i.makeRoom()
			i.node(starved).Unschedulable = true
		}, []string{"cni-config-invalid/cordoned"}},
		{"an early discovery is blocked by a part-filled interface", "aws-subnet-full", func(i incident) {
			i.runAgentVersion("v1.18.2")
			i.addTaggedSubnet("1")
		}, []string{exhausted}},
		{"someone else's denial is not the CNI's", "calico-node-crashloop", func(i incident) {
			i.event(i.node("oak").Ref, "CredentialProviderFailed", "AccessDenied")
		}, []string{"cni-agent-down"}},
		{"branch interfaces are not offered", "lookalike-insufficient-cpu", func(i incident) {
			pod := i.pod("builder")
			pod.Requests = snapshot.Resources{"vpc.amazonaws.com/pod-eni": 1}
			pod.Placement.NodeSelector = snapshot.Labels{"topology.kubernetes.io/zone": "eu-west-1a"}
			setCondition(&pod.Conditions, snapshot.Condition{Type: "PodScheduled", Status: "False", Message: "0/2 nodes are available: 1 Insufficient vpc.amazonaws.com/pod-eni."})
		}, []string{"node-ip-limit/not-offered Node/ip-10-130-3-108"}},
	})
}
