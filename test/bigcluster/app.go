package bigcluster

import (
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// app is a Deployment with its ReplicaSet, budget, Service and EndpointSlice. Its pods are those from first up to end.
type app struct {
	namespace, name, hash string
	first, end            int
}

func (c Cluster) app(i int) app {
	return app{
		namespace: fmt.Sprintf("team-%03d", i/appsPerNamespace), name: fmt.Sprintf("service-%05d", i), hash: suffix(i, 9),
		first: i * replicas, end: min((i+1)*replicas, c.workloadPods()),
	}
}

func (a app) image() string               { return "registry.example/" + a.namespace + "/" + a.name + ":1.4.2" }
func (a app) replicaSet() string          { return a.name + "-" + a.hash }
func (a app) podName(i int) string        { return a.replicaSet() + "-" + suffix(i, 5) }
func (a app) selector() map[string]string { return map[string]string{"app.kubernetes.io/name": a.name} }

func (a app) template() corev1.PodTemplateSpec {
	template := podTemplate("app", a.image(), len(variables))
	template.Labels = map[string]string{
		"app.kubernetes.io/instance": a.name + "-production", "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/version": "1.4.2",
		"pod-template-hash": a.hash, "team": a.namespace,
	}
	maps.Copy(template.Labels, a.selector())
	template.Annotations = map[string]string{"checksum/config": fmt.Sprintf("%x", digest(a.name)), "prometheus.io/port": "8080", "prometheus.io/scrape": "true"}
	return template
}

func (c Cluster) nodeOf(pod int) int        { return pod % c.Nodes }
func (c Cluster) podAddress(pod int) string { return address("10.0.0.2", c.nodeOf(pod)<<8+pod/c.Nodes) }
func (c Cluster) isStuck(pod int) bool      { return c.isBroken(c.nodeOf(pod)) }

// isEndpoint is true of the failed pod too, which is the fault.
func (c Cluster) isEndpoint(pod int) bool { return !c.isStuck(pod) && c.nodeOf(pod) != deadNode }

func (c Cluster) count(a app) (wanted, ready int32) {
	for pod := a.first; pod < a.end; pod++ {
		if wanted++; c.isEndpoint(pod) && pod != failedPod {
			ready++
		}
	}
	return wanted, ready
}

func (c Cluster) namespace(i int) runtime.Object {
	return &corev1.Namespace{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: c.meta("Namespace", "", c.app(i*appsPerNamespace).namespace, clusterAge),
	}
}

func (c Cluster) deployment(i int) runtime.Object {
	a := c.app(i)
	wanted, ready := c.count(a)
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: c.meta("Deployment", a.namespace, a.name, clusterAge),
		Spec: appsv1.DeploymentSpec{
			Replicas: &wanted, Selector: &metav1.LabelSelector{MatchLabels: a.selector()}, Template: a.template(),
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
		},
		Status: appsv1.DeploymentStatus{Replicas: wanted, UpdatedReplicas: wanted, ReadyReplicas: ready, AvailableReplicas: ready},
	}
}

func (c Cluster) replicaSet(i int) runtime.Object {
	a := c.app(i)
	wanted, ready := c.count(a)
	set := &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: c.meta("ReplicaSet", a.namespace, a.replicaSet(), rolloutAge),
		Spec:   appsv1.ReplicaSetSpec{Replicas: &wanted, Selector: &metav1.LabelSelector{MatchLabels: a.selector()}, Template: a.template()},
		Status: appsv1.ReplicaSetStatus{Replicas: wanted, ReadyReplicas: ready, AvailableReplicas: ready},
	}
	set.Labels, set.OwnerReferences = set.Spec.Template.Labels, ownedBy("Deployment", a.name)
	return set
}

func (c Cluster) budget(i int) runtime.Object {
	const unavailable = 3
	a := c.app(i)
	wanted, ready := c.count(a)
	needed := max(0, wanted-unavailable)
	return &policyv1.PodDisruptionBudget{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: c.meta("PodDisruptionBudget", a.namespace, a.name, clusterAge),
		Spec: policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(unavailable)), Selector: &metav1.LabelSelector{MatchLabels: a.selector()}},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, ExpectedPods: wanted, CurrentHealthy: ready, DesiredHealthy: needed, DisruptionsAllowed: max(0, ready-needed),
		},
	}
}

func (c Cluster) workloadPod(i int) runtime.Object {
	a, age := c.app(i/replicas), rolloutAge
	if c.isStuck(i) {
		age = faultAge
	}
	pod := c.pod(a.template(), c.meta("Pod", a.namespace, a.podName(i), age), c.nodeOf(i), c.podAddress(i))
	pod.OwnerReferences = ownedBy("ReplicaSet", a.replicaSet())
	switch container := &pod.Status.ContainerStatuses[0]; {
	case c.isStuck(i):
		c.setUnready(pod, corev1.PodReadyToStartContainers)
		pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodPending, "", nil
		container.ContainerID, container.State = "", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	case i == failedPod:
		c.setUnready(pod, corev1.PodReadyToStartContainers)
		pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "Terminated"
		container.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "Error", FinishedAt: c.ago(faultAge)}}
	}
	return pod
}

func (c Cluster) service(i int) runtime.Object {
	a, ip := c.app(i), address("10.192.1.0", i)
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: c.meta("Service", a.namespace, a.name, clusterAge),
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, Selector: a.selector(), ClusterIP: ip, ClusterIPs: []string{ip},
			Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080), Protocol: corev1.ProtocolTCP}},
		},
	}
}

func (a app) podReference(i int) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: "Pod", Namespace: a.namespace, Name: a.podName(i), UID: uid("Pod", a.podName(i))}
}

func (c Cluster) endpointSlice(i int) runtime.Object {
	a := c.app(i)
	slice := &discoveryv1.EndpointSlice{
		TypeMeta:    metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
		ObjectMeta:  c.meta("EndpointSlice", a.namespace, a.name+"-"+suffix(i, 5), clusterAge),
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080)), Protocol: new(corev1.ProtocolTCP)}},
	}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: a.name, discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}
	slice.OwnerReferences = ownedBy("Service", a.name)
	slice.OwnerReferences[0].APIVersion = "v1"
	for pod := a.first; pod < a.end; pod++ {
		if ready := c.isEndpoint(pod); !c.isStuck(pod) {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{c.podAddress(pod)}, NodeName: new(nodeName(c.nodeOf(pod))), Zone: new(zone(c.nodeOf(pod))), TargetRef: new(a.podReference(pod)),
				Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &ready, Terminating: new(false)},
			})
		}
	}
	return slice
}

// event returns a stuck pod's complaint, a routine event for one pod in ten, or nil.
func (c Cluster) event(pod int) runtime.Object {
	if !c.isStuck(pod) && pod%10 != 0 {
		return nil
	}
	a := c.app(pod / replicas)
	d := digest(a.podName(pod))
	event := &corev1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, ObjectMeta: c.meta("Event", a.namespace, fmt.Sprintf("%s.%x", a.podName(pod), d[:8]), faultAge),
		InvolvedObject: a.podReference(pod), Source: corev1.EventSource{Component: "kubelet", Host: nodeName(c.nodeOf(pod))},
		Type: corev1.EventTypeNormal, Reason: "Pulled", Message: fmt.Sprintf("Container image %q already present on machine", a.image()),
		Count: 1, FirstTimestamp: c.ago(faultAge), LastTimestamp: c.ago(faultAge),
	}
	if c.isStuck(pod) {
		event.Type, event.Reason, event.Count, event.LastTimestamp = corev1.EventTypeWarning, "FailedCreatePodSandBox", 92, c.ago(10*time.Second)
		event.Message = fmt.Sprintf(`Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox "%x": `+
			`plugin type="flannel" failed (add): loadFlannelSubnetEnv failed: open /run/flannel/subnet.env: no such file or directory`, d)
	}
	return event
}
