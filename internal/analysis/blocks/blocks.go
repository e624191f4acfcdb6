// Package blocks accounts for a subnet's addresses, one /28 at a time.
package blocks

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// Bits and Size are a block's prefix length and its number of addresses.
	Bits = 28
	Size = 16

	// largestSubnet bounds the memory that a made-up subnet can take. No cloud allows one so large.
	largestSubnet = 12
)

// Kind is the state of a block.
type Kind string

// The kinds.
const (
	Free      Kind = "free"      // nothing in it; it may be set aside for prefixes
	Delegated Kind = "delegated" // a node's prefix
	Spoiled   Kind = "spoiled"   // addresses that go when their nodes are replaced, or their leaked interfaces deleted
	Pinned    Kind = "pinned"    // something in it cannot move
	Reserved  Kind = "reserved"  // an end block or an explicit reservation: never delegated
)

// Hold is an address or a prefix on an interface.
type Hold struct {
	// CIDR is a /32 for a single address.
	CIDR      netip.Prefix
	Interface *snapshot.Interface
	Owner     cloud.Owner
}

// CanMove reports a hold that the cluster's operator can end, by replacing a node or deleting what the CNI left.
func (h Hold) CanMove() bool {
	if h.Owner.Kind == cloud.NodeOwner {
		return !h.Interface.OutlivesInstance() || h.Owner.MadeByCNI
	}
	return h.Owner.Kind == cloud.LeakedOwner
}

// Block is one /28.
type Block struct {
	CIDR netip.Prefix
	Kind Kind
	// ForPrefixes marks a block inside a prefix reservation.
	ForPrefixes bool
	// Holds are in address order.
	Holds []Hold

	// One bit for each address.
	held, kept, prefixReserved, explicitReserved uint16
}

// Used returns how many of the block's addresses are on interfaces or kept by the cloud.
func (b *Block) Used() int { return bits.OnesCount16(b.held | b.kept) }

// IsEnd reports the first or last block, of which the cloud keeps some addresses.
func (b *Block) IsEnd() bool { return b.kept != 0 }

// Map is the account of one subnet.
type Map struct {
	Subnet *snapshot.Subnet
	Cloud  *cloud.Provider
	// Blocks is empty where the cloud delegates no prefixes.
	Blocks []Block
	// Known says that the subnet's interfaces were listed. Without that, Free is only an upper bound.
	Known bool
	// Delegable counts the blocks that could ever be prefixes, and Free those of them that are wholly free.
	// FreeReserved are those of Free inside prefix reservations, which the cloud's count leaves out.
	Delegable, Free, FreeReserved int

	// Total = CloudKept + Held + SetAside + Unattributed + Subnet.Available - Overcounted.
	Total, CloudKept, Held int
	// SetAside are the unused addresses inside reservations.
	SetAside int
	// Unattributed are in use by the cloud's count, but on no interface that we saw. Each may spoil a free block.
	Unattributed int
	// Overcounted are free by the cloud's count but not by ours, as when the lists were read at different times.
	Overcounted int

	Leaked          []*snapshot.Interface
	LeakedAddresses int
}

// NewMap works out who holds each address of a subnet, given its interfaces.
func NewMap(s *snapshot.Snapshot, provider *cloud.Provider, subnet *snapshot.Subnet, enis []*snapshot.Interface) *Map {
	m := &Map{Subnet: subnet, Cloud: provider}
	if !subnet.CIDR.Addr().Is4() || subnet.CIDR.Bits() < largestSubnet {
		return m
	}
	m.Known = s.Coverage.CoversSubnet(snapshot.KindInterface, subnet.ID)
	m.Total = 1 << (32 - subnet.CIDR.Bits())
	m.Blocks = make([]Block, max(1, m.Total/Size))
	for i := range m.Blocks {
		m.Blocks[i].CIDR = netip.PrefixFrom(Offset(subnet.CIDR.Masked().Addr(), i*Size), Bits)
	}
	rules := provider.Subnets
	m.Blocks[0].kept = 1<<rules.ReservedFirst - 1
	m.Blocks[len(m.Blocks)-1].kept |= (1<<rules.ReservedLast - 1) << max(0, min(m.Total, Size)-rules.ReservedLast)

	for _, eni := range enis {
		m.addInterface(eni, provider.OwnerOf(s, eni))
	}
	for _, reservation := range s.Cloud.Reservations {
		if reservation.Subnet == subnet.ID {
			m.addReservation(reservation)
		}
	}
	m.total()
	// A saved list shows nothing of an empty subnet, and the cloud's count says as much.
	m.Known = m.Known || subnet.Available == m.Total-m.CloudKept
	if provider.Prefixes == nil {
		m.Blocks, m.Delegable, m.Free, m.FreeReserved = nil, 0, 0, 0
	}
	return m
}

func (m *Map) addInterface(eni *snapshot.Interface, owner cloud.Owner) {
	added := 0
	hold := func(cidr netip.Prefix) {
		m.eachBlock(cidr, func(block *Block, mask uint16) {
			added += bits.OnesCount16(mask &^ block.held)
			block.held |= mask
			block.Holds = append(block.Holds, Hold{CIDR: cidr, Interface: eni, Owner: owner})
		})
	}
	hold(netip.PrefixFrom(eni.Primary, 32))
	for _, address := range eni.Secondaries {
		hold(netip.PrefixFrom(address, 32))
	}
	for _, prefix := range eni.Prefixes {
		hold(prefix)
	}
	if owner.Kind == cloud.LeakedOwner {
		m.Leaked = append(m.Leaked, eni)
		m.LeakedAddresses += added
	}
}

func (m *Map) addReservation(reservation *snapshot.Reservation) {
	m.eachBlock(reservation.CIDR, func(block *Block, mask uint16) {
		if reservation.Explicit {
			block.explicitReserved |= mask
		} else {
			block.prefixReserved |= mask
		}
	})
}

// eachBlock visits the blocks that a range touches, with the addresses that it covers in each.
func (m *Map) eachBlock(cidr netip.Prefix, visit func(block *Block, mask uint16)) {
	if !cidr.Addr().Is4() || !m.Subnet.CIDR.Overlaps(cidr) {
		return
	}
	if cidr.Bits() < m.Subnet.CIDR.Bits() {
		cidr = m.Subnet.CIDR
	}
	first, size := int(number(cidr.Masked().Addr())-number(m.Blocks[0].CIDR.Addr())), 1<<(32-cidr.Bits())
	mask := uint16((1<<min(size, Size) - 1) << (first % Size))
	for offset := first; offset < first+size; offset += Size {
		visit(&m.Blocks[offset/Size], mask)
	}
}

func (m *Map) total() {
	for i := range m.Blocks {
		block := &m.Blocks[i]
		slices.SortStableFunc(block.Holds, func(a, b Hold) int { return a.CIDR.Addr().Compare(b.CIDR.Addr()) })
		block.Kind, block.ForPrefixes = block.kind(), block.prefixReserved == 1<<Size-1
		m.CloudKept += bits.OnesCount16(block.kept)
		m.Held += bits.OnesCount16(block.held &^ block.kept)
		m.SetAside += bits.OnesCount16((block.prefixReserved | block.explicitReserved) &^ (block.held | block.kept))
		if !block.IsEnd() {
			m.Delegable++
		}
		if block.Kind == Free {
			m.Free++
			if block.ForPrefixes {
				m.FreeReserved++
			}
		}
	}
	if m.Known {
		remainder := m.Total - m.CloudKept - m.Held - m.SetAside - m.Subnet.Available
		m.Unattributed, m.Overcounted = max(0, remainder), max(0, -remainder)
	}
}

func (b *Block) kind() Kind {
	switch {
	case b.IsEnd() || b.explicitReserved != 0:
		return Reserved
	case len(b.Holds) == 0:
		return Free
	case slices.ContainsFunc(b.Holds, func(h Hold) bool { return !h.CanMove() }):
		return Pinned
	case b.Holds[0].CIDR.Bits() <= Bits && b.Holds[0].Owner.Kind == cloud.NodeOwner:
		return Delegated
	}
	return Spoiled
}

func number(address netip.Addr) uint32 {
	bytes := address.As4()
	return binary.BigEndian.Uint32(bytes[:])
}

// Offset returns the IPv4 address that lies some way after another.
func Offset(address netip.Addr, offset int) netip.Addr {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], number(address)+uint32(offset))
	return netip.AddrFrom4(bytes)
}
