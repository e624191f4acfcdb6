package report_test

import (
	"io"
	"strings"
	"testing"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/report"
)

func TestDrainLogSaysOnceHowASurgeLooks(t *testing.T) {
	for state, want := range map[api.PodState]int{api.PodSurging: 1, api.PodEvicting: 0} {
		var said strings.Builder
		log := report.DrainLog{Out: io.Discard, Err: &said}
		pods := []api.PodStatus{{Name: "web", State: state}, {Name: "cart", State: state}}
		log.Show(&result.Drain{Nodes: []result.DrainNode{{Name: "a", Phase: api.PhaseDraining, Pods: pods}}})
		if strings.Count(said.String(), "such as 0/1") != want {
			t.Errorf("%s: got %q", state, said.String())
		}
	}
}

// A line break inside the command would let someone paste it without its --context.
func TestDrainAndStatusPrintASurgesCommandAimedAndWhole(t *testing.T) {
	const connection = " --context=prod"
	cordon, withdraw := protocol.AskForCordon("the same node, a", "a"), protocol.AskForWithdrawal("shop", "web")
	for _, test := range []struct {
		state   api.PodState
		message protocol.Message
		isAimed bool
	}{{api.PodHeld, cordon, true}, {api.PodSurging, withdraw, true}, {api.PodBlocked, withdraw, false}} {
		stored := []api.PodStatus{{Name: "cart", State: test.state, Message: test.message.String()}}
		var drain, status strings.Builder
		log := report.DrainLog{Out: io.Discard, Err: &drain, Live: io.Discard, Width: 40}
		log.Show(&result.Drain{Connection: connection, Nodes: []result.DrainNode{
			{Phase: api.PhaseDraining, Pods: result.AimPods(stored, connection)},
		}})
		read := &result.Status{Nodes: []result.NodeStatus{{Blockers: stored}}}
		read.Aim(connection)
		if err := report.Status(&status, report.Terminal{Width: 40}, read); err != nil {
			t.Fatal(err)
		}
		for _, said := range []string{drain.String(), status.String()} {
			if strings.Contains(said, test.message.Command+connection) != test.isAimed ||
				strings.Contains(said, connection) != test.isAimed {
				t.Errorf("%s: got %q", test.state, said)
			}
		}
		if stored[0].Message != test.message.String() {
			t.Errorf("the stored message became %q", stored[0].Message)
		}
	}
}
