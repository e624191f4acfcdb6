package cloud

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/podberth/podberth/internal/snapshot"
)

// The choices of --cloud besides a provider's name.
const (
	Auto = "auto"
	None = "none"
)

// Options say which cloud account to read. The zero value follows the nodes.
type Options struct {
	Provider                         string
	Profile, Region, VPC, TKECluster string
	// Patience is how long one call may take, with its retries. Zero means defaultPatience.
	Patience time.Duration
}

// AddFlags binds the options to a command's flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Provider, "cloud", Auto, "cloud to read: auto (the one that the nodes name), aws, tencent or none")
	flags.StringVar(&o.Profile, "profile", "", "profile of the AWS command line or of tccli")
	flags.StringVar(&o.Region, "region", "", "cloud region (default: that of the nodes)")
	flags.StringVar(&o.VPC, "vpc", "", "VPC ID (default: that of the nodes)")
	flags.StringVar(&o.TKECluster, "tke-cluster", "", "TKE cluster ID (default: the one that has the nodes)")
}

// regionName also keeps a region, which becomes part of a host name, from being anything else.
var regionName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)+$`)

// Validate refuses options that cannot be meant.
func (o *Options) Validate() error {
	if !slices.Contains([]string{"", Auto, None, string(snapshot.AWS), string(snapshot.Tencent)}, o.Provider) {
		return fmt.Errorf("--cloud=%q is not one of auto, aws, tencent and none", o.Provider)
	}
	if o.Region != "" && !regionName.MatchString(o.Region) {
		return fmt.Errorf("--region=%q is not the name of a region, such as eu-west-1 or ap-guangzhou", o.Region)
	}
	return nil
}

// ProviderFor returns the cloud that Read would read for some nodes, or "".
func (o *Options) ProviderFor(nodes []*snapshot.Node) snapshot.Provider {
	switch o.Provider {
	case None:
		return ""
	case "", Auto:
		return commonest(nodes, func(node *snapshot.Node) snapshot.Provider {
			if provider := node.Provider(); provider == snapshot.AWS || provider == snapshot.Tencent {
				return provider
			}
			return ""
		})
	}
	return snapshot.Provider(o.Provider)
}

// commonest returns the value that most nodes have, or "" if none has one.
func commonest[V ~string](nodes []*snapshot.Node, valueOf func(*snapshot.Node) V) (best V) {
	counts := map[V]int{}
	for _, node := range nodes {
		if value := valueOf(node); value != "" {
			if counts[value]++; counts[value] > counts[best] || counts[value] == counts[best] && value < best {
				best = value
			}
		}
	}
	return best
}
