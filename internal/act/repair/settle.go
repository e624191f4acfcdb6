package repair

import (
	"context"
	"errors"
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

var errStillStale = errors.New("the stale endpoint is still there")

// mendEndpoints makes a step's writes, and waits until the controllers have dropped the entries.
func (a *attempt) mendEndpoints(ctx context.Context) error {
	made, err := a.changeAll(ctx, a.vetted, a.writeEndpoints)
	if err != nil || len(made) == 0 {
		return err
	}
	service := refOf(a.step.Subject).Key
	var seen map[string]string
	err = a.await(ctx, min(controllerLag, a.fixer.Timeout), func(ctx context.Context) (bool, error) {
		// A diagnosis reads far more than the endpoints, so one is made only when they have changed.
		versions, err := a.endpointVersions(ctx, service)
		if err != nil {
			return false, err
		}
		if seen != nil && maps.Equal(seen, versions) {
			return false, errStillStale
		}
		l, err := a.fixer.reread(ctx, made[0])
		if err != nil {
			return false, err
		}
		if seen = versions; slices.ContainsFunc(made, l.stillSuffers) {
			return false, errStillStale
		}
		return true, nil
	})
	if errors.Is(err, errStillStale) && a.goesFurther() {
		a.step.Status = fixresult.Ineffective
		a.remark("%v", err)
		return nil
	}
	return err
}

// stillSuffers reports that the fault at which a repair was aimed is still there.
func (l *look) stillSuffers(p proposal) bool {
	if p.target.Kind == snapshot.KindPod {
		return slices.ContainsFunc(l.all.Findings, func(f finding.Finding) bool {
			return f.Subject == p.cause.Subject && slices.Contains(f.Affected, p.target.Subject())
		})
	}
	if p.action == finding.DeleteEndpoints {
		// The new object has another UID.
		p.action, p.target = finding.NudgeService, refOf(p.cause.Subject)
		if service := l.Service(p.target.Key); service != nil {
			p.target = service.Ref
		}
	}
	_, isProposed := l.renew(p)
	return isProposed
}

// goesFurther reports that the plan has a stronger repair for the same Service.
func (a *attempt) goesFurther() bool {
	return slices.ContainsFunc(a.report.Steps, func(later *fixresult.Step) bool {
		return later.Status == fixresult.Planned && later.Subject == a.step.Subject && later.Action != a.step.Action &&
			(later.Action == finding.DeleteTerminalPod || later.Action == finding.DeleteEndpoints)
	})
}

// endpointVersions returns the resourceVersions of those of a Service's endpoint objects that the look could read.
func (r *review) endpointVersions(ctx context.Context, service snapshot.Key) (map[string]string, error) {
	versions := map[string]string{}
	if r.Coverage.Covers(snapshot.KindEndpointSlice, service.Namespace) {
		list, err := r.kube.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
		if err != nil {
			return nil, err
		}
		for _, slice := range list.Items {
			versions[string(slice.UID)] = slice.ResourceVersion
		}
	}
	if r.Coverage.Covers(snapshot.KindEndpoints, service.Namespace) {
		list, err := r.kube.CoreV1().Endpoints(service.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + service.Name})
		if err != nil {
			return nil, err
		}
		for _, endpoints := range list.Items {
			versions[string(endpoints.UID)] = endpoints.ResourceVersion
		}
	}
	return versions, nil
}
