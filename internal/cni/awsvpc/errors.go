package awsvpc

import (
	"regexp"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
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

	subnetID = regexp.MustCompile(`subnet-[0-9a-f]{8,17}`)
)

var symptoms = cni.Symptoms{
	LogMarks: []string{
		"ipamd", "awsutils", "datastore/data_store.go", "routed-eni", "aws-cni", "eni config", "eniconfig", "vpc-cni",
		"insufficientcidrblocks", "insufficientfreeaddresses", "privateipaddresslimitexceeded", "attach ips/prefixes",
		"no available ip/prefix", "failed to assign an ip address",
	},
	PodFailures: []string{"BranchAllocationFailed", "ResourceAllocationFailed"},
	Denials:     phrase.Network("MissingIAMPermissions"),
	CloudSteps:  cloudSteps,
	IsBuiltIn:   isAutoMode,
	Agents: []cni.AgentErrors{{
		Name: "the AWS VPC CNI", Roles: []snapshot.Role{Agent}, Local: phrase.Common("127.0.0.1:50051"),
	}},
	ScaleUps: []cni.ScaleUpError{{
		Phrases: phrase.Join(noFreeAddresses, phrase.Common("not enough free addresses in subnet")),
		Code:    finding.SubnetExhausted,
		Subnet:  subnetID,
		Step: finding.Cloud("Add a subnet, and give it to the node group; this finds a free range",
			"podberth capacity --propose-subnet", finding.Nothing),
	}},
}

func cloudSteps(c *cni.Case, failure cni.CloudFailure, message cni.Message) []finding.Step {
	switch {
	case failure == cni.Denied && message.Has("branchallocationfailed", "resourceallocationfailed", "trunkfailed"):
		// The control plane makes the calls for branch ENIs.
		return []finding.Step{
			finding.Read("Find the cluster's role, which makes these calls",
				"aws eks describe-cluster --name CLUSTER --query cluster.roleArn"),
			aws.AttachPolicy("AmazonEKSVPCResourceController"),
		}
	case failure == cni.Throttled && c.Agent.Pod != nil && c.Agent.Pod.Component.Settings["WARM_IP_TARGET"] != "":
		step := setEnv("Make fewer calls: without address targets, a node takes a whole interface at a time",
			"WARM_IP_TARGET- MINIMUM_IP_TARGET-")
		step.Disrupts = "restarts aws-node; nodes then hold more addresses"
		return []finding.Step{step}
	case failure == cni.Unseen && (c.Agent.Role == Agent || c.HasMessage(notAssigned)):
		step := c.HostLog("Read EC2's answers in ipamd's log; -f takes it too", "aws-routed-eni/ipamd.log")
		return []finding.Step{step}
	}
	return nil
}
