package blocks_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

type totals struct{ Free, FreeReserved, Delegable, Held, SetAside, Leaked int }

// naive visits every address of a subnet, and asks every interface and reservation about it.
func naive(s *snapshot.Snapshot, subnet *snapshot.Subnet) (sum totals, used []int) {
	var addresses []netip.Addr
	for address := subnet.CIDR.Addr(); subnet.CIDR.Contains(address); address = address.Next() {
		addresses = append(addresses, address)
	}
	for first := 0; first < len(addresses); first += 16 {
		var taken, explicit, forPrefixes int
		for i := first; i < first+16; i++ {
			address := addresses[i]
			holder := slices.IndexFunc(s.Cloud.Interfaces, func(eni *snapshot.Interface) bool {
				return eni.Primary == address || slices.Contains(eni.Secondaries, address) ||
					slices.ContainsFunc(eni.Prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
			})
			reserved := false
			for _, reservation := range s.Cloud.Reservations {
				if reservation.CIDR.Contains(address) {
					if reserved = true; reservation.Explicit {
						explicit++
					} else {
						forPrefixes++
					}
				}
			}
			switch {
			case i < 4 || i == len(addresses)-1:
				taken++
			case holder >= 0:
				if taken, sum.Held = taken+1, sum.Held+1; !s.Cloud.Interfaces[holder].Attached {
					sum.Leaked++
				}
			case reserved:
				sum.SetAside++
			}
		}
		if used = append(used, taken); first > 0 && first+16 < len(addresses) {
			sum.Delegable++
		}
		if taken+explicit == 0 {
			if sum.Free++; forPrefixes >= 16 {
				sum.FreeReserved++
			}
		}
	}
	return sum, used
}

func TestAgainstAnAddressByAddressCount(t *testing.T) {
	for seed := range 400 {
		c, subnet := eksfixture.Scattered(uint64(seed), 22+seed%7, seed%23)
		// A reservation of any size may cover addresses that are in use.
		overlaid := netip.PrefixFrom(subnet.At(seed*37%(1<<(32-subnet.CIDR.Bits()))), 26+seed%7).Masked()
		if !slices.ContainsFunc(c.Cloud.Reservations, func(r *snapshot.Reservation) bool { return r.CIDR.Overlaps(overlaid) }) {
			c.Cloud.Reservations = append(c.Cloud.Reservations, &snapshot.Reservation{Subnet: subnet.ID, CIDR: overlaid, Explicit: seed%3 == 0})
		}
		c.Seal()
		want, wantUsed := naive(c.Snapshot, subnet.Subnet)
		unseen := seed % 3
		subnet.Available = 1<<(32-subnet.CIDR.Bits()) - 5 - want.Held - want.SetAside - unseen

		m := account(c.Snapshot, subnet.Subnet)
		if diff := cmp.Diff(want, totals{m.Free, m.FreeReserved, m.Delegable, m.Held, m.SetAside, m.LeakedAddresses}); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
		if m.Unattributed != unseen || m.Overcounted != 0 {
			t.Fatalf("seed %d: %d unattributed and %d overcounted, want %d and 0", seed, m.Unattributed, m.Overcounted, unseen)
		}
		for i, block := range blocks.Draw(c.Snapshot, m, netip.Prefix{}).Blocks {
			if block.Used != wantUsed[i] {
				t.Fatalf("seed %d: %s has %d used, want %d", seed, block.CIDR, block.Used, wantUsed[i])
			}
		}
	}
}

func TestKindsAndSpoilers(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/24", "a")
	subnet.AddNode("a", "m5.large", 110, 5, 17, 33).Delegate(3).Run(1)
	subnet.Balancer(34)
	subnet.Leak(64)
	subnet.Reserve(5, true)
	subnet.Reserve(6, false)
	subnet.AddNode("b", "m5.large", 110, 112).Interfaces[0].DeleteOnTermination = false
	c.Seal()
	picture := blocks.Draw(c.Snapshot, account(c.Snapshot, subnet.Subnet), netip.Prefix{})
	var kinds []blocks.Kind
	for _, block := range picture.Blocks[:9] {
		kinds = append(kinds, block.Kind)
	}
	want := []blocks.Kind{blocks.Reserved, blocks.Spoiled, blocks.Pinned, blocks.Delegated, blocks.Spoiled, blocks.Reserved, blocks.Free, blocks.Pinned, blocks.Free}
	if diff := cmp.Diff(want, kinds); diff != "" {
		t.Error(diff)
	}
	if want := (blocks.Spoiler{Owner: "node a", Blocks: 2, Alone: 1, CanMove: true}); picture.Spoilers[0] != want {
		t.Errorf("the worst spoiler is %+v, want %+v", picture.Spoilers[0], want)
	}
	one := blocks.Draw(c.Snapshot, account(c.Snapshot, subnet.Subnet), subnet.Block(1))
	if got := one.Blocks[0].Addresses[1]; len(one.Blocks) != 1 || got.Owner != "node a" || got.Pod != "shop/web-2" || got.Interface != "eni-0000" {
		t.Errorf("10.0.0.17 is %+v", got)
	}
}

func TestIsLeaked(t *testing.T) {
	created := func(age time.Duration) func(*eksfixture.Cluster, *snapshot.Interface) {
		return func(c *eksfixture.Cluster, eni *snapshot.Interface) {
			eni.Tags["node.k8s.amazonaws.com/createdAt"] = c.ObservedAt.Add(-age).Format(time.RFC3339)
		}
	}
	for name, test := range map[string]struct {
		change func(*eksfixture.Cluster, *snapshot.Interface)
		want   bool
	}{
		"old":                 {created(6 * time.Minute), true},
		"about to be used":    {created(4 * time.Minute), false},
		"of unknown age":      {func(*eksfixture.Cluster, *snapshot.Interface) {}, true},
		"attached":            {func(_ *eksfixture.Cluster, eni *snapshot.Interface) { eni.Attached = true }, false},
		"not made by the CNI": {func(_ *eksfixture.Cluster, eni *snapshot.Interface) { eni.Description = "spare" }, false},
		"of another cluster": {func(_ *eksfixture.Cluster, eni *snapshot.Interface) {
			eni.Tags["cluster.k8s.amazonaws.com/name"] = "theirs"
		}, false},
	} {
		c := eksfixture.New(snapshot.Settings{"CLUSTER_NAME": "ours"})
		eni := c.AddSubnet("subnet-a", "10.0.0.0/24", "a").Leak(20)
		test.change(c, eni)
		if c.Seal(); (aws.Provider.OwnerOf(c.Snapshot, eni).Kind == cloud.LeakedOwner) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}

func TestOwnerOf(t *testing.T) {
	c := eksfixture.New(nil)
	trunk := c.AddSubnet("subnet-a", "10.0.0.0/24", "a").AddNode("a", "m5.large", 29, 5).Interfaces[0]
	c.Seal()
	for want, eni := range map[string]*snapshot.Interface{
		"node a":             {Type: "branch", Attached: true, Tags: snapshot.Labels{"vpcresources.k8s.aws/trunk-eni-id": trunk.ID}},
		"other instance i-9": {Attached: true, Instance: "i-9"},
		"load balancer":      {Attached: true, Description: "ELB app/shop/1"},
		"NAT gateway":        {Attached: true, Type: "natGateway"},
		"RDS":                {Attached: true, Description: "RDSNetworkInterface"},
		"cloud service":      {Managed: true},
		"detached ENI":       {},
	} {
		if got := aws.Provider.OwnerOf(c.Snapshot, eni).String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTencentHasNoBlocks(t *testing.T) {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/29", "a")
	subnet.Balancer(2)
	c.Cloud.Provider, subnet.Available = tencent.Provider.Name, 3
	c.Seal()
	if m := account(c.Snapshot, subnet.Subnet); len(m.Blocks) != 0 || m.CloudKept != 3 || m.Unattributed != 1 {
		t.Errorf("got %+v, want no blocks, 3 kept and 1 unattributed", m)
	}
}

func TestErrorsSayWhatToPass(t *testing.T) {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a1", "10.0.0.0/24", "a")
	subnet.Available--
	c.AddSubnet("subnet-a2", "10.0.1.0/24", "a")
	c.Coverage = nil
	c.Seal()
	_, hostBits := blocks.ParseCIDR("10.0.0.1/24")
	_, ipv6 := blocks.ParseCIDR("fd00::/64")
	_, unknown := all.Providers.FindSubnet(c.Snapshot, "subnet-b")
	_, ambiguous := all.Providers.FindSubnet(c.Snapshot, "subnet-a")
	_, none := all.Providers.FindSubnet(&snapshot.Snapshot{}, "subnet-a")
	unlisted := account(c.Snapshot, subnet.Subnet).Check(all.Providers)
	for want, err := range map[string]error{
		"pass 10.0.0.0/24": hostBits, "not an IPv4 CIDR": ipv6, "subnet-a2 (10.0.1.0/24, a)": unknown, "several": ambiguous,
		"describe-subnets": none, "describe-network-interfaces": unlisted,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v does not say %q", err, want)
		}
	}
}

func account(s *snapshot.Snapshot, subnet *snapshot.Subnet) *blocks.Map {
	return blocks.NewMap(s, all.Providers.Of(s), subnet, s.InterfacesIn(subnet.ID))
}
