package preflight

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// startLimit is how long a pod that is not Ready may still be starting.
const startLimit = 5 * time.Minute

// checkPod words the problems that a decision shows.
func (c *checker) checkPod(d plan.Decision) {
	p := d.Pod
	c.checkStall(p, d.Stall)
	if d.Refusal != nil {
		c.add(d.Refusal.Code, result.Refuses, p, d.Refusal.Why, "pass "+d.Refusal.Flag+" to override")
		return
	} else if p.IsTerminal() || d.Action == plan.AwaitPod || d.Action == plan.ShortenGrace {
		return
	}
	c.checkData(p)
	if c.flags.DisableEviction && protocol.NamesResponders(p.Object) {
		c.warn(result.Responders, p, "--disable-eviction deletes pods without asking their responders",
			"remove --disable-eviction")
	} else if !c.flags.DisableEviction && d.ResponderObstacle == "" {
		c.requested = append(c.requested, d)
	}
	switch {
	case d.ResponderObstacle == plan.JobNotAllowed:
		c.block(result.Responders, p, d.ResponderObstacle, "pass --run-jobs")
	case d.ResponderObstacle != "":
		c.block(result.Responders, p, d.ResponderObstacle,
			"fix that, or pass --disable-eviction to delete the pod without asking its responders")
	case d.State == api.PodSurging:
		c.surging = append(c.surging, p)
	default:
		c.checkOutage(d)
		c.checkBudget(p, d.Exposure)
	}
}

// checkStall finds a pod that would be waited for in vain.
func (c *checker) checkStall(p *plan.Pod, stall plan.Stall) {
	const skip = "pass --skip-wait-for-delete-timeout=60 to stop waiting for these pods"
	node, grace := c.Snapshot.Node(p.Node), c.flags.GracePeriodSeconds
	switch kubelet := "the kubelet of " + p.Node; {
	case c.flags.SkipWaitForDeleteTimeoutSeconds > 0:
	case stall == plan.KubeletSilent:
		c.block(result.UnresponsiveNode, p, kubelet+" is not responding, so its pods will stay Terminating", skip)
	case stall == plan.FinalizerStuck:
		c.block(result.StuckTerminating, p,
			"finalizer "+p.Object.Finalizers[0]+" blocks the deletion of pods that are past their grace period",
			"repair the finalizer's controller, or "+skip)
	case stall == plan.KubeletStuck:
		c.block(result.StuckTerminating, p, kubelet+" has not stopped pods that are past their grace period",
			"check the kubelet's log, or "+skip)
	case p.IsTerminal(), grace != nil && *grace <= 0: // The kubelet is not waited for.
	case precheck.IsRuntimeDown(node):
		c.block(result.UnresponsiveNode, p,
			"the container runtime of "+p.Node+" is down, so its pods will stay Terminating",
			"repair the container runtime, or "+skip)
	case precheck.IsPLEGUnhealthy(node):
		c.warn(result.UnresponsiveNode, p,
			kubelet+" reports that PLEG is not healthy, so its pods may stay Terminating",
			"check the container runtime, or "+skip)
	}
}

func (c *checker) checkData(p *plan.Pod) {
	if p.HasEmptyDir {
		c.warn(result.LocalData, p, "deleting Pods with local storage",
			"copy any data that you need out of their emptyDir volumes first")
	}
	if slices.ContainsFunc(p.Object.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
		c.warn(result.LocalData, p, "data in hostPath volumes stays behind on the node",
			"copy the data first, if the replacement pod needs it")
	}
	if p.IsUnmanaged() {
		c.warn(result.UnmanagedPods, p, "deleting Pods that declare no controller, which nothing recreates",
			"save them first with kubectl get -o yaml")
	} else if podutil.ToleratesCordon(p.Object.Spec.Tolerations) && !p.IsDaemon() {
		c.warn(result.ToleratesCordon, p,
			"these pods tolerate the cordon, so their replacements may start on the same node and will not be evicted",
			"change their tolerations so that they do not match node.kubernetes.io/unschedulable")
	}
}

func (c *checker) checkOutage(d plan.Decision) {
	p, x, owner := d.Pod, d.Exposure, string(d.Exposure.Owner.Subject())
	allow := x.AllowDowntime(owner)
	switch {
	case x.MayGoDown:
		return
	case x.DoNotDisrupt != "" && c.flags.Surge:
		c.block(result.DoNotDisrupt, p, owner+" is marked "+x.DoNotDisrupt+", so --surge does not evict it",
			"remove that mark, or pass "+allow)
	case x.DoNotDisrupt != "":
		c.warn(result.DoNotDisrupt, p, "pods marked "+x.DoNotDisrupt+" are evicted anyway, as with kubectl drain",
			"pass --surge to make the drain wait instead of evicting them")
	}
	// Such a budget lets no drain take every replica at once.
	budgetKeepsOne := !c.flags.DisableEviction && len(x.Verdict.Budgets) > 0 && x.Verdict.Budgets[0].DesiredHealthy > 0
	isHeld := d.State == api.PodHeld && x.IsSurvivor && x.CannotSurge != ""
	held := "the last ready replica of " + owner + " is held: it cannot surge because " + x.CannotSurge
	switch {
	case isHeld && len(c.Facts.ReadyReplicas(x.Owner)) > 1:
		c.warn(result.LastReplica, p, held,
			"none is needed: the pod is evicted once another replica is Ready on another node")
	case isHeld:
		c.block(result.LastReplica, p, held, "add a replica on another node, or accept the outage with "+allow)
	case !x.IsLast, c.flags.Surge, p.IsUnmanaged(), budgetKeepsOne:
	case x.CannotSurge == "":
		c.warn(result.LastReplica, p, "these pods are the last ready replicas of their Deployments, "+
			"which will be down until a replacement starts", "pass --surge to start the replacements first")
	default:
		c.warn(result.LastReplica, p, owner+" will lose its last ready replica, which cannot surge because "+
			x.CannotSurge,
			"add a replica on another node first, or pass --surge to make the drain wait for one")
	}
}

func (c *checker) checkBudget(p *plan.Pod, x plan.Exposure) {
	switch verdict := x.Verdict; {
	case len(verdict.Budgets) == 0:
	case c.flags.DisableEviction:
		c.warn(result.BudgetBypassed, p, "--disable-eviction ignores PDB "+verdict.Budgets[0].String(),
			"remove --disable-eviction")
	case verdict.Allowed():
	case verdict.Obstacle == disruption.Overlap:
		c.block(result.BudgetsOverlap, p, verdict.Why, verdict.Remedy)
	case verdict.Obstacle == disruption.NeverOpens && x.CannotSurge == "":
		c.block(result.BudgetNeverOpens, p, verdict.Why,
			"pass --surge to start the replacement first, or "+verdict.Remedy)
	case verdict.Permanent():
		c.block(result.BudgetNeverOpens, p, verdict.Why, verdict.Remedy)
	case c.staysClosed(verdict.Budgets[0]):
		since := text.Duration(c.Snapshot.Age(verdict.Budgets[0].Allowed.Since))
		c.block(result.BudgetClosed, p, verdict.Why+"; it has allowed no eviction for "+since,
			"repair its pods that are not Ready. To list them: "+
				text.Command("kubectl -n %s get pods", p.Namespace)+c.ConnectionFlags)
	default:
		c.warn(result.BudgetClosed, p, verdict.Why, verdict.Remedy)
	}
}

// staysClosed reports a budget that has long been closed, and none of whose pods is on its way to open it.
func (c *checker) staysClosed(budget *snapshot.Budget) bool {
	isStarting := func(pod *snapshot.Pod) bool {
		startsAnew := c.Draining[pod.Node] && c.Facts.Eviction(pod).Allowed()
		return !pod.IsReady() && !pod.IsTerminal() && (startsAnew || c.Snapshot.Age(pod.Created) < startLimit)
	}
	return budget.Synced && budget.Allowed.IsFalse() && c.Snapshot.Age(budget.Allowed.Since) > startLimit &&
		!slices.ContainsFunc(c.Facts.PodsOf(budget), isStarting)
}
