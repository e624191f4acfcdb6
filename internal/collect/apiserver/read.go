package apiserver

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// Scope says what to read. The zero value is the whole cluster.
type Scope struct {
	// Target limits the read to what one pod, node, Service, workload or label selector needs.
	Target snapshot.Ref
	// Namespace limits the Services and workloads. Pods are still read everywhere,
	// because those of other namespaces use up the same addresses.
	Namespace string
	// Home is the context's namespace, tried for a user who may not list everywhere.
	Home string
	// Kinds, if set, are the only kinds read.
	Kinds []snapshot.Kind
}

const (
	// headStart bounds how long the other lists wait for the list of pods to begin.
	headStart          = 2 * time.Second
	maxParallelQueries = 24
)

// reading is one pass over the cluster.
type reading struct {
	*session
	scope Scope

	mu       sync.Mutex
	snap     *snapshot.Snapshot
	failures []failure
	// answers counts the queries for Kubernetes' own kinds that succeeded.
	answers int
}

func (s *session) newReading(scope Scope) *reading {
	return &reading{session: s, scope: scope, snap: &snapshot.Snapshot{}}
}

// Read returns an unsealed snapshot. What it could not read is a gap there; it
// fails only when it could read nothing. It passes the nodes to onNodes, if set,
// as soon as it has them.
func (r *Reader) Read(ctx context.Context, scope Scope, onNodes func([]*snapshot.Node)) (*snapshot.Snapshot, error) {
	s, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	r.latest.Store(s)
	pass := s.newReading(scope)
	pass.snap.Source.ServerVersion, pass.snap.ObservedAt = s.version.GitVersion, s.now
	readNodes := func() {
		pass.read(ctx, all(snapshot.KindNode))
		if onNodes != nil {
			onNodes(pass.copy().Nodes)
		}
	}
	if scope.Target.Name == "" {
		pass.readCluster(ctx, readNodes)
	} else {
		pass.readTarget(ctx, readNodes)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if pass.answers == 0 {
		if i := slices.IndexFunc(pass.failures, func(f failure) bool { return !f.isDenial() }); i >= 0 {
			return nil, r.unusable(pass.failures[i].err)
		}
	}
	pass.snap.Gaps = gapsOf(pass.failures, pass.snap.Coverage)
	// The lists finish in any order, and the same evidence must give the same bytes.
	slices.SortFunc(pass.snap.Coverage, snapshot.Listing.Compare)
	return pass.snap, nil
}

// readCluster lists every kind in parallel. A list shows the moment of its first
// page, and the pods' comes first: so the evidence holds the node of every pod
// and no address record that is older than the pods.
func (p *reading) readCluster(ctx context.Context, readNodes func()) {
	var group sync.WaitGroup
	began := make(chan struct{})
	pods := all(snapshot.KindPod)
	pods.answered = sync.OnceFunc(func() { close(began) })
	group.Go(func() {
		defer pods.answered()
		p.read(ctx, pods)
	})
	select {
	case <-began:
	case <-time.After(headStart):
	}

	group.Go(readNodes)
	group.Go(func() { p.readShared(ctx) })
	group.Go(func() { p.read(ctx, all(snapshot.KindEvent)) })
	group.Go(func() {
		p.read(ctx, all(snapshot.KindDaemonSet))
		namespaces := p.systemNamespaces()
		group.Go(func() { p.readConfigMaps(ctx, namespaces) })
		if p.scope.Namespace != "" {
			p.readNamespaced(ctx, append(slices.Clone(namespaces), p.scope.Namespace))
		}
	})
	if p.scope.Namespace == "" {
		p.readNamespaced(ctx, []string{metav1.NamespaceAll})
	}
	group.Wait()
}

// readShared reads the small kinds that bear on any pod or node.
func (p *reading) readShared(ctx context.Context) {
	queries := []query{
		all(snapshot.KindBudget), all(snapshot.KindMutatingWebhook), all(snapshot.KindValidatingWebhook), all(snapshot.KindServiceCIDR),
		all(snapshot.KindLease).in(corev1.NamespaceNodeLease),
		one(snapshot.KindLease, snapshot.Key{Namespace: metav1.NamespaceSystem, Name: string(snapshot.ControllerManager)}),
	}
	for _, resource := range extract.Resources() {
		if resource.Custom && !resource.Alias {
			queries = append(queries, query{Resource: resource})
		}
	}
	p.read(ctx, queries...)
}

// readNamespaced reads the workloads and Services of some namespaces.
func (p *reading) readNamespaced(ctx context.Context, namespaces []string) {
	p.read(ctx, inEach(namespaces, snapshot.KindDeployment, snapshot.KindReplicaSet, snapshot.KindStatefulSet,
		snapshot.KindService, snapshot.KindEndpoints, snapshot.KindEndpointSlice)...)
}

// readConfigMaps gets the CNIs' own by name, so that nobody else's is ever read.
func (p *reading) readConfigMaps(ctx context.Context, namespaces []string) {
	var queries []query
	for _, namespace := range namespaces {
		for _, name := range extract.ConfigMapNames() {
			queries = append(queries, one(snapshot.KindConfigMap, snapshot.Key{Namespace: namespace, Name: name}))
		}
	}
	p.read(ctx, queries...)
}

// systemNamespaces returns kube-system and wherever else a networking component runs.
func (p *reading) systemNamespaces() []string {
	namespaces := []string{metav1.NamespaceSystem}
	for _, workload := range p.copy().Workloads {
		if workload.Kind == snapshot.KindDaemonSet && workload.Component != nil || workload.IsKubeProxy() {
			namespaces = append(namespaces, workload.Namespace)
		}
	}
	return distinct(namespaces)
}

// read answers queries in parallel, and records the facts, coverage and failures.
func (p *reading) read(ctx context.Context, queries ...query) {
	var group errgroup.Group
	group.SetLimit(maxParallelQueries)
	for _, q := range queries {
		if p.scope.Kinds == nil || slices.Contains(p.scope.Kinds, q.Kind) {
			group.Go(func() error {
				p.readOne(ctx, q)
				return nil
			})
		}
	}
	_ = group.Wait() // A failure is recorded, and stops no other query.
}

func (p *reading) readOne(ctx context.Context, q query) {
	found, err := p.fetch(ctx, q)
	p.record(q, found.Facts, err)
	if statusOf(err) != http.StatusForbidden || !q.Namespaced || q.namespace != "" {
		return
	}
	var narrower []query
	for _, namespace := range distinct([]string{p.scope.Target.Namespace, p.scope.Namespace, p.scope.Home, metav1.NamespaceSystem}) {
		narrower = append(narrower, q.in(namespace))
	}
	p.read(ctx, narrower...)
}

func (p *reading) record(q query, facts []snapshot.Fact, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, fact := range facts {
		p.snap.Add(fact)
	}
	if err != nil {
		p.failures = append(p.failures, failure{query: q, err: err})
		return
	}
	if !q.isOptional() && (q.name == "" || len(facts) > 0) {
		p.answers++
	}
	if listing, whole := q.listing(); whole && !slices.Contains(p.snap.Coverage, listing) {
		p.snap.Coverage = append(p.snap.Coverage, listing)
	}
}

// copy returns the facts so far, for reading while other lists still arrive.
func (p *reading) copy() snapshot.Snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *p.snap
}

func inEach(namespaces []string, kinds ...snapshot.Kind) []query {
	if slices.Contains(namespaces, metav1.NamespaceAll) {
		namespaces = []string{metav1.NamespaceAll}
	} else {
		namespaces = distinct(namespaces)
	}
	var queries []query
	for _, namespace := range namespaces {
		for _, kind := range kinds {
			queries = append(queries, all(kind).in(namespace))
		}
	}
	return queries
}

// distinct returns the names that are not empty, sorted and without repeats.
func distinct(names []string) []string {
	sorted := slices.Compact(slices.Sorted(slices.Values(names)))
	return slices.DeleteFunc(sorted, func(name string) bool { return name == "" })
}
