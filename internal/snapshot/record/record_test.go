package record

import (
	"strings"
	"testing"
	"time"
)

// stored is version 1 as released. Later code must go on reading it.
const stored = `{"version":1,"podUID":"p","keeper":"crd","expiresAt":"2026-01-01T00:00:00Z","surge":{"deployment":{"name":"web","uid":"d"},` +
	`"replicaSet":{"name":"web-1","uid":"r"},"hash":"1","released":true,"available":1},"job":{"name":"move-x"}}`

func TestDecode(t *testing.T) {
	expiry := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	got, err := Decode("p", map[string]string{Key: stored})
	if err != nil || !got.IsDetached() || got.Surge.Hash != "1" || got.Surge.ReplicaSet != (Owner{"web-1", "r"}) ||
		got.Job.Name != "move-x" {
		t.Fatalf("got %+v, %v", got, err)
	}
	if got.IsAbandoned(expiry) || !got.IsAbandoned(expiry.Add(time.Second)) {
		t.Error("the record is not abandoned exactly after its expiry")
	}
	if copied, err := Decode("a copy", map[string]string{Key: stored}); err != nil || !copied.IsEmpty() || copied.IsAbandoned(expiry) {
		t.Errorf("a copy of the pod has %+v, %v", copied, err)
	}
	for value, want := range map[string]string{"{": "damaged", `{"version":2}`: "version 2"} {
		if _, err := Decode("p", map[string]string{Key: value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", value, err, want)
		}
	}
}
