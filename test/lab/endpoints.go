package lab

import (
	"slices"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SettleEndpoints returns once the EndpointSlice controller has made the second looks that it has queued so far.
// It queues one, a second ahead, whenever it sees its own write early, and that would mend a fault that a test plants.
// The queue keeps its order, so this spoils the slice of a Service of its own and waits for the repair.
func (l *Lab) SettleEndpoints(t testing.TB, namespace string) {
	t.Helper()
	marker := Service(namespace, UniqueName("marker"))
	must(t, l.Objects.Create(t.Context(), marker))
	current := func() []discoveryv1.EndpointSlice {
		var list discoveryv1.EndpointSliceList
		must(t, l.Objects.List(t.Context(), &list, client.InNamespace(namespace), client.MatchingLabels{discoveryv1.LabelServiceName: marker.Name}))
		return list.Items
	}
	Until(t, "the marker's slice", func() bool { return len(current()) > 0 })
	spoiled := &current()[0]
	l.Update(t, spoiled, func() { spoiled.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}}} })
	Until(t, "the marker's slice to be mended", func() bool {
		return !slices.ContainsFunc(current(), func(slice discoveryv1.EndpointSlice) bool { return len(slice.Endpoints) > 0 })
	})
	must(t, l.Objects.Delete(t.Context(), marker))
	Until(t, "the marker's slice to go", func() bool { return len(current()) == 0 })
}
