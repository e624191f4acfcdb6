package lab

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	kubeletWorkers = 4
	leaseSeconds   = 40
	leaseRenewal   = 10 * time.Second
	byNode         = "node"
)

// kubelets plays the kubelet of every node that is not a ManualNode. Each step is decided from the latest copy of its
// object and pinned to that copy, so that no order of events loses a pod or overwrites what a test has written.
type kubelets struct {
	client      kubernetes.Interface
	nodes, pods cache.SharedIndexInformer
	// queue holds the names of both pods and nodes. A node's has no namespace.
	queue workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu     sync.Mutex
	timers map[cache.ObjectName]timer
	// lastOffset is the place in each podCIDR of the address that was given out last.
	lastOffset map[string]int
}

// startKubelets runs the simulated kubelets until ctx ends.
func startKubelets(ctx context.Context, config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.ContentType, config.UserAgent = runtime.ContentTypeProtobuf, "kubelet"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	simulated := func(options *metav1.ListOptions) { options.LabelSelector = "!" + manualKey }
	nodeOf := func(object any) ([]string, error) { return []string{as[corev1.Pod](object).Spec.NodeName}, nil }
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, time.Second)
	k := &kubelets{
		client: client,
		nodes:  coreinformers.NewFilteredNodeInformer(client, 0, nil, simulated),
		pods:   coreinformers.NewPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{byNode: nodeOf}),
		queue:  workqueue.NewTypedRateLimitingQueue(backoff),
		timers: map[cache.ObjectName]timer{}, lastOffset: map[string]int{},
	}
	if _, err := k.nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: k.adopt}); err != nil {
		return err
	}
	if _, err := k.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: k.enqueue, UpdateFunc: func(_, pod any) { k.enqueue(pod) }, DeleteFunc: k.enqueue,
	}); err != nil {
		return err
	}
	go k.nodes.RunWithContext(ctx)
	go k.pods.RunWithContext(ctx)
	for range kubeletWorkers {
		go k.work(ctx)
	}
	context.AfterFunc(ctx, k.queue.ShutDown)
	return nil
}

// as returns an informer's object with its type, and nil for one that is absent.
func as[T any](object any) *T {
	typed, _ := object.(*T)
	return typed
}

func cached[T any](informer cache.SharedIndexInformer, key string) *T {
	object, _, _ := informer.GetStore().GetByKey(key) // An informer's store returns no error.
	return as[T](object)
}

func (k *kubelets) enqueue(object any) {
	if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
		k.queue.Add(name)
	}
}

// adopt queues a new node, and the pods that were bound to it before it reached the cache.
func (k *kubelets) adopt(node any) {
	k.enqueue(node)
	for _, pod := range k.podsOn(as[corev1.Node](node)) {
		k.enqueue(pod)
	}
}

func (k *kubelets) podsOn(node *corev1.Node) []any {
	pods, _ := k.pods.GetIndexer().ByIndex(byNode, node.Name) // It fails only for an unknown index.
	return pods
}

func (k *kubelets) work(ctx context.Context) {
	for {
		name, isShutDown := k.queue.Get()
		if isShutDown {
			return
		}
		step := k.syncPod
		if name.Namespace == "" {
			step = k.syncNode
		}
		if err := step(ctx, name); err != nil {
			k.queue.AddRateLimited(name)
		} else {
			k.queue.Forget(name)
		}
		k.queue.Done(name)
	}
}

// syncNode renews a node's Lease, and makes it Ready if it was created without a status.
func (k *kubelets) syncNode(ctx context.Context, name cache.ObjectName) error {
	node := cached[corev1.Node](k.nodes, name.Name)
	if node == nil {
		return nil
	}
	k.queue.AddAfter(name, leaseRenewal)
	if len(node.Status.Conditions) == 0 {
		node = node.DeepCopy()
		node.Status.Conditions = readyConditions()
		if _, err := k.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	leases := k.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease, err := leases.Get(ctx, node.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// An update creates a Lease that does not exist.
		lease = &coordinationv1.Lease{ObjectMeta: named(corev1.NamespaceNodeLease, node.Name)}
	} else if err != nil {
		return err
	}
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro()),
	}
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}
