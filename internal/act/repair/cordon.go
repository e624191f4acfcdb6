package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/kube/podutil"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// room is what the healthy nodes can still take. Cordons and evictions each have their own, since both book the same pods.
type room struct {
	*packing.Packer
	// spent counts the warm addresses that are booked on each node.
	spent map[string]int
	// isUnproven means that some pod was booked on a node whose addresses could not be counted.
	isUnproven bool
}

func (r *review) roomFor(action finding.Action) *room {
	if r.rooms[action] == nil {
		troubled := map[string]bool{}
		for _, cause := range r.all.Findings {
			for _, node := range cause.Nodes {
				troubled[node] = true
			}
		}
		isTroubled := func(node string) bool { return troubled[node] || r.isUndecided(node) }
		r.rooms[action] = &room{Packer: packing.New(r.Snapshot, capacity.New(r.network), isTroubled), spent: map[string]int{}}
	}
	return r.rooms[action]
}

// book finds a pod a place on another node, and otherwise says why there is none.
func (r *review) book(ctx context.Context, action finding.Action, pod *snapshot.Pod) (whyNot string) {
	if !packing.SeesRoom(r.Snapshot) {
		return "podberth cannot check for room on other nodes without permission to list all nodes and pods"
	}
	room, demand := r.roomFor(action), packing.Demand{Pod: pod}
	onlyWarm, zone := false, ""
	var spec corev1.PodSpec
	for _, cause := range r.causesOn(pod.Node) {
		// What starves one node of a subnet or pool may starve the others, so there a guess will not do.
		demand.NeedsProof = demand.NeedsProof || refOf(cause.Subject).Kind != snapshot.KindNode ||
			slices.Contains([]finding.Code{finding.PodSubnetMissing, finding.SubnetExhausted, finding.SubnetFragmented}, cause.Code)
		onlyWarm = onlyWarm || cause.Code == finding.IPAMUnhealthy || cause.Code == finding.CloudAPIError
	}
	if live := r.specs[pod.UID]; live != nil {
		spec = *live
	} else if owner := r.ownerOf(ctx, pod); owner.err == nil {
		spec = owner.template
	}
	if own := r.Node(pod.Node); own != nil && (hasClaims(spec) || r.ownerOf(ctx, pod).hasClaims) {
		zone = own.Zone()
	}
	spread, attracts := hardSpreadKeys(spec.TopologySpreadConstraints), r.podAffinity(pod, spec.Affinity)

	demand.Allows = func(node *snapshot.Node) bool {
		// A cordoned node's domain still counts towards the skew, so its pods must stay in that domain.
		leavesDomain := slices.ContainsFunc(spread, func(key string) bool {
			own := r.Node(pod.Node)
			return own != nil && own.Labels[key] != node.Labels[key]
		})
		return !leavesDomain && attracts(node) && node.Name != pod.Node && (zone == "" || node.Zone() == zone) &&
			(!onlyWarm || r.warmOn(node) > room.spent[node.Name])
	}
	switch place := room.Place(demand); {
	case place.Node != nil:
		room.spent[place.Node.Name]++
		room.isUnproven = room.isUnproven || place.IsUnproven
		return ""
	case onlyWarm && place.Lack == packing.LacksNode:
		return "no node can get new IP addresses now, and no other node is known to have a spare one for " +
			pod.String()
	default:
		return pod.String() + " has " + place.Lack.String()
	}
}

// podAffinity returns a test of whether a pod's required affinity to other pods lets it onto a node. Only pods of its
// own namespace count, so a term about others rules out every node.
func (r *review) podAffinity(pod *snapshot.Pod, affinity *corev1.Affinity) func(*snapshot.Node) bool {
	var terms []corev1.PodAffinityTerm
	if affinity != nil && affinity.PodAffinity != nil {
		terms = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	domains := make([]sets.Set[string], len(terms))
	for i, term := range terms {
		domains[i] = sets.New[string]()
		selector := podutil.Selector(term.LabelSelector)
		isOwn := term.NamespaceSelector == nil && len(term.Namespaces) == 0 ||
			slices.Contains(term.Namespaces, pod.Namespace)
		for _, other := range r.PodsIn(pod.Namespace) {
			node := r.Node(other.Node)
			if isOwn && node != nil && isServing(other) && selector.Matches(labels.Set(other.Labels)) {
				domains[i].Insert(node.Labels[term.TopologyKey])
			}
		}
	}
	return func(node *snapshot.Node) bool {
		for i, term := range terms {
			if domain := node.Labels[term.TopologyKey]; domain == "" || !domains[i].Has(domain) {
				return false
			}
		}
		return true
	}
}

// hardSpreadKeys returns the topology keys by which the scheduler refuses to place pods unevenly.
func hardSpreadKeys(constraints []corev1.TopologySpreadConstraint) (keys []string) {
	for _, c := range constraints {
		countsCordoned := c.NodeTaintsPolicy == nil || *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyIgnore
		if c.WhenUnsatisfiable == corev1.DoNotSchedule && countsCordoned {
			keys = append(keys, c.TopologyKey)
		}
	}
	return keys
}

func (r *review) warmOn(node *snapshot.Node) int {
	if count := r.network.Count(node); count.Held.Known && count.InUse.Known {
		return count.Held.Value - count.InUse.Value
	}
	return 0
}

// isCured reports a node whose only trouble was the agent that an earlier step restarts.
func (r *review) isCured(node string) bool {
	return r.restarted[node] && !slices.ContainsFunc(r.causesOn(node), func(cause *finding.Finding) bool {
		return cause.Code != finding.CNIAgentDown || !r.isPlanning
	})
}

// vetCordon takes the pods that are stuck on the node as a sample of those that the cordon would turn away.
func (r *review) vetCordon(ctx context.Context, p proposal) error {
	node := r.Node(p.target.Name)
	if node == nil || node.Unschedulable || r.isCured(node.Name) {
		return errNotNeeded
	}
	// A daemon's pod comes whether or not the node is cordoned, so any pod stands in for it.
	sample := slices.DeleteFunc(r.stuckOn(node.Name, p.cause), func(pod *snapshot.Pod) bool { return pod.IsDaemon() || pod.IsMirror() })
	if len(sample) == 0 {
		sample = []*snapshot.Pod{{Meta: snapshot.Meta{Ref: snapshot.Ref{Key: snapshot.Key{Name: "a new pod"}}}, Node: node.Name}}
	}
	for _, pod := range sample {
		if whyNot := r.book(ctx, p.action, pod); whyNot != "" {
			return refuse("%s; a cordon would only make an autoscaler add nodes with the same problem", whyNot).
				suggest("podberth capacity")
		}
	}
	r.cordoned[node.Name] = true
	return nil
}

func (r *review) describeCordon(step *plannedStep) {
	step.Text = "First aid: cordon " + text.List(step.names(), 3) +
		", so that new pods go to other nodes, which have room"
	if r.roomFor(step.Action).isUnproven {
		step.Text += " (their free IP addresses could not be counted)"
	}
	step.Disrupts = "no running pod; the cordon stays until you run 'podberth release'"
}

func (a *attempt) cordon(ctx context.Context) error {
	_, err := a.changeAll(ctx, a.vetted, func(ctx context.Context, p proposal) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Ctrl-C must not leave it open whether the node is cordoned.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		err := a.fixer.Cordon(ctx, p.target.Name, p.target.UID, diagnose.FirstAidReason(p.cause))
		if apierrors.IsNotFound(err) {
			return errNotNeeded
		}
		return err
	})
	return err
}

// undoFirstAid lifts the cordons that a cancelled run has made for first aid that it did not finish.
// Finished first aid stays: lifting it would send pods back to the node that they have just left.
func (f *Fixer) undoFirstAid(ctx context.Context, progress Progress) {
	unfinished := f.unfinishedFirstAid()
	for i, step := range f.steps {
		var remarks []string
		for _, p := range step.proposals {
			if p.action != finding.CordonNode || !unfinished[p.target.Name] || !slices.Contains(step.Changed, p.target.Subject()) {
				continue
			}
			if err := f.uncordon(ctx, p.target); err != nil {
				remarks = append(remarks, fmt.Sprintf("%s could not be uncordoned: %v", p.target.Name, err))
				continue
			}
			step.Changed = slices.DeleteFunc(step.Changed, func(changed finding.Subject) bool { return changed == p.target.Subject() })
			remarks = append(remarks, p.target.Name+" was uncordoned")
		}
		if len(remarks) == 0 {
			continue
		}
		if step.Message = "interrupted; " + strings.Join(remarks, "; "); len(step.Changed) == 0 {
			step.Status = fixresult.Undone
		}
		progress(i+1, step.Step)
	}
}

// unfinishedFirstAid returns the nodes whose cordon, or the eviction of whose pods, was cut short or never began.
func (f *Fixer) unfinishedFirstAid() map[string]bool {
	nodes := map[string]bool{}
	for _, step := range f.steps {
		if !step.isUnfinished() {
			continue
		}
		for _, p := range step.proposals {
			if p.action == finding.CordonNode {
				nodes[p.target.Name] = true
			} else if pod := f.first.pod(p.target); p.action == finding.RecreatePod && pod != nil {
				nodes[pod.Node] = true
			}
		}
	}
	return nodes
}

func (f *Fixer) uncordon(ctx context.Context, node snapshot.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return f.Uncordon(ctx, node.Name, node.UID)
}
