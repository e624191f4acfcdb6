package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cni"
	cnis "github.com/podberth/podberth/internal/cni/all"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/kube/stall"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// failure is a query that got no complete answer.
type failure struct {
	query
	err error
}

func (f failure) isDenial() bool { return statusOf(f.err) == http.StatusForbidden }

// detailKinds explain or word a finding, but no cause shows only in them.
var detailKinds = append([]snapshot.Kind{
	snapshot.KindLease, snapshot.KindReplicaSet, snapshot.KindStatefulSet, snapshot.KindValidatingWebhook,
	snapshot.KindConfigMap, snapshot.KindServiceCIDR,
}, cloud.Convert(cnis.AutoscalerResources, func(r cni.APIResource) snapshot.Kind { return r.Kind })...)

// gapsOf returns one gap for each kind, worded for the widest query that failed.
func gapsOf(failures []failure, coverage snapshot.Coverage) []snapshot.Gap {
	slices.SortFunc(failures, func(a, b failure) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.name, b.name), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.fields, b.fields))
	})
	var gaps []snapshot.Gap
	for _, f := range slices.CompactFunc(failures, func(a, b failure) bool { return a.Kind == b.Kind }) {
		gap := GapFor(f.err, f.verb(), f.GroupResource().String(), f.namespace)
		gap.Kind, gap.MayHideCause = f.Kind, !slices.Contains(detailKinds, f.Kind)
		// Only its Lease shows that a node is silent while the node controller is down too.
		gap.MayHideCause = gap.MayHideCause || f.Kind == snapshot.KindLease && f.namespace == corev1.NamespaceNodeLease
		if read := namespacesRead(coverage, f.Kind); len(read) > 0 {
			gap.Summary += "; they were read only in " + text.List(read, 3)
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

func (q query) verb() string {
	if q.name != "" {
		return "get"
	}
	return "list"
}

// GapFor words the failure of a verb on a resource. The namespace may be "".
func GapFor(err error, verb, resource, namespace string) snapshot.Gap {
	where := ""
	if namespace != "" {
		where = " in " + namespace
	}
	gap := snapshot.Gap{Summary: fmt.Sprintf("Could not %s %s%s: %v", verb, resource, where, err)}
	switch {
	case statusOf(err) == http.StatusForbidden:
		gap.Summary = fmt.Sprintf("Not allowed to %s %s%s", verb, resource, where)
		gap.Remedy = fmt.Sprintf("Grant %q on %s%s.", verb, resource, cmp.Or(where, " in a ClusterRole"))
		gap.Command = text.Command("kubectl auth can-i %s %s -A", verb, resource)
		if namespace != "" {
			gap.Command = text.Command("kubectl auth can-i %s %s -n %s", verb, resource, namespace)
		}
	case isLoginFailure(err):
		gap.Remedy = "The credentials have expired. Log in again."
	case statusOf(err) == http.StatusNotFound:
		gap.Remedy = "This API needs Kubernetes 1.21 or later."
	case errors.Is(err, stall.Err):
		gap.Remedy = "Try again with a longer --request-timeout."
	default:
		gap.Remedy, gap.Command = "Try again once the API server has recovered.", "kubectl get --raw '/readyz?verbose'"
	}
	return gap
}

func namespacesRead(coverage snapshot.Coverage, kind snapshot.Kind) []string {
	var namespaces []string
	for _, listing := range coverage {
		if listing.Kind == kind {
			namespaces = append(namespaces, listing.Namespace)
		}
	}
	return distinct(namespaces)
}
