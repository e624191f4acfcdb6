package monitor

import (
	"path/filepath"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podberth/podberth/test/fakecloud"
)

func TestCloudIsPolledSlowly(t *testing.T) {
	const incident, interval = "aws-slash25-scattered", 5 * time.Minute
	account, err := fakecloud.Load(filepath.Join(incidents, incident))
	if err != nil {
		t.Fatal(err)
	}
	ec2 := fakecloud.New(t, account)
	ec2.Setenv(t)
	cluster, clock := analyse(t, incident).snap, clocktesting.NewFakeClock(time.Now())
	p := &cloudPoller{interval: interval, clock: clock}

	waits := map[time.Duration]bool{}
	for range 5 {
		p.read(t.Context(), cluster)
		wait := p.due.Sub(clock.Now())
		if waits[wait] = true; wait < 4*time.Minute || wait > 6*time.Minute || p.isDue(cluster.Nodes) || p.mayReread() {
			t.Errorf("the next reading is in %s", wait)
		}
	}
	if len(waits) == 1 {
		t.Error("there is no jitter")
	}
	if clock.Step(time.Minute); !p.mayReread() {
		t.Error("news may not be checked after a minute")
	}

	goodAt := p.goodAt
	ec2.Fail("", fakecloud.Expired, 0)
	p.read(t.Context(), cluster)
	clock.Step(3 * time.Minute)
	if state := p.state(); state.whole || state.failures != 1 || state.goodAt != goodAt || len(p.latest.Cloud.Subnets) > 0 || p.mayReread() || p.isDue(cluster.Nodes) {
		t.Errorf("after a failure: %+v, with %d subnets", state, len(p.latest.Cloud.Subnets))
	}
}

func TestOnlyNewsOfTheCloudBringsAReadingForward(t *testing.T) {
	m := &Monitor{}
	fragmented := analyse(t, "aws-slash25-scattered")
	if !m.hasCloudNews(fragmented) || m.hasCloudNews(analyse(t, "gke-failed-pod-ip-reused")) {
		t.Error("a fragmented subnet is news of the cloud, and a stale endpoint is not")
	}
	if m.known = fragmented.keys(); m.hasCloudNews(fragmented) {
		t.Error("a known finding is news again")
	}
}
