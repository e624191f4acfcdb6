package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/fakecloud"
	"github.com/podberth/podberth/test/lab"
)

// incident is an EKS cluster with three faults: a fragmented subnet, a node whose
// agent crash-loops, and a failed pod that is still a ready endpoint.
type incident struct {
	*lab.Lab
	ec2 *fakecloud.Fake
}

const (
	shop             = "shop"
	fragmentedSubnet = "subnet-0a0a0a0a"
	roomySubnet      = "subnet-0b0b0b0b"
)

var incidentFindings = []string{"subnet-fragmented Subnet/" + fragmentedSubnet, "cni-agent-down Node/broken", "stale-endpoint Service/shop/cache"}

// incidentNodes are in eu-west-1b and hold a prefix, but for the starved one.
var incidentNodes = []struct{ name, zone, subnet, address, prefix string }{
	{"starved", "eu-west-1a", fragmentedSubnet, "10.0.0.20", ""},
	{"broken", "eu-west-1b", roomySubnet, "10.0.16.10", "10.0.17.0/28"},
	{"worker-1", "eu-west-1b", roomySubnet, "10.0.16.11", "10.0.17.16/28"},
	{"worker-2", "eu-west-1b", roomySubnet, "10.0.16.12", "10.0.17.32/28"},
}

func startIncident(t *testing.T) incident {
	t.Helper()
	in := incident{Lab: lab.Start(t, lab.Options{}), ec2: fakecloud.NewAWS(t, incidentVPC())}
	in.addNodes(t)
	workers := lab.OnNodes("pool", "worker")
	in.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: shop}})
	lab.Eventually(t, "the namespace to admit pods", func() error { return in.Objects.Create(t.Context(), lab.Pod(shop, "cache", workers)) })
	in.Create(t, lab.Service(shop, "cache"), lab.Deployment(shop, "web", 3, workers), lab.Service(shop, "web"), lab.MaxUnavailable(shop, "web", 1))
	in.ReadyPods(t, shop, "web", 3)
	in.strandPod(t)
	in.crashAgent(t)
	failWhileRouted(t, in.Lab, shop, "cache")
	return in
}

// podberth runs as who, against the fake EC2.
func (in incident) podberth(who lab.Identity, args ...string) lab.Command {
	return who.Podberth(args...).WithEnv(in.ec2.Env()...)
}

func incidentVPC() snapshot.Cloud {
	const vpc = "vpc-01234567"
	cloud := snapshot.Cloud{
		Account: "111122223333", Region: "eu-west-1",
		VPCs: []*snapshot.VPC{{ID: vpc, CIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}}},
		Subnets: []*snapshot.Subnet{
			{ID: fragmentedSubnet, VPC: vpc, Zone: "eu-west-1a", CIDR: netip.MustParsePrefix("10.0.0.0/25"), Available: 128 - 5 - 6},
			{ID: roomySubnet, VPC: vpc, Zone: "eu-west-1b", CIDR: netip.MustParsePrefix("10.0.16.0/20"), Available: 4096 - 5 - 3*17},
		},
		InstanceTypes: []*snapshot.InstanceType{{Name: "m5.large", Interfaces: 3, AddressesPerInterface: 10,
			SupportsPrefixes: true}},
	}
	for i, node := range incidentNodes {
		eni := &snapshot.Interface{
			ID: fmt.Sprintf("eni-0000000%d", i), Subnet: node.subnet, VPC: vpc, Type: "interface", Primary: netip.MustParseAddr(node.address),
			Attached: true, DeleteOnTermination: true, Instance: fmt.Sprintf("i-0000000%d", i),
		}
		if node.prefix != "" {
			eni.Prefixes = []netip.Prefix{netip.MustParsePrefix(node.prefix)}
		}
		cloud.Interfaces = append(cloud.Interfaces, eni)
	}
	// The starved node's own address spoils one of the six delegable blocks, and these the rest.
	for block := 2; block <= 6; block++ {
		cloud.Interfaces = append(cloud.Interfaces, &snapshot.Interface{
			ID: fmt.Sprintf("eni-1000000%d", block), Subnet: fragmentedSubnet, VPC: vpc, Type: "lambda", Attached: true,
			Primary: netip.AddrFrom4([4]byte{10, 0, 0, byte(16*block + 3)}),
		})
	}
	return cloud
}

func (in incident) addNodes(t *testing.T) {
	t.Helper()
	for i, spec := range incidentNodes {
		pool, _, _ := strings.Cut(spec.name, "-")
		node := lab.Node(spec.name, lab.NodeLabel("pool", pool), lab.NodeLabel(corev1.LabelInstanceTypeStable, "m5.large"),
			lab.NodeLabel(corev1.LabelTopologyZone, spec.zone), lab.NodeLabel(corev1.LabelTopologyRegion, "eu-west-1"))
		node.Spec.ProviderID = fmt.Sprintf("aws:///%s/i-0000000%d", spec.zone, i)
		node.Status.Addresses[0].Address = spec.address
		node.CreationTimestamp, node.Status.Conditions[0].LastTransitionTime = minutesAgo(600), minutesAgo(600)
		if spec.prefix != "" {
			node.Spec.PodCIDR, node.Spec.PodCIDRs = spec.prefix, nil // Its pods get their addresses from it.
		}
		in.Restore(t, slices.Values([]runtime.Object{node}))
	}
	agents := agentDaemonSet("aws-node")
	agents.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "ENABLE_PREFIX_DELEGATION", Value: "true"}, {Name: "WARM_PREFIX_TARGET", Value: "1"}}
	in.Create(t, agents)
	in.ReadyPods(t, metav1.NamespaceSystem, "aws-node", len(incidentNodes))
}

// strandPod plays the starved node's kubelet, which cannot make a sandbox.
func (in incident) strandPod(t *testing.T) {
	t.Helper()
	pod := lab.Pod(shop, "checkout", lab.BoundTo("starved"), lab.ManualPod)
	in.Create(t, pod)
	in.Create(t, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: shop, Name: "checkout.1"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: shop, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreatePodSandBox", Source: corev1.EventSource{Component: "kubelet", Host: "starved"},
		Message: `Failed to create pod sandbox: plugin type="aws-cni" name="aws-cni" failed (add): add cmd: failed to assign an IP address to container`,
		Count:   57, FirstTimestamp: minutesAgo(13), LastTimestamp: metav1.Now(),
	})
}

func (in incident) crashAgent(t *testing.T) {
	t.Helper()
	agents := in.Pods(t, metav1.NamespaceSystem, "aws-node")
	agent := &agents[slices.IndexFunc(agents, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "broken" })]
	in.UpdateStatus(t, agent, func() {
		agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: minutesAgo(20)}}
		status := &agent.Status.ContainerStatuses[0]
		status.Ready, status.RestartCount = false, 9
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", FinishedAt: minutesAgo(1)}
	})
	node := lab.Node("broken")
	in.UpdateStatus(t, node, func() {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue, Reason: "NetworkPluginDown", LastTransitionTime: minutesAgo(20),
		})
	})
}

// failWhileRouted changes only the phase of a Service's one pod, as a kubelet
// with the shutdown bug does. The controllers take no notice of that.
func failWhileRouted(t *testing.T, l *lab.Lab, namespace, app string) {
	t.Helper()
	pod := &l.ReadyPods(t, namespace, app, 1)[0]
	lab.Until(t, "the pod to be an endpoint", func() bool {
		list, err := l.Client.DiscoveryV1().EndpointSlices(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=" + app})
		return err == nil && len(list.Items) == 1 && len(list.Items[0].Endpoints) == 1 && *list.Items[0].Endpoints[0].Conditions.Ready
	})
	l.SettleEndpoints(t, namespace)
	l.UpdateStatus(t, pod, func() { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "Terminated" })
}

func minutesAgo(minutes int) metav1.Time {
	return metav1.NewTime(time.Now().Add(-time.Duration(minutes) * time.Minute))
}
