package snapshot

import (
	"net/netip"
	"slices"
)

// ParseAddrs parses without repeats, and leaves out what is no address, such as a headless Service's "None".
func ParseAddrs(values ...string) []netip.Addr {
	var parsed []netip.Addr
	for _, value := range values {
		if address, err := netip.ParseAddr(value); err == nil && !slices.Contains(parsed, address) {
			parsed = append(parsed, address)
		}
	}
	return parsed
}

// ParseAddr returns the zero Addr for what is no address.
func ParseAddr(value string) netip.Addr {
	parsed, _ := netip.ParseAddr(value)
	return parsed
}

// ParsePrefixes parses CIDRs and single addresses, without repeats.
func ParsePrefixes(values ...string) []netip.Prefix {
	var parsed []netip.Prefix
	for _, value := range values {
		if cidr := ParsePrefix(value); cidr.IsValid() && !slices.Contains(parsed, cidr) {
			parsed = append(parsed, cidr)
		}
	}
	return parsed
}

// ParsePrefix parses a CIDR or a single address, and returns the zero Prefix for anything else.
func ParsePrefix(value string) netip.Prefix {
	if cidr, err := netip.ParsePrefix(value); err == nil {
		return cidr.Masked()
	}
	if single := ParseAddr(value); single.IsValid() {
		return netip.PrefixFrom(single, single.BitLen())
	}
	return netip.Prefix{}
}
