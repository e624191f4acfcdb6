package blocks

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// Picture is who holds each block of a subnet, in the form that map prints.
type Picture struct {
	ID              string         `json:"id"`
	CIDR            netip.Prefix   `json:"cidr"`
	Zone            string         `json:"zone"`
	FreeAddresses   int            `json:"freeAddresses"`
	FreeBlocks      int            `json:"freeBlocks"`
	DelegableBlocks int            `json:"delegableBlocks"`
	Unattributed    int            `json:"unattributedAddresses"`
	Blocks          []BlockPicture `json:"blocks"`
	// Spoilers come worst first.
	Spoilers []Spoiler `json:"spoilers"`
}

// BlockPicture is one block.
type BlockPicture struct {
	CIDR        netip.Prefix `json:"cidr"`
	Kind        Kind         `json:"kind"`
	ForPrefixes bool         `json:"reservedForPrefixes"`
	Used        int          `json:"usedAddresses"`
	Pods        int          `json:"pods"`
	Holders     []Holder     `json:"holders"`
	// Addresses are listed only when a range was asked for.
	Addresses []AddressUse `json:"addresses"`
	// Uses has each address's use, for drawing.
	Uses [Size]Use `json:"-"`
}

// Holder is one owner's part of a block.
type Holder struct {
	Owner     string `json:"owner"`
	Addresses int    `json:"addresses"`
}

// Spoiler is an owner whose single addresses keep blocks from being delegated.
type Spoiler struct {
	Owner  string `json:"owner"`
	Blocks int    `json:"blocks"`
	// Alone are the blocks in which nobody else has an address.
	Alone   int  `json:"blocksAlone"`
	CanMove bool `json:"canMove"`
}

// Use is what an address is for.
type Use string

// The uses.
const (
	Unused   Use = "free"
	ByPod    Use = "pod"
	Warm     Use = "no-pod"  // a node holds it for pods, and none that we saw has it
	Primary  Use = "primary" // a node's interface
	Foreign  Use = "other"
	SetAside Use = "reserved"
)

// AddressUse is one address.
type AddressUse struct {
	Address   netip.Addr `json:"address"`
	Use       Use        `json:"use"`
	Interface string     `json:"eni"`
	Owner     string     `json:"owner"`
	Pod       string     `json:"pod"`
}

// Draw returns a subnet's picture. Given a valid range, it has only the blocks that the range touches, with their addresses.
func Draw(s *snapshot.Snapshot, m *Map, only netip.Prefix) *Picture {
	p := &Picture{
		ID: m.Subnet.ID, CIDR: m.Subnet.CIDR, Zone: m.Subnet.Zone, FreeAddresses: m.Subnet.Available,
		FreeBlocks: m.Free, DelegableBlocks: m.Delegable, Unattributed: m.Unattributed, Spoilers: m.spoilers(),
	}
	pods := map[netip.Addr]*snapshot.Pod{}
	for _, pod := range s.Pods {
		for _, address := range pod.IPs {
			if pod.HoldsAddress() && m.Subnet.CIDR.Contains(address) {
				pods[address] = pod
			}
		}
	}
	for i := range m.Blocks {
		block := &m.Blocks[i]
		if only.IsValid() && !only.Overlaps(block.CIDR) {
			continue
		}
		drawn := BlockPicture{CIDR: block.CIDR, Kind: block.Kind, ForPrefixes: block.ForPrefixes, Used: block.Used()}
		for offset := range Size {
			address := block.describe(offset, m.Cloud, pods)
			drawn.add(offset, address)
			if only.IsValid() {
				drawn.Addresses = append(drawn.Addresses, address)
			}
		}
		p.Blocks = append(p.Blocks, drawn)
	}
	return p
}

func (b *BlockPicture) add(offset int, address AddressUse) {
	if b.Uses[offset] = address.Use; address.Use == ByPod {
		b.Pods++
	}
	if address.Interface == "" {
		return
	}
	i := slices.IndexFunc(b.Holders, func(h Holder) bool { return h.Owner == address.Owner })
	if i < 0 {
		i, b.Holders = len(b.Holders), append(b.Holders, Holder{Owner: address.Owner})
	}
	b.Holders[i].Addresses++
}

func (b *Block) describe(offset int, provider *cloud.Provider, pods map[netip.Addr]*snapshot.Pod) AddressUse {
	address := Offset(b.CIDR.Addr(), offset)
	use := AddressUse{Address: address, Use: Unused}
	i := slices.IndexFunc(b.Holds, func(h Hold) bool { return h.CIDR.Contains(address) })
	switch {
	case i >= 0:
	case b.kept>>offset&1 != 0:
		return AddressUse{Address: address, Use: SetAside, Owner: provider.Title}
	case b.explicitReserved>>offset&1 != 0:
		return AddressUse{Address: address, Use: SetAside, Owner: "explicit reservation"}
	default:
		return use
	}
	hold := b.Holds[i]
	use.Interface, use.Owner = hold.Interface.ID, hold.Owner.String()
	switch pod := pods[address]; {
	case pod != nil:
		use.Use, use.Pod = ByPod, pod.String()
	case hold.Owner.Kind != cloud.NodeOwner:
		use.Use = Foreign
	case address == hold.Interface.Primary:
		use.Use = Primary
	default:
		use.Use = Warm
	}
	return use
}

func (m *Map) spoilers() []Spoiler {
	byOwner := map[string]*Spoiler{}
	for _, block := range m.Blocks {
		if block.Kind != Spoiled && block.Kind != Pinned {
			continue
		}
		var owners []*Spoiler
		for _, hold := range block.Holds {
			name := hold.Owner.String()
			if byOwner[name] == nil {
				byOwner[name] = &Spoiler{Owner: name, CanMove: true}
			}
			byOwner[name].CanMove = byOwner[name].CanMove && hold.CanMove()
			if !slices.Contains(owners, byOwner[name]) {
				owners = append(owners, byOwner[name])
				byOwner[name].Blocks++
			}
		}
		if len(owners) == 1 {
			owners[0].Alone++
		}
	}
	var spoilers []Spoiler
	for _, spoiler := range byOwner {
		spoilers = append(spoilers, *spoiler)
	}
	slices.SortFunc(spoilers, func(a, b Spoiler) int {
		return cmp.Or(b.Blocks-a.Blocks, b.Alone-a.Alone, strings.Compare(a.Owner, b.Owner))
	})
	return spoilers
}

// IsFragmented reports a subnet in which most free addresses lie outside free blocks, and would fill at least one.
func (m *Map) IsFragmented() bool {
	scattered := m.Subnet.Available - (m.Free-m.FreeReserved)*Size
	return m.Known && m.Delegable > 0 && scattered >= Size && scattered > m.Free*Size
}
