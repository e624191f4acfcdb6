package blocks

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// SaveInterfaces is the command that saves all interfaces, hidden ones included.
const SaveInterfaces = "aws ec2 describe-network-interfaces --include-managed-resources > enis.json"

// ParseCIDR reads an IPv4 range that a user typed.
func ParseCIDR(typed string) (netip.Prefix, error) {
	cidr, err := netip.ParsePrefix(strings.TrimSpace(typed))
	switch {
	case err != nil || !cidr.Addr().Is4():
		return netip.Prefix{}, fmt.Errorf("%q is not an IPv4 CIDR: pass one such as 10.0.16.0/22", typed)
	case cidr != cidr.Masked():
		return netip.Prefix{}, fmt.Errorf("the CIDR %s does not start at its range's first address: pass %s", cidr, cidr.Masked())
	}
	return cidr, nil
}

// FindSubnet returns the subnet that a user named by its ID, the start of its ID, its name or its CIDR.
func FindSubnet(s *snapshot.Snapshot, typed string) (*snapshot.Subnet, error) {
	if len(s.Cloud.Subnets) == 0 {
		return nil, NoSubnets(s)
	}
	matches := slices.DeleteFunc(slices.Clone(s.Cloud.Subnets), func(subnet *snapshot.Subnet) bool {
		return subnet.Name != typed && subnet.CIDR.String() != typed && !strings.HasPrefix(subnet.ID, typed)
	})
	if exact := s.Subnet(typed); exact != nil {
		matches = []*snapshot.Subnet{exact}
	}
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("the evidence shows no subnet %q: pass one of %s", typed, ListSubnets(s.Cloud.Subnets))
	case len(matches) > 1:
		return nil, fmt.Errorf("%q names several subnets: pass one of %s", typed, ListSubnets(matches))
	case !matches[0].CIDR.Addr().Is4():
		return nil, fmt.Errorf("%s has no IPv4 range: pass another subnet", matches[0].ID)
	}
	return matches[0], nil
}

// ListSubnets names subnets for a user to choose from.
func ListSubnets(subnets []*snapshot.Subnet) string {
	names := make([]string, len(subnets))
	for i, subnet := range subnets {
		names[i] = fmt.Sprintf("%s (%s, %s)", subnet.ID, subnet.CIDR, subnet.Zone)
	}
	return text.List(names, 8)
}

// NoSubnets is the error for evidence that does not show the cluster's subnets. It says what to pass.
func NoSubnets(s *snapshot.Snapshot) error {
	problem := "the cluster's cloud subnets were not read"
	for _, gap := range s.Gaps {
		if gap.Kind == snapshot.KindCloud || gap.Kind == snapshot.KindSubnet || gap.Kind == snapshot.KindNode {
			problem += "\n" + gap.Summary + " " + gap.Remedy
		}
	}
	if len(s.Nodes) == 0 && s.Source.Context != "" {
		problem += "\nWith no node to name the cloud, pass --cloud, --region and --vpc."
	}
	save := "aws ec2 describe-subnets > subnets.json\n" + SaveInterfaces
	if slices.ContainsFunc(s.Nodes, func(node *snapshot.Node) bool { return node.Provider() == snapshot.Tencent }) {
		save = "tccli vpc DescribeSubnets --Limit 100 > subnets.json"
	}
	return errors.New(problem + "\nRun with the cluster's cloud credentials (--profile, --region), or save these and pass them with -f:\n" + save)
}

// Require returns the account of a subnet whose blocks are known, or an error that says what to pass.
func Require(s *snapshot.Snapshot, subnet *snapshot.Subnet) (*Map, error) {
	m := Account(s, subnet)
	switch {
	case len(m.Blocks) == 0:
		return nil, fmt.Errorf("%s has no /28 blocks, since only AWS delegates prefixes: podberth capacity counts its addresses", subnet.ID)
	case !m.Known:
		return nil, fmt.Errorf("the network interfaces of %s were not read\nAllow ec2:DescribeNetworkInterfaces, or save them and pass them with -f:\n%s", subnet.ID, SaveInterfaces)
	}
	return m, nil
}
