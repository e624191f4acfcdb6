// Package controller assembles the eviction engine, the node reconciler and the monitor under one election.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/podberth/podberth/internal/act/eviction/webhook"
	"github.com/podberth/podberth/internal/act/verify"
	"github.com/podberth/podberth/internal/snapshot"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/reconcile"
	"github.com/podberth/podberth/internal/act/maintenance/shutdown"
	"github.com/podberth/podberth/internal/act/process"
	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/monitor"
)

// Options are the controller's settings.
type Options struct {
	Config *rest.Config
	Clock  clock.WithTicker

	// MonitorOnly leaves evictions and drains to the commands. MayLackCRDs does so until the CRDs are installed.
	MonitorOnly, MayLackCRDs bool
	// LeaderElect makes one replica do the work, by a Lease in LeaderNamespace.
	LeaderElect     bool
	LeaderNamespace string
	// MetricsAddress and HealthAddress are "0" to serve nothing.
	MetricsAddress, HealthAddress string

	EvictionAPI       store.API
	HeartbeatDeadline time.Duration
	Guard             shutdown.Options
	// Evidence reads the whole cluster and its cloud, for a drain that waits for addresses.
	Evidence cluster.Evidence

	Monitor monitor.Options
	// Repair and RepairNodes are nil where stale endpoints, or nodes without addresses, are not repaired unaided.
	Repair      *repair.AutomaticOptions
	RepairNodes *repair.NodeOptions
	// TestPods says how a tainted node is tested.
	TestPods verify.Options
	Webhook  WebhookOptions
}

// Run runs the controller until ctx ends. It logs to the logger of ctx.
func Run(ctx context.Context, o Options) error {
	// These two fail only if a library has registered them already.
	_ = metrics.Registry.Register(collectors.NewGoCollector())
	_ = metrics.Registry.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if o.MayLackCRDs {
		if err := o.monitorUntilInstalled(ctx); err != nil || ctx.Err() != nil {
			return err
		}
	}
	return o.serve(ctx, !o.MonitorOnly)
}

func (o Options) serve(ctx context.Context, evicts bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	m, err := o.newManager(ctx)
	if err != nil {
		return fmt.Errorf("set up the controller: %w", err)
	}
	monitoring := o.Monitor
	monitoring.Identity, monitoring.Clock = process.NewIdentity(), o.Clock
	if evicts {
		service, err := o.addEvictions(ctx, m, monitoring.Identity)
		if err != nil {
			return err
		}
		monitoring.Evictions, monitoring.Asks = service.Summaries, service.Asks
	}
	if monitoring.Repairers, err = o.repairers(); err != nil {
		return err
	}
	watcher, err := monitor.New(o.Config, monitoring)
	if err != nil {
		return err
	}
	defer metrics.Registry.Unregister(watcher)
	if err := errors.Join(metrics.Registry.Register(watcher), m.Add(watcher)); err != nil {
		return fmt.Errorf("set up monitoring: %w", err)
	}
	if evicts && o.Webhook.IsOn() {
		if err := o.addWebhook(m, watcher); err != nil {
			return fmt.Errorf("set up the webhook: %w", err)
		}
	}
	if err := m.Start(ctx); err != nil {
		return fmt.Errorf("run the controller: %w", err)
	}
	return nil
}

func (o Options) repairers() (repairers []monitor.Repairer, err error) {
	if o.Repair != nil {
		endpoints, err := repair.NewAutomatic(o.Config, o.Clock, *o.Repair)
		if err != nil {
			return nil, err
		}
		repairers = append(repairers, endpoints)
	}
	if o.RepairNodes != nil {
		options := *o.RepairNodes
		o.TestPods.Evidence.Cluster = o.Config
		options.Test = func(ctx context.Context, snap *snapshot.Snapshot, node *snapshot.Node, pods int) error {
			return verify.Addresses(ctx, o.TestPods, o.Clock, snap, node, pods)
		}
		nodes, err := repair.NewNodes(o.Config, o.Clock, options)
		if err != nil {
			return nil, err
		}
		repairers = append(repairers, nodes)
	}
	return repairers, nil
}

// newManager sets up the election, the probes and the metrics server. The manager's cache and client are not used.
func (o Options) newManager(ctx context.Context) (manager.Manager, error) {
	election := "podberth-controller"
	if o.MonitorOnly {
		// A monitor must never keep a full controller from leading.
		election = "podberth-monitor"
	}
	m, err := manager.New(o.Config, manager.Options{
		Logger:                 logr.FromContextOrDiscard(ctx),
		BaseContext:            func() context.Context { return context.WithoutCancel(ctx) },
		Metrics:                metricsserver.Options{BindAddress: o.MetricsAddress},
		HealthProbeBindAddress: o.HealthAddress,
		LeaderElection:         o.LeaderElect, LeaderElectionNamespace: o.LeaderNamespace,
		LeaderElectionID: election, LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, err
	}
	return m, errors.Join(m.AddHealthzCheck("alive", healthz.Ping), m.AddReadyzCheck("alive", healthz.Ping))
}

// addEvictions adds the eviction engine, and the node reconciler that files requests with it.
func (o Options) addEvictions(ctx context.Context, m manager.Manager, identity string) (*eviction.Service, error) {
	service, err := eviction.NewService(ctx, o.Config, eviction.ServiceOptions{
		API: o.EvictionAPI, HeartbeatDeadline: o.HeartbeatDeadline, Identity: identity, Clock: o.Clock,
		// Pods on the host's network share its name but not its process IDs,
		// so an elected controller waits for the Lease.
		IsDead: func(identity string) bool { return !o.LeaderElect && process.HasEnded(identity) },
	})
	if err != nil {
		return nil, err
	}
	nodes, err := cluster.Connect(service.Config(), o.Clock)
	if err != nil {
		return nil, err
	}
	service.Add(reconcile.Controller{Cluster: nodes, Guard: o.Guard, Evidence: o.Evidence})
	service.Add(webhook.Withdrawer{Cluster: nodes})
	ready := func(request *http.Request) error { return service.Ready(request.Context()) }
	if err := errors.Join(m.Add(service), m.AddReadyzCheck("eviction", ready)); err != nil {
		return nil, fmt.Errorf("set up eviction: %w", err)
	}
	return service, nil
}
