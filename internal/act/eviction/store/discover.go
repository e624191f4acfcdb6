package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/kube"
)

// Controller says who does eviction work.
type Controller struct {
	// API is the controller's backend, or InProcess when there is no controller.
	API API
	// Holder is the leading replica, when known.
	Holder string
	// User is who the controller runs as, when known.
	User *kube.User
	// Kubernetes is set when Kubernetes' own controller runs the protocol, and podberth only responds.
	Kubernetes bool
	// LacksHandover is set for a controller of a release that hands no traffic over.
	LacksHandover bool
	// Unreadable is set when the Lease could not be read, and no controller was found otherwise.
	Unreadable bool
	// Unanswered is set when, besides, nothing picked up a trial request.
	Unanswered bool
}

// probeTimeout is how long a trial request waits to be picked up.
const probeTimeout = 4 * time.Second

// Discover finds the controller by its Lease, and writes nothing unless it may not read that. Then,
// given a namespace, it files a withdrawn request for no pod there and sees whether it is picked up.
func Discover(ctx context.Context, config *rest.Config, namespace string) (Controller, error) {
	controller, err := readLease(ctx, config)
	if !apierrors.IsForbidden(err) {
		return controller, err
	}
	controller = Controller{API: InProcess, Unreadable: true}
	if namespace == "" {
		return controller, nil
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return controller, fmt.Errorf("connect to the cluster: %w", err)
	}
	for _, api := range []API{CRD, Native} {
		answered, err := probe(ctx, NewServer(client, api, namespace), probeTimeout)
		switch {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		case err != nil:
			return controller, fmt.Errorf("look for a controller: %w", err)
		case answered != nil:
			return Controller{API: api, Kubernetes: HasForeignController(answered)}, nil
		default:
			controller.Unanswered = true
		}
	}
	return controller, nil
}

// Guess is Discover without the trial request. Where it may not read the Lease, it assumes a controller on the first
// backend that would take a trial request, and leaves Unreadable set.
func Guess(ctx context.Context, config *rest.Config, namespace string) (Controller, error) {
	controller, err := Discover(ctx, config, "")
	if err != nil || !controller.Unreadable {
		return controller, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return controller, fmt.Errorf("connect to the cluster: %w", err)
	}
	for _, api := range []API{CRD, Native} {
		allowed, err := kube.IsAllowed(ctx, client, api.RequestRight("create", namespace))
		if allowed {
			_, err = client.Discovery().ServerResourcesForGroupVersion(api.GroupVersion().String())
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return controller, fmt.Errorf("look for a controller: %w", err)
		} else if allowed && err == nil {
			return Controller{API: api, Unreadable: true}, nil
		}
	}
	return controller, nil
}

// RequestRight is the right to one verb on a backend's requests.
func (a API) RequestRight(verb, namespace string) kube.Right {
	return kube.Right{Namespace: namespace, Verb: verb, Group: a.Requests().Group, Resource: a.Requests().Resource}
}

// readLease judges the Lease by the server's clock, since a laptop's may be minutes off.
func readLease(ctx context.Context, config *rest.Config) (Controller, error) {
	clock := &serverClock{}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { clock.next = next; return clock })
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return Controller{}, fmt.Errorf("connect to the cluster: %w", err)
	}
	lease, err := client.Leases(LeaseNamespace).Get(ctx, LeaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return Controller{API: InProcess}, nil
	case err != nil:
		return Controller{}, fmt.Errorf("look for a controller: %w", err)
	}
	return announced(lease, clock.now), nil
}

// serverClock notes the Date of the last response.
type serverClock struct {
	next http.RoundTripper
	now  time.Time
}

func (c *serverClock) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if c.now, err = http.ParseTime(response.Header.Get("Date")); err != nil {
		c.now = time.Now()
	}
	return response, nil
}

// KubernetesAnswers files a trial request on the native API, and reports whether a controller other than podberth's
// answers it. No podberth engine may be running, since it could answer first.
func KubernetesAnswers(ctx context.Context, config *rest.Config) (bool, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return false, fmt.Errorf("connect to the cluster: %w", err)
	}
	// Kubernetes' controller gives a missing pod 3 s to appear before it answers.
	answered, err := probe(ctx, NewServer(client, Native, LeaseNamespace), 2*probeTimeout)
	return answered != nil && HasForeignController(answered), err
}

// probe returns the trial request as a controller answered it, or nil when none did.
func probe(ctx context.Context, server *Server, timeout time.Duration) (*lifecycle.EvictionRequest, error) {
	requests, namespace := server.Requests(), server.Namespace()
	request, err := requests.Create(ctx, &lifecycle.EvictionRequest{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "podberth-probe-", Labels: map[string]string{FiledLabel: "true"}},
		Spec: lifecycle.EvictionRequestSpec{
			Target:    lifecycle.EvictionRequestTarget{Pod: &lifecycle.EvictionRequestPodReference{Name: "podberth-probe", UID: uuid.NewUUID()}},
			Requester: "podberth.dev/probe",
			Intent:    lifecycle.EvictionRequestIntentWithdrawn,
		},
	})
	if err != nil {
		return nil, err
	}
	name := request.Name
	// The reads use ctx, so that only a real failure ends the wait with an error of its own.
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, timeout, false, func(context.Context) (bool, error) {
		var err error
		request, err = requests.Get(ctx, namespace, name)
		return err == nil && request.Status.ObservedGeneration != nil, err
	})
	if wait.Interrupted(err) {
		request, err = nil, ctx.Err()
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	return request, errors.Join(err, DeleteLatest(cleanup, requests, namespace, name))
}

// IsPodberths reports a request that podberth filed or has worked on.
func IsPodberths(request *lifecycle.EvictionRequest) bool {
	return request.Labels[FiledLabel] == "true" ||
		slices.ContainsFunc(request.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == EngineManager })
}

// HasForeignController reports that a controller other than podberth's has observed the object.
func HasForeignController(object metav1.Object) bool {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == EngineManager || entry.FieldsV1 == nil {
			continue
		}
		var owned struct {
			Status struct {
				ObservedGeneration *struct{} `json:"f:observedGeneration"`
			} `json:"f:status"`
		}
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) == nil && owned.Status.ObservedGeneration != nil {
			return true
		}
	}
	return false
}
