// Package alibaba declares Alibaba Cloud. Its networks are not read.
package alibaba

import (
	"regexp"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/phrase"
)

// Provider declares the cloud.
var Provider = &cloud.Provider{
	Name: "alibaba", Title: "Alibaba Cloud",
	// The provider ID is REGION.INSTANCE, with or without a scheme.
	ProviderID: regexp.MustCompile(`^(alicloud://)?[a-z]+(-[a-z0-9]+)+\.i-[a-z0-9]+$`),
	Subnets: cloud.SubnetRules{
		IDPrefix: "vsw-", ReservedFirst: 1, ReservedLast: 3, LargestBits: 16, SmallestBits: 29,
	},
	Errors: cloud.ErrorPhrases{Denied: phrase.Common("forbidden.ram"), OverQuota: phrase.Common("quotaexceeded")},
}
