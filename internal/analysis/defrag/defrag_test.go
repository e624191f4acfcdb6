package defrag_test

import (
	"math/bits"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

func makePlan(t *testing.T, c *eksfixture.Cluster, request defrag.Request) *defrag.Plan {
	t.Helper()
	plan, err := defrag.Make(c.Network(), request)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func names(plan *defrag.Plan) (nodes []string) {
	for _, node := range plan.Nodes {
		nodes = append(nodes, node.Name)
	}
	return nodes
}

// wantSteps checks that each command has its words, in this order, and that there are no others.
func wantSteps(t *testing.T, plan *defrag.Plan, words ...string) {
	t.Helper()
	if len(plan.Steps) != len(words) {
		t.Fatalf("got %d steps, want %d: %+v", len(plan.Steps), len(words), plan.Steps)
	}
	for i, step := range plan.Steps {
		if !strings.Contains(step.Command, words[i]) {
			t.Errorf("step %d is %q, want it to have %q", i+1, step.Command, words[i])
		}
	}
}

// recount returns the pods moved and the blocks free once some nodes and all detached interfaces are gone.
func recount(s *snapshot.Snapshot, subnet eksfixture.Subnet, gone func(name string) bool) (moved, free int) {
	for _, pod := range s.Pods {
		if gone(pod.Node) && pod.Phase == corev1.PodRunning && !pod.IsDaemon() {
			moved++
		}
	}
	taken := map[netip.Prefix]bool{}
	for _, reservation := range s.Cloud.Reservations {
		taken[reservation.CIDR] = reservation.Explicit
	}
	for _, eni := range s.Cloud.Interfaces {
		if !eni.Attached || eni.Instance != "" && gone(strings.TrimPrefix(eni.Instance, "i-")) {
			continue
		}
		for _, address := range append([]netip.Addr{eni.Primary}, eni.Secondaries...) {
			taken[netip.PrefixFrom(address, 28).Masked()] = true
		}
		for _, prefix := range eni.Prefixes {
			taken[prefix] = true
		}
	}
	for block := 1; block < cni.Size(subnet.CIDR)/16-1; block++ {
		if !taken[subnet.Block(block)] {
			free++
		}
	}
	return moved, free
}

func TestAgainstBruteForce(t *testing.T) {
	for seed := range 150 {
		c, subnet := eksfixture.Scattered(uint64(seed), 24+seed%2, 1+seed%8)
		c.Seal()
		want, kept := 1+seed%13, c.Nodes[seed%len(c.Nodes)].Name
		request := defrag.Request{Blocks: want}
		if seed%3 == 0 {
			request.Keep = []labels.Selector{labels.SelectorFromSet(labels.Set{corev1.LabelHostname: kept})}
		}
		plan := makePlan(t, c, request)

		fewestPods, fewestNodes, most := -1, 0, 0
		for choice := range uint(1) << len(c.Nodes) {
			gone := func(name string) bool {
				return choice>>slices.IndexFunc(c.Nodes, func(n *snapshot.Node) bool { return n.Name == name })&1 == 1
			}
			if request.Keep != nil && gone(kept) {
				continue
			}
			moved, free := recount(c.Snapshot, subnet, gone)
			most = max(most, free)
			if size := bits.OnesCount(choice); free >= want && (fewestPods < 0 || moved < fewestPods || moved == fewestPods && size < fewestNodes) {
				fewestPods, fewestNodes = moved, size
			}
		}
		moved, free := recount(c.Snapshot, subnet, func(name string) bool { return slices.Contains(names(plan), name) })
		switch {
		case plan.Feasible != (fewestPods >= 0) || plan.MostBlocks != most || plan.PodsMoved != moved:
			t.Fatalf("seed %d: %+v; by brute force the fewest pods are %d and the most blocks %d", seed, plan, fewestPods, most)
		case plan.FreeBlocksBefore < want && plan.FreeBlocksAfter != free:
			t.Fatalf("seed %d: the plan claims %d free blocks, and leaves %d", seed, plan.FreeBlocksAfter, free)
		case plan.Feasible && (moved != fewestPods || len(plan.Nodes) != fewestNodes || !plan.Optimal || plan.LowerBound != moved):
			t.Fatalf("seed %d: %+v; want %d pods on %d nodes", seed, plan, fewestPods, fewestNodes)
		}
		if diff := cmp.Diff(names(plan), names(makePlan(t, c, request))); diff != "" {
			t.Fatalf("seed %d: a second plan differs: %s", seed, diff)
		}
	}
}

// fragmented is a /25 in which cheap holds block 1, dear blocks 2 and 3, and a load balancer the rest. Two pods wait on starved.
type fragmented struct {
	*eksfixture.Cluster
	subnet   eksfixture.Subnet
	cheap    *eksfixture.Node
	cheapPod *snapshot.Pod
}

func newFragmented(balancer ...int) fragmented {
	f := fragmented{Cluster: eksfixture.New(eksfixture.Prefixes())}
	f.subnet = f.AddSubnet("subnet-a", "10.0.0.0/25", "a")
	f.cheap = f.subnet.AddNode("cheap", "m5.large", 110, 16, 17)
	f.cheapPod = f.cheap.Run(1)[0]
	f.subnet.AddNode("dear", "m5.large", 110, 32, 33, 48, 49).Run(3)
	f.subnet.AddNode("starved", "m5.large", 110, 5).Run(2)
	if f.subnet.Balancer(balancer...); balancer == nil {
		f.subnet.Balancer(64, 80, 96)
	}
	return f
}

func TestNowhereToGoMakesASubnetStepOne(t *testing.T) {
	plan := makePlan(t, newFragmented().Cluster, defrag.Request{})
	if plan.BlocksWanted != 1 || plan.PodsWaiting != 2 || !slices.Equal(names(plan), []string{"cheap"}) {
		t.Errorf("got %+v, want one block for two pods, from cheap", plan)
	}
	if !plan.NeedsSubnet || plan.NetGain != cni.Known(0) || !strings.Contains(plan.Warnings[0], "nowhere to go") || !strings.Contains(plan.Warnings[1], "use up") {
		t.Errorf("net gain %s, warnings %q", plan.NetGain, plan.Warnings)
	}
	if want := []defrag.Option{{Blocks: 2, Feasible: true, Optimal: true, PodsMoved: 3, Nodes: 1}, {Blocks: 3, Feasible: true, Optimal: true, PodsMoved: 4, Nodes: 2}}; !slices.Equal(plan.Options, want) {
		t.Errorf("options %+v, want %+v", plan.Options, want)
	}
	wantSteps(t, plan, "--propose-subnet --zone a", "--reservation-type prefix --cidr 10.0.0.16/28", "podberth drain cheap", "terminate-instances --instance-ids i-cheap", "podberth map")
}

func TestASpareSubnetKeepsTheGain(t *testing.T) {
	f := newFragmented()
	f.AddSubnet("subnet-spare", "10.0.4.0/22", "a").ForCNI()
	f.AddSubnet("subnet-afar", "10.0.16.0/20", "b").ForCNI()
	plan := makePlan(t, f.Cluster, defrag.Request{Blocks: 3})
	if plan.NeedsSubnet || plan.NetGain != cni.Known(3) || plan.Replacement.Subnet != "subnet-spare" || len(plan.Warnings) > 0 {
		t.Errorf("got %+v, want all 3 blocks kept by way of the spare subnet", plan)
	}
	wantSteps(t, plan, "for cidr in 10.0.0.16/28 10.0.0.32/27;", "subnet-spare", "podberth drain cheap dear", "i-cheap i-dear", "podberth map")
}

func TestLeakedInterfacesComeFirst(t *testing.T) {
	f := newFragmented(64, 80)
	leaked := f.subnet.Leak(96, 97)
	plan := makePlan(t, f.Cluster, defrag.Request{Blocks: 1})
	if len(plan.Nodes) != 0 || plan.PodsMoved != 0 || plan.FreeBlocksAfter != 1 {
		t.Errorf("got %+v, want a block for no pod", plan)
	}
	wantSteps(t, plan, "delete-network-interface --network-interface-id "+leaked.ID, "10.0.0.96/28", "podberth map")
}

func TestNodesThatMustStay(t *testing.T) {
	for reason, protect := range map[string]func(f fragmented){
		"has no controller":   func(f fragmented) { f.cheapPod.Controller = snapshot.Ref{} },
		"do-not-disrupt=true": func(f fragmented) { f.cheapPod.Annotations["karpenter.sh/do-not-disrupt"] = "true" },
		"scale-down-disabled": func(f fragmented) {
			f.cheap.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] = "true"
		},
		"--keep tier=db": func(f fragmented) { f.cheap.Labels["tier"] = "db" },
	} {
		f := newFragmented()
		protect(f)
		plan := makePlan(t, f.Cluster, defrag.Request{Blocks: 1, Keep: []labels.Selector{labels.SelectorFromSet(labels.Set{"tier": "db"})}})
		if !slices.Equal(names(plan), []string{"dear"}) || !strings.Contains(plan.Kept[0].Reason, reason) || plan.Unrestricted.PodsMoved != 1 {
			t.Errorf("%s: got %+v", reason, plan)
		}
		warned := slices.ContainsFunc(plan.Warnings, func(warning string) bool { return strings.Contains(warning, "selects no node") })
		if warned == strings.HasPrefix(reason, "--keep") {
			t.Errorf("%s: warnings %q", reason, plan.Warnings)
		}
	}
}

func TestInfeasibleNamesThePins(t *testing.T) {
	f := newFragmented()
	f.cheap.Interfaces[0].DeleteOnTermination = false
	plan := makePlan(t, f.Cluster, defrag.Request{Blocks: 3})
	want := []defrag.Pin{{Owner: "load balancer", Blocks: 3},
		{Owner: "eni-0000, which is not deleted with node cheap", Blocks: 1}}
	if plan.Feasible || plan.Optimal || plan.MostBlocks != 2 || !slices.Equal(plan.Pins, want) {
		t.Errorf("got %+v", plan)
	}
	wantSteps(t, plan, "--propose-subnet", "--blocks 2")
}

func TestAnInterfaceOfTheCNIThatOutlivesItsNodeIsDeleted(t *testing.T) {
	f := newFragmented()
	eni := f.cheap.Attach(f.subnet, 18).Interfaces[1]
	eni.DeleteOnTermination, eni.Description, eni.Tags["node.k8s.amazonaws.com/instance_id"] = false, "aws-K8S-i-cheap", "i-cheap"
	wantSteps(t, makePlan(t, f.Cluster, defrag.Request{Blocks: 1}), "propose", "reservation", "drain", "terminate", "--network-interface-id "+eni.ID, "map")
}

func TestBudgets(t *testing.T) {
	for allowed, want := range map[int]string{0: "can never allow", 1: "allows 1 of its 3 affected pods to be evicted",
		3: ""} {
		f := newFragmented()
		limit := intstr.FromInt(allowed)
		f.Add(&snapshot.Budget{
			Meta: f.Meta(snapshot.KindBudget, "shop", "web"), Selector: &metav1.LabelSelector{}, MaxUnavailable: &limit, Synced: true, DisruptionsAllowed: allowed,
		})
		budgets := makePlan(t, f.Cluster, defrag.Request{Blocks: 2}).Budgets
		if want == "" && len(budgets) == 0 {
			continue
		}
		if len(budgets) != 1 || want == "" || !strings.Contains(budgets[0].Why, want) || budgets[0].Blocks != (allowed == 0) {
			t.Errorf("with %d allowed: got %+v, want %q", allowed, budgets, want)
		}
	}
}

func TestReservingIsConditionalWithoutPrefixDelegation(t *testing.T) {
	c := eksfixture.New(nil)
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	subnet.AddNode("a", "m5.large", 29, 5)
	subnet.Leak(16, 32)
	if step := makePlan(t, c, defrag.Request{}).Steps[1]; !strings.HasPrefix(step.Text, "Only if") {
		t.Errorf("a reservation would starve nodes that use single addresses, yet the step is %+v", step)
	}
}

func TestErrorsSayWhatToPass(t *testing.T) {
	for want, change := range map[string]func(f fragmented){
		"several subnets are fragmented": func(f fragmented) {
			f.AddSubnet("subnet-b", "10.0.1.0/26", "b").AddNode("b", "m5.large", 110, 16, 32)
		},
		"no nodes were read":          func(f fragmented) { f.Nodes = nil },
		"not read in every namespace": func(f fragmented) { f.Coverage = snapshot.Coverage{{Kind: snapshot.KindInterface}} },
		"describe-network-interfaces": func(f fragmented) { f.Coverage = nil },
		"describe-subnets":            func(f fragmented) { f.Cloud = snapshot.Cloud{} },
	} {
		f := newFragmented()
		change(f)
		if _, err := defrag.Make(f.Network(), defrag.Request{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v does not say %q", err, want)
		}
	}
}

func TestNamesStayOneShellWord(t *testing.T) {
	const name = `a'; echo $(b) "c`
	f := newFragmented(64, 80)
	f.subnet.AddNode(name, "m5.large", 110, 96)
	for _, step := range makePlan(t, f.Cluster, defrag.Request{Blocks: 1}).Steps {
		if !strings.HasPrefix(step.Command, "podberth drain") {
			continue
		}
		printed, err := exec.CommandContext(t.Context(), "sh", "-c", `podberth() { printf %s "$2"; }; `+step.Command).Output()
		if err != nil || string(printed) != name {
			t.Errorf("%s passes %q, error %v", step.Command, printed, err)
		}
		return
	}
	t.Error("no step drains the node")
}

func TestBlocksThatOnlyLookFreeAreNoSuccess(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/24", "a")
	subnet.AddNode("a", "m5.large", 110, 4).Run(1)
	subnet.Available = 15
	if plan, err := defrag.Make(c.Network(), defrag.Request{}); err == nil ||
		!strings.Contains(err.Error(), "counts only 15 free IP addresses") {
		t.Errorf("got %+v, error %v", plan, err)
	}
}

func TestTheGainIsUnknownWhereNodesRunNoAWSNode(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/26", "a")
	subnet.AddNode("a", "m5.large", 110, 16).Labels["eks.amazonaws.com/compute-type"] = "auto"
	subnet.Balancer(32)
	if plan, err := defrag.Make(c.Network(), defrag.Request{}); err != nil || len(plan.Nodes) != 1 || plan.NetGain.Known {
		t.Errorf("got %+v, error %v", plan, err)
	}
}

func TestEachStepIsTaggedByWhatItsCommandDoes(t *testing.T) {
	steps := makePlan(t, newFragmented().Cluster, defrag.Request{}).Steps
	for _, step := range steps {
		onlyReads := strings.HasPrefix(step.Command, "podberth capacity") ||
			strings.HasPrefix(step.Command, "podberth map")
		drains := strings.HasPrefix(step.Command, "podberth drain")
		if onlyReads != (step.Effect == finding.Reads) || drains != strings.HasPrefix(step.Disrupts, "moves ") {
			t.Errorf("got %+v", step)
		}
	}
	if !strings.Contains(steps[0].Command, "--propose-subnet") {
		t.Errorf("got %+v, want a plan that starts by finding a subnet", steps)
	}
}
