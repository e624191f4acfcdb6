package command

import (
	"context"
	"fmt"
	"slices"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/snapshot/record"
	"github.com/podberth/podberth/internal/text"
)

// foreseeWithdrawal takes the place of the withdrawal and its rollback. summary says that no request is stored.
func (r *run) foreseeWithdrawal(
	ctx context.Context, clients []*eviction.Client, summary string,
) (result.Eviction, error) {
	var others []string
	for _, r.client = range clients {
		if slices.Contains(r.client.Requesters(r.request.Target), r.Requester) {
			if err := r.checkRequestRights(ctx, r.client.API(), "get", "update"); err != nil {
				return result.Eviction{}, err
			}
			r.report.Backend, summary = new(string(r.client.API())), "The request would be withdrawn."
			r.step("", "Would withdraw the request of %s.", r.Requester)
		}
		others = append(others, r.otherRequesters()...)
	}
	if len(others) > 0 {
		return r.endWithdrawal(true, summary, stillWanted(others)), nil
	}
	pod, err := podstate.Decode(r.pod)
	if err != nil {
		return result.Eviction{}, err
	} else if pod.DeletionTimestamp != nil {
		return r.endWithdrawal(false, summary, stillTerminating(r.pod)), nil
	}
	obstacle, err := r.foreseeRollBack(ctx, pod)
	switch {
	case err != nil:
		return result.Eviction{}, err
	case obstacle != "":
		r.problem(result.Blocks, obstacle, "")
		return r.endWithdrawal(false, summary, "The pod would not be as it was before."), nil
	case r.hasUnknowns():
		return r.end(result.Unknown, "%s The rollback may not finish.", summary), nil
	case r.report.Backend == nil:
		return r.endWithdrawal(true, summary, staysUnlessEvicted), nil
	}
	return r.endWithdrawal(true, summary, "The pod would stay."), nil
}

// foreseeRollBack lists the steps of eviction.RollBack, and returns what would keep it from restoring the pod.
func (r *run) foreseeRollBack(ctx context.Context, pod *podstate.Pod) (obstacle string, err error) {
	if pod.Record.IsEmpty() {
		return "", nil
	}
	rights := []right{patchPods}
	if pod.Record.Handover != nil {
		r.step("", "Would end the handover, so that the pod is back in its Services.")
		if missing, err := r.lacks(ctx, nil, patchStatus); err != nil {
			return "", err
		} else if len(missing) > 0 && record.IsMarked(pod.Pod) {
			r.unknown("", "only the kubelet can make the pod Ready again, because you may not %s", patchStatus)
		}
	}
	if job := pod.Record.Job; job != nil && !job.Succeeded && job.Failure == "" {
		r.step(api.JobResponder, "Would delete Job %s, if it is still running.", job.Name)
		rights = append(rights, getJobs, deleteJobs)
	} else if job != nil {
		r.step(api.JobResponder, "Would leave Job %s, which has ended. The next eviction runs a new Job.", job.Name)
	}
	if pod.Record.Surge != nil {
		var step string
		if step, obstacle, err = r.surger().ForeseeRollBack(ctx, pod); err != nil {
			return "", err
		}
		r.step(api.SurgeResponder, "%s", step)
	}
	missing, err := r.lacks(ctx, nil, rights...)
	if err != nil || len(missing) == 0 {
		return obstacle, err
	}
	err = fmt.Errorf("you cannot roll back, because you may not %s in namespace %s",
		text.List(missing, 5), r.Namespace)
	if r.report.Backend == nil {
		return "", err
	}
	r.unknown("", "%v; only a running controller could do it", err)
	return obstacle, nil
}
