package managed_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/podberth/podberth/internal/cloud/azure"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/fakecloud"
	"github.com/podberth/podberth/test/managed"
)

func load(t *testing.T, c managed.Cluster) *snapshot.Snapshot {
	t.Helper()
	evidence, err := collect.Load(t.Context(), collect.Request{Files: []string{c.Save(t)}})
	if err != nil {
		t.Fatal(err)
	}
	return evidence.Snapshot
}

// readLive adds to a cluster's objects what the real libraries get from wherever the environment points.
func readLive(t *testing.T, c managed.Cluster, options cloud.Options) *snapshot.Snapshot {
	t.Helper()
	s := load(t, c.Without())
	cloud.Read(t.Context(), options, s).AddTo(s)
	s.Seal()
	return s
}

func TestGKEAndAKSAreReadLive(t *testing.T) {
	for provider, test := range map[snapshot.Provider]struct {
		cluster          managed.Cluster
		list, permission string
	}{
		gcp.Name: {managed.GKE{Nodes: 2}.Cluster(), "/projects/host/aggregated/subnetworks",
			"compute.subnetworks.list"},
		azure.Name: {managed.AKS{Mode: managed.PodSubnet, Nodes: 2, Bits: 24}.Cluster(), "/Main/usages",
			"virtualNetworks/usages/read"},
	} {
		t.Run(string(provider), func(t *testing.T) {
			wantGap := func(says string) *snapshot.Snapshot {
				t.Helper()
				s := readLive(t, test.cluster, cloud.Options{})
				if len(s.Gaps) != 1 || s.Gaps[0].MayHideCause || !strings.Contains(fmt.Sprint(s.Gaps), says) {
					t.Errorf("want one gap that hides no cause and says %q, got %v", says, s.Gaps)
				}
				return s
			}
			wantGap("Sign in")

			fake := fakecloud.NewREST(t, provider, test.cluster.Replies)
			fake.Setenv(t)
			fake.Fail(test.list, fakecloud.Throttled, 2)
			shared := cloud.Options{Shared: &cloud.Shared{}}
			live, saved := readLive(t, test.cluster, shared), load(t, test.cluster)
			if diff := cmp.Diff(saved.Cloud, live.Cloud, cmpopts.EquateComparable(netip.Prefix{}),
				cmpopts.EquateEmpty(),
				cmpopts.IgnoreFields(snapshot.Cloud{}, "Account", "Region")); diff != "" || len(live.Gaps) > 0 ||
				live.Cloud.Cluster.ID != "prod" {
				t.Errorf("gaps %v (-saved +live):\n%s", live.Gaps, diff)
			}
			readLive(t, test.cluster, shared)
			if calls, pages := fake.Calls(test.list), len(test.cluster.Replies[test.list]); calls != pages+2 {
				t.Errorf("two clusters made %d calls for %d pages, of which 2 were throttled", calls, pages)
			}

			fake.Fail(test.list, fakecloud.Denied, 0)
			if s := wantGap(test.permission); len(s.Cloud.NodePools) == 0 || len(s.Cloud.Subnets) == 0 {
				t.Errorf("one denial has cost the rest: %+v", s.Cloud)
			}
			fake.Fail("", fakecloud.Expired, 0)
			wantGap("expired")
		})
	}
}

func TestNodeGroupsAreReadOnlyWhenAskedFor(t *testing.T) {
	c := managed.EKS{Free: []int{200}, UpdateConfig: "maxUnavailable: 7"}.Cluster()
	fake := fakecloud.NewAWS(t, load(t, c).Cloud)
	fake.SetNodeGroups(c.Replies)
	fake.Setenv(t)
	if s := readLive(t, c, cloud.Options{}); len(s.Cloud.NodePools) > 0 {
		t.Error("the node group was read unasked")
	}
	if s := readLive(t, c, cloud.Options{NodePools: true}); s.NodePool("work") == nil ||
		s.NodePool("work").MaxUnavailable != "7" {
		t.Errorf("got %+v with gaps %v", s.Cloud.NodePools, s.Gaps)
	}
}

func TestAnotherClustersReplyIsSetAside(t *testing.T) {
	c := managed.GKE{Nodes: 2}.Cluster()
	c.Files["gke.json"] = c.Replies["/projects/shop/locations/-/clusters"][0]
	if s := load(t, c); s.Cloud.Cluster != nil || len(s.Gaps) == 0 {
		t.Errorf("got %+v with gaps %v", s.Cloud.Cluster, s.Gaps)
	}
}
