package repair

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// This file says when a node may be tainted. It is pure.

const (
	longestBackOff = time.Hour
	// forgetTaintAfter is how long a node must be well for its earlier taints not to count.
	forgetTaintAfter = 24 * time.Hour
)

// isAboutAddresses reports a cause whose end a test pod's IP address proves.
func isAboutAddresses(code finding.Code) bool {
	return code.Rank() >= finding.PodSubnetMissing.Rank() && code.Rank() <= finding.CloudAPIError.Rank()
}

// backOff doubles a wait with each time that a node has been tainted before.
func backOff(first time.Duration, repeats int) time.Duration {
	return min(first<<min(max(repeats, 0), 12), max(first, longestBackOff))
}

// isNewFailure reports a stuck pod that reached its node after the last taint was lifted.
func isNewFailure(pod *snapshot.Pod, kept disruption.AddressTaint) bool {
	arrived := snapshot.Latest(pod.Created, pod.Conditions.Get(string(corev1.PodScheduled)).Since)
	return kept.Lifted.IsZero() || arrived.After(kept.Lifted)
}

// whyStandDownFromNodes says how much is broken, if that is too much for moving pods between nodes to help.
func whyStandDownFromNodes(snap *snapshot.Snapshot, failing int) string {
	switch {
	case !packing.SeesRoom(snap):
		return "not all pods and nodes could be read"
	case failing >= 3 && failing*3 > len(snap.Nodes), failing >= 2 && failing*2 > len(snap.Nodes):
		return fmt.Sprintf("%d of %d nodes lack IP addresses at once", failing, len(snap.Nodes))
	}
	return massFailure(snap)
}

// whyNoTaint applies the caps, and the rule that keeps a taint from feeding an autoscaler. It returns a zero Outcome
// for a node that may be tainted.
func (o NodeOptions) whyNoTaint(node *snapshot.Node, tainted, lately []*snapshot.Node, now time.Time) Outcome {
	inZone := slices.DeleteFunc(slices.Clone(tainted), func(n *snapshot.Node) bool { return n.Zone() != node.Zone() })
	// An autoscaler may have added this node in a tainted one's place, and would add the next if this one were
	// tainted too.
	replaced := slices.IndexFunc(lately, func(n *snapshot.Node) bool {
		kept, _ := disruption.AddressTaintOf(n)
		return n.Zone() == node.Zone() && node.Created.After(kept.Since)
	})
	kept, _ := disruption.AddressTaintOf(node)
	switch due := kept.Lifted.Add(backOff(o.After, kept.Repeats+1)); {
	case replaced >= 0:
		return Outcome{Result: NeedsPerson, Message: "it joined after " + lately[replaced].Name +
			" was tainted and fails too, so more nodes would probably not help"}
	case len(tainted) >= o.MaxNodes:
		return Outcome{Result: RateLimited,
			Message: "the limit is reached: the cluster has " + text.Count(len(tainted), "tainted node")}
	case len(inZone) >= o.MaxPerZone:
		return Outcome{Result: RateLimited,
			Message: "the limit is reached: its zone has " + text.Count(len(inZone), "tainted node")}
	case now.Before(due) && !kept.Released:
		return Outcome{Result: RateLimited, Message: "it failed again soon after its last taint was removed, " +
			"so it is not tainted for another " + text.Duration(due.Sub(now))}
	}
	return Outcome{}
}
