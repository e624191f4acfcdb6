// Package cloud reads the cloud account of a live cluster. What cannot be read becomes a gap, never an error.
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	defaultTimeout = 15 * time.Second
	// deadline ends a reading whose every page is slow.
	deadline = 3 * time.Minute
	// concurrency is low because the CNI draws on the same rate limits.
	concurrency = 4
)

// Read reads the cluster's VPC. Of the cluster it needs only Nodes and Source, and they need not be sealed.
func Read(ctx context.Context, options Options, cluster *snapshot.Snapshot) *cloud.Evidence {
	reader := options.readerFor(cluster.Nodes)
	if reader == nil {
		if options.Provider != None && options.VPC != "" {
			return unread("The VPC was not read: the cloud could not be detected from the nodes",
				"Pass --cloud="+strings.Join(readerNames(), " or --cloud=")+".")
		}
		return &cloud.Evidence{}
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	r := reading{options: options, reader: reader, cluster: cluster, machines: reader.Machines(cluster.Nodes)}
	// Ready nodes come first, because their instances most surely still exist.
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(r.machines, func(a, b *snapshot.Node) int {
		return cmp.Or(rank[a.Ready().IsTrue()]-rank[b.Ready().IsTrue()], cmp.Compare(a.Name, b.Name))
	})
	evidence, err := r.run(ctx)
	if err != nil {
		evidence = &cloud.Evidence{Gaps: []snapshot.Gap{reader.Gap(snapshot.KindCloud, err)}}
	}
	for i, gap := range evidence.Gaps {
		evidence.Gaps[i].MayHideCause = gap.MayHideCause && !reader.ListsClusters
	}
	return evidence
}

func unread(summary, remedy string) *cloud.Evidence {
	gap := snapshot.Gap{Kind: snapshot.KindCloud, Summary: summary, Remedy: remedy, MayHideCause: true}
	return &cloud.Evidence{Gaps: []snapshot.Gap{gap}}
}

type reading struct {
	options  Options
	reader   *cloud.Reader
	cluster  *snapshot.Snapshot
	machines []*snapshot.Node
	evidence cloud.Evidence
	// place names the VPCs among those of all clouds.
	place string
}

func (r *reading) run(ctx context.Context) (*cloud.Evidence, error) {
	listsClusters := r.reader.ListsClusters
	if listsClusters && len(r.machines) == 0 {
		return unread("The cloud was not read: no node has a providerID of this cloud",
			"Pass saved cloud output with --live -f."), nil
	}
	source, err := r.reader.Connect(ctx, cloud.Connection{
		NodePools: r.options.NodePools,
		Profile:   r.options.Profile, Cluster: r.options.Cluster, Timeout: cmp.Or(r.options.Timeout, defaultTimeout),
		Region: cmp.Or(r.options.Region, cloud.MostCommon(r.cluster.Nodes, r.reader.RegionOf)),
	})
	switch {
	case err != nil:
		return nil, err
	case source.Region() == "" && !listsClusters:
		return unread("The cloud was not read: the region could not be detected from the nodes", "Pass --region."), nil
	case len(r.machines) == 0 && r.options.VPC == "":
		return unread("The cloud was not read: no node has an instance ID to find the VPC from", "Pass --vpc."), nil
	}
	identityCtx, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	identity := make(chan string, 1)
	go func() { identity <- source.ID(identityCtx) }()

	vpcs := []string{r.options.VPC}
	if r.options.VPC == "" || listsClusters {
		if vpcs, err = source.Locate(ctx, r.machines); err != nil {
			return nil, err
		}
	}
	r.place = fmt.Sprint(r.reader.Name, source.Region(), vpcs)
	if len(vpcs) > 0 {
		err = r.gather(ctx, source.Lists(vpcs))
	}
	switch {
	case err != nil:
		return nil, err
	case len(vpcs) == 0 || !listsClusters && r.isForeign():
		return r.foreign(<-identity, source.Region()), nil
	case len(r.evidence.Coverage) == 0: // Neither list could be read, and details alone are of no use.
		return &cloud.Evidence{Gaps: r.evidence.Gaps}, nil
	}
	if err := r.gather(ctx, source.Details(r.cluster, vpcs, &r.evidence.Cloud)); err != nil {
		return nil, err
	}
	r.evidence.CoverPodSubnets()
	found := &r.evidence.Cloud
	found.Provider, found.Region, found.Account = r.reader.Name, source.Region(), cmp.Or(<-identity, found.Account)
	return &r.evidence, nil
}

// gather makes calls concurrently. A failure is a gap, except that bad credentials end the whole reading.
func (r *reading) gather(ctx context.Context, calls []cloud.Call) error {
	results := make([][]*cloud.Reply, len(calls))
	done := make([]bool, len(calls))
	var failures sync.Map // by kind, so that a refusal is not asked for again and again
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, call := range calls {
		group.Go(func() error {
			if _, failed := failures.Load(call.Kind); failed {
				return nil
			}
			replies, err := r.options.Shared.read(ctx, r.place, call)
			switch {
			case err == nil:
				results[i], done[i] = replies, true
			case cloud.AsCallError(err).Fault == cloud.Unauthenticated:
				return err
			default:
				failures.LoadOrStore(call.Kind, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, call := range calls {
		for _, reply := range results[i] {
			reply.AddTo(&r.evidence.Cloud)
		}
		// Only some instance types are asked for, and a cluster's settings may not name its pod subnets.
		if done[i] && call.Kind != snapshot.KindInstanceType && call.Kind != snapshot.KindPodSubnets {
			r.evidence.Coverage = append(r.evidence.Coverage, snapshot.Listing{Kind: call.Kind, Subnet: call.Subnet})
		}
		failure, _ := failures.LoadAndDelete(call.Kind)
		if err, failed := failure.(error); failed {
			r.evidence.Gaps = append(r.evidence.Gaps, r.reader.Gap(call.Kind, err))
		}
	}
	return nil
}

// isForeign reports that what was read cannot be this cluster's VPC.
func (r *reading) isForeign() bool {
	found, covers := &r.evidence.Cloud, r.evidence.Coverage.Touches
	switch {
	case covers(snapshot.KindSubnet) && len(found.Subnets) == 0:
		return true
	case covers(snapshot.KindInterface) && len(r.machines) > 0:
		return len(cloud.VPCsOf(r.machines, found.Interfaces)) == 0
	}
	// With no instances to match, the nodes' addresses must at least lie in the subnets.
	var judged bool
	for _, node := range r.cluster.Nodes {
		for _, address := range node.InternalIPs {
			if slices.ContainsFunc(found.Subnets, func(s *snapshot.Subnet) bool { return s.CIDR.Contains(address) }) {
				return false
			}
			judged = judged || address.Is4()
		}
	}
	return judged && covers(snapshot.KindSubnet)
}

func (r *reading) foreign(identity, region string) *cloud.Evidence {
	place := "this account"
	if identity != "" {
		place = "account " + identity
	}
	if r.options.VPC != "" {
		place = r.options.VPC + " of " + place
	}
	return unread(fmt.Sprintf("The cloud was not read: none of the cluster's nodes is in %s, in %s", place, region),
		"Choose the cluster's own account, region and VPC with --profile, --region and --vpc.")
}
