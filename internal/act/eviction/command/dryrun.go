package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/job"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/text"
)

// forecast is one dry run. It asks the engine's own decisions and the prechecks, and puts their answers into words.
type forecast struct {
	*run
	checker precheck.Checker
	world   protocol.World
	state   *podstate.Pod
	// surges is set if a replacement would come first.
	surges bool
	// stop is how the first obstacle would end the real run, or "".
	stop result.Outcome
}

// foresee takes the place of filing the request and following it.
func (r *run) foresee(ctx context.Context) (result.Eviction, error) {
	f := &forecast{run: r, checker: precheck.Checker{
		Config: r.Config, Kube: r.pods.Kube, Controller: r.client.Controller(), IsAlone: true,
		Namespace: r.pod.Namespace,
	}}
	if !f.isInProcess() {
		if err := r.checkRequestRights(ctx, r.client.API(), "get", "create", "update"); err != nil {
			return result.Eviction{}, err
		}
	}
	var refusal string
	if f.world, refusal = r.client.IfFiled(r.request, r.pod); refusal != "" {
		return r.end(result.Refused, "The request would be refused. %s", refusal), nil
	} else if podutil.IsTerminal(r.pod) {
		return r.end(result.Evicted, "The pod has already stopped (%s), and would stay so.", r.pod.Status.Phase), nil
	}
	f.foreseeRequest()
	var err error
	if r.pod.DeletionTimestamp != nil {
		f.step("", "Would wait for the pod to stop. It is already Terminating.")
	} else if f.state, err = podstate.Decode(r.pod); err != nil {
		f.waits(precheck.Problem{Severity: result.Blocks, Summary: err.Error()})
	} else {
		f.foreseeResponders(ctx)
	}
	f.waits(f.checker.Stop(ctx, r.pod, r.Clock.Now())...)
	return f.conclude(), ctx.Err()
}

func (f *forecast) isInProcess() bool { return f.checker.Controller.API == store.InProcess }

func (f *forecast) foreseeRequest() {
	if f.isInProcess() {
		f.step("", "This command would do the work itself, without a controller.")
	} else {
		f.step("", "Would store an EvictionRequest, and the controller would do the work.")
	}
	if f.checker.Controller.Unreadable {
		f.unknown("ask for get on that Lease, which the role podberth-discovery grants",
			"it is a guess that a controller is running, because you may not read the Lease %s/%s",
			store.LeaseNamespace, store.LeaseName)
	}
	if others := f.otherRequesters(); len(others) > 0 {
		f.warn("", "%s already asked for this eviction, and it would go on after a withdrawal", text.List(others, 5))
	}
}

func (f *forecast) foreseeResponders(ctx context.Context) {
	live := protocol.Live(f.world.Evictions)
	for _, responder := range f.world.LineUp() {
		switch state, _ := protocol.Standing(live, responder.Name); {
		case responder.Name == api.JobResponder:
			f.foreseeJob(ctx)
		case responder.Name == api.SurgeResponder:
			f.foreseeSurge(ctx)
		case responder.Name == protocol.Evictor:
			f.foreseeEviction(ctx)
		case live == nil || state == lifecycle.ResponderStateInactive || state == lifecycle.ResponderStateActive:
			f.step(responder.Name, "Would wait until this responder is done, or has missed its heartbeat deadline.")
			f.waits(doubts(f.checker.Responder(ctx, f.pod, responder.Name))...)
		}
	}
}

func (f *forecast) foreseeJob(ctx context.Context) {
	begun := f.state.Record.Job
	switch {
	case begun != nil && begun.Succeeded:
		f.step(api.JobResponder, "Would do nothing, because Job %s has already succeeded.", begun.Name)
		return
	case begun != nil && begun.UID != "":
		f.step(api.JobResponder, "Would wait for Job %s, which has already been started.", begun.Name)
		f.unknown(text.Command("kubectl -n %s get job %s", f.Namespace, begun.Name)+f.ConnectionFlags,
			"Job %s has not been seen to succeed", begun.Name)
	default:
		f.step(api.JobResponder, "Would run a Job from CronJob %s, and wait until it succeeds.",
			f.pod.Annotations[api.JobAnnotation])
	}
	if why := (job.Runner{MayCreate: f.RunJobs || !f.isInProcess()}).Obstacle(f.state); why != "" {
		f.holds(precheck.Problem{Severity: result.Blocks, Summary: why})
	}
	f.holds(f.checker.Responder(ctx, f.pod, api.JobResponder)...)
	f.needs(ctx, "a migration Job", patchPods)
}

func (f *forecast) foreseeEviction(ctx context.Context) {
	if f.state.Record.IsDetached() && !f.surges {
		f.foreseeSurge(ctx) // The evictor first finishes a surge that an earlier request began.
	}
	options, step := handover.OptionsOf(f.world.Requests), "Would evict the pod, if its PodDisruptionBudgets allow it."
	if controller := f.checker.Controller; options.Delay > 0 && !controller.Kubernetes && !controller.LacksHandover {
		const format = " Where other pods can take its traffic, it would leave its Services %s before that."
		step += fmt.Sprintf(format, options.Delay)
	}
	f.step(protocol.Evictor, "%s", step)
	for _, warning := range f.handoverWarnings(ctx) {
		f.warn(warning.Remedy, "%s", warning.Summary)
	}
	if options.Keep != protocol.KeepNone && !f.surges {
		f.unknown("podberth status shows what the drain waits for",
			"another request keeps the pod until a second replica is Ready")
	}
	if pod := extract.Pod(f.pod); pod.Controller.Kind == "" && disruption.SurgedFrom(pod) == "" {
		f.warn("save it first with kubectl get -o yaml", "the pod has no controller, so nothing would recreate it")
	}
	if !f.checker.Controller.Kubernetes {
		f.needs(ctx, "the eviction", evictPods)
	}
	budgets := f.checker.Budgets(ctx, f.pod, f.surges)
	if len(budgets) > 0 && budgets[0].Severity == result.Blocks && !f.surges && f.surgeWouldOpenBudget(ctx) {
		budgets[0].Remedy = "pass --surge to start the replacement first, or " + budgets[0].Remedy
	}
	if f.AskServer {
		f.askServer(ctx, budgets)
	} else {
		f.waits(slices.Concat(budgets, f.checker.Admission(ctx))...)
	}
}

// askServer sends the eviction as a dry run. The server's word on the budgets counts, unless a surge changes them.
func (f *forecast) askServer(ctx context.Context, budgets []precheck.Problem) {
	if allowed, err := kube.IsAllowed(ctx, f.pods.Kube, evictPods.in(f.Namespace, f.Pod)); err == nil && !allowed {
		f.waits(budgets...)
		f.unknown("ask for that right", "the API server was not asked, because you may not %s", evictPods)
		return
	}
	err := kube.RemovePod(ctx, f.pods.Kube, f.pod, kube.Removal{DryRun: true})
	answer := kube.AnswerOf(err)
	isExplained := len(budgets) > 0 && budgets[0].Severity == result.Blocks
	switch {
	case f.surges && (err == nil || answer == kube.BudgetClosed), answer.IsBudget() && isExplained:
		f.waits(budgets...)
	case err != nil:
		summary := "the API server refuses the eviction: " + err.Error()
		f.waits(precheck.Problem{Severity: result.Blocks, Summary: summary})
	}
}

func (f *forecast) conclude() result.Eviction {
	switch {
	case f.stop != "" && !f.Wait:
		return f.end(f.stop, "The pod would not be evicted now. The request would be stored, and would wait.")
	case f.stop != "":
		return f.end(f.stop, "The pod would not be evicted now.")
	case f.hasUnknowns():
		return f.end(result.Unknown, "No obstacle was found, but not everything could be checked.")
	case !f.Wait:
		return f.end(result.Requested, "The request would be stored. The pod goes later, if each step succeeds.")
	case f.Timeout > 0:
		return f.end(result.Evicted, "The pod would be evicted, if the steps succeed within %s.", f.Timeout)
	}
	return f.end(result.Evicted, "The pod would be evicted, if each step succeeds.")
}

// waits notes problems that the real run would wait out.
func (f *forecast) waits(problems ...precheck.Problem) {
	if f.Timeout > 0 {
		f.stopsAs(result.TimedOut, problems)
	} else {
		f.stopsAs(result.Held, problems)
	}
}

// holds notes problems that a built-in responder reports as Held. Without a controller the real run then ends at once.
func (f *forecast) holds(problems ...precheck.Problem) {
	if f.isInProcess() {
		f.stopsAs(result.Held, problems)
	} else {
		f.waits(problems...)
	}
}

func (f *forecast) stopsAs(outcome result.Outcome, problems []precheck.Problem) {
	for _, problem := range problems {
		if f.report.Problems = append(f.report.Problems, result.Problem(problem)); problem.Severity == result.Blocks {
			f.stop = cmp.Or(f.stop, outcome)
		}
	}
}

// doubts keeps a precheck's warning, which is about an obstacle that may exist, from counting as an all-clear.
func doubts(problems []precheck.Problem) []precheck.Problem {
	for i := range problems {
		if problems[i].Severity == result.Warns {
			problems[i].Severity = result.Unchecked
		}
	}
	return problems
}

func (r *run) step(responder, format string, args ...any) {
	r.report.Steps = append(r.report.Steps, result.Step{Responder: responder, Message: fmt.Sprintf(format, args...)})
}

func (r *run) warn(remedy, format string, args ...any) {
	r.problem(result.Warns, fmt.Sprintf(format, args...), remedy)
}

func (r *run) unknown(remedy, format string, args ...any) {
	r.problem(result.Unchecked, fmt.Sprintf(format, args...), remedy)
}

func (r *run) problem(severity result.Severity, summary, remedy string) {
	r.report.Problems = append(r.report.Problems, result.Problem{Severity: severity, Summary: summary, Remedy: remedy})
}

func (r *run) hasUnknowns() bool {
	return slices.ContainsFunc(r.report.Problems, func(p result.Problem) bool { return p.Severity == result.Unchecked })
}
