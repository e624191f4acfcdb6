// Package informer keeps a live cluster's evidence current through watches. It holds facts, never whole objects.
package informer

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/collect/apiserver"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// rereadAfter is how long CNI settings and logs are kept before they are read again.
const rereadAfter = 3 * time.Minute

// Watched returns the resources that are watched. Leases change too often to be worth it,
// and a watch of ConfigMaps would need the right to read everyone's.
func Watched() []extract.Resource {
	return slices.DeleteFunc(slices.Clone(extract.Resources()), func(r extract.Resource) bool {
		return r.Alias || r.Kind == snapshot.KindLease || r.Kind == snapshot.KindConfigMap
	})
}

// Cache is one cluster's evidence. Snapshot and Fetch are for one goroutine.
type Cache struct {
	reader *apiserver.Reader
	stores []*store

	settings *snapshot.Snapshot
	logs     keptLogs
}

type keptLogs struct {
	followUp []snapshot.LogRequest
	at       time.Time
	logs     []*snapshot.Log
}

// New prepares the cache, and sends nothing yet.
func New(config *rest.Config) (*Cache, error) {
	reader, err := apiserver.NewReader(config)
	if err != nil {
		return nil, err
	}
	c := &Cache{reader: reader}
	for _, resource := range Watched() {
		c.stores = append(c.stores, &store{reader: reader, resource: resource, answered: make(chan struct{})})
	}
	return c, nil
}

// Run watches until the context ends.
func (c *Cache) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, s := range c.stores {
		group.Go(func() { s.run(ctx) })
	}
	group.Wait()
}

// Snapshot returns what is known now, unsealed. It waits for each kind's first answer.
// A kind whose watch is broken is a gap, and none of its old facts is given.
func (c *Cache) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	for _, s := range c.stores {
		select {
		case <-s.answered:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	// This also proves that the server still answers, and reads its clock.
	snap, err := c.reader.Read(ctx, apiserver.Scope{Kinds: []snapshot.Kind{snapshot.KindLease}}, nil)
	if err != nil {
		return nil, err
	}
	if c.settings == nil || len(c.settings.Gaps) > 0 || snap.Age(c.settings.ObservedAt) > rereadAfter {
		// The DaemonSets tell in which namespaces to look.
		settings, err := c.reader.Read(ctx, apiserver.Scope{Kinds: []snapshot.Kind{snapshot.KindDaemonSet, snapshot.KindConfigMap}}, nil)
		if err != nil {
			return nil, err
		}
		c.settings = settings
	}
	snap.ConfigMaps = slices.Clone(c.settings.ConfigMaps)
	for _, gap := range c.settings.Gaps {
		if gap.Kind == snapshot.KindConfigMap {
			snap.Gaps = append(snap.Gaps, gap)
		}
	}
	for _, s := range c.stores {
		s.addTo(snap)
	}
	return snap, nil
}

// Fetch fetches what an analysis asked for, and seals the snapshot.
// Logs are reused for a while, to spare suspect kubelets.
func (c *Cache) Fetch(ctx context.Context, snap *snapshot.Snapshot, followUp snapshot.FollowUp) {
	if slices.Equal(followUp.Logs, c.logs.followUp) && snap.Age(c.logs.at) < rereadAfter {
		snap.Logs = slices.Clone(c.logs.logs)
		c.reader.Fetch(ctx, snap, snapshot.FollowUp{Services: followUp.Services})
	} else {
		c.reader.Fetch(ctx, snap, followUp)
		c.logs = keptLogs{followUp.Logs, snap.ObservedAt, slices.Clone(snap.Logs)}
	}
	snap.Seal()
}
