package eviction

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/backend"
	"github.com/podberth/podberth/internal/text"
)

// firstWithController is the Kubernetes release that runs its own controller on the native API.
var firstWithController = version.MajorMinor(1, 38)

// ServiceOptions configure the controller's eviction work.
type ServiceOptions struct {
	API               backend.API
	HeartbeatDeadline time.Duration
	// Identity names this replica in the Lease.
	Identity string
	Clock    clock.WithTicker
}

// Service is the controller's eviction work. Every replica keeps its cache; the leader calls Start.
type Service struct {
	config    *rest.Config
	options   ServiceOptions
	engine    *Engine
	announcer backend.Announcer
	ready     atomic.Bool
}

// NewService checks that the backend can be used, and keeps its cache until ctx ends.
func NewService(ctx context.Context, config *rest.Config, options ServiceOptions) (*Service, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	store, err := startServer(ctx, config, options.API, "")
	if apierrors.IsNotFound(err) {
		return nil, notServed(options.API)
	} else if err != nil {
		return nil, err
	}
	underKubernetes, err := hasOwnController(kube, options.API)
	if err != nil {
		return nil, err
	}
	s := &Service{config: config, options: options, engine: NewEngine(Options{
		Kube: kube, Backend: store, Clock: options.Clock, HeartbeatDeadline: options.HeartbeatDeadline,
		RunJobs: true, Kubernetes: underKubernetes,
	})}
	s.announcer = backend.Announcer{Kube: kube, Clock: options.Clock, Self: func() backend.Controller {
		return backend.Controller{API: options.API, Holder: options.Identity, Kubernetes: s.engine.RespondsOnly()}
	}}
	return s, s.checkOtherBackend(ctx)
}

func notServed(api backend.API) error {
	if api == backend.Native {
		return errors.New("this cluster does not serve lifecycle.k8s.io/v1alpha1: turn on its feature gate EvictionRequestAPI, or use --eviction-api=crd")
	}
	return errors.New("podberth's CRDs are not installed: run 'podberth install', or pass --monitor-only")
}

func hasOwnController(kube kubernetes.Interface, api backend.API) (bool, error) {
	if api != backend.Native {
		return false, nil
	}
	info, err := kube.Discovery().ServerVersion()
	if err != nil {
		return false, fmt.Errorf("read the server's version: %w", err)
	}
	parsed, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return false, fmt.Errorf("read the server's version: %w", err)
	}
	return parsed.AtLeast(firstWithController), nil
}

// checkOtherBackend refuses to strand requests that podberth was working on in the other backend.
func (s *Service) checkOtherBackend(ctx context.Context) error {
	other := backend.Native
	if s.options.API == backend.Native {
		other = backend.CRD
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	store, err := startServer(ctx, s.config, other, "")
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		logr.FromContextOrDiscard(ctx).Info("Could not check the other backend for live requests", "error", err.Error())
		return nil
	case err != nil:
		return err
	}
	var live []string
	for _, summary := range NewClient(store).Summaries() {
		for _, request := range store.Requests().For(summary.Target) {
			if summary.State != Refused && (other == backend.CRD || backend.IsPodberths(request)) {
				live = append(live, summary.Target.Namespace+"/"+summary.Target.Name)
				break
			}
		}
	}
	if len(live) > 0 {
		return fmt.Errorf("cannot change the backend to %s while requests are live on %s, for %s: "+
			"finish them with --eviction-api=%s, or withdraw or delete them (kubectl get %s -A)",
			s.options.API, other, text.List(live, 3), other, other.Requests().GroupResource())
	}
	return nil
}

// Client returns the client by which the controller's other work files requests.
func (s *Service) Client() *Client { return s.engine.Client() }

// Start runs the engine and tells commands so, until ctx ends.
func (s *Service) Start(ctx context.Context) error {
	// A standby may have waited for days behind a leader that used the other backend.
	if err := s.checkOtherBackend(ctx); err != nil {
		return err
	}
	if err := s.announcer.Announce(ctx); err != nil && !isRace(err) {
		return err
	}
	s.ready.Store(true)
	logr.FromContextOrDiscard(ctx).Info("Doing eviction work", "api", string(s.options.API), "respondOnly", s.engine.RespondsOnly())
	ctx, stop := context.WithCancel(ctx)
	var announcing sync.WaitGroup
	announcing.Go(func() { s.announcer.Keep(ctx) })
	defer announcing.Wait()
	defer stop()
	return s.engine.Run(ctx)
}

// Ready fails until commands can find this replica or its leader.
func (s *Service) Ready(ctx context.Context) error {
	if s.ready.Load() {
		return nil
	}
	controller, err := backend.Discover(ctx, s.config, "")
	if err != nil {
		return err
	}
	if controller.API == backend.InProcess {
		return errors.New("no replica leads yet")
	}
	s.ready.Store(true)
	return nil
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
