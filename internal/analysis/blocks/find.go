package blocks

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
)

// ParseCIDR reads an IPv4 range that a user typed.
func ParseCIDR(typed string) (netip.Prefix, error) {
	cidr, err := netip.ParsePrefix(strings.TrimSpace(typed))
	switch {
	case err != nil || !cidr.Addr().Is4():
		return netip.Prefix{}, fmt.Errorf("%q is not an IPv4 CIDR: pass one such as 10.0.16.0/22", typed)
	case cidr != cidr.Masked():
		return netip.Prefix{},
			fmt.Errorf("the CIDR %s does not start at the first IP address of its range: pass %s", cidr, cidr.Masked())
	}
	return cidr, nil
}

// Check returns an error that says what to pass, unless the subnet's blocks are known.
func (m *Map) Check(clouds cloud.Registry) error {
	switch {
	case len(m.Blocks) == 0:
		return fmt.Errorf("%s has no /28 blocks, because only %s has prefix delegation: "+
			"run podberth capacity to count its IP addresses", m.Subnet.ID, clouds.WithPrefixes().Titles())
	case !m.Known:
		return fmt.Errorf("the network interfaces (ENIs) of %s were not read\n"+
			"Allow %s, or save them and pass them with -f:\n%s",
			m.Subnet.ID, m.Cloud.Prefixes.AllowInterfaces(), m.Cloud.Commands.SaveInterfaces)
	}
	return nil
}
