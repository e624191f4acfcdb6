package apiserver

import (
	"context"
	"maps"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podberth/podberth/internal/analysis/endpoints"
	"github.com/podberth/podberth/internal/snapshot"
)

// The endpoint controllers get this long after the first look to catch up, and
// longer for a Service that has changed recently.
const (
	quietPause    = time.Second
	changingPause = 3 * time.Second
	recently      = 10 * time.Second
)

// recheck looks at some Services again, and leaves in the snapshot only those
// mismatches between endpoints and pods that both looks saw. A rollout makes new
// ones all the time, so the second look alone would prove no more than the first.
func (s *session) recheck(ctx context.Context, snap *snapshot.Snapshot, services []snapshot.Key) {
	if len(services) == 0 {
		return
	}
	wait := quietPause
	if hasChangedRecently(snap, services) {
		wait = changingPause
	}
	if sleep(ctx, wait-time.Since(s.began)) != nil {
		return
	}
	second := s.newReading(Scope{})
	second.read(ctx, serviceQueries(snap.Coverage, services)...)
	look := compareLooks(snap, second.snap, services)
	second.read(ctx, podQueries(slices.Collect(maps.Keys(look.disputed)))...)
	if len(second.failures) > 0 {
		for _, gap := range gapsOf(second.failures, nil) {
			gap.Summary += ", so podberth could not confirm that an endpoint is stale"
			snap.Gaps = append(snap.Gaps, gap)
		}
		return
	}
	// Without every pod in hand, ask who holds a dead pod's address now.
	if !snap.Coverage.Covers(snapshot.KindPod, "") {
		holders := s.newReading(Scope{})
		holders.read(ctx, look.holderQueries()...)
		look.holders = holders.snap.Pods
	}
	second.snap.Seal()
	look.apply(snap, second.snap)
}

func hasChangedRecently(snap *snapshot.Snapshot, services []snapshot.Key) bool {
	for _, set := range snap.EndpointSets {
		if !slices.Contains(services, serviceOf(set)) {
			continue
		}
		changed := set.LastChange
		for _, endpoint := range set.Endpoints {
			if pod := snap.Pod(endpoint.Pod.Key); pod != nil {
				changed = snapshot.Latest(changed, pod.Ready().Since, pod.DeletionBegan())
			}
		}
		if snap.Age(changed) < recently {
			return true
		}
	}
	return false
}

// serviceQueries reads by name while that takes fewer calls than listing again.
// It asks only for the kinds that the first look was allowed to list.
func serviceQueries(coverage snapshot.Coverage, services []snapshot.Key) []query {
	var queries []query
	for _, kind := range []snapshot.Kind{snapshot.KindService, snapshot.KindEndpoints, snapshot.KindEndpointSlice} {
		readable := slices.DeleteFunc(slices.Clone(services), func(key snapshot.Key) bool { return !coverage.Covers(kind, key.Namespace) })
		if len(readable) > narrowListLimit {
			namespaces := namespacesOf(readable)
			if len(namespaces) > narrowListLimit && coverage.Covers(kind, "") {
				namespaces = []string{""}
			}
			queries = append(queries, inEach(namespaces, kind)...)
			continue
		}
		for _, key := range readable {
			if kind == snapshot.KindEndpointSlice {
				queries = append(queries, all(kind).in(key.Namespace).withLabels(discoveryv1.LabelServiceName+"="+key.Name))
			} else {
				queries = append(queries, listed(kind, key))
			}
		}
	}
	return queries
}

func podQueries(pods []snapshot.Key) []query {
	if len(pods) > 2*narrowListLimit {
		return inEach(namespacesOf(pods), snapshot.KindPod)
	}
	var queries []query
	for _, key := range pods {
		queries = append(queries, listed(snapshot.KindPod, key))
	}
	return queries
}

// listed asks for one object by a list, which needs no right beyond the first look's.
func listed(kind snapshot.Kind, key snapshot.Key) query {
	return all(kind).in(key.Namespace).withFields("metadata.name=" + key.Name)
}

func namespacesOf(keys []snapshot.Key) []string {
	var namespaces []string
	for _, key := range keys {
		namespaces = append(namespaces, key.Namespace)
	}
	return distinct(namespaces)
}

// secondLook is what a reread of some Services shows.
type secondLook struct {
	wished   sets.Set[snapshot.Key]
	services []*snapshot.Service
	sets     []*snapshot.EndpointSet
	// before holds every entry of the first look.
	before map[entry]bool
	// disputed are the pods whose first copy does not agree with these sets, with their addresses there.
	disputed map[snapshot.Key][]string
	holders  []*snapshot.Pod
}

// entry is an endpoint of one Service.
type entry struct {
	service snapshot.Key
	snapshot.Endpoint
}

func serviceOf(set *snapshot.EndpointSet) snapshot.Key {
	return snapshot.Key{Namespace: set.Namespace, Name: set.Service}
}

func compareLooks(first, second *snapshot.Snapshot, services []snapshot.Key) *secondLook {
	look := &secondLook{wished: sets.New(services...), before: map[entry]bool{}, disputed: map[snapshot.Key][]string{}}
	for _, set := range first.EndpointSets {
		if look.wished.Has(serviceOf(set)) {
			for _, endpoint := range set.Endpoints {
				look.before[entry{serviceOf(set), endpoint}] = true
			}
		}
	}
	type member struct{ service, pod snapshot.Key }
	members := map[member]bool{}
	for _, set := range second.EndpointSets {
		if !look.wished.Has(serviceOf(set)) {
			continue
		}
		look.sets = append(look.sets, set)
		for _, endpoint := range set.Endpoints {
			members[member{serviceOf(set), endpoint.Pod.Key}] = true
			if endpoint.Pod.Name != "" && !endpoints.Agrees(endpoint, first.Pod(endpoint.Pod.Key)) {
				look.disputed[endpoint.Pod.Key] = append(look.disputed[endpoint.Pod.Key], endpoint.Address.String())
			}
		}
	}
	for _, service := range second.Services {
		if !look.wished.Has(service.Key) {
			continue
		}
		look.services = append(look.services, service)
		for _, pod := range first.PodsIn(service.Namespace) {
			_, disputed := look.disputed[pod.Key]
			if !disputed && pod.IsReady() && service.Selector.Selects(pod.Labels) && !members[member{service.Key, pod.Key}] {
				look.disputed[pod.Key] = nil
			}
		}
	}
	return look
}

func sameState(a, b *snapshot.Pod) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UID == b.UID && a.IsReady() == b.IsReady() && a.IsDeleting() == b.IsDeleting()
}

func (l *secondLook) holderQueries() []query {
	var queries []query
	addresses := distinct(slices.Concat(slices.Collect(maps.Values(l.disputed))...))
	for _, address := range addresses[:min(len(addresses), narrowListLimit)] {
		queries = append(queries, all(snapshot.KindPod).withFields("status.podIP="+address))
	}
	return queries
}

// apply replaces the first look's copies. Facts may be shared with other snapshots, so none is changed.
func (l *secondLook) apply(snap, second *snapshot.Snapshot) {
	var pods []*snapshot.Pod
	for _, pod := range snap.Pods {
		if _, disputed := l.disputed[pod.Key]; !disputed {
			pods = append(pods, pod)
		}
	}
	for key := range l.disputed {
		if pod := second.Pod(key); pod != nil {
			pods = append(pods, pod)
		}
	}
	for _, holder := range l.holders {
		if snap.Pod(holder.Key) == nil {
			pods = append(pods, holder)
		}
	}
	for _, set := range l.sets {
		// A wrong entry that is new, or whose pod has changed meanwhile, was seen so only once.
		set.Endpoints = slices.DeleteFunc(set.Endpoints, func(endpoint snapshot.Endpoint) bool {
			_, disputed := l.disputed[endpoint.Pod.Key]
			pod := second.Pod(endpoint.Pod.Key)
			seenTwice := l.before[entry{serviceOf(set), endpoint}] && sameState(snap.Pod(endpoint.Pod.Key), pod)
			return disputed && !seenTwice && !endpoints.Agrees(endpoint, pod)
		})
	}
	snap.Pods = pods
	snap.Services = append(slices.DeleteFunc(slices.Clone(snap.Services),
		func(s *snapshot.Service) bool { return l.wished.Has(s.Key) }), l.services...)
	snap.EndpointSets = append(slices.DeleteFunc(slices.Clone(snap.EndpointSets),
		func(s *snapshot.EndpointSet) bool { return l.wished.Has(serviceOf(s)) }), l.sets...)
	snap.Rechecked = append(snap.Rechecked, slices.SortedFunc(maps.Keys(l.wished), snapshot.Key.Compare)...)
}
