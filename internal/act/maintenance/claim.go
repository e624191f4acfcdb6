package maintenance

import (
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/process"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

const (
	claimRenewal = disruption.ClaimLifetime / 3
	// claimTrust is how long a renewal lets a command's engine write. The rest of the lifetime is for writes in flight.
	claimTrust = disruption.ClaimLifetime - 2*time.Second
)

// actor is this process as a holder of claims.
type actor struct {
	clock clock.PassiveClock
	self  disruption.Claim

	mutex sync.Mutex
	// rivals are the other commands whose claims have been seen, by holder.
	rivals map[string]*rival
}

type rival struct {
	renewed time.Time
	// seen is when, by our clock, the holder last renewed a claim.
	seen time.Time
	// foundDead is the renewal at which its process was found gone. A later one proves that it was another host's.
	foundDead time.Time
}

func newActor(clock clock.PassiveClock, isController bool) *actor {
	host, _ := os.Hostname() // Without a name, a claim just runs out.
	self := disruption.Claim{Version: disruption.Version, Holder: host + "-" + rand.String(8), Host: host, PID: os.Getpid()}
	if isController {
		// Leader election already admits one controller, so its successor inherits its claims without a write.
		self = disruption.Claim{Version: disruption.Version, Holder: "controller", Controller: true}
	}
	return &actor{clock: clock, self: self, rivals: map[string]*rival{}}
}

func (a *actor) holds(claim *disruption.Claim) bool {
	return claim != nil && claim.Holder == a.self.Holder
}

// isRivals reports the claim of another command that is still alive. A controller's claim lasts as long as its Lease instead.
func (a *actor) isRivals(claim *disruption.Claim) bool {
	if claim == nil || a.holds(claim) || claim.Controller {
		return false
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	now := a.clock.Now()
	known := a.rivals[claim.Holder]
	if known == nil {
		known = &rival{}
		a.rivals[claim.Holder] = known
	}
	if claim.Renewed.After(known.renewed) {
		known.renewed, known.seen = claim.Renewed, now
	}
	if known.foundDead.IsZero() && claim.Host != "" && claim.Host == a.self.Host && process.IsGone(claim.PID) {
		known.foundDead = known.renewed
	}
	// Our own clock times the silence too, in case the holder's runs ahead.
	return claim.IsLive(now) && now.Sub(known.seen) < disruption.ClaimLifetime && claim.Renewed.After(known.foundDead)
}

// take claims a node, or renews a command's claim that is due.
func (a *actor) take(n *node) {
	now := a.clock.Now().UTC().Truncate(time.Second)
	if !a.holds(n.claim) || !a.self.Controller && now.Sub(n.claim.Renewed) >= claimRenewal {
		claim := a.self
		claim.Renewed = now
		n.claim = &claim
	}
}
