package monitor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	eventTimeout    = 10 * time.Second
	eventsPerSecond = 20
	// eventsPerPass spares an API server that is already in trouble. The rest follow in later passes.
	eventsPerPass = 100
	// victimsTold bounds, for each finding, the nodes and the pods that get an Event besides its subject.
	victimsTold = 10
)

// announcer writes an Event when a finding appears and another when it clears.
// Those Events are also its memory, so that a new leader repeats none.
type announcer struct {
	events events.Writer
	// open is nil until the earlier Events have been read.
	open map[findingKey]*announcement
}

type announcement struct {
	told map[snapshot.Ref]bool
	// seenDespite are the kinds whose gaps could have hidden it when it was last seen, and did not.
	seenDespite []snapshot.Kind
}

// notice is one Event to write.
type notice struct {
	findingKey
	about snapshot.Ref
	// finding is nil once it has cleared.
	finding *finding.Finding
}

func (n notice) rank() int { return oneIf(n.about.Subject() != n.subject) }

func (a *announcer) announce(ctx context.Context, found *analysis) error {
	if a.open == nil {
		if err := a.recall(ctx); err != nil {
			return err
		}
	}
	notices := slices.Concat(a.appeared(found), a.cleared(found))
	slices.SortStableFunc(notices, func(x, y notice) int { return cmp.Compare(x.rank(), y.rank()) })
	for _, n := range notices[:min(len(notices), eventsPerPass)] {
		if err := a.write(ctx, n); err != nil && !errors.Is(err, errNamespaceGone) {
			// The Event may have been stored all the same, so ask the cluster before trying again.
			a.open = nil
			return err
		}
		if n.finding != nil {
			a.open[n.findingKey].told[n.about] = true
		} else {
			delete(a.open[n.findingKey].told, n.about)
		}
		if n.rank() == 0 {
			logr.FromContextOrDiscard(ctx).Info("A finding changed", "code", n.code, "subject", n.subject, "cleared", n.finding == nil)
		}
	}
	return nil
}

func (a *announcer) entry(key findingKey) *announcement {
	if a.open[key] == nil {
		a.open[key] = &announcement{told: map[snapshot.Ref]bool{}}
	}
	return a.open[key]
}

func (a *announcer) appeared(found *analysis) (notices []notice) {
	seen := map[findingKey]bool{}
	for i := range found.Findings {
		f := &found.Findings[i]
		key := keyOf(f)
		if seen[key] {
			continue // Another variant of the same finding.
		}
		seen[key] = true
		entry := a.entry(key)
		entry.seenDespite = found.hiding(f.Code)
		for _, about := range audience(found.snap, f) {
			if !entry.told[about] {
				notices = append(notices, notice{key, about, f})
			}
		}
	}
	return notices
}

func (a *announcer) cleared(found *analysis) (notices []notice) {
	holds := found.keys()
	for key, entry := range a.open {
		maps.DeleteFunc(entry.told, func(about snapshot.Ref, _ bool) bool { return isGone(found.snap, about) })
		switch {
		case holds[key]:
		case len(entry.told) == 0:
			delete(a.open, key)
		case !found.isBlindTo(key.code, entry.seenDespite...): // What has only gone out of sight has not cleared.
			for about := range entry.told {
				notices = append(notices, notice{findingKey: key, about: about})
			}
		}
	}
	return notices
}

// audience returns the subject and some of its victims: nobody can describe a subnet, and people begin with the pod.
func audience(snap *snapshot.Snapshot, f *finding.Finding) []snapshot.Ref {
	refs := []snapshot.Ref{resolve(snap, f.Subject)}
	victims := slices.Clone(f.Affected[:min(len(f.Affected), victimsTold)])
	for _, node := range f.Nodes[:min(len(f.Nodes), victimsTold)] {
		victims = append(victims, finding.About(string(snapshot.KindNode), "", node))
	}
	for _, victim := range victims {
		if ref := resolve(snap, victim); ref.UID != "" && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// resolve returns the object that a subject names, with no UID if the cluster has none.
func resolve(snap *snapshot.Snapshot, subject finding.Subject) snapshot.Ref {
	kind, namespace, name := subject.Split()
	ref := snapshot.Ref{Kind: snapshot.Kind(kind), Key: snapshot.Key{Namespace: namespace, Name: name}}
	switch ref.Kind {
	case snapshot.KindNode:
		return refOr(snap.Node(name), ref)
	case snapshot.KindPod:
		return refOr(snap.Pod(ref.Key), ref)
	case snapshot.KindService:
		return refOr(snap.Service(ref.Key), ref)
	case snapshot.KindBudget:
		return refAmong(snap.BudgetsIn(namespace), ref)
	default:
		return refOr(snap.Workload(ref.Kind, ref.Key), refAmong(snap.IPPools, ref))
	}
}

func refOr[F interface {
	comparable
	snapshot.Fact
}](fact F, absent snapshot.Ref) snapshot.Ref {
	if fact == *new(F) {
		return absent
	}
	return fact.Metadata().Ref
}

func refAmong[F snapshot.Fact](facts []F, wanted snapshot.Ref) snapshot.Ref {
	for _, fact := range facts {
		if ref := fact.Metadata().Ref; ref.Kind == wanted.Kind && ref.Key == wanted.Key {
			return ref
		}
	}
	return wanted
}

func isGone(snap *snapshot.Snapshot, about snapshot.Ref) bool {
	return about.UID != "" && snap.Coverage.Covers(about.Kind, about.Namespace) && resolve(snap, about.Subject()).UID != about.UID
}
