package command

import (
	"context"
	"fmt"
	"path"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/precheck"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/text"
)

// right is a kube.Right in any namespace.
type right struct{ verb, group, resource, subresource string }

// These are the rights that a dry run does not prove by using them.
var (
	evictPods   = right{"create", "", "pods", "eviction"}
	patchPods   = right{"patch", "", "pods", ""}
	patchStatus = right{"patch", "", "pods", "status"}
	listSlices  = right{"list", "discovery.k8s.io", "endpointslices", ""}
	getJobs     = right{"get", "batch", "jobs", ""}
	deleteJobs  = right{"delete", "batch", "jobs", ""}
)

func (r right) String() string { return r.verb + " " + path.Join(r.resource, r.subresource) }

// in names the pod too, because a role may be limited to some pods.
func (r right) in(namespace, pod string) kube.Right {
	if r.resource != "pods" {
		pod = ""
	}
	return kube.Right{
		Namespace: namespace, Name: pod, Verb: r.verb, Group: r.group, Resource: r.resource, Subresource: r.subresource,
	}
}

// lacks returns the rights that a user, or with nil the caller, does not have.
func (r *run) lacks(ctx context.Context, user *kube.User, rights ...right) (missing []string, err error) {
	for _, right := range rights {
		if allowed, err := kube.IsUserAllowed(ctx, r.pods.Kube, user, right.in(r.Namespace, r.Pod)); err != nil {
			return nil, err
		} else if !allowed {
			missing = append(missing, right.String())
		}
	}
	return missing, nil
}

// needs checks the rights of whoever would do a step.
func (f *forecast) needs(ctx context.Context, step string, rights ...right) {
	who, user := "you", f.checker.Controller.User
	if !f.isInProcess() {
		who = "the controller"
	}
	missing, err := f.lacks(ctx, user, rights...)
	switch {
	case !f.isInProcess() && (user == nil || err != nil):
		// Few users may ask about another's rights, and the chart always grants these.
		f.warn("", "the controller's rights for %s were not checked; podberth's chart grants them", step)
	case err != nil:
		f.unknown("", "your rights for %s could not be checked: %v", step, err)
	case len(missing) > 0:
		f.holds(precheck.Problem{
			Severity: result.Blocks, Remedy: "grant that in a Role; docs/permissions.md lists the rights",
			Summary: fmt.Sprintf("%s is not possible, because %s may not %s in namespace %s",
				step, who, text.List(missing, 5), f.Namespace),
		})
	}
}

// checkRequestRights fails where the real run could not write its request.
func (r *run) checkRequestRights(ctx context.Context, api store.API, verbs ...string) error {
	for _, verb := range verbs {
		if allowed, err := kube.IsAllowed(ctx, r.pods.Kube, api.RequestRight(verb, r.Namespace)); err != nil {
			return err
		} else if !allowed {
			return fmt.Errorf("you may not %s %s in namespace %s; %s",
				verb, api.Requests().GroupResource(), r.Namespace, eviction.RightsHint(api))
		}
	}
	return nil
}
