// Package aws declares Amazon Web Services. Package reader below it reads an account.
package aws

import (
	"net/netip"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Name is the cloud's name in flags and archives.
const Name snapshot.Provider = "aws"

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: Name, Title: "AWS",
	ProviderID: regexp.MustCompile(`^aws://`), InstancePrefix: "i-", RegionOf: regionOfNode,
	Subnets: cloud.SubnetRules{
		IDPrefix: "subnet-", ReservedFirst: 4, ReservedLast: 1, LargestBits: 16, SmallestBits: 28,
		// Any VPC may add the shared address space of RFC 6598.
		ExtraRange:    netip.MustParsePrefix("100.64.0.0/10"),
		ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.100.0.0/16"), netip.MustParsePrefix("172.20.0.0/16")},
		OtherPurpose:  otherPurpose,
	},
	Prefixes: prefixDelegation{},
	Inspect:  inspect,
	Upgrade:  upgrade,
	Errors: cloud.ErrorPhrases{
		Denied: phrase.Common(
			"missingiampermissions", "unauthorizedoperation", "accessdenied", "authfailure", "nocredentialproviders",
			"webidentityerr", "invalididentitytoken", "expiredtoken", "not authorized to perform",
			"failed to refresh cached credentials",
		),
		NoIdentity: phrase.Join(untrusted, noCredentials),
		Throttled:  phrase.Common("requestlimitexceeded", "throttlingexception", "throttling:", "rate exceeded"),
		OverQuota:  phrase.Common("networkinterfacelimitexceeded", "networkaddressusage"),
		RouteLimit: phrase.Common("routelimitexceeded"),
		Mentions:   regexp.MustCompile(`(?i)ec2|aws`),
		Action:     regexp.MustCompile(`\b(ec2|sts):[A-Z]\w+`),
	},
	Replies: cloud.Replies{
		Decode:       decode,
		SaveAllPages: "Save it again without --max-items, --max-results or --no-paginate.",
		Output: cloud.Output{
			Keys:         append([]string{"nodegroup"}, listKeys...),
			PreambleKeys: []string{"NextToken"},
			Failures:     []string{"Unable to locate credentials", "An error occurred (", "aws: [ERROR]"},
		},
	},
	Commands: commands,
}

// regionStart matches the region at the start of the name of a zone or a Local Zone.
var regionStart = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

func regionOfNode(node *snapshot.Node) string {
	if region := node.Labels.First(corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion); region != "" {
		return regionStart.FindString(region)
	}
	if region := regionStart.FindString(node.Zone()); region != "" {
		return region
	}
	return regionStart.FindString(strings.TrimLeft(strings.TrimPrefix(node.ProviderID, "aws:"), "/"))
}
