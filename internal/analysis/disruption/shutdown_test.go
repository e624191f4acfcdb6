package disruption_test

import (
	"testing"
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
)

func TestOnlyARestartSinceTheShutdownInterruptsIt(t *testing.T) {
	node := &snapshot.Node{Conditions: snapshot.Conditions{{Type: "Ready", Status: "True"}}}
	detected := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for later, want := range map[time.Duration]bool{-time.Second: false, 0: true, time.Second: true} {
		events := disruption.ShutdownEvents{Detected: detected, Started: detected.Add(later)}
		if got := disruption.JudgeShutdown(node, nil, events); got.Interrupted != want {
			t.Errorf("a kubelet that started %v later gave %+v", later, got)
		}
	}
}
