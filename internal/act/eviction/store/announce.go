package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
)

// The Lease by which a controller tells commands that it does eviction work. It has one place in
// every cluster, so it also keeps controllers that are installed in different namespaces from working at once.
const (
	LeaseNamespace = metav1.NamespacePublic
	LeaseName      = "podberth-eviction"
)

const (
	apiAnnotation        = "podberth.dev/eviction-api"
	kubernetesAnnotation = "podberth.dev/kubernetes-controller"
	userAnnotation       = "podberth.dev/user"
	// handoverAnnotation names the holder that hands traffic over, since an earlier release keeps annotations that it does not know.
	handoverAnnotation = "podberth.dev/handover-by"

	leaseDuration = 15 * time.Second
	leaseRenewal  = 4 * time.Second
	// leaseTrust is how long a renewal lets its holder write. The rest of leaseDuration is for writes in flight.
	leaseTrust = 10 * time.Second
	leasePoll  = time.Second
)

// ErrCannotChange begins the refusal of a controller whose backend is not the one that holds the live requests.
var ErrCannotChange = errors.New("cannot change the backend")

// Announcer competes for the Lease. client-go's election is no use here, since it cannot write the
// annotations that commands read, and ends the process on an outage that a drain should ride out.
type Announcer struct {
	Kube  kubernetes.Interface
	Clock clock.WithTicker
	// Self describes this controller as it is now.
	Self func() Controller
	// IsDead reports a holder that is known to have ended, whose Lease need not run out first.
	IsDead func(holder string) bool

	// renewedAt is nil while we do not hold the Lease.
	renewedAt atomic.Pointer[time.Time]
	// seenVersion is the Lease as another holder last wrote it, and seenAt is when we first read that.
	seenVersion string
	seenAt      time.Time
	sawRenewal  bool
}

// Lead runs work for as long as this controller holds the Lease, and again each time that it wins it back, until ctx ends.
// An error at the start ends it, since that is a fault of the installation, and so does ErrCannotChange.
// Other errors are retried: a standby often takes over during an outage.
func (a *Announcer) Lead(ctx context.Context, work func(context.Context) error) error {
	log := logr.FromContextOrDiscard(ctx)
	var lastHolder string
	for isFirstTry := true; ctx.Err() == nil; isFirstTry = false {
		holder, err := a.renew(ctx)
		if err == nil && holder == a.Self().Holder {
			err = a.runWhileLeading(ctx, work)
		} else if err == nil && holder != lastHolder {
			log.Info("Standing by, because another controller does eviction and maintenance work", "holder", holder)
		}
		switch lastHolder = holder; {
		case err == nil, ctx.Err() != nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		case isFirstTry, errors.Is(err, ErrCannotChange):
			return err
		default:
			log.Error(err, "Could not begin eviction and maintenance work; will retry")
		}
		a.pause(ctx)
	}
	return nil
}

// runWhileLeading renews the Lease while work runs, and stops work once the Lease is lost. It then gives the Lease
// up, so that commands stop relying on this controller.
func (a *Announcer) runWhileLeading(ctx context.Context, work func(context.Context) error) error {
	log := logr.FromContextOrDiscard(ctx)
	term, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- work(term)
	}()
	for a.pause(term); term.Err() == nil; a.pause(term) {
		// After a lapse, a command may have changed what work remembers, so work begins afresh.
		if !a.isHeld() {
			log.Info("Stopping eviction and maintenance work, because the Lease is lost")
			break
		}
		if _, err := a.renew(term); err != nil && term.Err() == nil && !apierrors.IsConflict(err) {
			log.Error(err, "Could not renew the Lease")
		}
	}
	wasStopped := ctx.Err() != nil || !a.isHeld()
	stop()
	err := <-ended
	a.renewedAt.Store(nil)
	if err := a.resign(ctx); err != nil {
		log.Error(err, "Could not give up the Lease; it will expire")
	}
	if wasStopped {
		return nil
	}
	return err
}

func (a *Announcer) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-a.Clock.After(leasePoll):
	}
}

func (a *Announcer) isHeld() bool {
	renewed := a.renewedAt.Load()
	return renewed != nil && a.Clock.Since(*renewed) < leaseTrust
}

// renew writes the Lease if it is free, or is ours and due, and returns its holder.
func (a *Announcer) renew(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTrust)
	defer cancel()
	self, began, last := a.Self().Holder, a.Clock.Now(), a.renewedAt.Load()
	leases := a.Kube.CoordinationV1().Leases(LeaseNamespace)
	lease, err := leases.Get(ctx, LeaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaseName}}
		_, err = leases.Create(ctx, a.renewed(lease), metav1.CreateOptions{})
	case err != nil:
	case holderOf(lease) != self && (last != nil || a.isAlive(lease)):
		a.renewedAt.Store(nil)
		return holderOf(lease), nil
	case last != nil && began.Sub(*last) < leaseRenewal:
		return self, nil
	default:
		_, err = leases.Update(ctx, a.renewed(lease), metav1.UpdateOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("write the Lease %s/%s, which commands use to find the controller: %w",
			LeaseNamespace, LeaseName, err)
	}
	// A renewal that comes after a lapse must not hide it.
	if last == nil || a.isHeld() {
		a.renewedAt.Store(&began)
	}
	return self, nil
}

// isAlive times a holder's silence by our own clock too, in case the holder's differs. One that we have seen renew is alive
// whatever time it wrote, and a Lease that looks expired is first watched for one renewal.
func (a *Announcer) isAlive(lease *coordinationv1.Lease) bool {
	now := a.Clock.Now()
	if lease.ResourceVersion != a.seenVersion {
		a.seenVersion, a.seenAt, a.sawRenewal = lease.ResourceVersion, now, a.seenVersion != ""
	}
	silence := leaseDuration
	if announced(lease, now).API == InProcess && !a.sawRenewal {
		silence = leaseRenewal + leasePoll
	}
	return holderOf(lease) != "" && now.Sub(a.seenAt) < silence && !a.IsDead(holderOf(lease))
}

// Fence returns a connection that writes only while the Lease is held.
func (a *Announcer) Fence(config *rest.Config) *rest.Config { return Fence(config, a.isHeld) }

func (a *Announcer) renewed(lease *coordinationv1.Lease) *coordinationv1.Lease {
	self := a.Self()
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, apiAnnotation, string(self.API))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, kubernetesAnnotation, strconv.FormatBool(self.Kubernetes))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, handoverAnnotation, self.Holder)
	user, _ := json.Marshal(self.User) // A struct of strings always encodes.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, userAnnotation, string(user))
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &self.Holder,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		RenewTime:            new(metav1.NewMicroTime(a.Clock.Now())),
	}
	return lease
}

func (a *Announcer) resign(ctx context.Context) error {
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

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// announced reads a Lease as of now.
func announced(lease *coordinationv1.Lease, now time.Time) Controller {
	spec, api := lease.Spec, API(lease.Annotations[apiAnnotation])
	if holderOf(lease) == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil || api != CRD && api != Native ||
		now.After(spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds)*time.Second)) {
		return Controller{API: InProcess}
	}
	controller := Controller{
		API: api, Holder: holderOf(lease), Kubernetes: lease.Annotations[kubernetesAnnotation] == "true",
		LacksHandover: lease.Annotations[handoverAnnotation] != holderOf(lease),
	}
	// Under an earlier release, the user is one that a later release left behind.
	if controller.LacksHandover || json.Unmarshal([]byte(lease.Annotations[userAnnotation]), &controller.User) != nil {
		controller.User = nil
	}
	return controller
}
