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

	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/text"
)

// firstWithController is the first Kubernetes release that has a controller of its own for the native API.
var firstWithController = version.MajorMinor(1, 38)

// ServiceOptions configure the controller's eviction work.
type ServiceOptions struct {
	API               store.API
	HeartbeatDeadline time.Duration
	// Identity names this replica in the Lease.
	Identity string
	// IsDead reports an identity whose process is known to have ended.
	IsDead func(identity string) bool
	Clock  clock.WithTicker
}

// Requester is work of the controller that files requests, and that runs only while the engine does.
type Requester interface {
	// Sweep deletes the requests that nobody wants any more. It is called before the engine can act on them.
	Sweep(context.Context, *Client) error
	// Run works until its context ends.
	Run(context.Context, *Client)
}

// Service is the controller's eviction work. The leader of an election calls Start.
type Service struct {
	// config and client write only while this controller is the cluster's one.
	config  *rest.Config
	client  kubernetes.Interface
	options ServiceOptions
	// self is this controller before an engine runs. It takes Kubernetes' own controller to run on a version that has
	// one, because that would evict a pod without the responders in its annotation.
	self       store.Controller
	requesters []Requester
	announcer  *store.Announcer
	// engine is nil while another controller does the work.
	engine atomic.Pointer[Engine]
	ready  atomic.Bool
}

// NewService checks that the backend can be used.
func NewService(ctx context.Context, config *rest.Config, options ServiceOptions) (*Service, error) {
	unfenced, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	s := &Service{options: options, self: store.Controller{API: options.API, Holder: options.Identity}}
	s.announcer = &store.Announcer{Kube: unfenced, Clock: options.Clock, IsDead: options.IsDead, Self: s.describe}
	s.config = s.announcer.Fence(config)
	if s.client, err = kubernetes.NewForConfig(s.config); err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if _, err := startServer(ctx, config, options.API, ""); apierrors.IsNotFound(err) {
		return nil, notServed(options.API)
	} else if err != nil {
		return nil, err
	}
	if s.self.Kubernetes, err = mayHaveController(s.client, options.API); err != nil {
		return nil, err
	}
	if s.self.User, err = kube.WhoAmI(ctx, unfenced); err != nil {
		logr.FromContextOrDiscard(ctx).Info("Dry runs will not be able to check this controller's rights",
			"error", err.Error())
	}
	return s, s.checkOtherBackend(ctx)
}

func (s *Service) describe() store.Controller {
	self := s.self
	if engine := s.engine.Load(); engine != nil {
		self.Kubernetes = engine.RespondsOnly()
	}
	return self
}

func notServed(api store.API) error {
	if api == store.Native {
		return errors.New("this cluster does not serve lifecycle.k8s.io/v1alpha1: turn on its feature gate EvictionRequestAPI, or use --eviction-api=crd")
	}
	return errors.New("podberth's CRDs are not installed: run 'podberth install', or pass --monitor-only")
}

func mayHaveController(client kubernetes.Interface, api store.API) (bool, error) {
	if api != store.Native {
		return false, nil
	}
	info, err := client.Discovery().ServerVersion()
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
	other := store.Native
	if s.options.API == store.Native {
		other = store.CRD
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	backend, err := startServer(ctx, s.config, other, "")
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
	for _, summary := range NewClient(backend).Summaries() {
		for _, request := range backend.Requests().For(summary.Target) {
			if summary.State != Refused && (other == store.CRD || store.IsPodberths(request)) {
				live = append(live, summary.Target.Namespace+"/"+summary.Target.Name)
				break
			}
		}
	}
	if len(live) > 0 {
		return fmt.Errorf("%w to %s while requests are still open on %s, for %s: "+
			"finish them with --eviction-api=%s, or withdraw or delete them (kubectl get %s -A)",
			store.ErrCannotChange, s.options.API, other, text.List(live, 3), other, other.Requests().GroupResource())
	}
	return nil
}

// Config returns the connection for a Requester. It writes only while this controller is the cluster's one.
func (s *Service) Config() *rest.Config { return s.config }

// Add has a requester run beside the engine. Call it before Start.
func (s *Service) Add(requester Requester) { s.requesters = append(s.requesters, requester) }

// Summaries returns the evictions that this replica works on.
func (s *Service) Summaries() []Summary {
	if engine := s.engine.Load(); engine != nil {
		return engine.Client().Summaries()
	}
	return nil
}

// Asks returns the requests that the webhook has filed, if this replica works on them.
func (s *Service) Asks() []Asked {
	if engine := s.engine.Load(); engine != nil {
		return engine.Client().Asks()
	}
	return nil
}

// Start does the work whenever no other controller in the cluster does, until ctx ends.
func (s *Service) Start(ctx context.Context) error { return s.announcer.Lead(ctx, s.work) }

// work reads everything afresh, since others have acted while this replica stood by.
func (s *Service) work(ctx context.Context) error {
	if err := s.checkOtherBackend(ctx); err != nil {
		return err
	}
	if err := s.sweep(ctx); err != nil {
		return err
	}
	// The API server's version proves nothing: kube-controller-manager may be older, or lack the feature gate.
	underKubernetes := false
	if s.self.Kubernetes {
		var err error
		if underKubernetes, err = store.KubernetesAnswers(ctx, s.config); err != nil {
			return fmt.Errorf("look for Kubernetes' own eviction controller: %w", err)
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	backend, err := startServer(ctx, s.config, s.options.API, "")
	if err != nil {
		return err
	}
	engine := NewEngine(Options{
		Kube: s.client, Backend: backend, Clock: s.options.Clock, HeartbeatDeadline: s.options.HeartbeatDeadline,
		RunJobs: true, Kubernetes: underKubernetes,
	})
	s.engine.Store(engine)
	defer s.engine.Store(nil)
	s.ready.Store(true)
	logr.FromContextOrDiscard(ctx).Info("Doing eviction work", "api", string(s.options.API), "respondOnly", engine.RespondsOnly())
	for _, requester := range s.requesters {
		running.Go(func() { requester.Run(ctx, engine.Client()) })
	}
	return engine.Run(ctx)
}

// sweep has a cache of its own, so that the engine's never shows a request that was deleted here.
func (s *Service) sweep(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	backend, err := startServer(ctx, s.config, s.options.API, "")
	for i := 0; err == nil && i < len(s.requesters); i++ {
		err = s.requesters[i].Sweep(ctx, NewClient(backend))
	}
	return err
}

// Ready fails until commands can find this replica or its leader.
func (s *Service) Ready(ctx context.Context) error {
	if s.ready.Load() {
		return nil
	}
	controller, err := store.Discover(ctx, s.config, "")
	if err != nil {
		return err
	}
	if controller.API == store.InProcess {
		return errors.New("no replica has been elected leader yet")
	}
	s.ready.Store(true)
	return nil
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
