package cloud

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Saved gathers saved replies. What they prove depends on all of them and on the cluster, so Fill comes last.
type Saved struct {
	// Clouds are those whose replies are read.
	Clouds  Registry
	replies []savedReply
}

type savedReply struct {
	*Reply
	file string
}

// Add reads one JSON object from a file, and reports whether it is a cloud's reply.
func (s *Saved) Add(file string, document []byte) (bool, error) {
	reply, err := s.Clouds.Decode(document)
	if reply != nil {
		s.replies = append(s.replies, savedReply{reply, file})
	}
	return reply != nil, err
}

// Fill adds the replies' objects, listings and gaps to a snapshot that already holds its Kubernetes facts. Seal it
// afterwards.
func (s *Saved) Fill(snap *snapshot.Snapshot) {
	var read Evidence
	var clusters []Cluster
	byKind := map[snapshot.Kind][]savedReply{}
	for _, reply := range s.replies {
		if reply.Failure != nil {
			read.Gaps = append(read.Gaps, snapshot.Gap{
				Kind: snapshot.KindCloud, MayHideCause: true, Remedy: "Fix that error, and save the output again.",
				Summary: fmt.Sprintf("%s contains an error instead of the command's output: %s: %s",
					reply.file, reply.Failure.Code, text.Shorten(reply.Failure.Message, maxMessage)),
			})
			continue
		}
		reply.AddTo(&read.Cloud)
		clusters = append(clusters, reply.Clusters...)
		byKind[reply.Kind] = append(byKind[reply.Kind], reply)
	}
	provider := s.Clouds.Named(read.Cloud.Provider)
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		read.cover(s.Clouds, kind, byKind[kind])
	}
	if provider.ListsClusters {
		read.keepRunning(provider, snap, clusters)
		clusters = nil
	}
	if read.keepOwn(snap, provider.Machines(snap.Nodes)) {
		read.chooseCluster(provider, snap, clusters)
	}
	read.dropOthersPools(snap)
	read.AddTo(snap)
}

// cover records what the replies of one kind are complete for.
func (e *Evidence) cover(clouds Registry, kind snapshot.Kind, replies []savedReply) {
	if kind == snapshot.KindPodSubnets || kind == snapshot.KindNodePools {
		return // Its coverage rests on the chosen cluster's answer, not on paging.
	}
	var whole []savedReply
	cutSubnets := sets.New[string]()
	for _, reply := range replies {
		if isWhole(reply, replies) {
			whole = append(whole, reply)
			continue
		}
		e.Gaps = append(e.Gaps, firstPageGap(reply, clouds.Named(reply.Provider)))
		cutSubnets = cutSubnets.Union(reply.subnetsShown())
	}
	switch kind {
	case snapshot.KindInterface, snapshot.KindReservation:
		e.coverSubnets(kind, whole, cutSubnets)
	case snapshot.KindInstanceType: // A saved list has only the types that were asked for.
	default:
		if len(whole) == len(replies) {
			e.Coverage = append(e.Coverage, snapshot.Listing{Kind: kind})
		}
	}
}

func (e *Evidence) coverSubnets(kind snapshot.Kind, whole []savedReply, cut sets.Set[string]) {
	shown, empty := sets.New[string](), 0
	for _, reply := range whole {
		subnets := reply.subnetsShown()
		if shown = shown.Union(subnets); len(subnets) == 0 {
			empty++
		}
	}
	// An empty list of reservations does not name its subnet, so it counts only when every subnet has a reply.
	all := sets.New(Convert(e.Cloud.Subnets, func(subnet *snapshot.Subnet) string { return subnet.ID })...)
	if kind == snapshot.KindReservation && empty >= len(all.Difference(shown)) {
		shown = shown.Union(all)
	}
	for _, subnet := range sets.List(shown.Difference(cut).Delete("")) {
		e.Coverage = append(e.Coverage, snapshot.Listing{Kind: kind, Subnet: subnet})
	}
}

func (r *Reply) subnetsShown() sets.Set[string] {
	return sets.New(Convert(r.Interfaces, func(eni *snapshot.Interface) string { return eni.Subnet })...).
		Insert(Convert(r.Reservations, func(reserved *snapshot.Reservation) string { return reserved.Subnet })...)
}

// isWhole reports whether a reply is a whole list, or one of all its pages.
func isWhole(reply savedReply, all []savedReply) bool {
	if reply.PageToken != "" {
		// Pages do not name each other. One without a token ends the list, unless it is plainly about other subnets.
		own := sets.List(reply.subnetsShown())
		return slices.ContainsFunc(all, func(last savedReply) bool {
			return last.PageToken == "" && (len(own) == 0 || last.subnetsShown().HasAny(own...))
		})
	}
	rows := sets.New[string]()
	for _, page := range all {
		if page.Total == reply.Total {
			rows.Insert(page.IDs...)
		}
	}
	return max(len(reply.IDs), len(rows)) >= reply.Total
}

func firstPageGap(reply savedReply, provider *Provider) snapshot.Gap {
	sign := fmt.Sprintf("%d of %d", len(reply.IDs), reply.Total)
	if reply.PageToken != "" {
		sign = "a " + reply.PageToken
	}
	return snapshot.Gap{
		Kind: reply.Kind, MayHideCause: mayHideCause(reply.Kind), Remedy: provider.Replies.SaveAllPages,
		Summary: fmt.Sprintf("%s is only one page of the %s: it has %s", reply.file, nouns[reply.Kind], sign),
	}
}

// chooseCluster takes the settings of the one saved cluster that can be this one.
func (e *Evidence) chooseCluster(provider *Provider, snap *snapshot.Snapshot, clusters []Cluster) {
	if len(e.Cloud.Subnets) > 0 {
		clusters = slices.DeleteFunc(clusters, func(c Cluster) bool {
			return !slices.ContainsFunc(e.Cloud.Subnets, func(s *snapshot.Subnet) bool { return s.VPC == c.VPC })
		})
	}
	switch clusters = Candidates(snap, clusters); {
	case len(clusters) == 1:
		mergeCluster(&e.Cloud, clusters[0].ManagedCluster)
	case len(clusters) > 1 && e.Cloud.Cluster == nil:
		e.Gaps = append(e.Gaps, snapshot.Gap{
			Kind: snapshot.KindPodSubnets, MayHideCause: true,
			Summary: fmt.Sprintf("The saved list has %d clusters that could be this one, so its pod subnets are not "+
				"known", len(clusters)),
			Remedy: "Save this cluster's own settings.", Command: provider.Commands.SaveCluster,
		})
	}
	e.CoverPodSubnets()
}

// keepRunning takes the one saved cluster that runs the nodes, and drops the subnets of other VPCs, which may have the
// same ranges.
func (e *Evidence) keepRunning(provider *Provider, snap *snapshot.Snapshot, saved []Cluster) {
	switch clusters := Candidates(snap, Running(saved, snap.Nodes)); {
	case len(clusters) == 1:
		clusters[0].Reply(provider.Name).AddTo(&e.Cloud)
		e.keepVPCs([]string{clusters[0].VPC})
	case len(saved) > 0:
		e.Gaps = append(e.Gaps, snapshot.Gap{
			Kind: snapshot.KindNodePools, Remedy: "Save this cluster's own settings.",
			Command: provider.Commands.SaveCluster,
			Summary: fmt.Sprintf(
				"%d of the %s in the saved list could be this cluster, so its node pools are not known",
				len(clusters), text.Count(len(saved), "cluster")),
		})
	}
}

// dropOthersPools sets aside a node pool that was saved alone, if a node of that name is in none of its subnets.
func (e *Evidence) dropOthersPools(snap *snapshot.Snapshot) {
	e.Cloud.NodePools = slices.DeleteFunc(e.Cloud.NodePools, func(pool *snapshot.NodePool) bool {
		isOthers := pool.Cluster != "" && slices.ContainsFunc(snap.Nodes, func(node *snapshot.Node) bool {
			return node.Pool() == pool.Name && slices.ContainsFunc(e.Cloud.Subnets, func(subnet *snapshot.Subnet) bool {
				return slices.ContainsFunc(node.InternalIPs, subnet.CIDR.Contains) &&
					!slices.Contains(pool.Subnets, subnet.ID)
			})
		})
		if isOthers {
			e.Gaps = append(e.Gaps, snapshot.Gap{
				Kind: snapshot.KindNodePools, Remedy: "Save this cluster's own node pools.",
				Summary: "The saved node pool " + pool.Name +
					" was ignored, because one of its nodes is in a subnet that it does not list",
			})
		}
		return isOthers
	})
}
