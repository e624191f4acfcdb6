package lab

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
)

// The builders return plain objects: change any field, then pass them to Create.

// Annotations that steer a pod's simulated kubelet. Changing one on a live pod
// restarts its timer.
const (
	ReadyAfterAnnotation = "lab.podberth.dev/ready-after"
	StopAfterAnnotation  = "lab.podberth.dev/stop-after"
	ExitAfterAnnotation  = "lab.podberth.dev/exit-after"
	ExitCodeAnnotation   = "lab.podberth.dev/exit-code"

	manualKey = "lab.podberth.dev/manual"
)

// Never is longer than any test.
const Never = 1000 * time.Hour

// UniqueName returns prefix with a random ending.
func UniqueName(prefix string) string { return prefix + "-" + rand.String(6) }

// NodeOption changes a node as it is built.
type NodeOption func(*corev1.Node)

var nodeCount atomic.Uint32

// Node builds a Ready node with its own address and /24, 32 CPUs and 110 pods.
// Its kubelet renews its Lease and runs its pods, but never overwrites its status.
func Node(name string, options ...NodeOption) *corev1.Node {
	n := nodeCount.Add(1)
	podCIDR := fmt.Sprintf("10.%d.%d.0/24", 64+n>>8, n&0xff)
	resources := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("128Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
		Spec:       corev1.NodeSpec{PodCIDR: podCIDR, PodCIDRs: []string{podCIDR}},
		Status: corev1.NodeStatus{
			Capacity: resources, Allocatable: resources.DeepCopy(),
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.63.%d.%d", n>>8, n&0xff)}},
			NodeInfo:   corev1.NodeSystemInfo{BootID: UniqueName("boot"), OperatingSystem: "linux", Architecture: "amd64", KubeletVersion: "v1.34.3"},
			Conditions: readyConditions(),
		},
	}
	for _, option := range options {
		option(node)
	}
	return node
}

func readyConditions() []corev1.NodeCondition {
	return []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}}
}

// ManualNode has no kubelet: no Lease, and its pods neither start nor stop.
func ManualNode(node *corev1.Node) { node.Labels[manualKey] = "true" }

// NodeLabel sets a label.
func NodeLabel(key, value string) NodeOption {
	return func(node *corev1.Node) { node.Labels[key] = value }
}

// Offers sets a resource's capacity and allocatable amount.
func Offers(name corev1.ResourceName, amount string) NodeOption {
	return func(node *corev1.Node) {
		node.Status.Capacity[name], node.Status.Allocatable[name] = resource.MustParse(amount), resource.MustParse(amount)
	}
}

// PodOption changes a pod, or a workload's template, as it is built.
type PodOption func(*corev1.PodTemplateSpec)

// Template builds a pod template labelled app=name, with one container on port 8080.
func Template(name string, options ...PodOption) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: "example.com/" + name + ":1", Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
		}}},
	}
	for _, option := range options {
		option(&template)
	}
	return template
}

// ManualPod is never started by its kubelet, so that a test can write its status.
func ManualPod(template *corev1.PodTemplateSpec) { Annotated(manualKey, "true")(template) }

// ReadyAfter makes a pod Running at once, and Ready only after delay.
func ReadyAfter(delay time.Duration) PodOption {
	return Annotated(ReadyAfterAnnotation, delay.String())
}

// StopAfter keeps a deleted pod terminating for delay, whatever its grace period.
func StopAfter(delay time.Duration) PodOption { return Annotated(StopAfterAnnotation, delay.String()) }

// ExitAfter ends a pod delay after it is Ready: Succeeded for code 0, else Failed.
func ExitAfter(delay time.Duration, code int) PodOption {
	return func(template *corev1.PodTemplateSpec) {
		Annotated(ExitAfterAnnotation, delay.String())(template)
		Annotated(ExitCodeAnnotation, strconv.Itoa(code))(template)
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
}

// Annotated sets an annotation.
func Annotated(key, value string) PodOption {
	return func(template *corev1.PodTemplateSpec) {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
	}
}

// Labelled sets a label.
func Labelled(key, value string) PodOption {
	return func(template *corev1.PodTemplateSpec) { template.Labels[key] = value }
}

// BoundTo bypasses the scheduler.
func BoundTo(node string) PodOption {
	return func(template *corev1.PodTemplateSpec) { template.Spec.NodeName = node }
}

// OnNodes limits a pod to nodes with a label. It keeps tests that share a lab apart.
func OnNodes(key, value string) PodOption {
	return func(template *corev1.PodTemplateSpec) { template.Spec.NodeSelector = map[string]string{key: value} }
}

// Requests sets a resource's request and limit.
func Requests(name corev1.ResourceName, amount string) PodOption {
	return func(template *corev1.PodTemplateSpec) {
		resources := &template.Spec.Containers[0].Resources
		if resources.Requests == nil {
			resources.Requests, resources.Limits = corev1.ResourceList{}, corev1.ResourceList{}
		}
		resources.Requests[name], resources.Limits[name] = resource.MustParse(amount), resource.MustParse(amount)
	}
}

// Pod builds a pod without a controller.
func Pod(namespace, name string, options ...PodOption) *corev1.Pod {
	template := Template(name, options...)
	template.Namespace, template.Name = namespace, name
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// Deployment builds a Deployment of pods labelled app=name.
func Deployment(namespace, name string, replicas int32, options ...PodOption) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: named(namespace, name),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selecting(name), Template: Template(name, options...)},
	}
}

// StatefulSet builds a StatefulSet of pods labelled app=name.
func StatefulSet(namespace, name string, replicas int32, options ...PodOption) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: named(namespace, name),
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, ServiceName: name, Selector: selecting(name), Template: Template(name, options...)},
	}
}

// DaemonSet builds a DaemonSet of pods labelled app=name.
func DaemonSet(namespace, name string, options ...PodOption) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: named(namespace, name),
		Spec:       appsv1.DaemonSetSpec{Selector: selecting(name), Template: Template(name, options...)},
	}
}

// Service builds a Service for the pods labelled app=name.
func Service(namespace, name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: named(namespace, name),
		Spec:       corev1.ServiceSpec{Selector: selecting(name).MatchLabels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}},
	}
}

// MinAvailable builds a budget for the pods labelled app=name.
func MinAvailable(namespace, name string, pods int32) *policyv1.PodDisruptionBudget {
	value := intstr.FromInt32(pods)
	return &policyv1.PodDisruptionBudget{ObjectMeta: named(namespace, name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selecting(name), MinAvailable: &value}}
}

// MaxUnavailable builds a budget for the pods labelled app=name.
func MaxUnavailable(namespace, name string, pods int32) *policyv1.PodDisruptionBudget {
	value := intstr.FromInt32(pods)
	return &policyv1.PodDisruptionBudget{ObjectMeta: named(namespace, name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selecting(name), MaxUnavailable: &value}}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}
