package state

import (
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"
)

const claimRenewal = disruption.ClaimLifetime / 3

// IsClaimedBy reports that an actor holds the node's claim.
func (n *Node) IsClaimedBy(self disruption.Claim) bool {
	return n.Claim != nil && n.Claim.Holder == self.Holder
}

// TakeClaim claims the node, or renews a command's claim that is due.
func (n *Node) TakeClaim(self disruption.Claim, now time.Time) {
	if !n.IsClaimedBy(self) || !self.Controller && now.Sub(n.Claim.Renewed) >= claimRenewal {
		self.Renewed = Seconds(now)
		n.Claim = &self
	}
}

// Await shows that a command is still waiting for a hold's turn. It is renewed as often as a claim.
func Await(hold *Hold, now time.Time) {
	if now.Sub(hold.Awaited) >= claimRenewal {
		hold.Awaited = Seconds(now)
	}
}

// ClaimWatch tells which other commands are still alive, from their claims.
type ClaimWatch struct {
	Self disruption.Claim
	// IsGone reports that no process of this machine has an ID. It lets a rerun take over at once.
	IsGone  func(pid int) bool
	holders map[string]*holder
}

type holder struct {
	renewed time.Time
	// seen is when, by our clock, the holder last renewed a claim.
	seen time.Time
	// foundDead is the renewal at which its process was found gone. A later renewal shows that the holder runs on
	// another host of the same name.
	foundDead time.Time
}

// IsLive reports the claim of another command that is still alive. A controller's claim lasts as long as its Lease.
func (w *ClaimWatch) IsLive(claim *disruption.Claim, now time.Time) bool {
	if claim == nil || claim.Holder == w.Self.Holder || claim.Controller {
		return false
	}
	if w.holders == nil {
		w.holders = map[string]*holder{}
	}
	known := w.holders[claim.Holder]
	if known == nil {
		known = &holder{}
		w.holders[claim.Holder] = known
	}
	if claim.Renewed.After(known.renewed) {
		known.renewed, known.seen = claim.Renewed, now
	}
	if known.foundDead.IsZero() && claim.Host != "" && claim.Host == w.Self.Host && w.IsGone(claim.PID) {
		known.foundDead = known.renewed
	}
	// Our own clock times the silence too, in case the holder's runs ahead.
	return claim.IsLive(now) && now.Sub(known.seen) < disruption.ClaimLifetime && claim.Renewed.After(known.foundDead)
}
