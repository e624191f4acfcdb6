// Package preflight is the checks before a drain, and its dry run.
// It words what plan.Drain decides, and changes nothing.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot"
)

// evidenceLimit keeps a slow cloud from holding up a drain in an incident.
const evidenceLimit = 30 * time.Second

// Options say how far the checks go.
type Options struct {
	Evidence  cluster.Evidence
	ChunkSize int64
	// DryRun also checks surges and responders, which takes more requests and rights than a drain needs.
	DryRun bool
	// AskServer also sends the cordons and evictions as dry runs, which admission webhooks see.
	AskServer bool
	// ConnectionFlags end each printed command.
	ConnectionFlags string
}

// checker is the checks of one order.
type checker struct {
	*cluster.Cluster
	Options
	// Drain has the leaving pods of all nodes.
	plan.Drain
	order plan.Order
	flags api.DrainOptions
	// controller is the one that will do the drain, whose API is store.InProcess if the command does.
	controller store.Controller
	// surging are the pods whose replacement will come first.
	surging []*plan.Pod
	// requested are the pods whose responders, if they have any, will be asked.
	requested []plan.Decision
	problems  []result.Problem
}

// Check returns the problems of an order, and what would become of each pod.
func Check(ctx context.Context, target *cluster.Cluster, order plan.Order, options Options) (*result.Drain, error) {
	c := &checker{Cluster: target, Options: options, order: order, flags: order.Plan.Drain}
	c.Drain = plan.Drain{Hold: &state.Hold{Plan: order.Plan}, IsPartial: true, Draining: map[string]bool{}}
	sorted, err := c.read(ctx)
	if err != nil {
		return nil, err
	} else if err := c.checkAllowDowntime(); err != nil {
		return nil, err
	}
	checked := &result.Drain{
		APIVersion: finding.APIVersion, Kind: "Drain", Maintenance: order.Name, Driver: result.ThisCommand,
	}
	for i, node := range order.Nodes {
		checked.Nodes = append(checked.Nodes, c.checkNode(ctx, node.Name, sorted[i]))
		if c.AskServer {
			patch, dry := []byte(`{"spec":{"unschedulable":true}}`),
				metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
			if _, err := c.Kube.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, dry); err != nil {
				return nil, fmt.Errorf("try to cordon node %s: %w", node.Name, err)
			}
		}
	}
	if len(c.Pods.Leaving) > 0 {
		c.checkHandovers(ctx)
		c.checkWebhooks(ctx)
		c.checkRoom()
	}
	if c.DryRun {
		c.checkResponders(ctx)
	}
	rank := []result.Severity{result.Refuses, result.Blocks, result.Warns}
	slices.SortStableFunc(c.problems, func(a, b result.Problem) int {
		return cmp.Compare(slices.Index(rank, a.Severity), slices.Index(rank, b.Severity))
	})
	checked.Problems, checked.Succeeded = c.problems, len(c.problems) == 0 || c.problems[0].Severity == result.Warns
	return checked, nil
}

// read fills in the Drain, and returns each node's pods.
func (c *checker) read(ctx context.Context) (sorted []plan.Sorted, err error) {
	if c.controller, err = c.Controller(ctx); err != nil {
		return nil, err
	}
	// The release that has no handover knows no cap either.
	if c.controller.LacksHandover && c.order.Plan.MaxUnavailable > 0 {
		return nil, errors.New("the running controller is too old for --max-unavailable and --then: upgrade it first")
	}
	bounded, cancel := context.WithTimeout(ctx, evidenceLimit)
	defer cancel()
	if c.Snapshot, err = c.Evidence(bounded); err != nil {
		c.Snapshot = &snapshot.Snapshot{ObservedAt: c.Clock.Now()}
		c.warn(result.Unchecked, nil, "the cluster could not be read for the checks: "+err.Error(),
			"see what is missing: podberth diagnose"+c.ConnectionFlags)
	}
	checks, sorted := c.NewChecks(), make([]plan.Sorted, len(c.order.Nodes))
	for _, node := range c.order.Nodes {
		c.Snapshot.Add(state.ReadObject(node).Node)
		c.Draining[node.Name] = true
	}
	err = cluster.Each(c.order.Nodes, func(i int, node *corev1.Node) error {
		pods, err := c.ListPods(ctx, node.Name, metav1.ListOptions{Limit: c.ChunkSize})
		if err == nil {
			sorted[i], err = checks.Sort(ctx, pods, c.Hold)
		}
		return cmp.Or(state.ReadObject(node).Unreadable, err)
	})
	if err != nil {
		return nil, err
	}
	for _, pods := range sorted {
		c.Pods.Leaving = append(c.Pods.Leaving, pods.Leaving...)
		for _, p := range slices.Concat(pods.Leaving, pods.Remaining) {
			c.Snapshot.Add(p.Pod)
		}
	}
	c.Snapshot.Seal()
	if isOurs, err := c.staysInProcess(ctx); err != nil {
		return nil, err
	} else if isOurs {
		c.controller = store.Controller{API: store.InProcess}
	}
	c.Facts, c.Now, c.Evictor = disruption.In(c.Snapshot), c.Clock.Now(), cluster.EvictorOf(c.controller)
	c.RunsJobs = c.order.RunJobs || c.Evictor != plan.InProcess
	checks.Complete(ctx, &c.Drain)
	return sorted, nil
}

// staysInProcess foresees that the command will do the drain although a controller runs, where that matters.
func (c *checker) staysInProcess(ctx context.Context) (bool, error) {
	hasResponders := func(p *plan.Pod) bool {
		responders, _ := protocol.Responders(p.Object)
		return len(responders) > 0
	}
	if c.controller.API == store.InProcess || !c.flags.Surge && !slices.ContainsFunc(c.Pods.Leaving, hasResponders) {
		return false, nil
	}
	for _, node := range c.order.Nodes {
		if hold := state.ReadObject(node).Stored.Hold(c.order.Name); hold != nil {
			return hold.ResourceUID == "", nil
		}
	}
	for _, verb := range []string{"create", "list"} {
		right := kube.Right{Verb: verb, Group: api.GroupVersion.Group, Resource: "nodemaintenances"}
		if allowed, err := kube.IsAllowed(ctx, c.Kube, right); !allowed {
			return true, err
		}
	}
	return false, nil
}

func (c *checker) checkNode(ctx context.Context, name string, pods plan.Sorted) result.DrainNode {
	n, d := state.Read(c.Snapshot.Node(name)), c.Drain
	node := result.DrainNode{
		Name: name, Phase: api.PhasePending, WasCordoned: n.Unschedulable, PodsLeft: new(int32(len(pods.Leaving))),
		Expected: map[string]snapshot.Key{},
	}
	c.checkOtherDrains(n)
	d.Pods, d.Draining = pods, c.drainedWith(name)
	action, decisions := d.Decide()
	for _, decision := range decisions {
		c.checkPod(decision)
		status := decision.Pod.Status(decision.State, decision.Message)
		if status.State == api.PodTerminating {
			status.State = api.PodEvicting
		}
		if action == plan.RefuseNode && decision.Refusal == nil {
			status.State = api.PodWaiting
		} else if c.AskServer && status.State == api.PodEvicting {
			status = c.askServer(ctx, decision.Pod)
		}
		node.Pods, node.Expected[decision.Pod.UID] = append(node.Pods, status), decision.Pod.Key
	}
	return node
}

// drainedWith names the nodes that are out of service together with one: all, or its group under a cap.
func (c *checker) drainedWith(name string) map[string]bool {
	size := int(c.order.Plan.MaxUnavailable)
	if size == 0 {
		return c.Draining
	}
	together, first := map[string]bool{}, c.groupOf(name)*size
	for _, node := range c.order.Nodes[first:min(first+size, len(c.order.Nodes))] {
		together[node.Name] = true
	}
	return together
}

// groupOf numbers a node's group under a cap. Without one, every node is in group 0.
func (c *checker) groupOf(name string) int {
	i := slices.IndexFunc(c.order.Nodes, func(node *corev1.Node) bool { return node.Name == name })
	return i / cmp.Or(int(c.order.Plan.MaxUnavailable), len(c.order.Nodes))
}

func (c *checker) askServer(ctx context.Context, p *plan.Pod) api.PodStatus {
	how := kube.Removal{
		IgnoreBudget: c.flags.DisableEviction, GracePeriodSeconds: c.flags.GracePeriodSeconds, DryRun: true,
	}
	err, severity := cluster.IgnoreNotFound(kube.RemovePod(ctx, c.Kube, p.Object, how)), result.Warns
	if answer := kube.AnswerOf(err); answer == kube.Accepted {
		return p.Status(api.PodEvicting, "")
	} else if answer == kube.Denied || answer == kube.BudgetsOverlap {
		severity = result.Blocks
	}
	c.add(result.EvictionRefused, severity, p, "the API server refuses the eviction: "+err.Error(),
		"do what the message asks, or get the permission that it names")
	return p.Status(api.PodBlocked, err.Error())
}

// add notes a problem, or adds a pod to the same problem. The pod may be nil.
func (c *checker) add(code result.Code, severity result.Severity, about *plan.Pod, summary, remedy string) {
	i := slices.IndexFunc(c.problems, func(p result.Problem) bool {
		return p.Summary == summary && p.Severity == severity
	})
	if i < 0 {
		i = len(c.problems)
		c.problems = append(c.problems, result.Problem{
			Code: code, Severity: severity, Summary: summary, Remedy: remedy,
		})
	}
	if about != nil {
		c.problems[i].Pods = append(c.problems[i].Pods, about.String())
	}
}

func (c *checker) warn(code result.Code, about *plan.Pod, summary, remedy string) {
	c.add(code, result.Warns, about, summary, remedy)
}

func (c *checker) block(code result.Code, about *plan.Pod, summary, remedy string) {
	c.add(code, result.Blocks, about, summary, remedy)
}
