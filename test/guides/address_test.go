package guides_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/fakecloud"
	"github.com/podberth/podberth/test/lab"
)

// zones each have one subnet and one node.
var zones = []string{"eu-west-1a", "eu-west-1b"}

func TestNoIPAddress(t *testing.T) {
	t.Parallel()
	l, ec2 := startCluster(t), fakecloud.NewAWS(t, vpc(250))
	addEKSNode(t, l, 0)
	strandPod(t, l)
	addEKSNode(t, l, 1)
	agents := lab.DaemonSet(metav1.NamespaceSystem, "aws-node")
	agents.Spec.Template.Spec.HostNetwork, agents.Spec.Template.Spec.Containers[0].Name = true, "aws-node"
	l.Create(t, agents)
	l.Kubectl("-n", agents.Namespace, "rollout", "status", "daemonset/aws-node").Expect(t, 0)
	g := open(t, "no-ip-address", l, ec2.Env()...)

	g.run(1) // diagnose
	g.run(1) // fix
	if wantOn(t, l, "web", "worker-2"); !getNode(t, l, "worker-1").Spec.Unschedulable {
		t.Error("fix did not cordon worker-1")
	}
	ec2.Set(vpc(100))
	g.run(0) // verify
	g.run(0) // release
	if getNode(t, l, "worker-1").Spec.Unschedulable {
		t.Error("worker-1 is still cordoned")
	}
	l.Podberth("diagnose").WithEnv(ec2.Env()...).Expect(t, 0)
	g.runAbridged(3, 3, 0) // pasted text
}

// vpc has two /24 subnets. Lambda has some ENIs in the first, which 250 of them fill.
func vpc(lambdas int) snapshot.Cloud {
	const id = "vpc-01234567"
	cloud := snapshot.Cloud{
		Account: "111122223333", Region: "eu-west-1",
		VPCs:          []*snapshot.VPC{{ID: id, CIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}}},
		InstanceTypes: []*snapshot.InstanceType{{Name: "m5.large", Interfaces: 3, AddressesPerInterface: 10}},
	}
	add := func(zone, host int, eni snapshot.Interface) {
		eni.ID, eni.Subnet, eni.VPC = fmt.Sprintf("eni-%d%07d", zone, host), cloud.Subnets[zone].ID, id
		eni.Primary, eni.Attached = address(zone, host), true
		cloud.Interfaces = append(cloud.Interfaces, &eni)
		cloud.Subnets[zone].Available--
	}
	for i, zone := range zones {
		cloud.Subnets = append(cloud.Subnets, &snapshot.Subnet{
			ID: fmt.Sprintf("subnet-0a1b2c3%d", i), VPC: id, Zone: zone,
			CIDR: netip.PrefixFrom(address(i, 0), 24), Available: 251,
		})
		add(i, 4, snapshot.Interface{Type: "interface", Instance: instance(i), DeleteOnTermination: true})
	}
	for i := range lambdas {
		add(0, 5+i, snapshot.Interface{Type: "lambda"})
	}
	return cloud
}

func address(zone, host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, byte(zone), byte(host)})
}

func instance(zone int) string { return fmt.Sprintf("i-0000000%d", zone) }

// addEKSNode adds a node that is too old to be still starting.
func addEKSNode(t *testing.T, l *lab.Lab, zone int) {
	node := lab.Node(fmt.Sprint("worker-", zone+1), lab.NodeLabel(corev1.LabelInstanceTypeStable, "m5.large"),
		lab.NodeLabel(corev1.LabelTopologyZone, zones[zone]), lab.NodeLabel(corev1.LabelTopologyRegion, "eu-west-1"),
		lab.Offers(corev1.ResourcePods, "29"))
	// The simulated kubelet takes its pods' addresses from the podCIDR.
	node.Spec = corev1.NodeSpec{
		ProviderID: "aws:///" + zones[zone] + "/" + instance(zone),
		PodCIDR:    netip.PrefixFrom(address(zone, 192), 27).String(),
	}
	node.Status.Addresses[0].Address = address(zone, 4).String()
	node.CreationTimestamp, node.Status.Conditions[0].LastTransitionTime = ago(10*time.Hour), ago(10*time.Hour)
	l.Restore(t, slices.Values([]runtime.Object{node}))
}

// strandPod plays the kubelet of worker-1, which cannot give a pod its network. The pod's replacement starts as usual.
func strandPod(t *testing.T, l *lab.Lab) {
	like := lab.Deployment(shop, "web", 1, lab.ManualPod)
	set := &appsv1.ReplicaSet{
		ObjectMeta: like.ObjectMeta,
		Spec:       appsv1.ReplicaSetSpec{Selector: like.Spec.Selector, Template: like.Spec.Template},
	}
	l.Create(t, set)
	pod := awaitPod(t, l, "web", "worker-1")
	l.Update(t, set, func() { set.Spec.Template.Annotations = nil })
	lab.Until(t, "the ReplicaSet to have its new template", func() bool {
		now, err := l.Client.AppsV1().ReplicaSets(shop).Get(t.Context(), set.Name, metav1.GetOptions{})
		return err == nil && now.Status.ObservedGeneration == set.Generation
	})
	l.Create(t, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: shop, Name: "sandbox"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: shop, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreatePodSandBox",
		Source: corev1.EventSource{Component: "kubelet", Host: "worker-1"},
		Message: `Failed to create pod sandbox: plugin type="aws-cni" name="aws-cni" failed (add): ` +
			`add cmd: failed to assign an IP address to container`,
		Count: 57, FirstTimestamp: ago(13 * time.Minute), LastTimestamp: metav1.Now(),
	})
}

func ago(age time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-age)) }
