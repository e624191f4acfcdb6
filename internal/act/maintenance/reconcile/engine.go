package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

const (
	// requester is the same for every maintenance, since one process files all of a node's requests.
	requester = "podberth.dev/drain"
	// claimTrust is how long a renewal lets a command's engine write. The rest of the lifetime is for writes in flight.
	claimTrust = disruption.ClaimLifetime - 2*time.Second
)

// engine is the eviction engine that carries out our requests: the controller's, or one that a command starts.
type engine struct {
	view    *cluster.View
	runJobs bool
	// isControllers means that the client is given, and is fenced by the controller's Lease instead of by claims.
	isControllers bool

	// mutex is held while a command's engine starts or stops.
	mutex  sync.Mutex
	client *eviction.Client
	cancel func()

	// claims holds our last renewal on each node that a command's engine works on, by UID.
	claims      map[string]time.Time
	claimsMutex sync.Mutex
}

// connect returns the client for work on a node that we have claimed.
func (e *engine) connect(ctx context.Context, n *state.Node) (*eviction.Client, error) {
	if e.isControllers {
		return e.client, nil
	} else if n.Claim == nil || e.view.Clock.Since(n.Claim.Renewed) > claimTrust {
		return nil, errors.New("this command's lock on node " + n.Name + " expired during a slow request")
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !e.areClaimsFresh() {
		e.stopLocked()
	}
	if e.client == nil {
		config := store.Fence(e.view.Config, e.areClaimsFresh)
		config.Timeout = 0
		kube, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, cluster.Wrap(err, "connect to the cluster")
		}
		e.editClaims(func() { e.claims = map[string]time.Time{} })
		ctx, e.cancel = context.WithCancel(ctx)
		e.client = eviction.InProcess(ctx, kube, e.runJobs)
		e.client.Subscribe(func(store.Target) { e.view.Wake() })
	}
	e.editClaims(func() { e.claims[n.UID] = n.Claim.Renewed })
	return e.client, nil
}

func (e *engine) editClaims(edit func()) {
	e.claimsMutex.Lock()
	defer e.claimsMutex.Unlock()
	edit()
}

// areClaimsFresh is false after a laptop has slept, say. Someone may have released its nodes meanwhile.
func (e *engine) areClaimsFresh() bool {
	e.claimsMutex.Lock()
	defer e.claimsMutex.Unlock()
	isStale := func(renewed time.Time) bool { return e.view.Clock.Since(renewed) > claimTrust }
	return !slices.ContainsFunc(slices.Collect(maps.Values(e.claims)), isStale)
}

// stop ends a command's engine, which forgets its requests. The nodes that are still ours file theirs again.
func (e *engine) stop() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.stopLocked()
}

func (e *engine) stopLocked() {
	if e.cancel != nil {
		e.cancel()
		e.client.AwaitStop()
		e.client, e.cancel = nil, nil
	}
}

// confine keeps the engine to the nodes that we work on. Others are gone, have lost their record or were taken over.
func (e *engine) confine(ctx context.Context, role plan.Role, nodes []*state.Node) error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	isOurs, mustStop := map[string]bool{}, !e.areClaimsFresh()
	for _, n := range nodes {
		_, isConnected := e.claims[n.UID] // Whoever edits claims holds mutex too.
		mustStop = mustStop || isConnected && role.IsTakenOver(n)
		isOurs[n.UID] = role.HasWork(n) || n.IsClaimedBy(role.Self)
	}
	if mustStop {
		e.stopLocked()
	}
	if e.client == nil {
		return nil
	}
	var errs []error
	for _, request := range e.client.Requests() {
		if uid := request.Labels[eviction.NodeLabel]; request.Requester == requester && uid != "" && !isOurs[uid] {
			errs = append(errs, e.client.Delete(ctx, request))
		}
	}
	e.editClaims(func() { maps.DeleteFunc(e.claims, func(uid string, _ time.Time) bool { return !isOurs[uid] }) })
	return errors.Join(errs...)
}

func requestsOn(client *eviction.Client, n *state.Node) []eviction.Request {
	return slices.DeleteFunc(client.Requests(), func(r eviction.Request) bool {
		return r.Requester != requester || r.Labels[eviction.NodeLabel] != n.UID
	})
}
