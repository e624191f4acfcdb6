package drain_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/test/lab"
)

// paste prepares a printed command as a shell reads it.
func (s *site) paste(printed string) lab.Command {
	return lab.Command{Path: "/bin/sh", Args: []string{"-c", "exec " + printed}, Kubeconfig: s.Kubeconfig}.WithEnv("PATH=" + filepath.Dir(lab.Binary(s.t)))
}

func (s *site) interrupt(command lab.Command, at string) string {
	s.t.Helper()
	running := command.Start(s.t)
	s.awaitOutput(running, at)
	running.Interrupt(s.t)
	return wantExit(s.t, running, 1).Stderr
}

func TestAnUnfinishedDrainKeepsItsPromise(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		db := s.stateful("db", 1)[0]
		second := s.addNode("b")
		s.addNode("spare")
		s.interrupt(s.drain("--surge", "--handover-delay=1s", "--reason=new kernel"), "db-0 held")

		const kept = "keeping --surge --handover-delay=1s --reason='new kernel'"
		dryRun := s.drain("--dry-run").Expect(t, 1)
		wantText(t, dryRun.Stderr, kept, "--surge=false")
		wantText(t, dryRun.Stdout, "db-0 held")
		wantText(t, l.Podberth("drain", second, s.node, "--dry-run").Expect(t, 1).Stderr, kept)
		wantText(t, s.drain("--disable-eviction").Expect(t, 2).Stderr, "add --surge=false")
		for range 2 { // The second finds a drain that has timed out.
			wantText(t, s.drain("--timeout=1s").Expect(t, 1).Stderr, kept, "timed out")
		}
		if reason := s.status(s.node).Nodes[0].Activities[0].Reason; !s.lives(&db) || reason != "new kernel" {
			t.Fatalf("the held pod went, or the reason is now %q", reason)
		}

		wantText(t, s.drain("--surge=false", "--reason=").Expect(t, 0).Stderr, "turning off --surge", "dropping the unfinished drain's reason")
		if activity := s.status(s.node).Nodes[0].Activities[0]; s.lives(&db) || activity.Reason != "" || activity.Resume != "" {
			t.Errorf("the pod stayed, or the finished drain is %+v", activity)
		}
		l.Podberth("release", s.node).Expect(t, 0)
	})
}

func TestStatusPrintsTheCommandThatResumes(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		s.stateful("db", 1)
		second := s.addNode("b")
		s.interrupt(l.Podberth("drain", "-l", "pool="+s.ns, "--force", "--ignore-daemonsets", "--delete-emptydir-data", "--grace-period=0", "--timeout=1h",
			"--pod-selector=app in (db,web)", "--skip-wait-for-delete-timeout=9", "--surge", "--handover-delay=0", "--allow-downtime=a/b,c/d",
			"--reason=it's $(late); `really`"), "db-0 held")
		before := s.recordOf(s.getNode(s.node)).Holds[0]
		joined := s.addNode("joined")

		printed := s.status(s.node).Nodes[0].Activities[0].Resume
		wantText(t, printed, "podberth drain "+s.node+" "+second+" --name=", "--context=lab")
		shown := l.Podberth("status", s.node, second, "--kubeconfig", l.Kubeconfig).Expect(t, 0).Stdout
		if aimed := strings.Replace(printed, " --context", " --kubeconfig="+l.Kubeconfig+" --context", 1); strings.Count(shown, aimed) != 1 {
			t.Errorf("want %s once in:\n%s", aimed, shown)
		}
		running := s.paste(printed).Start(t)
		s.awaitOutput(running, "db-0 held")
		after := s.recordOf(s.getNode(s.node)).Holds
		after[0].Plan.Attempt = before.Plan.Attempt
		if diff := cmp.Diff(before.Plan, after[0].Plan); diff != "" || len(after) != 1 || after[0].Source != before.Source {
			t.Errorf("the printed command is not the same drain: %+v\n%s", after, diff)
		}
		l.Kubectl("delete", "sts", "db", "-n", s.ns).Expect(t, 0)
		wantExit(t, running, 0)
		if s.getNode(joined).Spec.Unschedulable {
			t.Error("the printed command took a node that joined later")
		}
		l.Podberth("release", s.node, second).Expect(t, 0)
	})
}
