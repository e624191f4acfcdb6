package maintenance

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/analysis/packing"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

func (p *preflight) isOrdered(name string) bool {
	return slices.ContainsFunc(p.order.Nodes, func(n *corev1.Node) bool { return n.Name == name })
}

// checkOtherDrains finds a drain that would go before this one, and so evict pods that the forecast does not list.
func (p *preflight) checkOtherDrains(name string) {
	n := readNode(p.snap.Node(name))
	if p.options.Surge || disruption.WasUncordoned(n.Node, &n.stored) {
		return
	}
	for _, hold := range pointers(n.stored.Holds) {
		if hold.Name != p.order.Name && isRunning(hold) && hold.Plan.Drain.Surge {
			p.add(OtherDrain, Warns, nil, "maintenance "+hold.Name+" drains "+name+" first, because it promises no outage; if it was interrupted, this drain waits for it",
				"add --surge, or resume it with the command that podberth status prints, or end it: "+text.Command("podberth release %s --maintenance %s", name, hold.Name))
		}
	}
}

// checkNode finds the pods that would be waited for in vain.
func (p *preflight) checkNode(name string, sorted sorting) {
	if p.options.SkipWaitForDeleteTimeoutSeconds > 0 {
		return
	}
	const skip = "pass --skip-wait-for-delete-timeout=60 to stop waiting for them"
	needsKubelet := p.options.GracePeriodSeconds == nil || *p.options.GracePeriodSeconds > 0
	isSilent := p.snap.Node(name).Ready().Status == corev1.ConditionUnknown
	for _, pod := range sorted.leaving {
		isOverdue := pod.IsDeleting() && p.snap.Age(pod.Deleted) > stuckTermination
		switch {
		case isSilent && needsKubelet && !pod.IsTerminal():
			p.add(UnresponsiveNode, Blocks, pod, "the kubelet of "+name+" does not answer, so its pods will stay Terminating", skip)
		case isOverdue && len(pod.object.Finalizers) > 0:
			p.add(StuckTerminating, Blocks, pod, "finalizer "+pod.object.Finalizers[0]+" keeps pods past their grace period", "repair the finalizer's controller, or "+skip)
		case isOverdue && needsKubelet:
			p.add(StuckTerminating, Blocks, pod, "the kubelet of "+name+" has not stopped pods that are past their grace period", "see its log, or "+skip)
		}
	}
}

func (p *preflight) expose(pod *pod) exposure {
	isLeaving := func(name string) bool {
		n := p.snap.Node(name)
		return p.isOrdered(name) || p.options.Surge && n != nil && p.facts.IsLeaving(n)
	}
	x := exposureOf(p.facts, p.snap.Pod(pod.Key), p.options, isLeaving, p.isOrdered)
	if !p.snap.Coverage.Covers(snapshot.KindPod, pod.Namespace) {
		x.isLast = false // checkRoom says that the other pods were not read.
	}
	return x
}

func (p *preflight) findSurgeObstacles(ctx context.Context, leaving []*pod) {
	pods := slices.DeleteFunc(slices.Clone(leaving), func(pod *pod) bool { return !p.expose(pod).wantsSurge() })
	found := make([]string, len(pods))
	sideBySide(pods, func(i int, pod *pod) {
		var err error
		if found[i], err = p.surgeObstacle(ctx, pod.object); err != nil {
			found[i] = "the check failed: " + err.Error()
		}
	})
	p.cannotSurge = map[*pod]string{}
	for i, pod := range pods {
		p.cannotSurge[pod] = found[i]
	}
}

// checkPod notes one pod's problems, and says what the drain would do with it first.
func (p *preflight) checkPod(pod *pod) (api.PodState, string) {
	fact := p.snap.Pod(pod.Key)
	if fact.IsTerminal() || fact.IsDeleting() {
		return api.PodEvicting, ""
	}
	p.checkData(pod)
	x, cannotSurge := p.expose(pod), p.cannotSurge[pod]
	responders, _ := protocol.Responders(pod.object) // checkResponders reports an invalid list.
	if why := p.checkResponders(pod, responders); why != "" {
		return api.PodHeld, why
	}
	var decided protection
	if p.options.Surge {
		decided = x.decide(fact, cannotSurge)
	}
	asksToSurge := protocol.Includes(responders, lifecycleapi.SurgeResponder) && !p.options.DisableEviction
	if decided.surge || decided.state == "" && asksToSurge && cannotSurge == "" && x.verdict.Obstacle != disruption.Overlap {
		p.surging[pod] = true
		return api.PodSurging, ""
	}
	p.checkOutage(pod, x, decided, cannotSurge)
	p.checkBudget(pod, x.verdict, cannotSurge)
	switch {
	case decided.state != "":
		return decided.state, decided.why
	case !x.verdict.Allowed() && !p.options.DisableEviction:
		return api.PodBlocked, explain(x.verdict, "")
	default:
		return api.PodEvicting, ""
	}
}

func (p *preflight) checkData(pod *pod) {
	if pod.HasEmptyDir {
		p.add(LocalData, Warns, pod, "deleting Pods with local storage", "copy what matters out of their emptyDir volumes first")
	}
	if slices.ContainsFunc(pod.object.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
		p.add(LocalData, Warns, pod, "data in hostPath volumes stays behind on the node", "copy it first, if the replacement needs it")
	}
	if isUnmanaged(pod) {
		p.add(UnmanagedPods, Warns, pod, "deleting Pods that declare no controller, which nothing recreates", "save them first with kubectl get -o yaml")
	} else if disruption.ToleratesCordon(pod.Pod) && !pod.IsDaemon() {
		p.add(ToleratesCordon, Warns, pod, "pods that tolerate the cordon may come back, and are then left alone", "narrow their tolerations")
	}
}

// checkResponders returns why a pod's own responders will hold it, or "".
func (p *preflight) checkResponders(pod *pod, responders []protocol.Responder) string {
	_, invalid := protocol.Responders(pod.object)
	switch {
	case len(responders) == 0 && invalid == nil:
	case p.options.DisableEviction:
		p.add(Responders, Warns, pod, "--disable-eviction deletes pods without asking their responders", "leave the flag out")
	case protocol.Refusal(pod.object, !p.hasController) != "":
		why := protocol.Refusal(pod.object, !p.hasController)
		p.add(Responders, Blocks, pod, why, "do that, or pass --disable-eviction to delete the pod without them")
		return why
	case protocol.Includes(responders, lifecycleapi.JobResponder) && !p.hasController && !p.order.RunJobs:
		const why = "a migration Job must run first, and this command may not create it"
		p.add(Responders, Blocks, pod, why, "pass --run-jobs")
		return why
	}
	return ""
}

func (p *preflight) checkOutage(pod *pod, x exposure, decided protection, cannotSurge string) {
	owner := string(p.facts.Owner(p.snap.Pod(pod.Key)).Subject())
	allow := text.Command("--allow-downtime %s", owner)
	switch {
	case x.mayGoDown || x.doNotDisrupt == "":
	case p.options.Surge:
		p.add(DoNotDisrupt, Blocks, pod, owner+" is held by "+x.doNotDisrupt, "remove that, or pass "+allow)
	default:
		p.add(DoNotDisrupt, Warns, pod, "pods marked "+x.doNotDisrupt+" are evicted all the same, as by kubectl", "pass --surge to hold them")
	}
	switch {
	case x.mayGoDown || !x.isLast:
	case p.options.Surge && decided.state != "" && x.isKeeper && cannotSurge != "":
		severity, remedy := Blocks, "add a replica elsewhere, or accept the outage with "+allow
		if len(p.facts.ReadyReplicas(p.facts.Owner(p.snap.Pod(pod.Key)))) > 1 {
			severity, remedy = Warns, "none is needed: it goes once another replica is Ready elsewhere"
		}
		p.add(LastReplica, severity, pod, "the last ready replica of "+owner+" is held: it cannot surge because "+cannotSurge, remedy)
	case p.options.Surge, isUnmanaged(pod), p.keepsReplica(x.verdict):
	case cannotSurge == "":
		p.add(LastReplica, Warns, pod, "these pods are the last ready replicas of their Deployments, which will be down until a replacement starts",
			"pass --surge to start the replacements first")
	default:
		p.add(LastReplica, Warns, pod, owner+" will lose its last ready replica, which cannot surge because "+cannotSurge, "add a replica elsewhere first, or pass --surge to hold it")
	}
}

// keepsReplica reports a budget that lets no drain take every replica at once.
func (p *preflight) keepsReplica(verdict disruption.Verdict) bool {
	return !p.options.DisableEviction && len(verdict.Budgets) > 0 && verdict.Budgets[0].DesiredHealthy > 0
}

func (p *preflight) checkBudget(pod *pod, verdict disruption.Verdict, cannotSurge string) {
	switch {
	case p.options.DisableEviction:
		if len(verdict.Budgets) > 0 {
			p.add(BudgetBypassed, Warns, pod, "--disable-eviction deletes pods past budget "+verdict.Budgets[0].String(), "leave the flag out")
		}
	case verdict.Allowed():
	case verdict.Obstacle == disruption.Overlap:
		p.add(BudgetsOverlap, Blocks, pod, verdict.Why, verdict.Remedy)
	case verdict.Obstacle == disruption.NeverOpens && cannotSurge == "":
		p.add(BudgetNeverOpens, Blocks, pod, verdict.Why, "pass --surge to start the replacement first, or "+verdict.Remedy)
	case verdict.Permanent():
		p.add(BudgetNeverOpens, Blocks, pod, verdict.Why, verdict.Remedy)
	case p.staysClosed(verdict.Budgets[0]):
		since := text.Duration(p.snap.Age(verdict.Budgets[0].Allowed.Since))
		p.add(BudgetClosed, Blocks, pod, verdict.Why+", and has been closed for "+since,
			"repair its pods that are not Ready, which this lists: "+text.Command("kubectl -n %s get pods", pod.Namespace))
	default:
		p.add(BudgetClosed, Warns, pod, verdict.Why, verdict.Remedy)
	}
}

// startLimit is how long a pod that is not Ready may still be starting.
const startLimit = 5 * time.Minute

// staysClosed reports a budget that has long been closed, and none of whose pods is on its way to open it.
func (p *preflight) staysClosed(budget *snapshot.Budget) bool {
	isStarting := func(pod *snapshot.Pod) bool {
		startsAnew := p.isOrdered(pod.Node) && p.facts.Eviction(pod).Allowed()
		return !pod.IsReady() && !pod.IsTerminal() && (startsAnew || p.snap.Age(pod.Created) < startLimit)
	}
	return budget.Synced && budget.Allowed.IsFalse() && p.snap.Age(budget.Allowed.Since) > startLimit && !slices.ContainsFunc(p.facts.PodsOf(budget), isStarting)
}

func (p *preflight) checkWebhooks(leaving []*pod) {
	if len(leaving) == 0 || p.options.DisableEviction {
		return
	}
	for _, config := range p.snap.Webhooks {
		for _, webhook := range config.Webhooks {
			if webhook.SeesEviction {
				p.add(EvictionWebhook, Warns, nil, fmt.Sprintf("webhook %s of %s intercepts evictions, and may delay or refuse them", webhook.Name, config.Subject()),
					"--dry-run=server shows its answer for each pod")
			}
		}
	}
	for _, kind := range []snapshot.Kind{snapshot.KindBudget, snapshot.KindValidatingWebhook, snapshot.KindMutatingWebhook} {
		if !p.snap.Coverage.Covers(kind, "") {
			p.add(Unchecked, Warns, nil, "no "+string(kind)+" could be read, so they were not checked", "ask for the right to list them")
		}
	}
}

func (p *preflight) checkRoom(leaving []*pod) {
	if len(leaving) == 0 {
		return
	}
	if !packing.SeesRoom(p.snap) {
		p.add(Unchecked, Warns, nil, "other replicas and room on other nodes are unknown", "ask for the right to list all nodes and pods")
		return
	}
	room := forecast(p.snap, leaving, p.isOrdered)
	if room.addressesUnknown {
		p.add(Unchecked, Warns, nil, "the other nodes have room, but whether they have addresses is unknown", "podberth capacity says what is missing")
	}
	stranded := map[*snapshot.Budget]int{}
	for pod := range room.homeless {
		for _, budget := range p.facts.BudgetsOf(p.snap.Pod(pod.Key)) {
			if pod.IsReady() {
				stranded[budget]++
			}
		}
	}
	for _, pod := range leaving {
		lacks, homeless := room.homeless[pod]
		if !homeless {
			continue
		}
		// Without a budget or a surge the drain ends all the same, and the replacement waits.
		needsReplacement := p.surging[pod] || !p.options.DisableEviction && slices.ContainsFunc(p.facts.BudgetsOf(p.snap.Pod(pod.Key)), func(b *snapshot.Budget) bool {
			return stranded[b] > max(b.DisruptionsAllowed, 1)
		})
		p.addHomeless(pod, lacks, needsReplacement, room.model)
	}
}

func (p *preflight) addHomeless(pod *pod, lacks packing.Lack, needsReplacement bool, model *capacity.Model) {
	code, summary, remedy := NoRoom, "a displaced pod would find "+lacks.String(), "add a node first, or pass --wait-for-capacity and add it then"
	if lacks == packing.LacksAddress {
		code, remedy = NoAddresses, "free or add addresses first: podberth capacity shows where they run out"
	}
	home := p.snap.Node(pod.Node)
	mayBeMended := p.options.WaitForCapacity
	if p.snap.Runs(snapshot.Autoscaler) || home.Labels["karpenter.sh/nodepool"] != "" {
		switch model.NodesThatFit(func(n *snapshot.Node) bool { return n.Pool() == home.Pool() && n.Zone() == home.Zone() }).Holds(1) {
		case capacity.No:
			code, remedy = NoAddresses, "free or add addresses first: podberth capacity shows where they run out"
			summary += ", and a new node from the autoscaler would get no addresses"
		case capacity.Yes:
			summary, mayBeMended = summary+"; the autoscaler should add a node, which would get addresses", true
		default:
			summary, mayBeMended = summary+"; whether a new node from the autoscaler would get addresses is unknown", true
		}
	}
	if p.options.WaitForCapacity && code == NoRoom {
		remedy = "add a node: the drain waits for it"
	}
	severity := Warns
	if needsReplacement && !mayBeMended {
		severity = Blocks
	}
	p.add(code, severity, pod, summary, remedy)
}
