package drain_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

const standingBy = "Standing by"

func TestControllersInTwoNamespacesTakeTurns(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	s, elsewhere := newSite(t, l), l.Namespace(t)
	first := startController(t, l, l.Identity, "--leader-elect", "-n", s.ns)
	proxy := l.Proxy(t, l.Identity)
	second := proxy.Podberth("controller", "-n", elsewhere, "--shutdown-guard=off", "--finding-events=false").Start(t)
	for _, namespace := range []string{s.ns, elsewhere} {
		lab.Eventually(t, "a leader in "+namespace, func() error {
			_, err := l.Client.CoordinationV1().Leases(namespace).Get(t.Context(), "podberth-controller", metav1.GetOptions{})
			return err
		})
	}

	s.forget(s.node)
	if writes := proxy.Requests(func(r lab.Request) bool { return lab.Writes(r) && !strings.Contains(r.Path, elsewhere) }); len(writes) > 0 {
		t.Errorf("the second controller made %d writes beside the first, such as %+v", len(writes), writes[0])
	}
	first.Interrupt(t)
	wantExit(t, first, 0)
	s.awaitRestored(s.node) // With its guard off, the second removes the first one's record.
	second.Interrupt(t)
	wantText(t, wantExit(t, second, 0).Stderr, standingBy)
}

func TestAStandbyThatTakesOverDuringAnOutageCarriesOn(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	s, proxy := newSite(t, l), l.Proxy(t, l.Identity)
	leader := startController(t, l, l.Identity)
	standby := proxy.Podberth(controllerArgs...).Start(t)
	s.awaitOutput(standby, standingBy)
	proxy.Inject(lab.Touching("pods"), lab.Always, lab.Refuse(http.StatusInternalServerError))
	leader.Interrupt(t)
	s.awaitOutput(standby, "Could not begin eviction and maintenance work")
	proxy.Mend()
	resource := s.apply("m", "{nodeNames: ["+s.node+"]}")
	s.awaitPhases(resource, api.PhaseDrained)
	s.remove(resource)
	standby.Interrupt(t)
	wantExit(t, standby, 0)
}

// announceRegardless renews the announcement without looking at its holder, as the first release of the controller does.
func announceRegardless(t *testing.T, l *lab.Lab, clockLag time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	leases := l.Client.CoordinationV1().Leases(store.LeaseNamespace)
	write := func(ctx context.Context, holder *string) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			lease, err := leases.Get(ctx, store.LeaseName, metav1.GetOptions{})
			if err == nil {
				lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: holder, LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NewMicroTime(time.Now().Add(-clockLag)))}
				_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
			}
			return err
		})
	}
	var renewing sync.WaitGroup
	renewing.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := write(ctx, new("earlier_release")); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}, 4*time.Second)
	})
	t.Cleanup(renewing.Wait)
	return func() {
		cancel()
		renewing.Wait()
		must(t, write(t.Context(), nil))
	}
}

func TestAControllerStandsDownBesideAnEarlierRelease(t *testing.T) {
	t.Parallel()
	for _, clockLag := range []time.Duration{0, time.Minute} {
		t.Run("its clock lags by "+clockLag.String(), func(t *testing.T) {
			t.Parallel()
			standsDown(t, clockLag)
		})
	}
}

func TestDrainWarnsOfAControllerThatDoesNoHandover(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	s := newSite(t, l)
	s.spread("web", 1, 1)
	s.serve("web")()
	controller := startController(t, l, l.Identity)
	const warning = "does no handover until it is upgraded"
	if said := s.drain("--surge", "--dry-run").Expect(t, 0).Stdout; strings.Contains(said, warning) {
		t.Errorf("this release's controller got the warning:\n%s", said)
	}
	defer announceRegardless(t, l, 0)()
	s.awaitOutput(controller, standingBy)
	wantText(t, s.drain("--surge", "--dry-run").Expect(t, 0).Stdout, warning)
}

func standsDown(t *testing.T, clockLag time.Duration) {
	l := installedLab(t)
	s, proxy := newSite(t, l), l.Proxy(t, l.Identity)
	controller := startController(t, l, proxy.Identity, "--finding-events=false")
	stop := announceRegardless(t, l, clockLag)
	s.awaitOutput(controller, standingBy)
	before := len(proxy.Requests(lab.Writes))

	resource := s.apply("m", "{nodeNames: ["+s.node+"]}")
	polls := func() int { return len(proxy.Requests(lab.Touching(store.LeaseName))) }
	enough := polls() + 6
	lab.Until(t, "more than one renewal to pass", func() bool { return polls() >= enough })
	if writes := proxy.Requests(lab.Writes)[before:]; len(writes) > 0 {
		t.Errorf("a controller that stands by wrote: %+v", writes)
	}
	stop()
	s.awaitPhases(resource, api.PhaseDrained)
	s.remove(resource)
}
