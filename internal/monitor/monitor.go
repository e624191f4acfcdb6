// Package monitor runs the diagnosis continuously, and publishes it as metrics and Events.
package monitor

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/collect/informer"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/investigate"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
)

// passLimit ends a pass that hangs, so that the next can say so.
const passLimit = 4 * time.Minute

// Options configure a monitor.
type Options struct {
	// Interval is the pause between analyses, and CloudInterval the mean time between readings of the cloud.
	Interval, CloudInterval time.Duration
	Cloud                   cloud.Options
	PodRanges               []netip.Prefix
	// Identity names this replica in Events. With Events off, the monitor itself writes nothing.
	Identity string
	Events   bool
	// Evictions and Asks are nil when the controller does no eviction work.
	Evictions func() []eviction.Summary
	Asks      func() []eviction.Asked
	Repairers []Repairer
	Clock     clock.Clock
}

// Monitor watches one cluster. It is a runnable for the leader alone, and a collector that is nearly silent until it runs.
type Monitor struct {
	*exporter
	options   Options
	cache     *informer.Cache
	cloud     *cloudPoller
	announcer *announcer // nil with Events off
	errors    errorCounter
	// known, withheld and openGaps are what the previous pass found.
	known    map[findingKey]bool
	withheld map[finding.Subject]repair.Result
	openGaps map[snapshot.Kind]bool
}

type findingKey struct {
	code    finding.Code
	subject finding.Subject
}

func keyOf(f *finding.Finding) findingKey { return findingKey{f.Code, f.Subject} }

// New prepares a monitor, and sends nothing yet.
func New(config *rest.Config, options Options) (*Monitor, error) {
	cache, err := informer.New(config)
	if err != nil {
		return nil, err
	}
	m := &Monitor{
		exporter: newExporter(options.Clock, options.Interval), options: options, cache: cache,
		cloud: &cloudPoller{options: options.Cloud, interval: options.CloudInterval, clock: options.Clock},
	}
	if options.Events {
		config = rest.CopyConfig(config)
		config.Timeout, config.QPS, config.Burst = eventTimeout, eventsPerSecond, eventsPerSecond
		kube, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, fmt.Errorf("connect to the cluster: %w", err)
		}
		m.announcer = &announcer{events: events.Writer{
			Client: kube, Clock: options.Clock, Component: component, Instance: options.Identity,
		}}
	}
	return m, nil
}

// Start runs until the context ends. No fault of the cluster or the cloud ends it.
func (m *Monitor) Start(ctx context.Context) error {
	m.setLeading(true)
	defer m.setLeading(false)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { m.cache.Run(ctx) })
	for {
		m.pass(ctx)
		select {
		case <-m.options.Clock.After(m.options.Interval):
		case <-ctx.Done():
			return nil
		}
	}
}

// analysis is what one pass found.
type analysis struct {
	*diagnose.Diagnosis
	snap    *snapshot.Snapshot
	network *cni.Network
}

func (m *Monitor) pass(running context.Context) {
	ctx, cancel := context.WithTimeout(running, passLimit)
	defer cancel()
	log, began := logr.FromContextOrDiscard(ctx), m.options.Clock.Now()
	found, err := m.analyse(ctx)
	if running.Err() != nil {
		return
	}
	if err != nil {
		log.Error(err, "The cluster could not be analysed")
		m.publish(nil, m.cloud.state(), false, began)
		for _, repairer := range m.options.Repairers {
			repairer.Forget()
		}
		m.withheld = nil
		return
	}
	m.known = found.keys()
	samples := measure(found)
	if m.options.Evictions != nil {
		samples.addEvictions(m.options.Evictions(), found.snap)
		samples.addAsks(m.options.Asks())
	}
	if len(m.options.Repairers) > 0 {
		samples.addWithheld(m.withheld)
	}
	m.errors.count(found.snap, samples)
	m.logGaps(log, found.Gaps)
	m.publish(samples, m.cloud.state(), isClusterWhole(found.snap), began)

	if m.announcer != nil {
		if err := m.announcer.announce(ctx, found); err != nil && running.Err() == nil {
			log.Error(err, "Could not write Events; will retry")
		}
	}
	if len(m.options.Repairers) > 0 {
		m.repair(ctx, found)
	}
}

func (m *Monitor) analyse(ctx context.Context) (*analysis, error) {
	snap, err := m.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	if !m.cloud.isDue(snap.Nodes) {
		found, err := m.diagnose(ctx, snap)
		// The cluster has moved on since the cloud was read, so news that rests on the cloud is checked first.
		if err != nil || !m.cloud.mayReread() || !m.hasCloudNews(found) {
			return found, err
		}
	}
	m.cloud.read(ctx, snap)
	if snap, err = m.snapshot(ctx); err != nil {
		return nil, err
	}
	return m.diagnose(ctx, snap)
}

// snapshot fails without the nodes or the pods, since every figure rests on them.
func (m *Monitor) snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	snap, err := m.cache.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, gap := range snap.Gaps {
		if gap.Kind == snapshot.KindNode || gap.Kind == snapshot.KindPod {
			return nil, fmt.Errorf("%s; %s", gap.Summary, gap.Remedy)
		}
	}
	snap.PodRanges = m.options.PodRanges
	return snap, nil
}

func (m *Monitor) diagnose(ctx context.Context, snap *snapshot.Snapshot) (*analysis, error) {
	m.cloud.latest.AddTo(snap)
	snap.Seal()
	fetch := func(ctx context.Context, followUp snapshot.FollowUp) { m.cache.Fetch(ctx, snap, followUp) }
	diagnosis, network, err := investigate.Run(ctx, snap, fetch, diagnose.Options{})
	if err != nil {
		return nil, fmt.Errorf("diagnose: %w", err)
	}
	return &analysis{Diagnosis: diagnosis, snap: snap, network: network}, nil
}

func (m *Monitor) hasCloudNews(found *analysis) bool {
	for key := range found.keys() {
		if !m.known[key] && (key.code == "" || restsOnCloud(key.code)) {
			return true
		}
	}
	return false
}

// keys names the findings and, with no code, the harm that has no cause yet.
func (a *analysis) keys() map[findingKey]bool {
	keys := map[findingKey]bool{}
	for i := range a.Findings {
		keys[keyOf(&a.Findings[i])] = true
	}
	for _, undecided := range a.Undecided {
		keys[findingKey{subject: undecided.Subject}] = true
	}
	return keys
}

// logGaps logs each kind's gap when it opens, since a metric cannot say why.
func (m *Monitor) logGaps(log logr.Logger, gaps []snapshot.Gap) {
	open := map[snapshot.Kind]bool{}
	for _, gap := range gaps {
		if open[gap.Kind] = true; !m.openGaps[gap.Kind] {
			log.Info("Some evidence is missing", "kind", gap.Kind, "gap", gap.Summary, "remedy", gap.Remedy)
		}
	}
	m.openGaps = open
}
