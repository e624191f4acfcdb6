package capacity

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/blocks"
	"github.com/podberth/podberth/internal/snapshot"
)

// SubnetsInUse returns the accounts of the cloud subnets that hold nodes or serve pods. With no such subnet, it returns all.
func (m *Model) SubnetsInUse() []*blocks.Map {
	var all, used []*blocks.Map
	users, residents := m.sitesByPool(), m.sitesByHome()
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		if account := m.pools[id].Map; account != nil {
			if all = append(all, account); len(users[id])+len(residents[id]) > 0 {
				used = append(used, account)
			}
		}
	}
	if len(used) == 0 {
		return all
	}
	return used
}

// Accounts returns the subnets whose blocks a user asks about: the one named, or else those that a valid range
// touches, or else those in use. The error says what to pass.
func (m *Model) Accounts(named string, touching netip.Prefix) ([]*blocks.Map, error) {
	var subnets []*snapshot.Subnet
	switch {
	case named != "":
		subnet, err := blocks.FindSubnet(m.snapshot, named)
		if err != nil {
			return nil, err
		}
		subnets = append(subnets, subnet)
	case touching.IsValid():
		subnets = slices.DeleteFunc(slices.Clone(m.snapshot.Cloud.Subnets), func(subnet *snapshot.Subnet) bool {
			return !subnet.CIDR.IsValid()
		})
	default:
		for _, account := range m.SubnetsInUse() {
			subnets = append(subnets, account.Subnet)
		}
	}
	if len(subnets) == 0 {
		return nil, blocks.NoSubnets(m.snapshot)
	}
	var accounts []*blocks.Map
	var firstErr error
	for _, subnet := range subnets {
		if touching.IsValid() && !touching.Overlaps(subnet.CIDR) {
			continue
		}
		if account, err := blocks.Require(m.snapshot, subnet); err == nil {
			accounts = append(accounts, account)
		} else if firstErr == nil {
			firstErr = err
		}
	}
	switch {
	case len(accounts) > 0:
		return accounts, nil
	case firstErr != nil:
		return nil, firstErr
	}
	return nil, fmt.Errorf("%s lies in no subnet that was asked about: pass --block with a range of %s", touching, blocks.ListSubnets(subnets))
}
