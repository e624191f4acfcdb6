package snapshot

import "testing"

func TestEventsFromAnotherNamespaceAreNoEvidence(t *testing.T) {
	node, pod := Ref{Kind: KindNode, Key: Key{Name: "a"}}, Ref{Kind: KindPod, Key: Key{Namespace: "shop", Name: "web"}}
	for _, c := range []struct {
		about  Ref
		stored string
		isKept bool
	}{
		{node, "default", true}, {node, "", true}, {node, "tenant", false},
		{pod, "shop", true}, {pod, "", true}, {pod, "tenant", false},
	} {
		snap := &Snapshot{Events: []*Event{{Meta: Meta{Ref: Ref{Kind: KindEvent, Key: Key{Namespace: c.stored, Name: "e"}}}, About: c.about}}}
		if snap.Seal(); (len(snap.EventsAbout(c.about)) == 1) != c.isKept {
			t.Errorf("an Event in %q about %v: want it kept to be %v", c.stored, c.about, c.isKept)
		}
	}
}
