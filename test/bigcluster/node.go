package bigcluster

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func (c Cluster) lastHeard(node int) metav1.Time {
	if node == deadNode {
		return c.ago(faultAge)
	}
	return c.ago(time.Duration(node%10) * time.Second)
}

func (c Cluster) node(i int) runtime.Object {
	name, podRange := nodeName(i), address("10.0.0.0", i<<8)+"/24"
	resources := corev1.ResourceList{
		"cpu": resource.MustParse("32"), "memory": resource.MustParse("128Gi"), "ephemeral-storage": resource.MustParse("200Gi"), "pods": resource.MustParse("110"),
	}
	node := &corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: c.meta("Node", "", name, clusterAge),
		Spec: corev1.NodeSpec{PodCIDR: podRange, PodCIDRs: []string{podRange}},
		Status: corev1.NodeStatus{
			Capacity: resources, Allocatable: resources, Conditions: c.nodeConditions(i),
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress(i)}, {Type: corev1.NodeHostName, Address: name}},
			NodeInfo: corev1.NodeSystemInfo{
				BootID: string(uid("boot", name)), SystemUUID: string(uid("system", name)), KubeletVersion: "v1.37.2", KernelVersion: "6.12.40",
				OSImage: "Debian GNU/Linux 13 (trixie)", ContainerRuntimeVersion: "containerd://2.1.4", OperatingSystem: "linux", Architecture: "amd64",
			},
		},
	}
	node.Labels = map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		corev1.LabelTopologyRegion: "region-1", corev1.LabelTopologyZone: zone(i), corev1.LabelInstanceTypeStable: "general-32",
	}
	node.Annotations = map[string]string{
		"flannel.alpha.coreos.com/backend-type": "vxlan", "flannel.alpha.coreos.com/kube-subnet-manager": "true",
		"flannel.alpha.coreos.com/public-ip": nodeAddress(i), "node.alpha.kubernetes.io/ttl": "0",
	}
	for n := range 25 {
		image := c.app(i + n).image()
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{imageID(image), image}, SizeBytes: int64(40+n) << 20})
	}
	if i == deadNode {
		for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect, TimeAdded: new(c.ago(faultAge))})
		}
	}
	return node
}

func (c Cluster) nodeConditions(node int) []corev1.NodeCondition {
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse, Reason: "FlannelIsUp", Message: "Flannel is running on this node"},
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	}
	for i := range conditions {
		condition := &conditions[i]
		condition.LastHeartbeatTime, condition.LastTransitionTime = c.lastHeard(node), c.ago(clusterAge)
		if node == deadNode && condition.Type != corev1.NodeNetworkUnavailable {
			condition.Status, condition.Reason, condition.Message = corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."
			condition.LastTransitionTime = c.ago(faultAge)
		}
	}
	return conditions
}

func (c Cluster) lease(node int) runtime.Object {
	return &coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		ObjectMeta: c.meta("Lease", corev1.NamespaceNodeLease, nodeName(node), clusterAge),
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(nodeName(node)), LeaseDurationSeconds: new(int32(40)), RenewTime: &metav1.MicroTime{Time: c.lastHeard(node).Time},
		},
	}
}

func (c Cluster) flannelConfig(int) runtime.Object {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: c.meta("ConfigMap", metav1.NamespaceSystem, "kube-flannel-cfg", clusterAge),
		Data: map[string]string{"net-conf.json": "{\n  \"Network\": \"10.0.0.0/9\",\n  \"Backend\": {\"Type\": \"vxlan\"}\n}\n"},
	}
}

const flannel = 0

var daemons = [daemonsPerNode]struct{ name, container, image string }{
	flannel: {"kube-flannel-ds", "kube-flannel", "registry.example/flannel:v0.27.3"},
	{"kube-proxy", "kube-proxy", "registry.example/kube-proxy:v1.37.2"},
}

func daemonTemplate(i int) corev1.PodTemplateSpec {
	template := podTemplate(daemons[i].container, daemons[i].image, 2)
	template.Labels = map[string]string{"k8s-app": daemons[i].name}
	template.Spec.HostNetwork, template.Spec.Containers[0].Ports = true, nil
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return template
}

func (c Cluster) daemonSet(i int) runtime.Object {
	template, nodes := daemonTemplate(i), int32(c.Nodes)
	ready := nodes - 1
	for node := firstBrokenNode; i == flannel && c.isBroken(node); node++ {
		ready--
	}
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: c.meta("DaemonSet", metav1.NamespaceSystem, daemons[i].name, clusterAge),
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		Status: appsv1.DaemonSetStatus{
			DesiredNumberScheduled: nodes, CurrentNumberScheduled: nodes, UpdatedNumberScheduled: nodes, NumberReady: ready, NumberAvailable: ready,
		},
	}
}

func (c Cluster) daemonPod(i int) runtime.Object {
	daemon, node := i/c.Nodes, i%c.Nodes
	name := daemons[daemon].name
	pod := c.pod(daemonTemplate(daemon), c.meta("Pod", metav1.NamespaceSystem, fmt.Sprintf("%s-%s", name, suffix(node, 5)), clusterAge), node, nodeAddress(node))
	pod.OwnerReferences = ownedBy("DaemonSet", name)
	if daemon == flannel && c.isBroken(node) {
		c.setUnready(pod)
		status := &pod.Status.ContainerStatuses[0]
		status.RestartCount, status.State = 9, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", StartedAt: c.ago(time.Minute), FinishedAt: c.ago(time.Minute)}
	}
	return pod
}
