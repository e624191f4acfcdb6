package cni

import (
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// Subnets are the cloud's subnets as pools, each counted once.
type Subnets struct {
	snapshot *snapshot.Snapshot
	provider *cloud.Provider
	pools    map[string]*Pool
}

// NewSubnets returns the subnets of a cloud.
func NewSubnets(s *snapshot.Snapshot, provider *cloud.Provider) *Subnets {
	return &Subnets{snapshot: s, provider: provider, pools: map[string]*Pool{}}
}

// Pool returns a subnet's pool, or nil when the cloud did not list the subnet.
func (x *Subnets) Pool(id string) *Pool {
	if pool, found := x.pools[id]; found {
		return pool
	}
	subnet := x.snapshot.Subnet(id)
	if subnet == nil || !subnet.CIDR.IsValid() {
		return nil
	}
	x.pools[id] = x.NewPool(subnet, x.snapshot.InterfacesIn(id))
	return x.pools[id]
}

// NewPool counts a subnet that has some interfaces.
func (x *Subnets) NewPool(subnet *snapshot.Subnet, enis []*snapshot.Interface) *Pool {
	pool := &Pool{
		ID: subnet.ID, Kind: CloudSubnet, Zone: subnet.Zone, CIDRs: []netip.Prefix{subnet.CIDR},
		Size: Known(Size(subnet.CIDR) - x.provider.Subnets.Reserved()), Free: Known(subnet.Available),
		Map: blocks.NewMap(x.snapshot, x.provider, subnet, enis),
	}
	for _, further := range subnet.Ranges {
		if further.Name == "" { // Only a named range is for another purpose.
			pool.Size.Value += Size(further.CIDR) - x.provider.Subnets.Reserved()
		}
	}
	if subnet.Uncounted {
		pool.Free, pool.FreeAtMost = Number{}, pool.Size
	}
	if x.provider.Subnets.Regional {
		pool.Hold(x.nodesIn(subnet))
	}
	if x.provider.Prefixes != nil {
		pool.BlockSize, pool.Blocks = blocks.Size, Known(pool.Map.Delegable)
		// Whatever the interfaces hold, fewer than 16 free addresses leave no block outside a reservation.
		switch {
		case pool.Map.Known:
			pool.FreeBlocks = Known(min(pool.Map.Free, pool.Map.FreeReserved+subnet.Available/blocks.Size))
		case subnet.Available < blocks.Size && !x.hasReservations(subnet.ID):
			pool.FreeBlocks = Known(0)
		}
	}
	return pool
}

func (x *Subnets) nodesIn(subnet *snapshot.Subnet) (count int) {
	for _, node := range x.snapshot.Nodes {
		if slices.ContainsFunc(node.InternalIPs, subnet.CIDR.Contains) {
			count++
		}
	}
	return count
}

// Hold lowers what is free to what the cluster itself leaves, since a cloud's count may be missing, old or partial.
func (p *Pool) Hold(addresses int) {
	p.held += addresses
	left := max(0, p.Size.Value-p.held)
	p.Free.Value, p.FreeAtMost.Value = min(p.Free.Value, left), min(p.FreeAtMost.Value, left)
}

func (x *Subnets) hasReservations(id string) bool {
	return slices.ContainsFunc(x.snapshot.Cloud.Reservations, func(r *snapshot.Reservation) bool { return r.Subnet == id })
}

// Pools returns the pools of those of some subnets that the cloud listed.
func (x *Subnets) Pools(ids []string) []*Pool {
	var pools []*Pool
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if pool := x.Pool(id); pool != nil {
			pools = append(pools, pool)
		}
	}
	return pools
}

// Home returns the subnet of a node's own address. It is nil when the cloud evidence does not
// show this node, as with another account's files, where the same range may well exist.
func (x *Subnets) Home(node *snapshot.Node) *snapshot.Subnet {
	s := x.snapshot
	if node.PlannedSubnet != "" {
		return s.Subnet(node.PlannedSubnet)
	}
	interfaces := s.InterfacesOf(node)
	for _, eni := range interfaces {
		if slices.Contains(node.InternalIPs, eni.Primary) || eni.DeviceIndex == 0 && eni.Card == 0 {
			return s.Subnet(eni.Subnet)
		}
	}
	var home *snapshot.Subnet
	for _, subnet := range s.Cloud.Subnets {
		sameZone := node.Zone() == "" || subnet.Zone == "" || subnet.Zone == node.Zone() || x.provider.RenamesZones
		isFurther := func(r snapshot.Range) bool {
			return r.Name == "" && slices.ContainsFunc(node.InternalIPs, r.CIDR.Contains)
		}
		if !sameZone || !slices.ContainsFunc(node.InternalIPs, subnet.CIDR.Contains) &&
			!slices.ContainsFunc(subnet.Ranges, isFurther) {
			continue
		}
		if home != nil {
			return nil // Two VPCs have the range.
		}
		home = subnet
	}
	if home != nil && len(interfaces) == 0 && s.Coverage.CoversSubnet(snapshot.KindInterface, home.ID) {
		return nil
	}
	return home
}

// AppendSubnetsInUse adds to some subnets the others in which a node's interfaces hold pod addresses.
func AppendSubnetsInUse(ids []string, s *snapshot.Snapshot, node *snapshot.Node) []string {
	for _, eni := range s.InterfacesOf(node) {
		if len(eni.Secondaries)+len(eni.Prefixes) > 0 && !slices.Contains(ids, eni.Subnet) {
			ids = append(ids, eni.Subnet)
		}
	}
	return ids
}

// Describe names a subnet with its range.
func (p *Pool) Describe() string {
	if len(p.CIDRs) != 1 || p.CIDRs[0].String() == p.ID {
		return p.ID
	}
	return p.ID + " (" + p.CIDRs[0].String() + ")"
}
