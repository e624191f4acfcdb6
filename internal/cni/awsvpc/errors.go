package awsvpc

import (
	"cmp"
	"regexp"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/eni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	// noAddress names no cause: a full subnet, fragmentation, full slots and a slow start all read the same.
	noAddress = phrase.Join(notAssigned, phrase.Network("datastore has no available ip", "no available ip/prefix"))
	// notAssigned is the form of it that the kubelet reports.
	notAssigned = phrase.Network("failed to assign an ip address")

	noBlocks        = phrase.Network("InsufficientCidrBlocks", "aren't sufficient free ipv4 addresses or prefixes")
	noFreeAddresses = phrase.Network("InsufficientFreeAddressesInSubnet")
	noSpace         = phrase.Join(noFreeAddresses, noBlocks)
	// Volumes have an attachment limit too.
	noSlots     = phrase.Join(phrase.Network("PrivateIpAddressLimitExceeded"), phrase.Common("AttachmentLimitExceeded"))
	noENIConfig = phrase.Network(
		"failed to get pod eni config", "ENIConfigNameNotFound", "error while retrieving eniconfig",
		"eniconfig not found")
	noTrunk     = phrase.Common("TrunkFailedInit", "not supported for trunk", "unsupported")
	badGroup    = phrase.Common("InvalidGroup.", "InvalidSecurityGroupID.")
	badSettings = phrase.Common(
		"WARM_PREFIX_TARGET = 0 is not supported", "failed to validate configuration",
		"IPv6 is supported only in prefix")

	notAnnotated     = phrase.Network("failed to annotate pod with branch ENI")
	noWindowsAddress = phrase.Network("failed to get pod IP address")
	// waitsForIPAMD is the last line of an aws-node whose ipamd does not start.
	waitsForIPAMD = phrase.Network("Checking for IPAM connectivity", "failed to connect service \":50051\"")
	subnetID      = regexp.MustCompile(`subnet-[0-9a-f]{8,17}`)
)

var symptoms = cni.Symptoms{
	LogMarks: []string{
		"ipamd", "awsutils", "datastore/data_store.go", "routed-eni", "aws-cni", "eni config", "eniconfig", "vpc-cni",
		"insufficientcidrblocks", "insufficientfreeaddresses", "privateipaddresslimitexceeded", "attach ips/prefixes",
		"no available ip/prefix", "failed to assign an ip address",
	},
	PodFailures: []string{"BranchAllocationFailed", "ResourceAllocationFailed", "BranchENIAnnotationFailed"},
	Install:     install,
	Denials:     phrase.Network("MissingIAMPermissions"),
	CloudSteps:  cloudSteps,
	IsBuiltIn:   isAutoMode,
	Agents: []cni.AgentErrors{{
		Name: "the AWS VPC CNI", Roles: []snapshot.Role{Agent}, Local: phrase.Common("127.0.0.1:50051", "ipamd.sock"),
	}},
	Errors: []cni.KnownError{{
		Phrases: waitsForIPAMD, Topic: cni.AgentHealth,
		Summary: "ipamd, the IP address manager in aws-node, does not start. " +
			"Usually IAM denies its calls, or it cannot reach the API server.",
		Steps: func(c *cni.Case) []finding.Step { return readIPAMDLog(c, "Read the reason in ipamd.log") },
	}},
	Recoveries: []cni.Recovery{
		{
			Words: []string{"Send AddNetworkReply", "err: <nil>"},
			Ends:  phrase.Join(noAddress, phrase.Common("failed to get Branch ENI")),
		},
		{Words: []string{"Copying config file"}, Ends: waitsForIPAMD},
		{Words: []string{"Successfully copied CNI plugin"}, Ends: waitsForIPAMD},
	},
	ScaleUps: []cni.ScaleUpError{{
		Phrases: noBlocks, Code: finding.SubnetFragmented, Subnet: subnetID,
		Step: finding.Plan("See how to free a /28 block, or where to add a subnet", "podberth defrag"),
	}, {
		Phrases: phrase.Join(noFreeAddresses,
			phrase.Network("not enough free addresses in subnet", "does not have enough free addresses",
				"InsufficientFreeAddresses")),
		Code:   finding.SubnetExhausted,
		Subnet: subnetID,
		Step: finding.Plan("Find a free CIDR for a new subnet, then add the subnet to the node group",
			"podberth capacity --propose-subnet"),
	}},
}

func readIPAMDLog(c *cni.Case, what string) []finding.Step {
	return []finding.Step{c.HostLog(what+". You can also pass the log with -f", "aws-routed-eni/ipamd.log")}
}

func cloudSteps(c *cni.Case, failure cni.CloudFailure, message cni.Message) []finding.Step {
	switch {
	case failure == cni.Denied && message.Has("branchallocationfailed", "resourceallocationfailed", "trunk"):
		// The control plane makes the calls for branch ENIs.
		return []finding.Step{
			finding.Read("Find the cluster's role, which makes these calls",
				"aws eks describe-cluster --name CLUSTER --query cluster.roleArn"),
			aws.AttachPolicy(c.Node, "AmazonEKSVPCResourceController"),
		}
	case failure == cni.Throttled && c.Agent.Pod != nil && c.Agent.Pod.Component.Settings["WARM_IP_TARGET"] != "":
		change := "WARM_IP_TARGET- MINIMUM_IP_TARGET-"
		if config := eni.ParseConfig(c.Agent.Pod.Component.Settings); config.Prefixes && config.WarmPrefix == 0 {
			change += " WARM_PREFIX_TARGET=1" // With prefixes, aws-node refuses to start without some target.
		}
		step := setEnv("Make fewer EC2 calls. Without IP targets, a node takes a whole ENI or prefix at a time",
			change)
		step.Disrupts = "restarts aws-node, and nodes then hold more IP addresses"
		return []finding.Step{step}
	case failure == cni.Unseen && (c.Agent.Role == Agent || c.HasMessage(notAssigned)):
		return readIPAMDLog(c, "Look for EC2 errors in ipamd.log")
	}
	return nil
}

// install knows the EKS nodes that get no CNI by themselves: hybrid nodes, and any in a cluster without the add-on.
func install(c *cni.Case) []finding.Step {
	switch s := c.Snapshot; {
	case c.Node.Labels[computeType] == "hybrid":
		return []finding.Step{finding.Read(
			"See which DaemonSets run now. Then install Cilium or Calico with an affinity for hybrid nodes. "+
				"aws-node must not run on them",
			"kubectl get daemonsets -A -o wide")}
	case !s.Runs(Agent) && aws.Provider.Runs(c.Node) && isEKS(c.Node) && !isAutoMode(c.Node):
		return []finding.Step{finding.Cloud(
			"Install the VPC CNI add-on, unless you plan to use another CNI. "+
				"Auto Mode provides networking only for its own nodes",
			aws.CLI(s)+text.Command(" eks create-addon --cluster-name %s --addon-name vpc-cni",
				cmp.Or(aws.ClusterName(s), "CLUSTER")), finding.Nothing)}
	}
	return nil
}

// IsHarmless implements cni.MessageFilter. Before 1.22, an ipamd that may not list subnets keeps to the node's own.
func (a *allocator) IsHarmless(node *snapshot.Node, message cni.Message) bool {
	n := a.state(node)
	return message.Has("ec2:describesubnets") && !n.isAtLeast("1.22.0") && len(n.newSubnets) == 1
}
