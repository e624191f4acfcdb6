package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// steadyFor is how long a new agent must stay Ready: one that crash-loops is often Ready for a moment.
	steadyFor = 5 * time.Second
	// restartMemory is how long a restart that did not last speaks against another.
	restartMemory = 30 * time.Minute
)

// beyondRestart are the causes that bring a new agent down like the old one.
var beyondRestart = []finding.Code{
	finding.NodeNotReady, finding.PodSubnetMissing, finding.SubnetExhausted, finding.SubnetFragmented, finding.ClusterCIDRExhausted,
	finding.PodCIDRMissing, finding.CNIConfigInvalid, finding.IPAMUnhealthy, finding.CloudAPIError,
}

// lastingErrors are an agent's last words, in lower case, about something that its successor would meet too.
var lastingErrors = []string{
	"exec format error", "is forbidden", "unknown flag", "flag provided but not defined", "invalid configuration",
	"invalid value", "failed to parse", "error parsing", "bgp not established",
}

func (r *review) vetRestart(ctx context.Context, p proposal) error {
	pod := r.pod(p.target)
	if pod == nil {
		return errNotNeeded
	}
	if err := r.vetAgentOwner(pod); err != nil {
		return err
	}
	if verdict := r.facts.Eviction(pod); isServing(pod) && !verdict.Allowed() {
		return refuse("it is Ready at the moment, and %s", verdict.Why)
	}
	log := cni.PodLog("", pod).Command
	for _, cause := range r.causesOn(pod.Node) {
		if slices.Contains(beyondRestart, cause.Code) {
			return refuse("a restart cannot help until %s on %s is fixed", cause.Code, cause.Subject)
		}
	}
	for _, evidence := range p.cause.Evidence {
		said := strings.ToLower(evidence.Text)
		if i := slices.IndexFunc(lastingErrors, func(phrase string) bool { return strings.Contains(said, phrase) }); i >= 0 {
			return refuse("it fails with %q, which a restart cannot fix", lastingErrors[i]).suggest(log)
		}
	}
	// Our own Events are no evidence to a diagnosis, so the snapshot has none.
	events, err := r.kube.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{
		FieldSelector: fields.Set{"involvedObject.name": pod.Node, "reason": reasonRestarted}.String(),
	})
	if err != nil {
		return refuse("podberth cannot tell whether a restart was already tried, "+
			"because the node's Events could not be read: %v", err)
	}
	for _, event := range events.Items {
		if age := r.Age(event.CreationTimestamp.Time); age < restartMemory {
			return refuse("it was restarted %s ago and fails again, so another restart will not help", text.Duration(age)).suggest(log)
		}
	}
	r.restarted[pod.Node] = true
	return nil
}

// vetAgentOwner makes sure that the same agent comes back, and that no other is being replaced.
func (r *review) vetAgentOwner(pod *snapshot.Pod) error {
	if !pod.IsDaemon() || !all.Plugins.IsAgent(pod.Component) {
		return refuse("it is not a CNI agent that a DaemonSet manages, so it might not be recreated")
	}
	set, node := r.Workload(snapshot.KindDaemonSet, pod.Controller.Key), r.Node(pod.Node)
	switch {
	case pod.IsDeleting():
		return refuse("it is already being deleted, and its kubelet has not finished the deletion")
	case set == nil || set.UID != pod.Controller.UID || set.IsDeleting():
		return refuse("its DaemonSet %s is gone or could not be read, so the pod might not be recreated",
			pod.Controller.Name)
	case node == nil || !set.Placement.Selector()(node):
		return refuse("DaemonSet %s no longer selects the node, so the pod would not be recreated", set.Name)
	case set.Strategy == string(appsv1.OnDeleteDaemonSetStrategyType) && set.Updated < set.Replicas:
		return refuse("DaemonSet %s uses the OnDelete strategy and has a pending update, which a restart would apply",
			set.Name).
			suggest(cni.DeletePod("", pod, "").Command)
	}
	for _, other := range r.PodsOfRole(pod.Component.Role) {
		if other.Controller == pod.Controller && other.IsDeleting() && r.Age(other.Deleted) < 0 {
			return refuse("the agent on %s is being replaced now, and podberth restarts only one agent at a time",
				other.Node)
		}
	}
	return nil
}

func (r *review) describeRestart(step *plannedStep) {
	pod := r.pod(step.proposals[0].target)
	step.Text = fmt.Sprintf("Restart %s on %s, and wait until it is ready", pod.Name, pod.Node)
	step.Disrupts = "new pods on the node wait while the agent starts; if the agent forwards traffic, some may be lost"
}

func (a *attempt) restartAgent(ctx context.Context) error {
	p := a.vetted[0]
	old := a.pod(p.target)
	isMade, err := a.change(ctx, p, func(ctx context.Context, p proposal) error {
		return a.onLatestPod(ctx, p.target, func(pod *corev1.Pod) error {
			switch {
			case !isServing(extract.Pod(pod)):
				return a.delete(ctx, pod)
			case !isServing(old):
				return errNotNeeded
			}
			// An agent can be Ready between two crashes, and then its PDB counts on it.
			return a.evict(ctx, pod)
		})
	})
	if !isMade {
		return err
	}
	if err := a.awaitAgent(ctx, old); err != nil {
		return err
	}
	a.fixer.restarted[old.Node] = true
	if err := a.awaitNetwork(ctx, old.Node); err != nil {
		a.remark("%v", err)
	}
	return ctx.Err()
}

// awaitAgent waits until an agent's successor has stayed Ready.
func (a *attempt) awaitAgent(ctx context.Context, old *snapshot.Pod) error {
	var readySince time.Time
	return a.await(ctx, a.fixer.Timeout+steadyFor, func(ctx context.Context) (bool, error) {
		list, err := a.kube.CoreV1().Pods(old.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + old.Node})
		if err != nil {
			return false, err
		}
		i := slices.IndexFunc(list.Items, func(pod corev1.Pod) bool {
			owner := metav1.GetControllerOf(&pod)
			return owner != nil && string(owner.UID) == old.Controller.UID && string(pod.UID) != old.UID && pod.DeletionTimestamp == nil
		})
		if i < 0 {
			return false, errors.New("no new agent is on the node")
		}
		pod := extract.Pod(&list.Items[i])
		if slices.ContainsFunc(pod.Containers, func(c snapshot.Container) bool { return c.Waiting == "CrashLoopBackOff" && c.Restarts >= 2 }) {
			return true, fmt.Errorf("the new agent, %s, is in CrashLoopBackOff too", pod.Name)
		}
		if !pod.IsReady() {
			readySince = time.Time{}
			return false, fmt.Errorf("the new agent, %s, is not ready", pod.Name)
		}
		if readySince.IsZero() {
			readySince = a.clock.Now()
		}
		if a.clock.Since(readySince) < steadyFor {
			return false, fmt.Errorf("the new agent, %s, has not stayed ready", pod.Name)
		}
		a.remark("%s is ready", pod.Name)
		return true, nil
	})
}
