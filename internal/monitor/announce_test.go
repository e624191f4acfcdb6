package monitor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

// journal reads the Events that are new since its last look.
type journal struct {
	kube kubernetes.Interface
	seen map[string]bool
}

func (j *journal) expect(t *testing.T, want ...string) []corev1.Event {
	t.Helper()
	list, err := j.kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{LabelSelector: FindingLabel})
	if err != nil {
		t.Fatal(err)
	}
	fresh := slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return j.seen[e.Name] })
	var got []string
	for _, event := range fresh {
		j.seen[event.Name] = true
		got = append(got, event.Reason+" "+event.InvolvedObject.Kind+"/"+event.InvolvedObject.Name)
		if extract.Event(&event) != nil {
			t.Error("the monitor's own Event would be read as evidence")
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("new Events are %q, want %q", got, want)
	}
	return fresh
}

func TestAnnouncer(t *testing.T) {
	l := lab.Start(t, lab.Options{APIOnly: true})
	proxy := l.Proxy(t, l.Identity)
	newAnnouncer := func() *announcer {
		return &announcer{events: events.Writer{
			Client: proxy.Client, Clock: clock.RealClock{}, Component: component, Instance: "replica",
		}}
	}
	events := &journal{l.Client, map[string]bool{}}

	snap := &snapshot.Snapshot{Coverage: snapshot.Coverage{{Kind: snapshot.KindPod}, {Kind: snapshot.KindNode}}}
	meta := func(kind snapshot.Kind, namespace, name string) snapshot.Meta {
		return snapshot.Meta{Ref: snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: namespace, Name: name}, UID: name}}
	}
	snap.Add(&snapshot.Node{Meta: meta(snapshot.KindNode, "", "n")})
	snap.Add(&snapshot.Pod{Meta: meta(snapshot.KindPod, "default", "p")})
	snap.Seal()
	found := func(gaps []snapshot.Gap, findings ...finding.Finding) *analysis {
		return &analysis{Diagnosis: &diagnose.Diagnosis{Findings: findings, Gaps: gaps}, snap: snap}
	}
	announce := func(a *announcer, found *analysis) {
		t.Helper()
		if err := a.announce(t.Context(), found); err != nil {
			t.Fatal(err)
		}
	}
	leak := finding.Finding{
		Code: finding.IPLeak, Subject: "Subnet/s", Nodes: []string{"n"}, Affected: []finding.Subject{"Pod/default/p"}, Summary: "\x1b[2J" + strings.Repeat("网", 500),
	}

	first := newAnnouncer()
	proxy.Inject(lab.Writes, 1, lab.Cut)
	if err := first.announce(t.Context(), found(nil, leak)); err == nil || errors.Is(err, errNamespaceGone) {
		t.Fatal("a lost reply gave", err)
	}
	announce(first, found(nil, leak))
	if written := events.expect(t, "IPLeak Subnet/s", "IPLeak Node/n", "IPLeak Pod/p"); strings.Contains(written[0].Message, "\x1b") {
		t.Error("an escape reached the message")
	}

	second := newAnnouncer()
	announce(first, found(nil, leak))
	announce(second, found(nil, leak))
	announce(second, found([]snapshot.Gap{{Kind: snapshot.KindCloud, MayHideCause: true}}))
	events.expect(t)

	snap.Pods = nil
	snap.Seal()
	announce(newAnnouncer(), found(nil))
	events.expect(t, "IPLeakCleared Subnet/s", "IPLeakCleared Node/n")
	third := newAnnouncer()
	announce(third, found(nil))
	events.expect(t)
	if len(third.open) > 0 {
		t.Errorf("it still remembers %v", third.open)
	}
	announce(third, found(nil, leak))
	events.expect(t, "IPLeak Subnet/s", "IPLeak Node/n")

	// A finding that was seen without the cloud clears without it, but not behind a further gap.
	noCloud := []snapshot.Gap{{Kind: snapshot.KindCloud, MayHideCause: true}}
	announce(third, found(noCloud, leak))
	announce(third, found(append(noCloud, snapshot.Gap{Kind: snapshot.KindEvent, MayHideCause: true})))
	events.expect(t)
	announce(third, found(noCloud))
	events.expect(t, "IPLeakCleared Subnet/s", "IPLeakCleared Node/n")
	announce(third, found(nil, leak))
	events.expect(t, "IPLeak Subnet/s", "IPLeak Node/n")

	// A flood is spread over passes, and a namespace that has gone holds nothing up.
	flood := []finding.Finding{leak, {Code: finding.StaleEndpoint, Subject: "Service/gone/web"}}
	var want []string
	for i := range eventsPerPass {
		flood = append(flood, finding.Finding{Code: finding.CNIAgentDown, Subject: finding.Subject(fmt.Sprint("Node/n", i))})
		want = append(want, fmt.Sprint("CNIAgentDown Node/n", i))
	}
	announce(third, found(nil, flood...))
	events.expect(t, want[:eventsPerPass-1]...)
	announce(third, found(nil, flood...))
	events.expect(t, want[eventsPerPass-1])
}
