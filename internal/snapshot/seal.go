package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Seal orders the facts, keeps the newer of any two copies, drops misplaced Events, sets the clock and builds the indexes.
// Call it again after any change. It alters no fact, so snapshots may share them.
func (s *Snapshot) Seal() {
	s.Nodes = newest(s.Nodes)
	s.Pods = newest(s.Pods)
	s.Events = newest(slices.DeleteFunc(s.Events, (*Event).IsMisplaced))
	s.Leases = newest(s.Leases)
	s.Workloads = newest(s.Workloads)
	s.Services = newest(s.Services)
	s.EndpointSets = newest(s.EndpointSets)
	s.Budgets = newest(s.Budgets)
	s.Webhooks = newest(s.Webhooks)
	s.ConfigMaps = newest(s.ConfigMaps)
	s.ServiceRanges = newest(s.ServiceRanges)
	s.ENIConfigs = newest(s.ENIConfigs)
	s.IPPools = newest(s.IPPools)
	s.IPAMBlocks = newest(s.IPAMBlocks)
	s.IPAMConfigs = newest(s.IPAMConfigs)
	s.NodeIPAMs = newest(s.NodeIPAMs)
	s.AddressClaims = newest(s.AddressClaims)
	s.Custom = newest(s.Custom)

	cloud := &s.Cloud
	cloud.VPCs = lastByID(cloud.VPCs, func(v *VPC) string { return v.ID })
	cloud.Subnets = lastByID(cloud.Subnets, func(v *Subnet) string { return v.ID })
	cloud.Interfaces = lastByID(cloud.Interfaces, func(v *Interface) string { return v.ID })
	cloud.Reservations = lastByID(cloud.Reservations, func(v *Reservation) string { return v.Subnet + v.CIDR.String() })
	cloud.InstanceTypes = lastByID(cloud.InstanceTypes, func(v *InstanceType) string { return v.Name + "/" + v.Zone })
	cloud.RouteTables = lastByID(cloud.RouteTables, func(v *RouteTable) string { return v.ID })

	cloud.NodePools = lastByID(cloud.NodePools, func(v *NodePool) string { return v.Name })
	cloud.applyCounts()
	slices.SortStableFunc(s.Logs, func(a, b *Log) int { return cmp.Or(a.Pod.Compare(b.Pod), strings.Compare(a.Node, b.Node)) })
	s.Gaps = tidyGaps(s.Gaps)
	// Analyses ask about pods once per node, and a look-up ends at the first listing that answers.
	notOfPods := func(l Listing) bool { return l.Kind != KindPod }
	s.Coverage = append(slices.DeleteFunc(slices.Clone(s.Coverage), notOfPods), slices.DeleteFunc(s.Coverage, func(l Listing) bool { return !notOfPods(l) })...)

	if s.ObservedAt.IsZero() {
		if s.ObservedAt = s.newestHeartbeat(); s.ObservedAt.IsZero() {
			s.ObservedAt, s.ClockGuessed = s.newestChange(), true
		}
	}
	s.ObservedAt = s.ObservedAt.UTC().Truncate(time.Second)
	s.index = newIndex(s)
}

func (c *Cloud) applyCounts() {
	for _, count := range c.Counts {
		if i := slices.IndexFunc(c.Subnets, func(s *Subnet) bool { return s.ID == count.Subnet }); i >= 0 {
			counted := *c.Subnets[i]
			counted.Available, counted.Uncounted, c.Subnets[i] = count.Available, false, &counted
		}
	}
}

// Compare orders keys by namespace, then name.
func (k Key) Compare(other Key) int {
	if k.Namespace != other.Namespace {
		return strings.Compare(k.Namespace, other.Namespace)
	}
	return strings.Compare(k.Name, other.Name)
}

// newest sorts by namespace, name and kind, and keeps one copy of each object.
func newest[F Fact](facts []F) []F {
	slices.SortFunc(facts, func(x, y F) int {
		a, b := x.Metadata(), y.Metadata()
		if order := a.Compare(b.Key); order != 0 {
			return order
		}
		// Resource versions are decimal, so the longer is the larger.
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)),
			cmp.Compare(b.ResourceVersion, a.ResourceVersion), b.Created.Compare(a.Created))
	})
	return slices.CompactFunc(facts, func(x, y F) bool {
		a, b := x.Metadata(), y.Metadata()
		return a.Key == b.Key && a.Kind == b.Kind
	})
}

// lastByID sorts by ID and keeps the copy that was added last, since cloud objects carry no version.
func lastByID[T any](items []T, id func(T) string) []T {
	slices.Reverse(items)
	slices.SortStableFunc(items, func(a, b T) int { return strings.Compare(id(a), id(b)) })
	return slices.CompactFunc(items, func(a, b T) bool { return id(a) == id(b) })
}

// Latest returns the latest of some times.
func Latest(times ...time.Time) time.Time {
	var latest time.Time
	for _, at := range times {
		if at.After(latest) {
			latest = at
		}
	}
	return latest
}

func (s *Snapshot) newestHeartbeat() (now time.Time) {
	for _, node := range s.Nodes {
		for _, condition := range node.Conditions {
			now = Latest(now, condition.Heartbeat)
		}
	}
	for _, lease := range s.Leases {
		now = Latest(now, lease.Renewed)
	}
	for _, event := range s.Events {
		now = Latest(now, event.Last)
	}
	return now
}

func (s *Snapshot) newestChange() (now time.Time) {
	note := func(meta *Meta, conditions Conditions) {
		now = Latest(now, meta.Created)
		for _, condition := range conditions {
			now = Latest(now, condition.Since)
		}
	}
	for _, node := range s.Nodes {
		note(&node.Meta, node.Conditions)
	}
	for _, pod := range s.Pods {
		note(&pod.Meta, pod.Conditions)
	}
	for _, set := range s.EndpointSets {
		now = Latest(now, set.Created, set.LastChange)
	}
	for _, workload := range s.Workloads {
		now = Latest(now, workload.Created)
	}
	for _, service := range s.Services {
		now = Latest(now, service.Created)
	}
	for _, budget := range s.Budgets {
		now = Latest(now, budget.Created, budget.Allowed.Since)
	}
	return now
}
