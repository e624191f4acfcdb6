package extract

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// agentNames and controllerNames map the names that components go by, as a workload or in a label, to their roles.
var agentNames = map[string]snapshot.Role{
	"aws-node": snapshot.AWSNode, "tke-eni-agent": snapshot.TKEAgent, "tke-bridge-agent": snapshot.TKEBridge,
	"calico-node": snapshot.CalicoNode, "canal": snapshot.Canal, "rke2-canal": snapshot.Canal,
	"cilium": snapshot.Cilium, "cilium-agent": snapshot.Cilium, "anetd": snapshot.Cilium,
	"flannel": snapshot.Flannel, "kube-flannel": snapshot.Flannel, "kube-flannel-ds": snapshot.Flannel,
	"kube-router": snapshot.KubeRouter, "kindnet": snapshot.Kindnet, "netd": snapshot.Netd,
	"azure-cns": snapshot.AzureCNS, "azure-cns-win": snapshot.AzureCNS, "azure-cni-networkmonitor": snapshot.AzureMonitor,
	"terway": snapshot.Terway, "terway-eniip": snapshot.Terway, "terway-eni": snapshot.Terway,
	"multus": snapshot.Multus, "kube-multus-ds": snapshot.Multus, "tke-cni-agent": snapshot.Multus,
	"weave-net": snapshot.OtherAgent, "antrea-agent": snapshot.OtherAgent, "kube-ovn-cni": snapshot.OtherAgent,
	"ovnkube-node": snapshot.OtherAgent, "vpc-native-ip-cni": snapshot.OtherAgent,
}

var controllerNames = map[string]snapshot.Role{
	"tke-eni-ipamd": snapshot.TKEIPAMD, "tke-eni-ip-scheduler": snapshot.TKEScheduler,
	"add-pod-eni-ip-limit-webhook": snapshot.TKEWebhook, "cilium-operator": snapshot.CiliumOperator,
	"kube-controller-manager": snapshot.ControllerManager, "kube-apiserver": snapshot.APIServer,
	"cloud-controller-manager": snapshot.CloudController, "aws-cloud-controller-manager": snapshot.CloudController,
	"openstack-cloud-controller-manager": snapshot.CloudController, "hcloud-cloud-controller-manager": snapshot.CloudController,
	"cluster-autoscaler": snapshot.Autoscaler, "aws-cluster-autoscaler": snapshot.Autoscaler, "karpenter": snapshot.Autoscaler,
}

var nameLabels = []string{"k8s-app", "app.kubernetes.io/name", "component", "name", "app"}

// keptSetting matches the variables and flags that some analysis reads. None of them holds a secret.
var keptSetting = regexp.MustCompile(`^(` + strings.Join([]string{
	`WARM_(ENI|IP|PREFIX)_TARGET|MINIMUM_IP_TARGET|MAX_ENI|IP_COOLDOWN_PERIOD|CLUSTER_NAME|VPC_ID`,
	`ENABLE_(PREFIX_DELEGATION|POD_ENI|SUBNET_DISCOVERY|IPv4|IPv6|MULTI_NIC)|DISABLE_LEAKED_ENI_CLEANUP`,
	`AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG|AWS_MANAGE_ENIS_NON_SCHEDULABLE|ENI_CONFIG_(LABEL|ANNOTATION)_DEF`,
	`USE_POD_CIDR|CALICO_NETWORKING_BACKEND|CALICO_IPV4POOL_CIDR|TKE_ENI_IPAMD_(SUBNET|VPC|CLUSTER)_ID`,
	`--(allocate-node-cidrs|cluster-cidr|node-cidr-mask-size(-ipv4)?|configure-cloud-routes|service-cluster-ip-range)`,
	`--(controllers|cluster-?[iI][dD]|ip-m(in|ax)-warm-target|claim-expired-duration|enable-quick-release)`,
}, "|") + `)$`)

// RoleOf returns the role of a pod or workload, or "" for an ordinary one.
// Only a DaemonSet or its pod can be an agent.
func RoleOf(object *metav1.ObjectMeta, daemon bool) snapshot.Role {
	names := controllerNames
	if daemon {
		names = agentNames
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && names[owner.Name] != "" {
		return names[owner.Name]
	}
	if role := names[object.Name]; role != "" {
		return role
	}
	for _, label := range nameLabels {
		if role := names[object.Labels[label]]; role != "" {
			return role
		}
	}
	if daemon {
		return RoleOf(object, false)
	}
	return ""
}

// podRole lets a pod with no controller be an agent too, as a static pod or one that was saved without its owner.
func podRole(object *corev1.Pod, pod *snapshot.Pod) snapshot.Role {
	unowned := (pod.Controller.Name == "" || pod.IsMirror()) && (pod.HostNetwork || pod.Namespace == metav1.NamespaceSystem)
	role := RoleOf(&object.ObjectMeta, pod.IsDaemon() || unowned)
	if role == "" && pod.IsDaemon() && isUnknownAgent(pod.Controller.Name, &object.Spec) {
		return snapshot.OtherAgent
	}
	return role
}

var (
	cniInName = regexp.MustCompile(`(^|-)cni(-|$)`)
	// notTheNetwork are DaemonSets with "cni" in their names that only watch it, or chain a mesh behind it.
	notTheNetwork = regexp.MustCompile(`monitor|metrics|exporter|istio|linkerd|kuma|consul|sriov`)
)

// isUnknownAgent recognises by its name the DaemonSet of a CNI that is in no table of ours.
func isUnknownAgent(daemonSet string, spec *corev1.PodSpec) bool {
	return spec.HostNetwork && cniInName.MatchString(daemonSet) && !notTheNetwork.MatchString(daemonSet)
}

func component(role snapshot.Role, spec *corev1.PodSpec) *snapshot.Component {
	if role == "" {
		return nil
	}
	c := &snapshot.Component{Role: role, Settings: snapshot.Settings{}}
	if len(spec.Containers) == 0 {
		return c
	}
	isMain := func(c corev1.Container) bool { return agentNames[c.Name] == role || controllerNames[c.Name] == role }
	main := &spec.Containers[max(0, slices.IndexFunc(spec.Containers, isMain))]
	c.Container, c.Image = main.Name, main.Image
	for _, variable := range main.Env {
		if variable.ValueFrom == nil && keptSetting.MatchString(variable.Name) {
			c.Settings[variable.Name] = variable.Value
		}
	}
	// Fields, because some distributions start components through a shell.
	words := strings.Fields(strings.Join(slices.Concat(main.Command, main.Args), " "))
	for i, word := range words {
		flag, value, joined := strings.Cut(word, "=")
		if !strings.HasPrefix(flag, "--") || !keptSetting.MatchString(flag) {
			continue
		}
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		c.Settings[flag] = value
	}
	return c
}
