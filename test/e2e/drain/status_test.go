package drain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/test/lab"
)

func TestStatusFollowsThen(t *testing.T) {
	t.Parallel()
	p := newPool(t, bareLab(t))
	const abandoned = "no command or controller is running it"
	status := func() string {
		output := p.Podberth(append([]string{"status"}, p.nodes...)...).Expect(t, 0).Stdout
		return strings.Join(strings.Fields(output), " ")
	}
	wantRunning := func(sentence string) {
		t.Helper()
		got := status()
		if wantText(t, got, sentence); strings.Contains(got, abandoned) {
			t.Errorf("a running drain is shown as abandoned: %s", got)
		}
	}
	running := p.patch("exec >/dev/null 2>&1; while test -e ran -a ! -e go; do sleep 0.1; done", "--wait-for-reboot").
		Start(t)
	lab.Until(t, "the command", func() bool { return p.ran() == "a" })
	wantRunning("is running its --then command")

	must(t, os.WriteFile(filepath.Join(p.dir, "go"), nil, 0o600))
	p.awaitOutput(running, "waiting for the node to be Ready again")
	wantRunning("is waiting for this node to be Ready again")

	running.Kill()
	lab.Until(t, "the claim to run out", func() bool { return strings.Contains(status(), abandoned) })
	wantText(t, status(), "--then did not finish")
}

func TestStatusForecastsAQueuedNodeUnderItsOwnPlan(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	s.deploy("web", 1)
	s.stateful("db", 1)
	s.protect(lab.MinAvailable(s.ns, "web", 1))
	s.protect(lab.MinAvailable(s.ns, "db", 1))
	first := s.addNode("first")
	running := s.Podberth("drain", first, s.node, "--surge", "--max-unavailable=1").Start(t)
	s.awaitOutput(running, "waiting for the release of "+first)

	node := s.status(s.node).Nodes[0]
	if node.State != "Queued" || len(node.Blockers) != 2 ||
		node.Blockers[0].State != api.PodHeld || node.Blockers[1].State != api.PodSurging {
		t.Errorf("want db held and web surging on a queued node, got %+v", node)
	}
	if node.Activities[0].Interrupted {
		t.Error("a drain that waits for a release is shown as abandoned")
	}
	running.Interrupt(t)
	if wantExit(t, running, 1); !s.status(s.node).Nodes[0].Activities[0].Interrupted {
		t.Error("a drain that was interrupted is shown as running")
	}
}

func TestStatusShowsAPause(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlledLab(t))
	s.deploy("web", 1)
	s.protect(lab.MinAvailable(s.ns, "web", 1))
	resource := s.apply("m", "{nodeNames: ["+s.node+"]}")
	s.awaitCondition(s.node, "DrainInProgress")
	s.apply("m", "{nodeNames: ["+s.node+"], paused: true}")
	lab.Until(t, "status to show the pause", func() bool {
		return strings.Contains(s.Podberth("status", s.node).Expect(t, 0).Stdout, "Draining (paused)")
	})
	s.remove(resource)
}
