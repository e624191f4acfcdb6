package cloud

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/all/readers"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// The choices of --cloud besides a provider's name.
const (
	Auto = "auto"
	None = "none"
)

// Options say which cloud account to read. The zero value follows the nodes.
type Options struct {
	Provider                      string
	Profile, Region, VPC, Cluster string
	// Timeout is how long one call may take, with its retries. Zero means defaultTimeout.
	Timeout time.Duration
	// NodePools asks for the node pools also where that takes further calls.
	NodePools bool
	// Shared, if set, lets several clusters share what is read of their VPCs.
	Shared *Shared
}

func readerNames() []string {
	return cloud.Convert(readers.All, func(reader *cloud.Reader) string { return string(reader.Name) })
}

// Choices returns the values of --cloud.
func Choices() []string { return slices.Concat([]string{Auto}, readerNames(), []string{None}) }

// AddFlags binds the options to a command's flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Provider, "cloud", Auto,
		"The cloud to read: auto (detect it from the nodes), "+strings.Join(readerNames(), ", ")+" or none")
	flags.StringVar(&o.Profile, "profile", "", "The profile of the AWS CLI or of tccli")
	flags.StringVar(&o.Region, "region", "", "The cloud region (default: the nodes' region)")
	flags.StringVar(&o.VPC, "vpc", "", "The VPC ID (default: the nodes' VPC)")
	for _, reader := range readers.All {
		if reader.ClusterFlag != "" {
			flags.StringVar(&o.Cluster, reader.ClusterFlag, "", reader.ClusterFlagUsage)
		}
	}
}

// regionName also keeps a region, which becomes part of a host name, from being anything else.
var regionName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)+$`)

// Validate refuses options that cannot be meant.
func (o *Options) Validate() error {
	if o.Provider != "" && !slices.Contains(Choices(), o.Provider) {
		return fmt.Errorf("--cloud=%q is not one of %s", o.Provider, text.List(Choices(), len(Choices())))
	}
	// A cloud whose clusters are listed needs no region, and may name one with a single word.
	named := o.readerFor(nil)
	if o.Region != "" && !regionName.MatchString(o.Region) && (named == nil || !named.ListsClusters) {
		return fmt.Errorf("--region=%q is not the name of a region, such as eu-west-1 or ap-guangzhou", o.Region)
	}
	return nil
}

// ProviderFor returns the cloud that Read would read for some nodes, or "".
func (o *Options) ProviderFor(nodes []*snapshot.Node) snapshot.Provider {
	if reader := o.readerFor(nodes); reader != nil {
		return reader.Name
	}
	return ""
}

// readerFor returns nil if no cloud is to be read.
func (o *Options) readerFor(nodes []*snapshot.Node) *cloud.Reader {
	name := snapshot.Provider(o.Provider)
	if name == "" || name == Auto {
		readable := cloud.Convert(readers.All, func(r *cloud.Reader) *cloud.Provider { return r.Provider })
		name = cloud.Registry(readable).Of(&snapshot.Snapshot{Nodes: nodes}).Name
	}
	if i := slices.IndexFunc(readers.All, func(r *cloud.Reader) bool { return r.Name == name }); i >= 0 {
		return readers.All[i]
	}
	return nil
}
