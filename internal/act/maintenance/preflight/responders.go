package preflight

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	lifecycleapi "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// step is a responder's work before an eviction. Pods with an equal step share one check.
type step struct {
	namespace, responder string
	// cronJob is set for a migration Job. workload is set for a surge, and so is the group of its pod's node.
	cronJob  string
	workload snapshot.Ref
	group    int
}

func (c *checker) stepsOf(d plan.Decision) (steps []step) {
	p := d.Pod
	responders, _ := protocol.Responders(p.Object) // An invalid list is a ResponderObstacle.
	for _, responder := range responders {
		s := step{namespace: p.Namespace, responder: responder.Name}
		if s.responder == lifecycleapi.JobResponder {
			s.cronJob = p.Object.Annotations[lifecycleapi.JobAnnotation]
		}
		if s.responder != lifecycleapi.SurgeResponder {
			steps = append(steps, s)
		}
	}
	if d.State == api.PodSurging {
		steps = append(steps, step{
			responder: lifecycleapi.SurgeResponder, workload: d.Exposure.Owner, group: c.groupOf(p.Node),
		})
	}
	return steps
}

// checkResponders finds the surges, migration Jobs and other responders that would not finish.
func (c *checker) checkResponders(ctx context.Context) {
	var steps []step
	pods := map[step][]plan.Decision{}
	for _, d := range c.requested {
		for _, s := range c.stepsOf(d) {
			if pods[s] == nil {
				steps = append(steps, s)
			}
			pods[s] = append(pods[s], d)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceLimit)
	defer cancel()
	found := cluster.Map(steps, func(s step) []precheck.Problem { return c.checkStep(ctx, s, pods[s]) })
	for i, s := range steps {
		for _, problem := range found[i] {
			for _, d := range pods[s] {
				c.addStepProblem(s, d, problem)
			}
		}
	}
}

func (c *checker) checkStep(ctx context.Context, s step, decisions []plan.Decision) []precheck.Problem {
	p := decisions[0].Pod
	leaving := c.drainedWith(p.Node)
	check := precheck.Checker{
		Config: c.Config, Kube: c.Kube, Controller: c.controller, Snapshot: c.Snapshot,
		IsLeaving:  func(node string) bool { return leaving[node] },
		MayAddNode: c.flags.WaitForCapacity || plan.HasAutoscaler(c.Snapshot, c.Snapshot.Node(p.Node)),
	}
	if s.responder != lifecycleapi.SurgeResponder {
		return check.Responder(ctx, p.Object, s.responder)
	}
	var pods []*corev1.Pod
	for _, d := range decisions {
		pods = append(pods, d.Pod.Object)
	}
	return check.Surge(ctx, pods...)
}

func (c *checker) addStepProblem(s step, d plan.Decision, problem precheck.Problem) {
	code, severity := result.Responders, result.Warns
	if problem.Severity == precheck.Blocks {
		severity = result.Blocks
	}
	if problem.Severity == precheck.Unchecked {
		code = result.Unchecked
	} else if s.responder == lifecycleapi.SurgeResponder {
		code = result.SurgeBlocked
		if goesWithoutSurge(d) {
			problem.Remedy += ", or accept the outage with " +
				text.Command("--allow-downtime %s", string(d.Exposure.Owner.Subject()))
		}
	}
	c.add(code, severity, d.Pod, problem.Summary, problem.Remedy)
}

// goesWithoutSurge reports a pod that --allow-downtime would let go.
func goesWithoutSurge(d plan.Decision) bool {
	responders, _ := protocol.Responders(d.Pod.Object)
	return d.Exposure.Verdict.Allowed() && !protocol.Includes(responders, lifecycleapi.SurgeResponder)
}
