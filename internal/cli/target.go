package cli

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podberth/podberth/internal/snapshot"
)

// targetKinds are kubectl's names for what can be looked at alone.
var targetKinds = map[string]snapshot.Kind{
	"pod": snapshot.KindPod, "pods": snapshot.KindPod, "po": snapshot.KindPod,
	"node": snapshot.KindNode, "nodes": snapshot.KindNode, "no": snapshot.KindNode,
	"service": snapshot.KindService, "services": snapshot.KindService, "svc": snapshot.KindService,
	"deployment": snapshot.KindDeployment, "deployments": snapshot.KindDeployment, "deploy": snapshot.KindDeployment,
	"statefulset": snapshot.KindStatefulSet, "statefulsets": snapshot.KindStatefulSet, "sts": snapshot.KindStatefulSet,
	"daemonset": snapshot.KindDaemonSet, "daemonsets": snapshot.KindDaemonSet, "ds": snapshot.KindDaemonSet,
}

// target parses KIND/NAME, or KIND/NAMESPACE/NAME as reports write it. Without
// -n the namespace is the context's; for saved files it is left empty.
func (e *evidenceFlags) target(argument string) (snapshot.Ref, error) {
	parts := strings.Split(argument, "/")
	target := snapshot.Ref{Kind: targetKinds[strings.TrimSuffix(strings.ToLower(parts[0]), ".apps")]}
	target.Name = parts[len(parts)-1]
	if target.Kind == "" || len(parts) < 2 || len(parts) > 3 || len(parts) == 3 && target.Kind == snapshot.KindNode {
		return snapshot.Ref{}, fmt.Errorf(
			"%q is not pod/NAME, node/NAME, svc/NAME, deploy/NAME, sts/NAME or ds/NAME", argument)
	}
	for _, name := range parts[1:] {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return snapshot.Ref{}, fmt.Errorf("%q in %q is not a name that Kubernetes allows", name, argument)
		}
	}
	var err error
	switch {
	case target.Kind == snapshot.KindNode:
	case len(parts) == 3:
		target.Namespace = parts[1]
	case e.readsCluster():
		target.Namespace, err = e.app.namespace()
	default:
		target.Namespace = e.namespace()
	}
	return target, err
}

// selectorTarget parses -l. With -A, and for saved files without -n, it matches pods in every namespace.
func (e *evidenceFlags) selectorTarget(selector string) (snapshot.Ref, error) {
	parsed, err := labels.Parse(selector)
	if err != nil || parsed.Empty() {
		return snapshot.Ref{}, fmt.Errorf("-l %q is not a label selector such as app=web,tier!=cache", selector)
	}
	target := snapshot.Ref{Kind: snapshot.KindSelector}
	target.Namespace, target.Name = e.namespace(), parsed.String()
	if e.readsCluster() && !e.allNamespaces {
		target.Namespace, err = e.app.namespace()
	}
	return target, err
}
