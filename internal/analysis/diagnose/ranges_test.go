package diagnose_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/cni/azure"
	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/cni/cilium"
	"github.com/podberth/podberth/internal/snapshot"
)

func cidrs(values ...string) []netip.Prefix {
	var parsed []netip.Prefix
	for _, value := range values {
		parsed = append(parsed, netip.MustParsePrefix(value))
	}
	return parsed
}

func TestNodeRanges(t *testing.T) {
	runVariations(t, []variation{
		{"a full cluster range shows without its event", "cluster-cidr-too-small", func(i incident) { i.Events = without(i.Events, "hazel") },
			[]string{"cluster-cidr-exhausted/node-without-range Node/hazel"}},
		{"a full node range shows without events", "node-cidr-full", func(i incident) { i.Events = nil }, []string{"pool-exhausted/node-range Node/dogwood"}},
		{"few pods prove no leak unless all were read", "k3s-host-local-leak", func(i incident) { i.forget(snapshot.KindPod) },
			[]string{"pool-exhausted/by-message Node/ibis"}},
		{"a second network's range is not the node's", "k3s-host-local-leak", func(i incident) {
			i.sandboxSays("failed to allocate for range 0: no IP addresses available in range set: 192.168.50.200-192.168.50.210")
		}, []string{"pool-exhausted/other-range Node/ibis"}},
		{"GKE has no range for a new node", "lookalike-insufficient-cpu", func(i incident) {
			i.event(i.pod("builder").Ref, "FailedScaleUp", "Node scale up in zones x associated with this pod failed: IP space exhausted.")
		}, []string{"cluster-cidr-exhausted/scale-up Pod/ci/builder"}},
		{"AKS has no room for a new node", "lookalike-insufficient-cpu", func(i incident) {
			i.event(i.pod("builder").Ref, "FailedScaleUp", `Code="SubnetIsFull" Message="Subnet aks-nodes with address prefix 10.0.0.0/24 does not have enough capacity"`)
		}, []string{"subnet-exhausted/scale-up Subnet/aks-nodes"}},
		{"flannel's network does not hold the node's range", "flannel-no-pod-cidr", func(i incident) {
			i.node("fir").PodCIDRs, i.Logs = cidrs("10.9.0.0/24"), nil
			i.Add(&snapshot.ConfigMap{Meta: meta(snapshot.KindConfigMap, "kube-flannel", "kube-flannel-cfg"), Settings: snapshot.Settings{"podRange": "10.244.0.0/16"}})
		}, []string{"cni-config-invalid/flannel-network Node/fir"}},
	})
}

func TestABurstIsNoLeak(t *testing.T) {
	// In this case three pods hold an address of the 253, and two others have been refused for minutes.
	const base, burst = "k3s-host-local-leak", 250
	each := func(do func(i incident, ref snapshot.Ref)) func(incident) {
		return func(i incident) {
			for n := range burst {
				ref := meta(snapshot.KindPod, "jobs", fmt.Sprint("burst-", n)).Ref
				ref.UID = ref.Name
				do(i, ref)
			}
		}
	}
	report := func(i incident, ref snapshot.Ref, reason string, age time.Duration) {
		i.Add(&snapshot.Event{Meta: meta(snapshot.KindEvent, ref.Namespace, ref.Name), About: ref, Host: "ibis", Reason: reason, Count: 1, First: i.ago(age), Last: i.ago(age)})
	}
	pods := func(phase corev1.PodPhase, age time.Duration, reason string) func(incident) {
		return each(func(i incident, ref snapshot.Ref) {
			i.Add(&snapshot.Pod{
				Meta: snapshot.Meta{Ref: ref, Created: i.ago(age)}, Node: "ibis", Phase: phase,
				Conditions: snapshot.Conditions{{Type: "Ready", Status: corev1.ConditionFalse, Since: i.ago(age)}},
			})
			if reason != "" {
				report(i, ref, reason, age)
			}
		})
	}
	deleted := func(age time.Duration) func(incident) {
		return each(func(i incident, ref snapshot.Ref) { report(i, ref, "Killing", age) })
	}
	firstRefusal := func(i incident) {
		i.Events = nil
		for _, pod := range i.Pods {
			if pod.Phase == corev1.PodPending {
				pod.Created, pod.Conditions = i.ago(5*time.Second), nil
				report(i, pod.Ref, "FailedCreatePodSandBox", 0)
			}
		}
		i.sandboxSays("failed to allocate for range 0: no IP addresses available in range set")
	}
	open, leak := []string{"?"}, []string{"ip-leak/stale-leases Node/ibis"}
	runVariations(t, []variation{
		{"new pods whose addresses are not reported yet", base, pods(corev1.PodPending, 5*time.Second, ""), open},
		{"pods whose sandboxes are slow to start", base, func(i incident) {
			pods(corev1.PodPending, 3*time.Minute, "")(i)
			i.Coverage = append(i.Coverage, snapshot.Listing{Kind: snapshot.KindEvent})
		}, open},
		{"pods that have long been pulling an image", base, pods(corev1.PodPending, 10*time.Minute, "Pulling"), open},
		{"pods that have just finished", base, pods(corev1.PodSucceeded, 5*time.Second, ""), open},
		{"pods that have just been deleted", base, deleted(20 * time.Second), open},
		{"pods that were deleted before they started", base, each(func(i incident, ref snapshot.Ref) {
			i.Add(&snapshot.Event{
				Meta: meta(snapshot.KindEvent, ref.Namespace, ref.Name), About: ref, Reason: "Scheduled",
				Message: "Successfully assigned jobs/" + ref.Name + " to ibis", First: i.ago(time.Second), Last: i.ago(time.Second),
			})
		}), open},
		{"a first refusal, with some events unread", base, func(i incident) { firstRefusal(i); i.forget(snapshot.KindEvent) }, open},
		{"a first refusal that no pod can explain", base, firstRefusal, leak},
		{"new pods that were refused hold nothing", base, pods(corev1.PodPending, 5*time.Second, "FailedCreatePodSandBox"), leak},
		{"pods that finished long ago hold nothing", base, pods(corev1.PodSucceeded, 10*time.Minute, ""), leak},
		{"pods that were deleted long ago hold nothing", base, deleted(10 * time.Minute), leak},
	})
}

func TestMaxPodsAdviceCountsHostNetworkPods(t *testing.T) {
	for _, hostNetwork := range []int{0, 1, 4} {
		i := load(t, "node-cidr-full")
		node := i.node("dogwood")
		i.Pods = slices.DeleteFunc(i.Pods, func(pod *snapshot.Pod) bool { return pod.HostNetwork })
		i.Workloads = nil
		for n := range hostNetwork {
			i.Add(&snapshot.Pod{Meta: meta(snapshot.KindPod, "ops", fmt.Sprint("exporter-", n)), Node: node.Name, HostNetwork: true, Phase: corev1.PodRunning})
		}
		safe := cni.Size(node.PodCIDRs[0]) - 3 + hostNetwork
		advice := func() (found []string) {
			d := i.diagnose()
			for _, f := range slices.Concat(d.Findings, d.Risks) {
				for _, step := range f.Steps {
					if number := regexp.MustCompile(`maxPods to (\d+)`).FindStringSubmatch(step.Text); number != nil && f.Subject == node.Subject() {
						found = append(found, number[1])
					}
				}
			}
			return found
		}
		before := node.Allocatable[corev1.ResourcePods]
		node.Allocatable[corev1.ResourcePods] = int64(safe)
		if got := advice(); len(got) > 0 {
			t.Errorf("maxPods is already %d, yet the advice is %v", safe, got)
		}
		node.Allocatable[corev1.ResourcePods] = before
		// The finding gives the advice while pods wait, and the risk once none does.
		for _, source := range []string{"finding", "risk"} {
			if got := advice(); !slices.Equal(got, []string{strconv.Itoa(safe)}) {
				t.Errorf("with %d host-network pods, the %s advises %v, want %d", hostNetwork, source, got, safe)
			}
			i.dropPending()
		}
	}
}

func TestCalico(t *testing.T) {
	// Bookings younger than Calico's own grace are not leaks.
	renew := func(i incident) {
		for _, block := range i.IPAMBlocks {
			for n := range block.Allocations {
				block.Allocations[n].At = i.ago(time.Minute)
			}
		}
	}
	runVariations(t, []variation{
		{"a pool that is really full", "calico-pool-leaked", renew, []string{"pool-exhausted/calico-pool IPPool/dc1-a"}},
		{"unread pods are not gone", "calico-pool-leaked", func(i incident) { i.forget(snapshot.KindPod) }, []string{"pool-exhausted/calico-pool"}},
		{"the node may use another pool", "calico-pool-leaked", func(i incident) { i.IPPools[1].NodeSelector = "all()" }, []string{"?"}},
		{"the pod asks for the full pool", "calico-pool-leaked", func(i incident) {
			i.IPPools[1].NodeSelector = "all()"
			i.sandboxSays("Assigned 0 out of 1 requested IPv4 addresses; No IPs available in pools: [10.233.64.0/26]")
		}, []string{"ip-leak/calico-bookings"}},
		{"no pool selects the node", "calico-pool-leaked", func(i incident) { i.IPPools[0].Disabled = true }, []string{"cni-config-invalid/no-pool Node/quince"}},
		{"the block limit", "calico-pool-leaked", func(i incident) {
			renew(i)
			i.IPPools[0].CIDRs = cidrs("10.233.64.0/24")
			i.Add(&snapshot.IPAMConfig{
				Meta: meta(calico.KindIPAMConfig, "", "default"), StrictAffinity: true, MaxBlocksPerHost: 1,
			})
		}, []string{"node-ip-limit/block-limit Node/quince"}},
		{"only the message", "calico-pool-leaked", func(i incident) {
			i.IPAMBlocks, i.IPPools = nil, nil
			i.forget(calico.KindIPAMBlock, calico.KindIPPool)
		}, []string{"pool-exhausted/by-message Node/quince"}},
	})
}

func TestCilium(t *testing.T) {
	teak := func(i incident) *snapshot.NodeIPAM { return all(i, i.NodeIPAMs, "teak")[0] }
	setMode := func(i incident, mode string) {
		i.ConfigMap("cilium-config")["ipam"], teak(i).Error, i.Logs = mode, "", nil
	}
	runVariations(t, []variation{
		{"the count is enough without the operator's error", "cilium-cluster-pool-full", func(i incident) { teak(i).Error = "" },
			[]string{"cluster-cidr-exhausted/node-without-range Node/teak"}},
		{"a healthy operator that assigns nothing", "cilium-cluster-pool-full", func(i incident) {
			teak(i).Error, i.ConfigMap("cilium-config")["cluster-pool-ipv4-cidr"] = "", "10.38.0.0/16"
		}, []string{"pod-cidr-missing/cilium Node/teak"}},
		{"an agent that fails with its range in place", "cilium-cluster-pool-full", func(i incident) {
			setMode(i, "cluster-pool")
			teak(i).PodCIDRs = cidrs("10.38.2.0/24")
		}, []string{"cni-agent-down/crash-loop Node/teak"}},
		{"a full multi-pool", "cilium-cluster-pool-full", func(i incident) {
			setMode(i, "multi-pool")
			i.Add(&snapshot.IPPool{
				Meta: meta(cilium.KindCiliumPodIPPool, "", "default"), CIDRs: cidrs("10.38.0.0/23"), BlockBits: 24,
			})
		}, []string{"pool-exhausted/cilium-pool CiliumPodIPPool/default"}},
		{"ENI mode in a full subnet", "aws-subnet-full", func(i incident) {
			for _, pod := range i.PodsOfRole(awsvpc.Agent) {
				pod.Component.Role = cilium.Agent
			}
			i.Workloads = without(i.Workloads, "aws-node")
			i.Add(&snapshot.ConfigMap{Meta: meta(snapshot.KindConfigMap, "kube-system", "cilium-config"), Settings: snapshot.Settings{"ipam": "eni"}})
			i.Add(&snapshot.NodeIPAM{Meta: meta(cilium.KindCiliumNode, "", i.node("ip-10-61-4-15").Name), Held: 6})
			i.sandboxSays("[POST /ipam][502] postIpamFailure No more IPs available")
		}, []string{exhausted}},
	})
}

func TestAzure(t *testing.T) {
	const node = "k8s-work-52810764-vmss000001"
	record := func(i incident, change func(*snapshot.NodeIPAM)) {
		r := &snapshot.NodeIPAM{
			Meta: meta(azure.KindNodeNetworkConfig, "kube-system", node), Subnet: "pods", Requested: 16, Held: 5,
			Max: 250,
		}
		change(r)
		i.Add(r)
	}
	runVariations(t, []variation{
		{"the node's record says that the subnet is full", "azure-cni-leak", func(i incident) {
			record(i, func(r *snapshot.NodeIPAM) { r.Error = "NCUpdateSubnetFullError" })
		}, []string{"subnet-exhausted/azure Subnet/pods"}},
		{"the subnet's state says so", "azure-cni-leak", func(i incident) {
			record(i, func(*snapshot.NodeIPAM) {})
			i.Add(&snapshot.NodeIPAM{Meta: meta(azure.KindSubnetState, "kube-system", "pods"), Error: "exhausted"})
		}, []string{"subnet-exhausted/azure Subnet/pods"}},
		{"the node is at its maximum", "azure-cni-leak", func(i incident) {
			record(i, func(r *snapshot.NodeIPAM) { r.Requested, r.Max = 5, 5 })
		}, []string{"node-ip-limit/azure Node/" + node}},
		{"a request that is not met settles nothing", "azure-cni-leak", func(i incident) { record(i, func(*snapshot.NodeIPAM) {}) }, []string{"?"}},
	})
}
