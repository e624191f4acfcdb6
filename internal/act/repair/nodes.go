package repair

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// NodeOptions are the controller's choices for nodes that have no IP addresses.
type NodeOptions struct {
	// After is how long apart two sightings of a fault must be.
	After time.Duration
	// MaxNodes and MaxPerZone cap the nodes that are tainted at once.
	MaxNodes, MaxPerZone int
	// Test returns nil once a number of test pods hold an IP address on a node at the same time.
	Test func(ctx context.Context, snap *snapshot.Snapshot, node *snapshot.Node, pods int) error
}

// Nodes keeps pods off the nodes that cannot give them IP addresses, with nobody watching. It is not safe for
// concurrent use. What a successor must know is on the nodes; losing the rest only costs a second sighting or a test.
type Nodes struct {
	*cluster
	options NodeOptions
	// seen holds, by node UID, when every pass since has seen the node fail. tests holds the tainted nodes' tests.
	seen  map[string]time.Time
	tests map[string]*nodeTest
	// written holds the nodes as we last wrote them, by UID, for a pass whose cache does not show that yet.
	written map[string]*snapshot.Node
	// tainted holds, by UID, the nodes that were last seen with the taint, also for a while after they are removed.
	tainted map[string]lastSeen
}

type lastSeen struct {
	node *snapshot.Node
	at   time.Time
}

// rememberTainted returns the nodes that have the taint, or had it when they were lately removed. An autoscaler
// removes a node that the taint has emptied.
func (n *Nodes) rememberTainted(snap *snapshot.Snapshot) (nodes []*snapshot.Node) {
	for _, node := range snap.Nodes {
		if delete(n.tainted, node.UID); disruption.HasAddressTaint(node) {
			n.tainted[node.UID] = lastSeen{node, n.clock.Now()}
		}
	}
	maps.DeleteFunc(n.tainted, func(_ string, s lastSeen) bool { return n.clock.Since(s.at) > longestBackOff })
	for _, uid := range slices.Sorted(maps.Keys(n.tainted)) {
		nodes = append(nodes, n.tainted[uid].node)
	}
	return nodes
}

// NewNodes prepares the repair, and sends nothing yet.
func NewNodes(config *rest.Config, clock clock.WithTicker, options NodeOptions) (*Nodes, error) {
	cluster, err := connect(config, clock, "podberth-controller")
	return &Nodes{
		cluster: cluster, options: options, seen: map[string]time.Time{}, tests: map[string]*nodeTest{},
		written: map[string]*snapshot.Node{}, tainted: map[string]lastSeen{},
	}, err
}

// Forget drops every sighting.
func (n *Nodes) Forget() { clear(n.seen) }

// nodePass is one pass's view of the cluster.
type nodePass struct {
	*review
	// lately are the tainted nodes, with those that were removed while tainted.
	tainted, lately []*snapshot.Node
	// standDown says why nothing may be tainted or moved, or is empty.
	standDown string
}

// Observe takes one pass's findings. It taints the nodes that have failed twice, moves their stuck pods, and tests the
// tainted ones.
func (n *Nodes) Observe(ctx context.Context, snap *snapshot.Snapshot, findings []finding.Finding) (outcomes []Outcome) {
	if n.isBehind(snap) {
		return nil
	}
	l := &look{Snapshot: snap, facts: disruption.In(snap), all: &diagnose.Diagnosis{Findings: findings}}
	p := &nodePass{review: n.newReview(l)}
	p.specs = map[string]*corev1.PodSpec{}
	causes := map[string]*finding.Finding{}
	for i := range slices.Backward(findings) {
		for _, name := range findings[i].Nodes {
			if isAboutAddresses(findings[i].Code) {
				causes[name] = &findings[i]
			}
		}
	}
	if len(causes) > 0 {
		l.network = all.Detect(snap)
	}
	p.tainted = slices.DeleteFunc(slices.Clone(snap.Nodes), func(node *snapshot.Node) bool {
		return !disruption.HasAddressTaint(node)
	})
	p.lately, p.standDown = n.rememberTainted(snap), whyStandDownFromNodes(snap, len(causes))
	seen, tests := map[string]time.Time{}, map[string]*nodeTest{}
	for _, node := range snap.Nodes {
		var outcome Outcome
		if disruption.HasAddressTaint(node) {
			tests[node.UID] = cmp.Or(n.tests[node.UID], &nodeTest{})
			outcome = n.tend(ctx, p, node, causes[node.Name], tests[node.UID])
		} else if err := n.tidy(ctx, node); err != nil || n.written[node.UID] != nil {
			outcome = outcomeOf(err, Outcome{})
		} else if stuck := p.newlyStuck(node, causes[node.Name]); len(stuck) > 0 {
			seen[node.UID] = cmp.Or(n.seen[node.UID], n.clock.Now())
			outcome = n.consider(ctx, p, node, causes[node.Name], seen[node.UID])
		}
		if outcome.Subject = node.Subject(); outcome.Result != "" {
			outcomes = append(outcomes, outcome)
		}
	}
	if n.seen, n.tests = seen, tests; p.standDown != "" {
		n.Forget()
	}
	return outcomes
}

// isBehind reports a cache that lacks one of our own writes, and would let us exceed a cap.
func (n *Nodes) isBehind(snap *snapshot.Snapshot) bool {
	maps.DeleteFunc(n.written, func(_ string, written *snapshot.Node) bool {
		node := snap.Node(written.Name)
		if node == nil {
			return true
		}
		order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, written.ResourceVersion)
		return err != nil || order >= 0
	})
	return len(n.written) > 0
}

// outcomeOf words an error, or else returns the outcome of success.
func outcomeOf(err error, success Outcome) Outcome {
	switch why, isRefused := errors.AsType[*refusal](err); {
	case err == nil:
		return success
	case errors.Is(err, errNotNeeded):
		return Outcome{Result: Waiting, Message: "a fresh read from the API server shows that no repair is needed now"}
	case isRefused:
		return Outcome{Result: NeedsPerson, Message: why.reason}
	}
	return Outcome{Result: Failed, Message: err.Error(), Err: err}
}

// stuck returns the pods that a cause keeps from starting on a node, and that a taint would have kept away.
func (p *nodePass) stuck(node *snapshot.Node, cause *finding.Finding) []*snapshot.Pod {
	if cause == nil {
		return nil
	}
	return slices.DeleteFunc(p.stuckOn(node.Name, cause), func(pod *snapshot.Pod) bool {
		return !isStuck(pod) || pod.IsTestPod() || !disruption.MustLeave(pod)
	})
}

// newlyStuck returns the failures that call for a taint. A node that takes no pods anyway needs none.
func (p *nodePass) newlyStuck(node *snapshot.Node, cause *finding.Finding) []*snapshot.Pod {
	if cause == nil || !node.Ready().IsTrue() || node.IsWindows() || p.facts.IsLeaving(node) {
		return nil
	}
	kept, _ := disruption.AddressTaintOf(node)
	return slices.DeleteFunc(p.stuck(node, cause), func(pod *snapshot.Pod) bool { return !isNewFailure(pod, kept) })
}

// consider taints a failing node if every rule allows it, and then moves its stuck pods.
func (n *Nodes) consider(
	ctx context.Context, p *nodePass, node *snapshot.Node, cause *finding.Finding, firstSeen time.Time,
) Outcome {
	wait := n.options.After - n.clock.Since(firstSeen)
	switch withheld := n.options.whyNoTaint(node, p.tainted, p.lately, n.clock.Now()); {
	case p.standDown != "":
		return Outcome{Result: StoodDown, Message: p.standDown}
	case wait > 0:
		return Outcome{Result: Waiting,
			Message: "no repair yet: the problem is checked again in " + text.Duration(wait)}
	case withheld.Result != "":
		return withheld
	}
	stuck, err := p.vetTaint(ctx, node, cause)
	if err == nil {
		node, err = n.taint(ctx, node, cause)
	}
	if err != nil {
		return outcomeOf(err, Outcome{})
	}
	p.tainted, n.tainted[node.UID] = append(p.tainted, node), lastSeen{node, n.clock.Now()}
	moved, err := p.move(ctx, node, cause, stuck)
	return outcomeOf(err, Outcome{Result: Acted, Message: "tainted it, and moved " + text.Count(moved, "stuck pod")})
}

// tend looks after a tainted node: it lifts the taint after a passed test, and moves the pods that are still stuck.
func (n *Nodes) tend(
	ctx context.Context, p *nodePass, node *snapshot.Node, cause *finding.Finding, test *nodeTest,
) Outcome {
	if test.advance(ctx, n, p.Snapshot, node) {
		err := n.lift(ctx, node)
		return outcomeOf(err,
			Outcome{Result: Repaired, Message: "test pods got IP addresses, so its taint was removed"})
	}
	waiting := Outcome{Result: Waiting,
		Message: cmp.Or(test.failure, "it stays tainted until test pods get IP addresses")}
	if p.standDown != "" {
		return Outcome{Result: StoodDown, Message: p.standDown}
	}
	var stuck []*snapshot.Pod
	for _, pod := range p.stuck(node, cause) {
		if p.vetRoom(ctx, pod) == nil {
			stuck = append(stuck, pod)
		}
	}
	moved, err := p.move(ctx, node, cause, stuck)
	if moved > 0 {
		return outcomeOf(err, Outcome{Result: Acted, Message: "moved " + text.Count(moved, "stuck pod")})
	}
	return outcomeOf(err, waiting)
}
