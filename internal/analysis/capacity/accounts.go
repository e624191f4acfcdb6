package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// SubnetsInUse returns the accounts of the cloud subnets that hold nodes or serve pods. With no such subnet, it returns all.
func (m *Model) SubnetsInUse() []*blocks.Map {
	var all, used []*blocks.Map
	users, residents := m.nodesByPool(), m.nodesByHome()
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

// CloudRanges returns the subnets and secondary ranges in use, which other clusters may use too.
func (m *Model) CloudRanges() (ranges []CloudRange) {
	users, residents, selected := m.nodesByPool(), m.nodesByHome(), m.subnetsOfStarts()
	for _, id := range slices.Sorted(maps.Keys(m.pools)) {
		pool := m.pools[id]
		subnet := m.snapshot.Subnet(cmp.Or(pool.Within, id))
		if subnet != nil && len(pool.CIDRs) > 0 && (len(users[id])+len(residents[id]) > 0 || selected.Has(id)) {
			ranges = append(ranges, CloudRange{
				Key: strings.ToLower(cmp.Or(subnet.Path, subnet.ID)) + " " + pool.CIDRs[0].String(),
				ID:  id, CIDR: pool.CIDRs[0], Zone: pool.Zone, FreeAddresses: pool.Free,
			})
		}
	}
	return ranges
}

// CloudRange is a cloud subnet, or a secondary range of one.
type CloudRange struct {
	// Key is the same in every cluster that uses it.
	Key           string       `json:"-"`
	ID            string       `json:"id"`
	CIDR          netip.Prefix `json:"cidr"`
	Zone          string       `json:"zone"`
	FreeAddresses cni.Number   `json:"freeAddresses"`
}

// hasOwnRanges reports a cluster whose nodes all take pod addresses from its own pools and ranges,
// in a cloud that has no /28 blocks.
func (m *Model) hasOwnRanges() bool {
	return len(m.nodes) > 0 && m.cloud.Prefixes == nil && !m.usesCloudSubnets() && len(m.network.Allocators()) > 0
}

// CheckPodRanges refuses ranges from the user in which no node has its own, since they would count as empty.
func (m *Model) CheckPodRanges() error {
	given := m.snapshot.PodRanges
	for _, n := range m.nodes {
		pool := m.pools[n.NewNode.Pool]
		if pool == nil || len(given) == 0 || pool.Kind != cni.ClusterRange || !slices.ContainsFunc(pool.CIDRs, given[0].Overlaps) {
			continue
		}
		if n.Held.Value > 0 && pool.Free.Known && pool.Free == pool.Size {
			return fmt.Errorf("no node's podCIDR lies inside %s: pass --pod-range once for each pod CIDR of the "+
				"cluster, including the one that %s uses",
				listCIDRs(given), n.node.Name)
		}
	}
	return nil
}

// Accounts returns the subnets whose blocks a user asks about: the one named, or else those that a valid range
// touches, or else those in use. The error says what to pass.
func (m *Model) Accounts(named string, touching netip.Prefix) ([]*blocks.Map, error) {
	var subnets []*snapshot.Subnet
	clouds := m.network.Clouds
	switch {
	case len(m.snapshot.Cloud.Subnets) == 0 && m.hasOwnRanges():
		return nil, fmt.Errorf("only %s subnets have /28 blocks, and this cluster does not seem to use one: "+
			"run podberth capacity to count its IP addresses\nIf it does use such a subnet, %w",
			clouds.WithPrefixes().Titles(),
			clouds.NoSubnets(m.snapshot))
	case named != "":
		subnet, err := clouds.FindSubnet(m.snapshot, named)
		if err != nil {
			return nil, err
		}
		subnets = append(subnets, subnet)
	case touching.IsValid():
		subnets = slices.DeleteFunc(slices.Clone(m.snapshot.Cloud.Subnets), func(subnet *snapshot.Subnet) bool {
			return !subnet.CIDR.IsValid()
		})
	default:
		subnets = cloud.Convert(m.SubnetsInUse(), func(account *blocks.Map) *snapshot.Subnet { return account.Subnet })
	}
	if len(subnets) == 0 {
		return nil, clouds.NoSubnets(m.snapshot)
	}
	var accounts []*blocks.Map
	var firstErr error
	for _, subnet := range subnets {
		if touching.IsValid() && !touching.Overlaps(subnet.CIDR) {
			continue
		}
		account := m.pools[subnet.ID].Map
		if err := account.Check(clouds); err == nil {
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
	return nil, fmt.Errorf("%s is outside the selected subnets: pass --block with a CIDR inside %s", touching,
		cloud.ListSubnets(subnets))
}
