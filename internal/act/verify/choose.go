package verify

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// survey is the cluster before the test.
type survey struct {
	*snapshot.Snapshot
	network *cni.Network
	facts   *disruption.Cluster
	// troubles says why each node that is failing, or lately was, counts as such.
	troubles map[string]trouble
	findings []finding.Finding
}

type trouble struct {
	// weight is greater for what is more certain to be failing still.
	weight int
	why    string
}

func newSurvey(network *cni.Network, diagnosis *diagnose.Diagnosis, repaired []string) *survey {
	s := &survey{
		Snapshot: network.Snapshot, network: network, facts: disruption.In(network.Snapshot), troubles: map[string]trouble{}, findings: diagnosis.Findings,
	}
	note := func(node string, weight int, why string) {
		if weight > s.troubles[node].weight {
			s.troubles[node] = trouble{weight, why}
		}
	}
	for _, f := range diagnosis.Findings {
		for _, node := range f.Nodes {
			note(node, 3, "it has "+string(f.Code))
		}
	}
	for _, undecided := range diagnosis.Undecided {
		if kind, _, name := undecided.Subject.Split(); kind == string(snapshot.KindNode) {
			note(name, 3, "its network is failing")
		}
	}
	for _, node := range s.Nodes {
		// A diagnosis waits a while before it blames the condition on anything.
		if node.NetworkUnavailable().IsTrue() {
			note(node.Name, 2, "it has NetworkUnavailable")
		}
		if s.facts.HasFirstAid(node) {
			note(node.Name, 2, "podberth fix has cordoned it")
		}
	}
	for _, node := range repaired {
		note(node, 2, "podberth fix repaired it recently")
	}
	for _, event := range s.Events {
		if event.Reason == "FailedCreatePodSandBox" || event.Reason == "NetworkNotReady" {
			note(event.Host, 1, "pods on it recently failed to get a network")
		}
	}
	return s
}

// obstacle says why a number of test pods cannot be started on a node, or "".
func (s *survey) obstacle(node *snapshot.Node, pods int) string {
	running := 0
	for _, pod := range s.PodsOn(node.Name) {
		if !pod.IsTerminal() {
			running++
		}
	}
	switch {
	case node.Ready().Status == corev1.ConditionUnknown:
		return "the node has stopped reporting, so a pod there could neither start nor be removed"
	case node.IsDeleting() || disruption.AnnouncesShutdown(node):
		return "the node is shutting down or being deleted"
	case node.MaxPods() > 0 && running >= node.MaxPods():
		return fmt.Sprintf("the node is at its limit of %d pods, so a test pod could preempt another pod",
			node.MaxPods())
	case node.MaxPods() > 0 && running+pods > node.MaxPods():
		return fmt.Sprintf("the node runs %d pods and its limit is %d, so the test pods could preempt another pod",
			running, node.MaxPods())
	}
	return ""
}

func canRunTest(node *snapshot.Node) bool { return !node.IsWindows() && !node.IsVirtual() }

// warm returns the addresses that a node holds and no pod uses.
func (s *survey) warm(node *snapshot.Node) cni.Number {
	count := s.network.Count(node)
	return cni.Number{Value: max(0, count.Held.Value-count.InUse.Value), Known: count.Held.Known && count.InUse.Known}
}

// choose returns the node to test, and for a zone notes why.
func (s *survey) choose(options Options, result *recorder) (*snapshot.Node, error) {
	if !s.Coverage.Covers(snapshot.KindNode, "") {
		why := ""
		if i := slices.IndexFunc(s.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == snapshot.KindNode }); i >= 0 {
			why = " " + s.Gaps[i].Summary + " " + s.Gaps[i].Remedy
		}
		return nil, errors.New("no node can be tested without the list of nodes." + why)
	}
	if options.Node != "" {
		switch node := s.Node(options.Node); {
		case node == nil:
			return nil, fmt.Errorf("there is no node %q; kubectl get nodes lists them", options.Node)
		case !canRunTest(node):
			return nil, fmt.Errorf("%s is a Windows or virtual node, and the test pod runs only on Linux machines", node.Name)
		default:
			return node, nil
		}
	}
	zones := map[string]bool{}
	var nodes []*snapshot.Node
	for _, node := range s.Nodes {
		if node.Zone() != "" && canRunTest(node) {
			if zones[node.Zone()] = true; node.Zone() == options.Zone || node.Labels[corev1.LabelTopologyZone] == options.Zone {
				nodes = append(nodes, node)
			}
		}
	}
	switch {
	case len(zones) == 0:
		return nil, errors.New("no Linux node has a zone label: name a node with --node")
	case len(nodes) == 0:
		return nil, fmt.Errorf("zone %q has no Linux node; the zones are %s", options.Zone, text.List(slices.Sorted(maps.Keys(zones)), 8))
	}
	// Among equals, the node with the fewest warm addresses is the likeliest to prove a new allocation.
	chosen := best(nodes, func(node *snapshot.Node) []int {
		return []int{rank(s.obstacle(node, 1) != ""), -s.troubles[node.Name].weight, rank(s.facts.IsBeingEmptied(node)), s.warm(node).Value}
	})
	result.Chosen = cmp.Or(s.troubles[chosen.Name].why, "none of the zone's nodes that can run a test pod was failing")
	var others []finding.Step
	for _, node := range nodes {
		if node != chosen && s.troubles[node.Name].weight > 0 {
			result.AlsoFailing = append(result.AlsoFailing, node.Name)
			others = append(others, finding.Cluster("Test the next node that was failing", text.Command("podberth verify --node %s", node.Name), finding.Nothing))
		}
	}
	result.Next = others[:min(1, len(others))]
	return chosen, nil
}

// maxPeers is enough to tell a fault of the tested node from a fault of one pair.
const maxPeers = 3

// choosePeers returns the nodes that are most above suspicion, from as many zones as possible.
func (s *survey) choosePeers(tested *snapshot.Node) (peers []*snapshot.Node) {
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), func(node *snapshot.Node) bool {
		return node == tested || !canRunTest(node) || !node.Ready().IsTrue() || node.NetworkUnavailable().IsTrue() || s.obstacle(node, 1) != ""
	})
	inZone := map[string]int{tested.Zone(): 1}
	for len(nodes) > 0 && len(peers) < maxPeers {
		peer := best(nodes, func(node *snapshot.Node) []int {
			return []int{s.troubles[node.Name].weight, rank(s.facts.IsBeingEmptied(node)), len(node.Taints), inZone[node.Zone()]}
		})
		peers = append(peers, peer)
		inZone[peer.Zone()]++
		// One peer is needed. A further one is not worth a node that is failing, being emptied or set aside.
		nodes = slices.DeleteFunc(nodes, func(node *snapshot.Node) bool {
			return node == peer || s.troubles[node.Name].weight > 1 || s.facts.IsBeingEmptied(node) || len(snapshot.Placement{}.Untolerated(node)) > 0
		})
	}
	return peers
}

// best returns the first node with the lowest key.
func best(nodes []*snapshot.Node, key func(*snapshot.Node) []int) *snapshot.Node {
	return slices.MinFunc(nodes, func(a, b *snapshot.Node) int { return slices.Compare(key(a), key(b)) })
}

func rank(isWorse bool) int {
	if isWorse {
		return 1
	}
	return 0
}
