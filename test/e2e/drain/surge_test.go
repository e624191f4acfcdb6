package drain_test

import (
	"testing"
	"time"

	"github.com/podberth/podberth/test/lab"
)

func TestSurgeKeepsEveryServiceUp(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		slow := lab.ReadyAfter(500 * time.Millisecond)
		for _, app := range []string{"plain", "min", "max"} {
			s.deploy(app, 1, slow)
		}
		s.deploy("pair", 2, slow)
		s.stateful("quorum", 2, slow)
		db := s.stateful("db", 1)[0]
		marked := s.deploy("marked", 1, lab.Annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))[0]
		s.protect(lab.MinAvailable(s.ns, "min", 1))
		s.protect(lab.MaxUnavailable(s.ns, "max", 0))
		s.addNode("spare")
		stop := s.serve("plain", "min", "max", "pair", "quorum")

		wantText(t, s.drain("--surge", "--dry-run").Expect(t, 1).Stdout, "--allow-downtime StatefulSet/"+s.ns+"/db", "safe-to-evict=false")
		running := s.drain("--surge").Start(t)
		lab.Until(t, "all but the held pods to move", func() bool { return len(s.podsOn(s.node)) == 2 })
		s.awaitOutput(running, "db-0 held: it is the last ready replica, and cannot surge")
		if !s.lives(&db) || !s.lives(&marked) || s.says(s.node, "Drained") {
			t.Fatal("a held pod went, or the node was called drained")
		}
		wantText(t, l.Podberth("status", s.node).Expect(t, 0).Stdout, "Draining podberth", "held "+s.ns+"/db-0")

		s.drain("--surge", "--allow-downtime", "sts/db,"+s.ns+"/"+marked.Name).Expect(t, 0)
		wantExit(t, running, 0)
		s.wantDrained(s.node)
		stop()
		l.Podberth("release", s.node).Expect(t, 0)
		s.wantRestored(s.node)
	})
}

func TestSurgeAcrossNodesThatDrainTogether(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	second := s.addNode("b")
	for _, node := range []string{second, s.node} {
		s.Kubectl("cordon", node).Expect(t, 0)
		if node == second {
			s.deploy("web", 1, lab.ReadyAfter(time.Second))
			s.stateful("db", 1, lab.ReadyAfter(time.Second))
		} else {
			s.Kubectl("scale", "-n", s.ns, "deploy/web", "sts/db", "--replicas=2").Expect(t, 0)
			s.ReadyPods(t, s.ns, "web", 2)
			s.ReadyPods(t, s.ns, "db", 2)
		}
		s.Kubectl("uncordon", node).Expect(t, 0)
	}
	s.addNode("spare")
	stop := s.serve("web", "db")
	first, other := s.drain("--surge").Start(t), s.Podberth("drain", second, "--surge").Start(t)
	wantExit(t, first, 0)
	wantExit(t, other, 0)
	stop()
}

func TestAnEndedDrainRollsBackItsSurge(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s := newSite(t, l)
		pod := s.deploy("web", 1)[0]
		stop := s.serve("web")
		defer stop()
		wantOnlyTheFirstPod := func() {
			lab.Until(t, "the replacement to go", func() bool { return len(s.pods()) == 1 })
			if !s.lives(&pod) || s.pods()[0].Labels["pod-template-hash"] == "" {
				t.Fatalf("the first pod is gone, or is not its ReplicaSet's: %+v", s.pods()[0].ObjectMeta)
			}
		}

		wantText(t, s.drain("--surge", "--timeout=3s").Expect(t, 1).Stderr, "timed out after 3s")
		wantOnlyTheFirstPod()
		if !s.getNode(s.node).Spec.Unschedulable {
			t.Error("a timeout lifted the cordon")
		}

		running := s.drain("--surge").Start(t)
		lab.Until(t, "a replacement", func() bool { return len(s.pods()) == 2 })
		l.Podberth("release", s.node).Expect(t, 0)
		wantText(t, wantExit(t, running, 1).Stderr, "someone released the node")
		s.wantRestored(s.node)
		wantOnlyTheFirstPod()
	})
}

func TestSurgeAcrossNodesWhoseTurnsBeginTogether(t *testing.T) {
	t.Parallel()
	l := controlledLab(t)
	s := newSite(t, l)
	second := s.addNode("b")
	apps := []string{"web", "shop", "mail", "feed"}
	s.Kubectl("cordon", second).Expect(t, 0)
	for _, app := range apps {
		s.deploy(app, 1, lab.ReadyAfter(time.Second))
	}
	s.Kubectl("cordon", s.node).Expect(t, 0)
	s.Kubectl("uncordon", second).Expect(t, 0)
	for _, app := range apps {
		s.scale(app, 2)
	}
	for _, app := range apps {
		s.ReadyPods(t, s.ns, app, 2)
	}
	s.Kubectl("uncordon", s.node).Expect(t, 0)
	s.addNode("spare")
	stop := s.serve(apps...)

	// Unlike the command, a NodeMaintenance cordons a node only at its turn.
	resource := s.apply("m", "{nodeNames: ["+s.node+", "+second+"], maxParallel: 2, drain: {surge: true}}")
	lab.Until(t, "both nodes to be drained", func() bool { return s.isComplete(resource) })
	stop()
	s.remove(resource)
}
