package eviction

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// ConnectOptions are a command's choices.
type ConnectOptions struct {
	// Namespace limits the client to one namespace, which needs no rights beyond it. "" means all.
	Namespace string
	// RunJobs lets an engine in this process create migration Jobs.
	RunJobs bool
	// DryRun files no trial request. Where the Lease may not be read, the controller is then a guess.
	DryRun bool
}

// Connect returns a client of the running controller's backend or, with no controller, of an engine
// in this process. Both last until ctx ends, which withdraws nothing.
func Connect(ctx context.Context, config *rest.Config, options ConnectOptions) (*Client, error) {
	discover := store.Discover
	if options.DryRun {
		discover = store.Guess
	}
	controller, err := discover(ctx, config, options.Namespace)
	if err != nil {
		return nil, err
	}
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	var note string
	if controller.Unanswered {
		note = "No podberth controller is handling evictions: none answered a test request."
	}
	if controller.API != store.InProcess {
		backend, err := startServer(ctx, config, controller.API, options.Namespace)
		if err == nil {
			return &Client{
				backend: backend, pods: podstate.Client{Kube: kube},
				underKubernetes: func() bool { return controller.Kubernetes }, found: controller,
			}, nil
		}
		if !apierrors.IsForbidden(err) {
			return nil, err
		}
		note = "A controller is running, but you may not read its EvictionRequests; " + RightsHint(controller.API) + "."
	}
	client := InProcess(ctx, kube, options.RunJobs)
	client.note = note
	return client, nil
}

// RightsHint names the role that lets a user work with a backend's requests.
func RightsHint(api store.API) string {
	if api == store.Native {
		return "the built-in role edit grants that"
	}
	return "the role podberth-requester grants that"
}

// ConnectTo returns a client of one backend on the API server, until ctx ends.
func ConnectTo(ctx context.Context, config *rest.Config, api store.API, namespace string) (*Client, error) {
	backend, err := startServer(ctx, config, api, namespace)
	return NewClient(backend), err
}

// ConnectStored returns a client of each backend that is served and may be read, whether or not a controller runs.
func ConnectStored(ctx context.Context, config *rest.Config, namespace string) ([]*Client, error) {
	var clients []*Client
	for _, api := range []store.API{store.CRD, store.Native} {
		client, err := ConnectTo(ctx, config, api, namespace)
		if err == nil {
			clients = append(clients, client)
		} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	return clients, nil
}

// InProcess starts an engine in this process, until ctx ends, and returns its client.
func InProcess(ctx context.Context, kube kubernetes.Interface, runJobs bool) *Client {
	engine := NewEngine(Options{Kube: kube, Backend: store.NewMemory(clock.RealClock{}), Clock: clock.RealClock{}, RunJobs: runJobs})
	client := engine.Client()
	client.stopped = make(chan struct{})
	go func() {
		defer close(client.stopped)
		if err := engine.Run(ctx); err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "The eviction engine stopped")
		}
	}()
	return client
}

// AwaitStop waits, after the client's context has ended, until an engine in this process has undone its handovers.
func (c *Client) AwaitStop() {
	if c.stopped != nil {
		<-c.stopped
	}
}

// Note says why Connect chose to work in process where the user might expect otherwise, or "".
func (c *Client) Note() string { return c.note }

func startServer(ctx context.Context, config *rest.Config, api store.API, namespace string) (*store.Server, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	backend := store.NewServer(client, api, namespace)
	return backend, backend.Start(ctx)
}
