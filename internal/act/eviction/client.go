package eviction

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// Request is one requester's wish to evict one pod. Target and Requester identify it.
type Request struct {
	Target    store.Target
	Requester string
	// Surge requires the pod to be replaced first. A pod that cannot surge is then held.
	Surge bool
	// HandoverDelay is how long the pod is out of its Services first. Nil means the default with Surge, and none without.
	HandoverDelay *metav1.Duration
	// Keep holds a Ready pod until its workload has another Ready replica.
	Keep protocol.Keep
	// GracePeriodSeconds replaces the pod's own, unless another requester allows longer.
	GracePeriodSeconds *int64
	// Labels help a requester find its own requests again.
	Labels map[string]string
	// Annotations are the requester's own notes. They are added to those that the request has.
	Annotations map[string]string
}

// Name returns the name of the request's object.
func (r Request) Name() string {
	sum := sha256.Sum256([]byte(string(r.Target.UID) + " " + r.Requester))
	return fmt.Sprintf("%s-%x", cutName(r.Target.Name, 200), sum[:5])
}

// Client files and follows requests. It is safe for concurrent use.
type Client struct {
	backend store.Backend
	// engine is set when it runs in this process.
	engine *Engine
	// underKubernetes is how Kubernetes' own controller is noticed, and pods then reads the pod for a check.
	underKubernetes func() bool
	pods            podstate.Client
	note            string
	// found is the controller as Connect found it.
	found store.Controller
	// stopped is closed when an engine that the client started has ended.
	stopped chan struct{}
	// refusals holds, by request name, why a request was not filed.
	refusals sync.Map
}

// NewClient returns a client of a started backend whose engine runs elsewhere.
func NewClient(backend store.Backend) *Client {
	return &Client{backend: backend, underKubernetes: func() bool { return false }}
}

// Client returns a client of this engine.
func (e *Engine) Client() *Client {
	return &Client{backend: e.options.Backend, engine: e, underKubernetes: e.RespondsOnly, pods: e.pods}
}

// API returns the backend in use.
func (c *Client) API() store.API { return c.backend.API() }

// Controller describes whoever evicts for this client. Kubernetes' own controller knows no handover and no grace period of ours.
func (c *Client) Controller() store.Controller {
	controller := c.found
	controller.API, controller.Kubernetes = c.API(), c.underKubernetes()
	return controller
}

// IfFiled returns what the engine would know about a pod after File, and why the pod would be refused, or "".
func (c *Client) IfFiled(r Request, pod *corev1.Pod) (world protocol.World, refusal string) {
	world = c.Stored(r.Target)
	others := slices.DeleteFunc(slices.Clone(world.Requests), func(other *lifecycle.EvictionRequest) bool {
		return other.Name == r.Name()
	})
	world.Requests = append(others, r.applyTo(r.object()))
	world.Pod, world.BuiltInOnly = pod, c.API() == store.InProcess
	if c.underKubernetes() {
		return world, protocol.RefusalUnderKubernetes(pod, r.Surge)
	}
	return world, protocol.Refusal(pod, world.BuiltInOnly)
}

// Subscribe reports each pod whose progress may have changed. changed must not block.
func (c *Client) Subscribe(changed func(store.Target)) { c.backend.Subscribe(changed) }

// File makes a request, or brings the earlier one up to date. It writes nothing when that is so already.
func (c *Client) File(ctx context.Context, r Request) error {
	if refused, err := c.checkUnderKubernetes(ctx, r); refused || err != nil {
		return err
	}
	if cached := c.cached(r); cached != nil && equality.Semantic.DeepEqual(cached, r.applyTo(cached)) {
		c.confirm(r)
		return nil
	}
	requests := c.backend.Requests()
	var filed *lifecycle.EvictionRequest
	err := retry.OnError(retry.DefaultRetry, isRace, func() error {
		existing, err := requests.Get(ctx, r.Target.Namespace, r.Name())
		switch {
		case apierrors.IsNotFound(err):
			filed, err = requests.Create(ctx, r.applyTo(r.object()))
		case err == nil:
			filed, err = requests.Update(ctx, r.applyTo(existing))
		}
		return err
	})
	if apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		err = fmt.Errorf("%w; %s", err, RightsHint(c.API()))
	}
	if err != nil {
		return fmt.Errorf("file a request for pod %s/%s: %w", r.Target.Namespace, r.Target.Name, err)
	}
	c.awaitCache(ctx, filed)
	c.confirm(r)
	return nil
}

// checkUnderKubernetes keeps from Kubernetes' own controller a pod whose responders it would ignore.
func (c *Client) checkUnderKubernetes(ctx context.Context, r Request) (refused bool, err error) {
	if !c.underKubernetes() {
		return false, nil
	}
	c.refusals.Delete(r.Name())
	pod, found, err := c.pods.Get(ctx, r.Target)
	if !found {
		return false, err
	}
	refusal := protocol.RefusalUnderKubernetes(pod, r.Surge)
	if refusal == "" {
		return false, nil
	}
	c.refusals.Store(r.Name(), refusal)
	return true, c.Withdraw(ctx, r)
}

func (r Request) object() *lifecycle.EvictionRequest {
	return &lifecycle.EvictionRequest{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Target.Namespace, Name: r.Name()},
		Spec: lifecycle.EvictionRequestSpec{
			Requester: r.Requester,
			Target:    lifecycle.EvictionRequestTarget{Pod: &lifecycle.EvictionRequestPodReference{Name: r.Target.Name, UID: r.Target.UID}},
		},
	}
}

func (r Request) applyTo(object *lifecycle.EvictionRequest) *lifecycle.EvictionRequest {
	object = object.DeepCopy()
	object.Spec.Intent = lifecycle.EvictionRequestIntentEviction
	metav1.SetMetaDataLabel(&object.ObjectMeta, store.FiledLabel, "true")
	maps.Copy(object.Labels, r.Labels)
	for key, value := range r.Annotations {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, value)
	}
	if delete(object.Annotations, api.SurgeAnnotation); r.Surge {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, api.SurgeAnnotation, "true")
	}
	if delete(object.Annotations, api.HandoverDelayAnnotation); r.HandoverDelay != nil {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, api.HandoverDelayAnnotation, r.HandoverDelay.Duration.String())
	}
	if delete(object.Annotations, api.KeepReplicaAnnotation); r.Keep != protocol.KeepNone {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, api.KeepReplicaAnnotation, string(r.Keep))
	}
	if delete(object.Annotations, api.GracePeriodAnnotation); r.GracePeriodSeconds != nil {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, api.GracePeriodAnnotation, strconv.FormatInt(*r.GracePeriodSeconds, 10))
	}
	return object
}

// Withdraw takes back whatever the requester has filed for the pod, under any name.
func (c *Client) Withdraw(ctx context.Context, r Request) error {
	requests := c.backend.Requests()
	for _, name := range c.namesOf(r) {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			request, err := requests.Get(ctx, r.Target.Namespace, name)
			if err != nil || store.RequestTarget(request) != r.Target || !protocol.Wants(request) {
				return err
			}
			request = request.DeepCopy()
			request.Spec.Intent = lifecycle.EvictionRequestIntentWithdrawn
			if request, err = requests.Update(ctx, request); err == nil {
				c.awaitCache(ctx, request)
			}
			return err
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("withdraw the request for pod %s/%s: %w", r.Target.Namespace, r.Target.Name, err)
		}
	}
	return nil
}

// Delete removes a request, which also withdraws it.
func (c *Client) Delete(ctx context.Context, r Request) error {
	c.refusals.Delete(r.Name())
	for _, name := range c.namesOf(r) {
		if err := store.DeleteLatest(ctx, c.backend.Requests(), r.Target.Namespace, name); err != nil {
			return fmt.Errorf("delete the request for pod %s/%s: %w", r.Target.Namespace, r.Target.Name, err)
		}
	}
	return nil
}

// Requests returns every request in the cache, withdrawn or not.
func (c *Client) Requests() []Request {
	var requests []Request
	for _, object := range c.backend.Requests().All() {
		requests = append(requests, Request{
			Target: store.RequestTarget(object), Requester: object.Spec.Requester,
			Surge: protocol.AsksForSurge(object), Labels: object.Labels, Annotations: object.Annotations,
		})
	}
	return requests
}

// Requesters returns who wants a pod evicted now.
func (c *Client) Requesters(target store.Target) []string {
	var names []string
	for _, request := range c.backend.Requests().For(target) {
		if protocol.Wants(request) && !slices.Contains(names, request.Spec.Requester) {
			names = append(names, request.Spec.Requester)
		}
	}
	return names
}

func (c *Client) namesOf(r Request) []string {
	names := []string{r.Name()}
	for _, request := range c.backend.Requests().For(r.Target) {
		if request.Spec.Requester == r.Requester && request.Name != names[0] {
			names = append(names, request.Name)
		}
	}
	return names
}

func (c *Client) cached(r Request) *lifecycle.EvictionRequest {
	name := r.Name()
	for _, request := range c.backend.Requests().For(r.Target) {
		if request.Name == name {
			return request
		}
	}
	return nil
}

// awaitCache keeps Progress from reporting the time before a write. A broken watch only delays it.
func (c *Client) awaitCache(ctx context.Context, written *lifecycle.EvictionRequest) {
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		return slices.ContainsFunc(c.backend.Requests().For(store.RequestTarget(written)), func(cached *lifecycle.EvictionRequest) bool {
			return cached.UID == written.UID && cached.Generation >= written.Generation
		}), nil
	})
}
