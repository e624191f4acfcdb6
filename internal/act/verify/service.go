package verify

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// errNotPublished says that no node can be blamed, since the nodes were never told of the endpoint.
var errNotPublished = errors.New("the Service's EndpointSlices do not list its endpoint; check that kube-controller-manager runs")

// service is the test's Service.
type service struct {
	name string
	// uid is "" while the reply to its creation has not come.
	uid     types.UID
	address netip.Addr
}

// createService makes a Service for a test pod. The pod's Job owns it, so that it expires with the Job after a kill -9.
func (r *run) createService(ctx context.Context, endpoint *probe) error {
	s := &service{name: newName()}
	// Ctrl-C must not leave it open whether the Service exists.
	created, err := r.kube.CoreV1().Services(r.Namespace).Create(context.WithoutCancel(ctx), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name: s.name, Labels: map[string]string{Label: s.name, "app.kubernetes.io/managed-by": "podberth"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job", Name: endpoint.name, UID: endpoint.uid}},
		},
		Spec: corev1.ServiceSpec{Selector: map[string]string{Label: endpoint.name}, Ports: []corev1.ServicePort{{Name: "http", Port: port}}},
	}, metav1.CreateOptions{})
	if !wasRefused(err) {
		r.service = s
	}
	if err != nil {
		return fmt.Errorf("the test Service could not be created: %w", err)
	}
	s.uid = created.UID
	s.address, err = netip.ParseAddr(created.Spec.ClusterIP)
	return err
}

// replaceEndpoint points the Service at another test pod.
func (r *run) replaceEndpoint(ctx context.Context, endpoint *probe) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"selector":{%q:%q}}}`,
		r.service.uid, Label, endpoint.name)
	if _, err := r.kube.CoreV1().Services(r.Namespace).Patch(ctx, r.service.name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("the test Service's endpoint could not be replaced: %w", err)
	}
	return nil
}

// checkPublished makes sure that a pod is the Service's one ready endpoint.
func (r *run) checkPublished(ctx context.Context, endpoint *probe) error {
	if !endpoint.serves() {
		return errors.New("the Service's endpoint stopped serving")
	}
	list, err := r.kube.DiscoveryV1().EndpointSlices(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + r.service.name})
	if err != nil {
		return fmt.Errorf("the test Service's EndpointSlices could not be read: %w", err)
	}
	var pods []string
	for _, slice := range list.Items {
		for _, e := range slice.Endpoints {
			if ptr.Deref(e.Conditions.Ready, true) && e.TargetRef != nil {
				pods = append(pods, string(e.TargetRef.UID))
			}
		}
	}
	if !slices.Equal(slices.Compact(pods), []string{endpoint.pod.UID}) {
		return errNotPublished
	}
	return nil
}
