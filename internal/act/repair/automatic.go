package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// DefaultAfter is past the retries with which the endpoint controllers mend most lag themselves.
	DefaultAfter = 30 * time.Second
	// At most writeLimit repairs are made within writeWindow, and none twice.
	writeLimit  = 10
	writeWindow = 10 * time.Minute
)

// Result is what one pass did about one Service or node.
type Result string

// The results. Acted, Repaired and Failed are events; the others repeat for as long as they hold.
const (
	Waiting     Result = "waiting"
	Acted       Result = "acted"
	Repaired    Result = "repaired"
	Failed      Result = "failed"
	RateLimited Result = "rate-limited"
	StoodDown   Result = "stood-down"
	NeedsPerson Result = "needs-person"
)

// Results returns every result.
func Results() []Result {
	return []Result{Waiting, Acted, Repaired, Failed, RateLimited, StoodDown, NeedsPerson}
}

// Outcome is a result with its reason.
type Outcome struct {
	Subject finding.Subject
	// Action is the repair that was made or tried, or "".
	Action  finding.Action
	Result  Result
	Message string
	Err     error
}

// AutomaticOptions are the controller's choices.
type AutomaticOptions struct {
	// After is how long apart two sightings of a fault must be, and how long each repair gets to work.
	After time.Duration
}

// Automatic repairs stale endpoints with nobody watching. It is not safe for concurrent use.
// What a successor must know is in the nudge's annotation; losing the rest only costs a second sighting.
type Automatic struct {
	*cluster
	after     time.Duration
	sightings map[finding.Subject]*sighting
	// writes are the times of the repairs that leave no annotation to count.
	writes []time.Time
}

// sighting is a fault that every pass since the first has seen.
type sighting struct {
	fault string
	// due is when the next attempt may be made.
	due      time.Time
	acted    finding.Action
	failures int
	// givenUp says why nothing more can be done until due.
	givenUp string
}

// NewAutomatic prepares the repairs, and sends nothing yet.
func NewAutomatic(config *rest.Config, clock clock.WithTicker, options AutomaticOptions) (*Automatic, error) {
	cluster, err := connect(config, clock, "podberth-controller")
	if err != nil {
		return nil, err
	}
	return &Automatic{cluster: cluster, after: cmp.Or(options.After, DefaultAfter), sightings: map[finding.Subject]*sighting{}}, nil
}

// Forget drops every sighting. A pass without evidence calls it, since it cannot say that a fault has lasted.
func (a *Automatic) Forget() { clear(a.sightings) }

// Observe takes one pass's findings, and makes at most one repair for each Service.
func (a *Automatic) Observe(ctx context.Context, snap *snapshot.Snapshot, findings []finding.Finding) []Outcome {
	stale := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Code != finding.StaleEndpoint })
	outcomes := a.closeSightings(snap, stale)
	standDown := whyStandDown(snap, len(stale))
	a.writes = slices.DeleteFunc(a.writes, func(at time.Time) bool { return a.clock.Since(at) >= writeWindow })
	allowance := writeLimit - len(a.writes)
	for _, service := range snap.Services {
		if a.clock.Since(lastNudge(service).At) < writeWindow {
			allowance--
		}
	}
	for i := range stale {
		cause := &stale[i]
		outcome := Outcome{Result: StoodDown, Message: standDown}
		if standDown == "" {
			outcome = a.consider(ctx, snap, cause, allowance > 0)
		} else {
			delete(a.sightings, cause.Subject)
		}
		if outcome.Action != "" {
			allowance--
		}
		outcome.Subject = cause.Subject
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

func (a *Automatic) closeSightings(snap *snapshot.Snapshot, stale []finding.Finding) []Outcome {
	var outcomes []Outcome
	for _, subject := range slices.Sorted(maps.Keys(a.sightings)) {
		if slices.ContainsFunc(stale, func(f finding.Finding) bool { return f.Subject == subject }) {
			continue
		}
		if acted := a.sightings[subject].acted; acted != "" && seesEndpoints(snap) {
			outcomes = append(outcomes,
				Outcome{Subject: subject, Action: acted, Result: Repaired, Message: "the stale endpoint is gone"})
		}
		delete(a.sightings, subject)
	}
	return outcomes
}

func seesEndpoints(snap *snapshot.Snapshot) bool {
	kinds := []snapshot.Kind{snapshot.KindPod, snapshot.KindNode, snapshot.KindService, snapshot.KindEndpoints, snapshot.KindEndpointSlice}
	return !slices.ContainsFunc(kinds, func(kind snapshot.Kind) bool {
		// A second look that failed leaves a gap in a kind that was listed.
		return !snap.Coverage.Covers(kind, "") || slices.ContainsFunc(snap.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind && gap.MayHideCause })
	})
}

// whyStandDown says how much of the cluster looks broken, if that is too much for the fault to be the Services' own.
func whyStandDown(snap *snapshot.Snapshot, stale int) string {
	if !seesEndpoints(snap) {
		return "not all pods, nodes, Services and endpoints could be read"
	}
	if stale >= 5 && stale*4 > len(snap.Services) {
		return fmt.Sprintf("%d of %s look stale at once", stale, text.Count(len(snap.Services), "Service"))
	}
	return massFailure(snap)
}

// massFailure says how many nodes are not Ready or are silent, if that is too many to repair anything unaided.
func massFailure(snap *snapshot.Snapshot) string {
	unready := 0
	for _, node := range snap.Nodes {
		if !node.Ready().IsTrue() {
			unready++
		}
	}
	if unready >= 2 && unready*3 >= len(snap.Nodes) {
		return fmt.Sprintf("%d of %d nodes are not Ready", unready, len(snap.Nodes))
	}
	return massSilence(snap)
}

// unattended returns the repairs that need no person. Deleting a slice or marking a pod unready can cut off live traffic.
func unattended(cause *finding.Finding) []proposal {
	return slices.DeleteFunc(proposalsOf(cause), func(p proposal) bool {
		return p.action != finding.NudgeService && p.action != finding.DeleteTerminalPod && p.action != finding.DeleteEndpoints
	})
}

func (a *Automatic) consider(ctx context.Context, snap *snapshot.Snapshot, cause *finding.Finding, mayWrite bool) Outcome {
	if len(unattended(cause)) == 0 {
		return Outcome{Result: NeedsPerson,
			Message: "the controller does not make this repair automatically; run podberth fix"}
	}
	now, fault := a.clock.Now(), faultID(snap, cause)
	s := a.sightings[cause.Subject]
	if s == nil || s.fault != fault {
		s = &sighting{fault: fault, due: now.Add(a.after)}
		a.sightings[cause.Subject] = s
	}
	switch {
	case now.Before(s.due) && s.givenUp != "":
		return Outcome{Result: NeedsPerson, Message: s.givenUp}
	case now.Before(s.due):
		return Outcome{Result: Waiting,
			Message: "no repair yet: the problem is checked again in " + text.Duration(s.due.Sub(now))}
	case !mayWrite:
		return Outcome{Result: RateLimited, Message: fmt.Sprintf("the limit of %d repairs in %s has been reached",
			writeLimit, text.Duration(writeWindow))}
	}
	s.due, s.givenUp = now.Add(a.after), ""
	action, err := a.repair(ctx, snap, cause, fault)
	why, isRefused := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		s.acted, s.failures = action, 0
		return Outcome{Action: action, Result: Acted,
			Message: "the problem was seen twice, and a fresh read from the API server confirmed it"}
	case errors.Is(err, errNotNeeded):
		return outcomeOf(err, Outcome{})
	case isRefused:
		s.due, s.givenUp = now.Add(writeWindow), why.reason
	default:
		s.failures = min(s.failures+1, 10)
		s.due = now.Add(min(a.after<<s.failures, writeWindow))
	}
	return Outcome{Action: action, Result: Failed, Message: err.Error(), Err: err}
}

// repair rereads a Service, and makes the gentlest repair that has not been tried on this fault.
func (a *Automatic) repair(ctx context.Context, snap *snapshot.Snapshot, cause *finding.Finding, fault string) (finding.Action, error) {
	key := refOf(cause.Subject).Key
	l, err := a.readService(ctx, key)
	if err == nil {
		err = l.seesAsMuchAs(snap)
	}
	if err != nil {
		return "", fmt.Errorf("reread the Service: %w", err)
	}
	r, last := a.newReview(l), lastNudge(l.Service(key))
	isNudged := last.Fault == fault && a.clock.Since(last.At) < writeWindow
	if isNudged && a.clock.Since(last.At) < a.after {
		return "", errNotNeeded
	}
	r.nudged[cause.Subject] = isNudged
	verdict := errNotNeeded
	for _, planned := range unattended(cause) {
		p, isProposed := l.renew(planned)
		if !isProposed {
			continue
		}
		if p.action == finding.NudgeService && isNudged || p.action == finding.DeleteEndpoints && l.madeSince(p.target, last.At) {
			verdict = refuse("the problem remains after every automatic repair; run podberth diagnose")
			continue
		}
		remedy, _ := remedyFor(p.action)
		if verdict = remedy.vet(r, ctx, p); verdict != nil {
			continue
		}
		if p.action == finding.NudgeService {
			err = r.nudge(ctx, p, fault)
		} else {
			err, a.writes = r.writeEndpoints(ctx, p), append(a.writes, a.clock.Now())
		}
		if err == nil {
			_ = r.record(ctx, p) // The outcome is logged, and the repair stands without its Event.
		}
		return p.action, err
	}
	return "", verdict
}

// madeSince reports Endpoints that have been made anew after a nudge, so that deleting them has been tried too.
func (l *look) madeSince(endpoints snapshot.Ref, nudged time.Time) bool {
	return slices.ContainsFunc(l.EndpointSets, func(set *snapshot.EndpointSet) bool { return set.Ref == endpoints && set.Created.After(nudged) })
}
