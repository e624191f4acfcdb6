package karpenter

import (
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	corev1 "k8s.io/api/core/v1"
)

// Pool is a NodePool with its node class.
type Pool struct {
	snapshot.Decoded[PoolData]
	// Class is nil if it was not read.
	Class    *snapshot.Decoded[ClassData]
	snapshot *snapshot.Snapshot
}

// Pools returns the NodePools by name.
func Pools(s *snapshot.Snapshot) map[string]*Pool {
	pools := map[string]*Pool{}
	classes := slices.Concat(
		snapshot.CustomOfKind[ClassData](s, KindEC2Class), snapshot.CustomOfKind[ClassData](s, KindAutoModeClass))
	for _, decoded := range snapshot.CustomOfKind[PoolData](s, KindNodePool) {
		pool := &Pool{Decoded: decoded, snapshot: s}
		for i, class := range classes {
			if class.Kind == decoded.Data.ClassKind && class.Name == decoded.Data.ClassName {
				pool.Class = &classes[i]
			}
		}
		pools[decoded.Name] = pool
	}
	return pools
}

// PoolOf returns a node's NodePool, or nil.
func PoolOf(s *snapshot.Snapshot, node *snapshot.Node) *Pool { return Pools(s)[node.Labels[PoolLabel]] }

// Subnets returns where the pool's nodes may start. It reports false if the evidence does not show them all.
func (p *Pool) Subnets() (subnets []*snapshot.Subnet, isKnown bool) {
	if p.Class == nil {
		return nil, false
	}
	zoneIDs, terms := map[string]string{}, p.Class.Data.Terms
	if selected := p.Class.Data.Selected; len(selected) > 0 {
		terms = nil // Karpenter's own answer goes first, since only some of a subnet's tags are read.
		for _, subnet := range selected {
			zoneIDs[subnet.Zone], terms = subnet.ZoneID, append(terms, Term{ID: subnet.ID})
		}
	}
	subnets, isKnown = p.selectedBy(terms)
	allows := snapshot.Placement{Affinity: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: p.Data.Zones}},
	}}.Selector()
	return slices.DeleteFunc(subnets, func(subnet *snapshot.Subnet) bool {
		return len(p.Data.Zones) > 0 && !allows(&snapshot.Node{Meta: snapshot.Meta{Labels: snapshot.Labels{
			corev1.LabelTopologyZone: subnet.Zone, corev1.LabelFailureDomainBetaZone: subnet.Zone,
			zoneIDLabel: zoneIDs[subnet.Zone],
		}}})
	}), isKnown
}

// PodSubnets returns the subnets of a zone that Auto Mode's class selects for pods, and whether that is all of them.
func (p *Pool) PodSubnets(zone string) (ids []string, isKnown bool) {
	subnets, isKnown := p.selectedBy(p.Class.Data.PodTerms)
	for _, subnet := range subnets {
		if subnet.Zone == zone {
			ids = append(ids, subnet.ID)
		}
	}
	return ids, isKnown
}

// selectedBy reports false for a term that selects nothing, since it may name a tag or a subnet that was not read.
func (p *Pool) selectedBy(terms []Term) (subnets []*snapshot.Subnet, isKnown bool) {
	isKnown = len(terms) > 0
	for _, term := range terms {
		isKnown = isKnown && slices.ContainsFunc(p.snapshot.Cloud.Subnets, term.selects)
	}
	return slices.DeleteFunc(slices.Clone(p.snapshot.Cloud.Subnets), func(subnet *snapshot.Subnet) bool {
		return !slices.ContainsFunc(terms, func(term Term) bool { return term.selects(subnet) })
	}), isKnown
}

func (t Term) selects(subnet *snapshot.Subnet) bool {
	for key, pattern := range t.Tags {
		value, isTagged := subnet.Tags[key]
		if key == "Name" {
			value, isTagged = subnet.Name, subnet.Name != ""
		}
		if !isTagged || !text.Matches(pattern, value) {
			return false
		}
	}
	return len(t.Tags) > 0 || t.ID == subnet.ID
}

// SubnetTags returns tags that make the class select a subnet for pods, or none if it selects by ID.
func (c ClassData) SubnetTags() snapshot.Labels {
	tags, terms := snapshot.Labels{}, c.PodTerms
	if len(terms) == 0 {
		terms = c.Terms
	}
	if i := slices.IndexFunc(terms, func(term Term) bool { return len(term.Tags) > 0 }); i >= 0 {
		for key, pattern := range terms[i].Tags {
			tags[key] = strings.NewReplacer("*", "1", "?", "1").Replace(pattern)
		}
	}
	return tags
}
