package cloud

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// IsSubnetID reports whether a word has the form of some cloud's subnet ID.
func (r Registry) IsSubnetID(word string) bool {
	return slices.ContainsFunc(r, func(p *Provider) bool {
		return p.Subnets.IDPrefix != "" && strings.HasPrefix(word, p.Subnets.IDPrefix)
	})
}

// FindSubnet returns the subnet that a user named by its ID, the start of its ID, its name or its CIDR.
func (r Registry) FindSubnet(s *snapshot.Snapshot, typed string) (*snapshot.Subnet, error) {
	if len(s.Cloud.Subnets) == 0 {
		return nil, r.NoSubnets(s)
	}
	matches := slices.DeleteFunc(slices.Clone(s.Cloud.Subnets), func(subnet *snapshot.Subnet) bool {
		return subnet.Name != typed && subnet.CIDR.String() != typed && !strings.HasPrefix(subnet.ID, typed)
	})
	if exact := s.Subnet(typed); exact != nil {
		matches = []*snapshot.Subnet{exact}
	}
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("subnet %q was not found: pass one of %s", typed, ListSubnets(s.Cloud.Subnets))
	case len(matches) > 1:
		return nil, fmt.Errorf("%q matches several subnets: pass one of %s", typed, ListSubnets(matches))
	case !matches[0].CIDR.Addr().Is4():
		return nil, fmt.Errorf("%s has no IPv4 CIDR: pass another subnet", matches[0].ID)
	}
	return matches[0], nil
}

// ListSubnets names subnets for a user to choose from.
func ListSubnets(subnets []*snapshot.Subnet) string {
	describe := func(s *snapshot.Subnet) string { return fmt.Sprintf("%s (%s, %s)", s.ID, s.CIDR, s.Zone) }
	return text.List(Convert(subnets, describe), 8)
}

// NoSubnets is the error for evidence that does not show the cluster's subnets. It says what to pass.
// If podberth reads no zonal subnets of the cluster's cloud, it gives the commands of the clouds that have /28 blocks.
func (r Registry) NoSubnets(s *snapshot.Snapshot) error {
	lines := []string{"the cluster's cloud subnets were not read"}
	for _, gap := range s.Gaps {
		if gap.Kind == snapshot.KindCloud || gap.Kind == snapshot.KindSubnet || gap.Kind == snapshot.KindNode {
			lines = append(lines, gap.Summary+" "+gap.Remedy)
		}
	}
	if len(s.Nodes) == 0 && s.Source.Context != "" {
		lines = append(lines, "There is no node to detect the cloud from, so pass --cloud, --region and --vpc.")
	}
	lines = append(lines,
		"Run with the cluster's cloud credentials (--profile, --region), or save these and pass them with -f:")
	clouds := Registry{r.Of(s)}
	if clouds[0].Commands.SaveSubnets == "" || clouds[0].Subnets.Regional {
		clouds = r.WithPrefixes()
	}
	for _, p := range clouds {
		lines = append(lines, p.Commands.SaveSubnets)
		if p.Prefixes != nil {
			lines = append(lines, p.Commands.SaveInterfaces)
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}
