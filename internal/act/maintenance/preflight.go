package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// PreflightOptions say how far the checks go.
type PreflightOptions struct {
	Evidence  Evidence
	ChunkSize int64
	// AskServer also sends the cordons and evictions as dry runs, which admission webhooks see.
	AskServer bool
	// ConnectionFlags end a printed command that changes a workload.
	ConnectionFlags string
}

// preflight is the checks of one order.
type preflight struct {
	*Cluster
	order         Order
	options       api.DrainOptions
	snap          *snapshot.Snapshot
	facts         *disruption.Cluster
	hasController bool
	problems      []Problem
	// surging are the pods that will move replacement-first.
	surging map[*pod]bool
	// cannotSurge says why not, for the pods that would need to.
	cannotSurge map[*pod]string
}

// Preflight checks an order without changing anything. The state that it returns shows what would become of each pod.
func (c *Cluster) Preflight(ctx context.Context, order Order, options PreflightOptions) (*Drain, error) {
	p := &preflight{Cluster: c, order: order, options: order.Plan.Drain, surging: map[*pod]bool{}}
	controller, err := store.Discover(ctx, c.config, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	p.hasController = controller.API != store.InProcess
	sortings, leaving, err := p.read(ctx, options)
	if err != nil {
		return nil, err
	}
	if p.hasController && (p.options.Surge || slices.ContainsFunc(leaving, namesResponders)) {
		if p.hasController, err = c.canHandOver(ctx, order); err != nil {
			return nil, err
		}
	}
	if err := p.checkPermissions(leaving); err != nil {
		return nil, err
	}
	p.findSurgeObstacles(ctx, leaving)
	state := newDrain(order)
	for i, sorted := range sortings {
		n := &state.Nodes[i]
		n.PodsLeft = new(int32(len(sorted.leaving))) //nolint:gosec // A count of pods.
		p.checkOtherDrains(order.Nodes[i].Name)
		p.checkNode(order.Nodes[i].Name, sorted)
		for _, pod := range sorted.leaving {
			status := api.PodStatus{Namespace: pod.Namespace, Name: pod.Name, State: api.PodWaiting}
			if refused := sorted.refused[pod]; refused != nil {
				status.State, status.Message = api.PodRefused, refused.String()
				p.add(refused.code, Refuses, pod, refused.why, "pass "+refused.flag+" to override")
			} else if status.State, status.Message = p.checkPod(pod); len(sorted.refused) > 0 {
				status.State = api.PodWaiting
			} else if options.AskServer && status.State == api.PodEvicting {
				status.State, status.Message = p.askServer(ctx, pod)
			}
			n.Pods, n.Expected[pod.UID] = append(n.Pods, status), pod.Key
		}
		if options.AskServer {
			if err := p.tryCordon(ctx, n.Name); err != nil {
				return nil, err
			}
		}
	}
	p.checkHandovers(ctx, leaving, controller, options.ConnectionFlags)
	p.checkWebhooks(leaving)
	p.checkRoom(leaving)
	rank := []Severity{Refuses, Blocks, Warns}
	slices.SortStableFunc(p.problems, func(a, b Problem) int {
		return cmp.Compare(slices.Index(rank, a.Severity), slices.Index(rank, b.Severity))
	})
	state.Problems = p.problems
	state.Succeeded = len(p.problems) == 0 || p.problems[0].Severity == Warns
	return state, nil
}

func namesResponders(p *pod) bool {
	responders, _ := protocol.Responders(p.object) // An invalid list holds its pod whoever drains.
	return len(responders) > 0
}

// canHandOver foresees whether a running controller will do a drain, or the command itself.
func (c *Cluster) canHandOver(ctx context.Context, order Order) (bool, error) {
	for _, object := range order.Nodes {
		if hold := readNode(extract.Node(object)).stored.Hold(order.Name); hold != nil {
			return hold.ResourceUID != "", nil
		}
	}
	for _, verb := range []string{"create", "list"} {
		right := &authorizationv1.ResourceAttributes{Verb: verb, Group: api.GroupVersion.Group, Resource: "nodemaintenances"}
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: right}}
		review, err := c.kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return false, fmt.Errorf("ask whether you may %s NodeMaintenances: %w", verb, err)
		}
		if !review.Status.Allowed {
			return false, nil
		}
	}
	return true, nil
}

// evidenceLimit keeps a slow cloud from holding up a drain in an incident.
const evidenceLimit = 30 * time.Second

func (p *preflight) read(ctx context.Context, options PreflightOptions) (sortings []sorting, leaving []*pod, err error) {
	bounded, cancel := context.WithTimeout(ctx, evidenceLimit)
	defer cancel()
	if p.snap, err = options.Evidence(bounded); err != nil {
		if ctx.Err() != nil {
			return nil, nil, ctx.Err()
		}
		p.snap = &snapshot.Snapshot{ObservedAt: p.now()}
		p.add(Unchecked, Warns, nil, "the cluster could not be read for the checks: "+err.Error(), "podberth diagnose says what is missing")
	}
	daemonSets := newMemo(p.clock, time.Minute, p.daemonSetExists)
	podsOn, errs := make([][]*corev1.Pod, len(p.order.Nodes)), make([]error, len(p.order.Nodes))
	sideBySide(p.order.Nodes, func(i int, n *corev1.Node) {
		podsOn[i], errs[i] = p.listPods(ctx, n.Name, metav1.ListOptions{Limit: options.ChunkSize})
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, nil, err
	}
	for i, object := range p.order.Nodes {
		fact := extract.Node(object)
		if _, err := disruption.RecordOf(fact); err != nil {
			return nil, nil, err
		}
		pods := make([]*pod, len(podsOn[i]))
		for j, object := range podsOn[i] {
			pods[j] = podOf(object)
			p.snap.Add(pods[j].Pod)
		}
		sorted, err := sortPods(ctx, pods, p.options, daemonSets.get, p.clock.Now())
		if err != nil {
			return nil, nil, err
		}
		p.snap.Add(fact)
		sortings, leaving = append(sortings, sorted), append(leaving, sorted.leaving...)
	}
	p.snap.Seal()
	p.facts = disruption.In(p.snap)
	return sortings, leaving, nil
}

// add notes a problem, or adds a pod to the same problem. The pod may be nil.
func (p *preflight) add(code Code, severity Severity, about *pod, summary, remedy string) {
	i := slices.IndexFunc(p.problems, func(known Problem) bool { return known.Summary == summary && known.Severity == severity })
	if i < 0 {
		i, p.problems = len(p.problems), append(p.problems, Problem{Code: code, Severity: severity, Summary: summary, Remedy: remedy})
	}
	if about != nil {
		p.problems[i].Pods = append(p.problems[i].Pods, about.String())
	}
}

// checkPermissions keeps a short value of --allow-downtime from permitting more than its author meant.
func (p *preflight) checkPermissions(leaving []*pod) error {
	for _, value := range p.options.AllowDowntime {
		var named, namespaces []string
		for _, pod := range leaving {
			for _, ref := range []snapshot.Ref{pod.Ref, p.facts.Owner(pod.Pod)} {
				if names(value, ref) {
					named, namespaces = append(named, string(ref.Subject())), append(namespaces, ref.Namespace)
				}
			}
		}
		if len(Unique(namespaces)) > 1 {
			return fmt.Errorf("--allow-downtime %s could mean %s: add the namespace", value, text.List(Unique(named), 4))
		}
		if len(named) == 0 {
			p.add(UnusedPermission, Warns, nil, "--allow-downtime "+value+" names no pod or workload that must leave", "write NAMESPACE/POD or KIND/NAMESPACE/NAME")
		}
	}
	return nil
}

func (p *preflight) tryCordon(ctx context.Context, name string) error {
	options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := p.kube.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), options); err != nil {
		return fmt.Errorf("try to cordon node %s: %w", name, err)
	}
	return nil
}

func (p *preflight) askServer(ctx context.Context, pod *pod) (api.PodState, string) {
	err := p.remove(ctx, pod.object, p.options, true)
	if ignoreNotFound(err) == nil {
		return api.PodEvicting, ""
	}
	severity := Warns
	if isFinal(err) {
		severity = Blocks
	}
	p.add(EvictionRefused, severity, pod, "the API server refuses the eviction: "+err.Error(), "meet the demand that it names, or ask for the right that it names")
	return api.PodBlocked, err.Error()
}
