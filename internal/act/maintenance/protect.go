package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// keeperDelay lets the actors of other nodes see this node's turn before a replica goes on the strength of theirs.
const keeperDelay = 2 * time.Second

// protection is how --surge keeps its promise for one pod. The zero value is an ordinary eviction.
type protection struct {
	surge bool
	// keep is what the engine must find true, from current state, just before it evicts the pod.
	keep protocol.Keep
	// state is set for a pod that must not be asked to go.
	state api.PodState
	why   string
}

// exposure is what a plain eviction would mean for one pod.
type exposure struct {
	// isLast means that every serving replica of its workload is on a node that is being emptied.
	isLast bool
	// isKeeper means that this is the one of them to stay, should none be able to surge.
	isKeeper     bool
	doNotDisrupt string
	verdict      disruption.Verdict
	mayGoDown    bool
}

// exposureOf takes two tests of a node's name: whether it is being emptied, and whether its pods are going right now.
func exposureOf(facts *disruption.Cluster, pod *snapshot.Pod, options api.DrainOptions, isLeaving, isDraining func(string) bool) exposure {
	owner := facts.Owner(pod)
	x := exposure{
		isLast:       facts.IsLastReady(pod, func(other *snapshot.Pod) bool { return isLeaving(other.Node) }),
		doNotDisrupt: facts.DoNotDisrupt(pod), verdict: facts.Eviction(pod),
		mayGoDown: slices.ContainsFunc(options.AllowDowntime, func(name string) bool { return names(name, pod.Ref) || names(name, owner) }),
	}
	if x.isLast {
		// Every actor must pick the same keeper, and one that waits on a later node stalls nobody.
		x.isKeeper = pod == slices.MinFunc(facts.ReadyReplicas(owner), func(a, b *snapshot.Pod) int {
			return cmp.Or(compareBools(isDraining(a.Node), isDraining(b.Node)), a.Compare(b.Key))
		})
	}
	return x
}

// wantsSurge reports a pod for which a plain eviction would be an outage, or would never be allowed.
func (x exposure) wantsSurge() bool {
	return x.verdict.Obstacle == disruption.NeverOpens || x.isLast && !x.mayGoDown
}

// decide takes why the pod cannot surge, or "" when it can.
func (x exposure) decide(pod *snapshot.Pod, cannotSurge string) protection {
	allow := text.Command("--allow-downtime %s", pod.String())
	switch {
	case x.doNotDisrupt != "" && !x.mayGoDown:
		return protection{state: api.PodHeld, why: "it carries " + x.doNotDisrupt + "; " + allow + " lets it go"}
	case !x.wantsSurge():
		return protection{}
	case x.verdict.Obstacle == disruption.Overlap:
		// A surge could not end, and a request would take the last replica the moment that the overlap is mended.
		return protection{state: api.PodHeld, why: explain(x.verdict, "")}
	case cannotSurge == "":
		return protection{surge: true}
	case x.isKeeper && !x.mayGoDown:
		return protection{state: api.PodHeld, why: fmt.Sprintf("it is the last ready replica, and cannot surge because %s; %s lets it go", cannotSurge, allow)}
	default:
		return protection{}
	}
}

func (e *evicting) expose(p *pod, fact *snapshot.Pod) exposure {
	isLeaving := func(name string) bool {
		other := e.snap.Node(name)
		return other == nil || e.facts.IsLeaving(other)
	}
	isDraining := func(name string) bool { return name == e.node.Name || e.around.draining[name] }
	x := exposureOf(e.facts, fact, e.hold.Plan.Drain, isLeaving, isDraining)
	// Once a surge has begun its replacement counts as a replica, which must not turn it into a plain eviction.
	if isSurging := e.filed[p.UID].Surge || disruption.SurgedFrom(fact) != ""; isSurging && !x.mayGoDown {
		x.isLast = true
	}
	return x
}

func (e *evicting) protect(ctx context.Context, p *pod, fact *snapshot.Pod, x exposure) protection {
	// Of two nodes whose turns begin in one pass, neither sees the other's cordon, and each would count on the other's replica.
	if !e.around.draining[e.node.Name] {
		return protection{state: api.PodWaiting}
	}
	cannotSurge := ""
	if x.wantsSurge() {
		var err error
		if cannotSurge, err = e.surgeObstacles.get(ctx, p.object); err != nil {
			return protection{state: api.PodHeld, why: err.Error()} // What cannot be checked is held.
		}
	}
	decided := x.decide(fact, cannotSurge)
	if decided == (protection{}) && x.isLast && !x.mayGoDown && !e.isFiled(p) && e.clock.Since(e.hold.Turn) < keeperDelay {
		return protection{state: api.PodWaiting}
	}
	switch {
	case x.mayGoDown || !disruption.IsReplica(fact):
	case x.isLast:
		decided.keep = protocol.KeepOnAnyNode
	default:
		decided.keep = protocol.KeepOnStayingNode
	}
	return decided
}

// surgeObstacle returns why a pod cannot surge, or "".
func (c *Cluster) surgeObstacle(ctx context.Context, pod *corev1.Pod) (string, error) {
	facts, err := surge.Gather(ctx, c.kube, pod)
	if err != nil {
		return "", err
	}
	if obstacle := surge.Check(facts); obstacle != nil {
		return obstacle.Reason, nil
	}
	return "", nil
}

var kindAliases = map[string]string{"po": "pod", "deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "rc": "replicationcontroller"}

// names reports whether a value of --allow-downtime, as NAME, NAMESPACE/NAME, KIND/NAME or KIND/NAMESPACE/NAME, names an object.
func names(value string, object snapshot.Ref) bool {
	isKind := func(word string) bool {
		word, _, _ = strings.Cut(strings.ToLower(word), ".")
		kind := strings.ToLower(string(object.Kind))
		return word == kind || word == kind+"s" || kindAliases[word] == kind
	}
	parts := strings.Split(strings.TrimSpace(value), "/")
	if parts[len(parts)-1] != object.Name {
		return false
	}
	switch len(parts) {
	case 1:
		return true
	case 2:
		return parts[0] == object.Namespace || isKind(parts[0])
	case 3:
		return isKind(parts[0]) && parts[1] == object.Namespace
	default:
		return false
	}
}
