package capacity

import (
	"cmp"
	"slices"

	"github.com/podberth/podberth/internal/snapshot"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// rules are the scheduler's rules for the pods of one workload.
type rules struct {
	pod     *snapshot.Pod
	selects func(*snapshot.Node) bool
	isOwn   func(*snapshot.Pod) bool
	terms   []*term
	// open are the seats that had room when last tried.
	open []*seat
}

// seat is a host as those rules see it.
type seat struct {
	*host
	room, own int
	// counts has, for each term, the count of the host's domain, or nil for a host that lacks the term's label.
	counts []*int
}

type termKind int

const (
	spreads termKind = iota
	repels
	attracts
)

// term counts some pods in each domain of a topology, such as each zone.
type term struct {
	kind    termKind
	key     string
	matches func(*snapshot.Pod) bool
	// matchesOwn means that each pod placed counts too.
	matchesOwn bool
	spread     corev1.TopologySpreadConstraint
	domains    map[string]*int
	// counted are the domains that take part in a spread. fewest is their lowest count, and total their sum.
	counted       []*int
	fewest, total int
}

func newRules(d demand, hosts []*host) *rules {
	pod, template := d.pod, d.workload.Template
	r := &rules{pod: pod, selects: pod.Placement.Selector(), isOwn: d.isOwn}

	add := func(kind termKind, key string, matches func(*snapshot.Pod) bool) *term {
		t := &term{kind: kind, key: key, matches: matches, matchesOwn: matches(pod), domains: map[string]*int{}}
		r.terms = append(r.terms, t)
		return t
	}
	for _, spread := range template.Spread {
		selects := snapshot.PodTerm(corev1.PodAffinityTerm{LabelSelector: spread.LabelSelector}, pod.Namespace)
		add(spreads, spread.TopologyKey,
			func(other *snapshot.Pod) bool { return selects(other) && !other.IsDeleting() }).spread = spread
	}
	for _, affinity := range template.Affinity {
		add(attracts, affinity.TopologyKey, snapshot.PodTerm(affinity, pod.Namespace))
	}
	for _, affinity := range pod.Placement.AntiAffinity {
		add(repels, affinity.TopologyKey, snapshot.PodTerm(affinity, pod.Namespace))
	}
	if template.HasHostPort {
		add(repels, corev1.LabelHostname, r.isOwn)
	}
	for _, key := range keysThatRepel(pod, hosts) {
		add(repels, key, func(other *snapshot.Pod) bool { return repelsBy(key, other, pod) })
	}
	for _, h := range hosts {
		r.add(r.seatOn(h))
	}
	return r
}

// keysThatRepel returns the topologies in which other pods' anti-affinity keeps a pod away.
func keysThatRepel(pod *snapshot.Pod, hosts []*host) []string {
	keys := sets.New[string]()
	for _, h := range hosts {
		for _, other := range h.pods {
			for _, affinity := range other.Placement.AntiAffinity {
				if !keys.Has(affinity.TopologyKey) && repelsBy(affinity.TopologyKey, other, pod) {
					keys.Insert(affinity.TopologyKey)
				}
			}
		}
	}
	return sets.List(keys)
}

func repelsBy(key string, resident, pod *snapshot.Pod) bool {
	return slices.ContainsFunc(resident.Placement.AntiAffinity, func(affinity corev1.PodAffinityTerm) bool {
		return affinity.TopologyKey == key && snapshot.PodTerm(affinity, resident.Namespace)(pod)
	})
}

// seatOn looks at a host, and counts nothing of it yet.
func (r *rules) seatOn(h *host) *seat {
	at := &seat{host: h, counts: make([]*int, len(r.terms))}
	if h.takesPods && r.selects(h.node) && len(r.pod.Placement.Untolerated(h.node)) == 0 {
		at.room = h.room(r.pod)
	}
	for i, t := range r.terms {
		if value, inDomain := h.node.Labels[t.key]; inDomain {
			at.counts[i] = cmp.Or(t.domains[value], new(int))
		}
	}
	return at
}

// add counts a host's pods.
func (r *rules) add(at *seat) {
	for i, t := range r.terms {
		if at.counts[i] == nil || t.kind == spreads && !r.takesPart(t.spread, at) {
			continue
		}
		if value := at.node.Labels[t.key]; t.domains[value] == nil {
			t.domains[value], t.counted = at.counts[i], append(t.counted, at.counts[i])
		}
		for _, pod := range at.pods {
			if t.matches(pod) {
				*at.counts[i]++
				t.total++
			}
		}
	}
	for _, pod := range at.pods {
		if r.isOwn(pod) {
			at.own++
		}
	}
	r.open = append(r.open, at)
}

// takesPart reports a node whose domain counts towards a spread. By default its labels decide, and its taints do not.
func (r *rules) takesPart(spread corev1.TopologySpreadConstraint, at *seat) bool {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	return (ptr.Deref(spread.NodeAffinityPolicy, honor) == ignore || r.selects(at.node)) &&
		(ptr.Deref(spread.NodeTaintsPolicy, ignore) == ignore || len(r.pod.Placement.Untolerated(at.node)) == 0)
}

func (r *rules) allows(at *seat) bool {
	for i, t := range r.terms {
		if !t.allows(at.counts[i]) {
			return false
		}
	}
	return at.room > 0
}

func (t *term) allows(count *int) bool {
	switch {
	case count == nil:
		return t.kind == repels
	case t.kind == repels:
		return *count == 0
	case t.kind == attracts:
		return *count > 0 || t.total == 0 && t.matchesOwn // The first of a group that keeps together may go anywhere.
	case t.matchesOwn:
		return *count+1-t.fewest <= int(t.spread.MaxSkew)
	}
	return *count-t.fewest <= int(t.spread.MaxSkew)
}

// choose returns the seat with the fewest pods of the workload and then the most room, as the default scores do.
func (r *rules) choose() (best *seat) {
	for _, t := range r.terms {
		if t.fewest = 0; t.kind == spreads && len(t.counted) >= int(ptr.Deref(t.spread.MinDomains, 1)) &&
			len(t.counted) > 0 {
			t.fewest = *slices.MinFunc(t.counted, func(a, b *int) int { return *a - *b })
		}
	}
	r.open = slices.DeleteFunc(r.open, func(at *seat) bool { return at.room == 0 })
	for _, at := range r.open {
		if (best == nil || cmp.Or(at.own-best.own, best.room-at.room) < 0) && r.allows(at) {
			best = at
		}
	}
	return best
}

func (r *rules) book(at *seat) {
	at.book(r.pod)
	at.room, at.own = at.room-1, at.own+1
	for i, t := range r.terms {
		if t.matchesOwn && at.counts[i] != nil {
			*at.counts[i]++
			t.total++
		}
	}
}
