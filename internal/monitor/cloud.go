package monitor

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/cloud"
	live "github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// The cloud is read out of turn at most this many times an interval.
const rereadsPerInterval = 5

// cloudPoller reads the cloud slowly, because the CNI shares its rate limit.
type cloudPoller struct {
	options  live.Options
	interval time.Duration
	clock    clock.PassiveClock

	provider snapshot.Provider
	// latest is the latest reading, failed or not. Older facts are never used in its place.
	latest              *cloud.Evidence
	readAt, due, goodAt time.Time
	readings, failures  int
}

// cloudState is how the polling goes.
type cloudState struct {
	polled, whole      bool
	goodAt             time.Time
	readings, failures int
}

func (p *cloudPoller) isDue(nodes []*snapshot.Node) bool {
	return p.latest == nil || p.options.ProviderFor(nodes) != p.provider || !p.clock.Now().Before(p.due)
}

// mayReread is false after a failure: a cloud that is throttling must not be asked more often.
func (p *cloudPoller) mayReread() bool {
	return p.provider != "" && p.isWhole() && p.latest.Cloud.Provider != "" &&
		p.clock.Since(p.readAt) >= p.interval/rereadsPerInterval
}

func (p *cloudPoller) isWhole() bool {
	return p.latest != nil && !slices.ContainsFunc(p.latest.Gaps, func(gap snapshot.Gap) bool { return gap.MayHideCause })
}

func (p *cloudPoller) read(ctx context.Context, cluster *snapshot.Snapshot) {
	// A slow cloud must not make the cluster's own figures overdue.
	ctx, cancel := context.WithTimeout(ctx, overdue*3/4)
	defer cancel()
	p.provider, p.latest = p.options.ProviderFor(cluster.Nodes), live.Read(ctx, p.options, cluster)
	p.readAt = p.clock.Now()
	p.due = p.readAt.Add(wait.Jitter(p.interval*4/5, 0.5)) // From 80% to 120%.
	if p.readings++; p.isWhole() && (p.provider == "" || p.latest.Cloud.Provider != "") {
		p.goodAt = p.readAt
	} else {
		p.failures++
	}
}

func (p *cloudPoller) state() cloudState {
	// A cloud that only adds detail, and for which there are no credentials, must raise no alert.
	isGivenUp := p.isWhole() && p.latest.Cloud.Provider == ""
	return cloudState{
		polled: p.provider != "" && !isGivenUp, whole: p.isWhole(),
		goodAt: p.goodAt, readings: p.readings, failures: p.failures,
	}
}
