// Package maintenance cordons, drains and releases nodes. One reconciler does so for the controller and for
// the commands, from a record on each node, so that any process can carry on where another stopped.
package maintenance

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
)

// requestTimeout keeps one lost request from stalling every node.
const requestTimeout = 20 * time.Second

type resourceClient = gentype.ClientWithList[*api.NodeMaintenance, *api.NodeMaintenanceList]

// Cluster is the connection through which maintenance is done.
type Cluster struct {
	config *rest.Config
	clock  clock.WithTicker
	// Requests end after requestTimeout, so watches have clients of their own.
	kube, kubeWatch           kubernetes.Interface
	resources, resourcesWatch *resourceClient
}

// Connect prepares the clients, and sends nothing yet.
func Connect(config *rest.Config, clock clock.WithTicker) (*Cluster, error) {
	cluster := &Cluster{config: config, clock: clock}
	endless, bounded := rest.CopyConfig(config), rest.CopyConfig(config)
	endless.Timeout = 0
	if bounded.Timeout == 0 {
		bounded.Timeout = requestTimeout
	}
	var err error
	if cluster.kube, cluster.resources, err = newClients(bounded); err == nil {
		cluster.kubeWatch, cluster.resourcesWatch, err = newClients(endless)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return cluster, nil
}

func newClients(config *rest.Config) (kubernetes.Interface, *resourceClient, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	scheme := runtime.NewScheme()
	if err := api.AddToScheme(scheme); err != nil {
		return nil, nil, err
	}
	config.GroupVersion, config.APIPath = &api.GroupVersion, "/apis"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, nil, err
	}
	return kube, gentype.NewClientWithList("nodemaintenances", client, runtime.NewParameterCodec(scheme), "",
		func() *api.NodeMaintenance { return &api.NodeMaintenance{} },
		func() *api.NodeMaintenanceList { return &api.NodeMaintenanceList{} }), nil
}

// now is whole seconds in UTC, as the API stores times, so that a time read back equals the one written.
func (c *Cluster) now() time.Time { return c.clock.Now().UTC().Truncate(time.Second) }

// FindNodes returns the named nodes in the order given, or else those that a label selector matches, by name.
func (c *Cluster) FindNodes(ctx context.Context, names []string, selector string, chunkSize int64) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	for _, name := range names {
		node, err := c.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no node %q; kubectl get nodes lists them", name)
		}
		if err != nil {
			return nil, fmt.Errorf("read node %s: %w", name, err)
		}
		nodes = append(nodes, node)
	}
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: chunkSize}); len(names) == 0; {
		list, err := c.kube.CoreV1().Nodes().List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list nodes: %w", err)
		}
		nodes = append(nodes, pointers(list.Items)...)
		if options.Continue = list.Continue; options.Continue == "" {
			break
		}
	}
	return nodes, nil
}

// listPods reads a node's pods past every cache.
func (c *Cluster) listPods(ctx context.Context, node string, options metav1.ListOptions) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	options.FieldSelector = onNode(node)
	for {
		list, err := c.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the pods of node %s: %w", node, err)
		}
		pods = append(pods, pointers(list.Items)...)
		if options.Continue = list.Continue; options.Continue == "" {
			return pods, nil
		}
	}
}

func onNode(name string) string { return "spec.nodeName=" + name }

// requestsAtOnce is how many pods or nodes are asked about side by side. From a laptop each round trip counts.
const requestsAtOnce = 16

// sideBySide calls work for each item, a few at a time, and returns when all are done.
func sideBySide[T any](items []T, work func(i int, item T)) {
	var running sync.WaitGroup
	places := make(chan struct{}, requestsAtOnce)
	for i, item := range items {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			work(i, item)
		})
	}
	running.Wait()
}

func pointers[T any](items []T) []*T {
	result := make([]*T, len(items))
	for i := range items {
		result[i] = &items[i]
	}
	return result
}

// isUnavailable reports a kind that the server does not serve, or that we may not read.
func isUnavailable(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }
