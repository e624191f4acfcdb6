// Package cluster holds the clients, the watches and the pinned writes that all maintenance work shares.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/clock"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	requestTimeout = 20 * time.Second
	// DenialLimit is how long a refusal must last to be believed: an API server that has just started refuses anything.
	DenialLimit = 3 * time.Second
)

// Evidence reads the whole cluster, and its cloud where it can.
type Evidence func(context.Context) (*snapshot.Snapshot, error)

type resourceClient = gentype.ClientWithList[*api.NodeMaintenance, *api.NodeMaintenanceList]

// Clients are the API clients of one configuration.
type Clients struct {
	Kube         kubernetes.Interface
	Dynamic      dynamic.Interface
	Maintenances *resourceClient
}

// Cluster is the connection through which maintenance is done.
type Cluster struct {
	Config *rest.Config
	Clock  clock.WithTicker
	// Requests end after requestTimeout, so watches have clients of their own.
	Clients
	Watching Clients
}

// Connect prepares the clients, and sends nothing yet.
func Connect(config *rest.Config, clock clock.WithTicker) (*Cluster, error) {
	c := &Cluster{Config: config, Clock: clock}
	err := cmp.Or(c.connect(*config, cmp.Or(config.Timeout, requestTimeout)), c.Watching.connect(*config, 0))
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return c, nil
}

func (c *Clients) connect(config rest.Config, timeout time.Duration) error {
	var kubeErr, dynamicErr error
	config.Timeout = timeout
	c.Kube, kubeErr = kubernetes.NewForConfig(&config)
	c.Dynamic, dynamicErr = dynamic.NewForConfig(&config)
	scheme := runtime.NewScheme()
	if err := cmp.Or(kubeErr, dynamicErr, api.AddToScheme(scheme)); err != nil {
		return err
	}
	config.GroupVersion, config.APIPath = &api.GroupVersion, "/apis"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(&config)
	c.Maintenances = gentype.NewClientWithList("nodemaintenances", client, runtime.NewParameterCodec(scheme), "",
		func() *api.NodeMaintenance { return &api.NodeMaintenance{} },
		func() *api.NodeMaintenanceList { return &api.NodeMaintenanceList{} })
	return err
}

// Controller returns the controller that runs. Where none does, its API is store.InProcess.
func (c *Cluster) Controller(ctx context.Context) (store.Controller, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return store.Discover(ctx, c.Config, metav1.NamespaceAll)
}

// List reads objects of type T past every cache, in pages of options.Limit.
func List[T, L runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions,
) (items []T, err error) {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	pages.PageSize = options.Limit
	err = pages.EachListItem(ctx, options, func(object runtime.Object) error {
		if item, ok := object.(T); ok {
			items = append(items, item)
		}
		return nil
	})
	return items, err
}

// FindNodes returns the named nodes in the order given, or else those that a label selector matches, by name.
func (c *Cluster) FindNodes(ctx context.Context, names []string, selector string, chunk int64) ([]*corev1.Node, error) {
	if len(names) == 0 {
		options := metav1.ListOptions{LabelSelector: selector, Limit: chunk}
		nodes, err := List[*corev1.Node](ctx, c.Kube.CoreV1().Nodes().List, options)
		return nodes, Wrap(err, "list nodes")
	}
	var nodes []*corev1.Node
	for _, name := range names {
		node, err := c.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no node %q; kubectl get nodes lists them", name)
		} else if err != nil {
			return nil, fmt.Errorf("read node %s: %w", name, err)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// ListPods reads a node's pods past every cache.
func (c *Cluster) ListPods(ctx context.Context, node string, options metav1.ListOptions) ([]*plan.Pod, error) {
	options.FieldSelector = "spec.nodeName=" + node
	pods, err := c.listPods(ctx, options)
	return pods, Wrap(err, "list the pods of node "+node)
}

// ListNominated reads the pods that the scheduler means to put on a node, and has not bound yet.
func (c *Cluster) ListNominated(ctx context.Context, node string) ([]*plan.Pod, error) {
	pods, err := c.listPods(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=,status.nominatedNodeName=" + node})
	return pods, Wrap(err, "list the pods that are nominated to node "+node)
}

func (c *Cluster) listPods(ctx context.Context, options metav1.ListOptions) ([]*plan.Pod, error) {
	objects, err := List[*corev1.Pod](ctx, c.Kube.CoreV1().Pods(metav1.NamespaceAll).List, options)
	pods := make([]*plan.Pod, len(objects))
	for i, object := range objects {
		pods[i] = plan.PodOf(object)
	}
	return pods, err
}

// LeaseRenewal is by the node's own clock, and zero for a node that has no Lease.
func (c *Cluster) LeaseRenewal(ctx context.Context, node string) (time.Time, error) {
	lease, err := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
	if err != nil || lease.Spec.RenewTime == nil {
		return time.Time{}, IgnoreNotFound(err)
	}
	return lease.Spec.RenewTime.Time, nil
}

// ListMaintenances reads past every cache. isHidden means that there may be some which the user may not see.
func (c *Cluster) ListMaintenances(ctx context.Context) (resources []*api.NodeMaintenance, isHidden bool, err error) {
	resources, err = List[*api.NodeMaintenance](ctx, c.Maintenances.List, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		// The server refuses before it looks whether the kind exists.
		err = c.Kube.Discovery().RESTClient().Get().AbsPath("/apis", api.GroupVersion.String()).Do(ctx).Error()
		if err == nil || apierrors.IsForbidden(err) {
			return nil, true, nil
		}
	}
	return resources, false, Wrap(IgnoreNotFound(err), "list the NodeMaintenances")
}

// Cached returns a read that keeps each answer for a while, since every step would repeat it.
func Cached[K comparable, V any](
	clock clock.Clock, lifetime time.Duration, read func(context.Context, K) (V, error),
) func(context.Context, K) (V, error) {
	answers := cache.NewExpiringWithClock(clock)
	return func(ctx context.Context, key K) (V, error) {
		answer, _ := answers.Get(key)
		if value, found := answer.(V); found {
			return value, nil
		}
		value, err := read(ctx, key)
		if err == nil {
			answers.Set(key, value, lifetime)
		}
		return value, err
	}
}

// Wrap says which step failed. It returns nil for nil.
func Wrap(err error, step string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", step, err)
}

// IsUnavailable reports a kind that the server does not serve, or that we may not read.
func IsUnavailable(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// IgnoreNotFound returns nil for an object that does not exist.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
