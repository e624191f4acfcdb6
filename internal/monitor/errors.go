package monitor

import (
	"maps"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/snapshot"
)

// errorCounter turns Events, which are updated in place and then expire, into counters.
type errorCounter struct {
	// seen is each failure's count at the last look, by the Event's UID. It is nil before the first.
	seen   map[string]int
	totals samples
}

// count adds the totals to a pass's samples. What happened before the first look was another replica's to count.
func (c *errorCounter) count(snap *snapshot.Snapshot, into samples) {
	if !snap.Coverage.Covers(snapshot.KindEvent, "") {
		return
	}
	if c.totals == nil {
		c.totals = samples{}
	}
	for _, zone := range zonesOf(snap) {
		c.totals.add(ipamErrors, 0, zone)
	}
	for _, reason := range diagnose.CloudFailures() {
		c.totals.add(cloudErrors, 0, reason)
	}
	seen := map[string]int{}
	for _, event := range snap.Events {
		allocation, cloudFailure := diagnose.FailureIn(event)
		if !allocation && cloudFailure == "" {
			continue
		}
		seen[event.UID] = event.Count
		more := event.Count - c.seen[event.UID]
		if c.seen == nil || more <= 0 {
			continue
		}
		if allocation {
			c.totals.add(ipamErrors, more, zoneOfEvent(snap, event))
		}
		if cloudFailure != "" {
			c.totals.add(cloudErrors, more, cloudFailure)
		}
	}
	c.seen = seen
	maps.Copy(into, c.totals)
}

func zoneOfEvent(snap *snapshot.Snapshot, event *snapshot.Event) string {
	if pod := snap.Pod(event.About.Key); pod != nil && event.Host == "" {
		return zoneOfNode(snap, pod.Node)
	}
	return zoneOfNode(snap, event.Host)
}
