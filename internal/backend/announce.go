package backend

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
)

// The Lease by which a controller tells commands that it does eviction work. It has one place in
// every cluster, so that a command need not know where the controller is installed.
const (
	LeaseNamespace = metav1.NamespacePublic
	LeaseName      = "podberth-eviction"
)

const (
	apiAnnotation        = "podberth.dev/eviction-api"
	kubernetesAnnotation = "podberth.dev/kubernetes-controller"

	leaseDuration = 15 * time.Second
	leaseRenewal  = 4 * time.Second
)

// Announcer keeps the Lease.
type Announcer struct {
	Kube  kubernetes.Interface
	Clock clock.WithTicker
	// Self describes this controller as it is now.
	Self func() Controller
}

// Announce writes the Lease once.
func (a Announcer) Announce(ctx context.Context) error {
	leases := a.Kube.CoordinationV1().Leases(LeaseNamespace)
	lease, err := leases.Get(ctx, LeaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaseName}}
		_, err = leases.Create(ctx, a.renewed(lease), metav1.CreateOptions{})
	case err == nil:
		_, err = leases.Update(ctx, a.renewed(lease), metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the Lease %s/%s, by which commands find the controller: %w", LeaseNamespace, LeaseName, err)
	}
	return nil
}

func (a Announcer) renewed(lease *coordinationv1.Lease) *coordinationv1.Lease {
	self := a.Self()
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, apiAnnotation, string(self.API))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, kubernetesAnnotation, strconv.FormatBool(self.Kubernetes))
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &self.Holder,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		RenewTime:            new(metav1.NewMicroTime(a.Clock.Now())),
	}
	return lease
}

// Keep renews the Lease until ctx ends, and then gives it up so that commands stop relying on us.
func (a Announcer) Keep(ctx context.Context) {
	log := logr.FromContextOrDiscard(ctx)
	ticker := a.Clock.NewTicker(leaseRenewal)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			if err := a.resign(ctx); err != nil {
				log.Error(err, "Could not give up the Lease; it will expire")
			}
			return
		case <-ticker.C():
			if err := a.Announce(ctx); err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
				log.Error(err, "Could not renew the Lease")
			}
		}
	}
}

func (a Announcer) resign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseRenewal)
	defer cancel()
	leases := a.Kube.CoordinationV1().Leases(LeaseNamespace)
	lease, err := leases.Get(ctx, LeaseName, metav1.GetOptions{})
	if err != nil || holderOf(lease) != a.Self().Holder {
		return err
	}
	lease.Spec.HolderIdentity = nil
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// announced reads a Lease as of now.
func announced(lease *coordinationv1.Lease, now time.Time) Controller {
	spec, api := lease.Spec, API(lease.Annotations[apiAnnotation])
	if holderOf(lease) == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil || api != CRD && api != Native ||
		now.After(spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds)*time.Second)) {
		return Controller{API: InProcess}
	}
	return Controller{API: api, Holder: holderOf(lease), Kubernetes: lease.Annotations[kubernetesAnnotation] == "true"}
}
