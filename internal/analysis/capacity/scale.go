package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

// mostReplicas is the most pods that Kubernetes supports in a cluster.
const mostReplicas = 150_000

// Scaling asks for a workload to have some replicas. Its namespace may be empty where only one has the name.
type Scaling struct {
	Workload snapshot.Ref
	// Times, if above 0, multiplies today's replicas in place of Replicas.
	Replicas int
	Times    float64
}

// demand is the pods that one workload adds.
type demand struct {
	workload *snapshot.Workload
	replicas int
	// pod stands for each of them, and placed are those that have a node already.
	pod    *snapshot.Pod
	placed []*snapshot.Pod
	isOwn  func(*snapshot.Pod) bool
}

func (d demand) more() int { return max(0, d.replicas-len(d.placed)) }

// Scale says where the further pods of some workloads would go, and whether they would get addresses there.
func (m *Model) Scale(scalings []Scaling) (*Verdict, error) {
	var demands []demand
	var parts []string
	total := 0
	for _, scaling := range scalings {
		d, err := m.demandOf(scaling)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(demands, func(other demand) bool { return other.workload == d.workload }) {
			return nil, fmt.Errorf("--scale names %s twice: pass it once", d.workload.Key)
		}
		demands, total = append(demands, d), total+d.more()
		parts = append(parts, fmt.Sprintf("%s from %d to %d", d.workload.Key, d.workload.Replicas, d.replicas))
	}
	v := &Verdict{Question: "scale " + text.List(parts, len(parts)) + m.ofPool(), Answer: Unknown}
	switch {
	case slices.ContainsFunc(demands, func(d demand) bool { return d.pod == nil }):
		v.Reason = "This archive has no pod templates, because an older podberth saved it. Save it again."
	case !m.snapshot.Coverage.Covers(snapshot.KindNode, "") || !m.snapshot.Coverage.Spans(snapshot.KindPod):
		v.Reason = "Not all nodes and pods were read, so the free capacity of the nodes is not known."
	default:
		m.judgeScale(v, demands, total)
	}
	return v, nil
}

func (m *Model) demandOf(scaling Scaling) (demand, error) {
	s, ref := m.snapshot, scaling.Workload
	found := slices.DeleteFunc(slices.Clone(s.Workloads), func(w *snapshot.Workload) bool {
		return w.Kind != ref.Kind || w.Name != ref.Name || ref.Namespace != "" && w.Namespace != ref.Namespace
	})
	switch {
	case len(found) == 0:
		return demand{}, fmt.Errorf("%s %s was not found: check the name and -n, or add it with -f", ref.Kind,
			ref.Key)
	case len(found) > 1:
		return demand{}, fmt.Errorf("several namespaces have a %s %s: choose one with -n", ref.Kind, ref.Name)
	}
	w := found[0]
	wanted := cmp.Or(math.Ceil(scaling.Times*float64(w.Replicas)-1e-9), float64(scaling.Replicas))
	if wanted > mostReplicas {
		return demand{},
			fmt.Errorf("%s would have over %d replicas, which no cluster can run: pass a lower number", w.Key,
				mostReplicas)
	}
	d := demand{workload: w, replicas: int(wanted)}
	if w.Template == nil {
		return d, nil
	}
	d.pod = &snapshot.Pod{HostNetwork: w.HostNetwork, Placement: w.Template.Placement, Requests: snapshot.Resources{}}
	d.pod.Namespace, d.pod.Labels = w.Namespace, w.Template.Labels
	maps.Copy(d.pod.Requests, w.Template.Requests)
	d.isOwn = snapshot.PodTerm(corev1.PodAffinityTerm{LabelSelector: w.Selector}, w.Namespace)
	for _, pod := range s.PodsIn(w.Namespace) {
		if owner := s.WorkloadOf(pod); !d.isOwn(pod) || pod.IsDeleting() ||
			owner != nil && owner != w && owner.Template != nil {
			continue
		}
		// Admission adds sidecars and default requests, which only a real pod shows.
		for name, amount := range pod.Requests {
			d.pod.Requests[name] = max(d.pod.Requests[name], amount)
		}
		if pod.Node != "" {
			d.placed = append(d.placed, pod)
		}
	}
	return d, nil
}

func (m *Model) judgeScale(v *Verdict, demands []demand, total int) {
	worst, best := m.schedule(false, demands), m.schedule(true, demands)
	v.Zones, v.NewNodes = best.shares(), &best.newNodes
	takes := fmt.Sprintf("This needs %s and %s.", text.Count(total, "more pod"), text.Count(best.newNodes, "new node"))
	switch {
	case best.short > 0 && best.limit != LimitUnknown:
		v.Answer, v.LimitedBy = No, best.limit
		v.Reason = fmt.Sprintf("%s %s would get no IP address, limited by %s.", takes, text.Count(best.short, "pod"),
			Describe(best.limit))
		if best.limit == LimitNodePool {
			v.Reason = takes + " That is more than the node pool's limits allow."
		}
		v.Steps = m.scaleRemedies(best)
		// Only a pod whose node could not start might get one of another pool.
		if idle := m.idlePools(cmp.Or(best.homeless, demands[0].pod), best.limit); best.shortOfNodes == best.short &&
			len(idle) > 0 {
			v.Answer = Unknown
			v.notef("Node pool %s may have room for the rest, but it has no nodes, "+
				"so podberth cannot tell what a new one would be like.", text.List(idle, 3))
		}
	case best.unplaced != nil:
		m.explainUnplaced(v, best)
	case worst.short > 0 || worst.unplaced != nil || best.short > 0:
		v.Reason = takes + " " + limitsMissing
	default:
		v.Answer, v.Reason = Yes, takes+" All of them would get IP addresses."
		if len(best.avoided) > 0 && m.usesCloudSubnets() {
			m.avoid(v, sets.List(best.avoided))
		}
	}
	m.noteScaleAssumptions(v, demands, best)
}

func (m *Model) scaleRemedies(best *schedule) []finding.Step {
	zone := ""
	if m.usesCloudSubnets() {
		zone = best.shortZone
	}
	switch steps := m.remedies(best.limit, zone); {
	case best.limit == cni.LimitNodeRange || best.limit == cni.LimitENISlots || best.limit == cni.LimitWarmTargets:
		return []finding.Step{finding.Read("List each node's IP address limit. Then lower max-pods to match, "+
			"so that the pods go to new nodes", cni.CapacityCommand(" --nodes", zone))}
	case best.limit == LimitNodePool && len(steps) == 0:
		return []finding.Step{finding.Read(
			"See how many more nodes can get IP addresses. Then raise the node pool's maximum size",
			cni.CapacityCommand("", ""))}
	default:
		return steps
	}
}

// explainUnplaced answers for pods that fit on no node, old or new. An autoscaler may know a kind that takes them.
func (m *Model) explainUnplaced(v *Verdict, best *schedule) {
	v.Reason = fmt.Sprintf("%s of %s would stay Pending. No current node meets their scheduling constraints (labels, "+
		"taints, resources and spread), and a new node of the same kind would not either.",
		text.Count(best.unplacedPods, "pod"), best.unplaced.Key)
	withNodes := groupBy(m.nodes, (*snapshot.Node).Pool)
	hasEmptyPool := slices.ContainsFunc(m.snapshot.Cloud.NodePools, func(pool *snapshot.NodePool) bool {
		return withNodes[pool.Name] == nil
	})
	if hasEmptyPool || m.snapshot.Runs(snapshot.Autoscaler) || len(m.autoscaled) > 0 ||
		m.snapshot.AnyNode(func(node *snapshot.Node) bool { return m.network.Autoscaler.PoolOf(node) != "" }) {
		v.notef("The autoscaler may add a different kind of node, which podberth cannot predict.")
	} else {
		v.Answer, v.LimitedBy = No, LimitPlacement
	}
	v.Steps = []finding.Step{finding.Read("See the pods' scheduling constraints. You need a node pool that meets them",
		text.Command("kubectl -n %s get %s -o yaml", best.unplaced.Namespace,
			strings.ToLower(string(best.unplaced.Kind))+"/"+best.unplaced.Name))}
}

func (m *Model) noteScaleAssumptions(v *Verdict, demands []demand, best *schedule) {
	for _, d := range demands {
		v.notef("Each pod of %s requests cpu=%s and memory=%s.", d.workload.Key,
			resource.NewMilliQuantity(d.pod.Requests[corev1.ResourceCPU], resource.DecimalSI),
			resource.NewQuantity(d.pod.Requests[corev1.ResourceMemory], resource.BinarySI))
		if d.workload.Template.HasVolumeClaim {
			v.notef("Its volumes may tie pods to a zone or a node. The answer does not take that into account.")
		}
	}
	v.notef("This assumes default pod spreading, no preemption, and no growth of other workloads. " +
		"It ignores preferred affinity and quotas.")
	if best.newNodes > 0 {
		v.notef("New nodes are assumed to be %s, with the same DaemonSets as now. You or an autoscaler must add them.",
			text.List(sets.List(best.types), 3))
	}
	if pending := m.otherPending(demands); pending > 0 {
		v.notef("This does not count %s of other workloads that already %s for a node.", text.Count(pending, "pod"),
			text.Agree(pending, "waits", "wait"))
	}
	if best.lacksSubnet && v.Answer == Yes {
		v.notef(ownAddressUnchecked)
	}
	m.noteLoads(v, nil, "")
}

func (m *Model) otherPending(demands []demand) (count int) {
	for _, pod := range m.snapshot.PodsOn("") {
		if !pod.IsTerminal() && !slices.ContainsFunc(demands, func(d demand) bool { return d.isOwn(pod) }) {
			count++
		}
	}
	return count
}
