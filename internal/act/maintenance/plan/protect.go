package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// survivorDelay is how long after a node's turn its replicas wait before they rely on a survivor elsewhere.
// In that time other processes see the turn too, and so choose the same survivor.
const survivorDelay = 2 * time.Second

// SurgeCheck says why a pod cannot surge, or why that is unknown. The zero value means that it can.
type SurgeCheck struct {
	Obstacle string
	Err      error
}

// Exposure is what a plain eviction would mean for one pod.
type Exposure struct {
	Owner   snapshot.Ref
	Verdict disruption.Verdict
	// IsLast means that every serving replica of its workload is on a node that is being emptied.
	IsLast bool
	// IsSurvivor means that this is the one of them to stay, should none be able to surge.
	IsSurvivor   bool
	DoNotDisrupt string
	// MayGoDown means that --allow-downtime names the pod or its workload.
	MayGoDown bool
	// CannotSurge is the reason, for a pod that wants a surge. IsUnchecked means that the check itself failed.
	CannotSurge    string
	IsUnchecked    bool
	ignoresBudgets bool
}

// wantsSurge reports a pod for which a plain eviction would be an outage, or would never be allowed.
func (x Exposure) wantsSurge() bool {
	return x.Verdict.Obstacle == disruption.NeverOpens || x.IsLast && !x.MayGoDown
}

// SurgeCandidates returns the pods for which Decide needs a SurgeCheck.
func (d Drain) SurgeCandidates() []*Pod {
	return slices.DeleteFunc(slices.Clone(d.Pods.Leaving), func(p *Pod) bool {
		return p.IsDeleting() || d.Pods.Refused[p] != nil || !d.expose(p).wantsSurge()
	})
}

func (d Drain) expose(p *Pod) Exposure {
	fact, options := d.Snapshot.Pod(p.Key), d.Hold.Plan.Drain
	x := Exposure{Owner: d.Facts.Owner(fact), Verdict: d.Facts.Eviction(fact), DoNotDisrupt: d.Facts.DoNotDisrupt(fact)}
	x.ignoresBudgets = options.DisableEviction
	x.MayGoDown = p.Annotations[lifecycleapi.AllowDowntimeAnnotation] == "true" ||
		slices.ContainsFunc(options.AllowDowntime, func(value string) bool { return len(d.Named(value, p)) > 0 })
	isLeaving := func(other *snapshot.Pod) bool {
		node := d.Snapshot.Node(other.Node)
		return d.Draining[other.Node] || options.Surge && (node == nil || d.Facts.IsLeaving(node))
	}
	seesReplicas := !d.IsPartial || d.Snapshot.Coverage.Covers(snapshot.KindPod, p.Namespace)
	if seesReplicas && d.Facts.IsLastReady(fact, isLeaving) {
		// Every process must choose the same survivor. One on a node whose turn comes later holds nothing up.
		x.IsLast, x.IsSurvivor = true, fact == slices.MinFunc(d.Facts.ReadyReplicas(x.Owner),
			func(a, b *snapshot.Pod) int {
				return cmp.Or(state.TrueFirst(!d.Draining[a.Node], !d.Draining[b.Node]), a.Compare(b.Key))
			})
	}
	// Once a surge has begun its replacement counts as a replica, which must not turn it into a plain eviction.
	if isSurging := d.Filed[p.UID] || disruption.SurgedFrom(fact) != ""; isSurging && options.Surge && !x.MayGoDown {
		x.IsLast = true
	}
	check := d.SurgeChecks[p.UID]
	x.CannotSurge = check.Obstacle
	if check.Err != nil {
		x.CannotSurge, x.IsUnchecked = "the check failed: "+check.Err.Error(), true
	}
	return x
}

// protect keeps the promise of --surge for one pod. It sets the state of a pod that must not be asked to go.
func (d Drain) protect(decision *Decision) {
	p, x := decision.Pod, decision.Exposure
	if decision.Message = whyHeld(p, x); decision.Message != "" {
		decision.State = api.PodHeld
		return
	}
	decision.Surge = x.wantsSurge() && x.CannotSurge == ""
	switch _, isFiled := d.Filed[p.UID]; {
	case x.MayGoDown || !disruption.IsReplica(p.Pod):
	case x.IsLast:
		decision.Keep = protocol.KeepOnAnyNode
		decision.IsDeferred = !decision.Surge && !isFiled && d.Now.Sub(d.Hold.Turn) < survivorDelay
	default:
		decision.Keep = protocol.KeepOnStayingNode
	}
}

// Protection is what --surge does for a pod that another tool evicts. The zero value asks for nothing.
type Protection struct {
	Surge bool
	// Keep is set where another replica stays, to which the pod's traffic can be handed over.
	Keep protocol.Keep

	// CannotSurge is why a pod that needs a surge goes without one.
	CannotSurge string
}

// Protect decides as protect does, but holds no pod: where --surge would, the other tool has its way.
func (d Drain) Protect(p *Pod) Protection {
	switch x := d.expose(p); {
	case x.Verdict.Obstacle == disruption.Overlap:
	case x.wantsSurge() && x.CannotSurge != "":
		return Protection{CannotSurge: x.CannotSurge}
	case x.wantsSurge():
		return Protection{Surge: true}
	case !x.MayGoDown && disruption.IsReplica(p.Pod) && p.IsReady():
		return Protection{Keep: protocol.KeepOnStayingNode}
	}
	return Protection{}
}

// AllowDowntime returns the flag that lets a held pod go, with a caveat if a PDB would still refuse its eviction.
func (x Exposure) AllowDowntime(subject string) string {
	flag := text.Command("--allow-downtime %s", subject)
	surgesPast := x.Verdict.Obstacle == disruption.NeverOpens && x.CannotSurge == ""
	if !x.Verdict.Allowed() && !surgesPast && !x.ignoresBudgets {
		flag += " (this alone is not enough, because " + Explain(x.Verdict, "") + ")"
	}
	return flag
}

func whyHeld(p *Pod, x Exposure) string {
	letGo := "to evict it anyway, pass " + x.AllowDowntime(p.String())
	switch {
	case x.DoNotDisrupt != "" && !x.MayGoDown:
		return "it is marked " + x.DoNotDisrupt + "; " + letGo
	case !x.wantsSurge():
	case x.Verdict.Obstacle == disruption.Overlap:
		// A surge could not end, and a request would take the last replica as soon as the overlap is repaired.
		return Explain(x.Verdict, "")
	case x.IsUnchecked:
		return "podberth cannot tell whether it can surge, because " + x.CannotSurge
	case x.CannotSurge != "" && x.IsSurvivor && !x.MayGoDown:
		return "it is the last ready replica, and cannot surge because " + x.CannotSurge + "; " + letGo
	}
	return ""
}

// HandoverDelay is zero for a drain that hands no traffic over.
func HandoverDelay(options api.DrainOptions) time.Duration {
	switch {
	case !options.Surge:
		return 0
	case options.HandoverDelay != nil:
		return options.HandoverDelay.Duration
	}
	return lifecycleapi.DefaultHandoverDelay
}

// Named returns those of a pod and its workload that a value of --allow-downtime names.
func (d Drain) Named(value string, p *Pod) []snapshot.Ref {
	refs := []snapshot.Ref{p.Ref, d.Facts.Owner(p.Pod)}
	// The checks read ReplicaSets, and so offer an Argo Rollout's name. A drain reads none, and derives that name.
	name, isOfRollout := strings.CutSuffix(refs[1].Name, "-"+p.Labels["rollouts-pod-template-hash"])
	if isOfRollout && refs[1].Kind == snapshot.KindReplicaSet {
		refs = append(refs, snapshot.Ref{Kind: "Rollout", Key: snapshot.Key{Namespace: p.Namespace, Name: name}})
	}
	return slices.DeleteFunc(refs, func(ref snapshot.Ref) bool { return !names(value, ref) })
}

var kindAliases = map[string]string{
	"po": "pod", "deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "rc": "replicationcontroller",
}

// names takes NAME, NAMESPACE/NAME, KIND/NAME or KIND/NAMESPACE/NAME.
func names(value string, object snapshot.Ref) bool {
	isKind := func(word string) bool {
		word, _, _ = strings.Cut(strings.ToLower(word), ".")
		kind := strings.ToLower(string(object.Kind))
		return word == kind || word == kind+"s" || kindAliases[word] == kind
	}
	parts := strings.Split(strings.TrimSpace(value), "/")
	switch {
	case parts[len(parts)-1] != object.Name:
		return false
	case len(parts) == 2:
		return parts[0] == object.Namespace || isKind(parts[0])
	case len(parts) == 3:
		return isKind(parts[0]) && parts[1] == object.Namespace
	}
	return len(parts) == 1
}
