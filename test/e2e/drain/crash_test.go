package drain_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/podberth/podberth/test/lab"
)

// changesState leaves out the writes that nothing reads back.
func changesState(r lab.Request) bool {
	return lab.Writes(r) && !strings.Contains(r.Path, "/events") && !strings.Contains(r.Path, "/leases")
}

// crashAfter returns a way into the cluster on which the nth write takes effect and is never answered, nor any later write made.
func crashAfter(t *testing.T, l *lab.Lab, n int32) (lab.Identity, *atomic.Bool) {
	proxy := l.Proxy(t, l.Identity)
	var writes atomic.Int32
	var crashed atomic.Bool
	proxy.Inject(changesState, lab.Always, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		switch count := writes.Add(1); {
		case count < n:
			upstream.ServeHTTP(w, r)
			return
		case count == n:
			upstream.ServeHTTP(httptest.NewRecorder(), r)
			crashed.Store(true)
		}
		lab.Stall(w, r, upstream)
	})
	return proxy.Identity, &crashed
}

// surgeSite has one pod that must surge, and checks that it never stops serving.
func surgeSite(t *testing.T, l *lab.Lab) (s *site, stopServing func()) {
	s = newSite(t, l)
	s.deploy("web", 1)
	s.protect(lab.MinAvailable(s.ns, "web", 1))
	s.addNode("spare")
	return s, s.serve("web")
}

func (s *site) wantOneReplicaAndNothingLeft() {
	s.t.Helper()
	s.wantRestored(s.node)
	lab.Until(s.t, "one replica", func() bool { return len(s.pods()) == 1 })
}

// eachWrite runs a test for the first write, the second and so on, a few at a time, until one meets no crash.
func eachWrite(t *testing.T, atOnce int32, test func(t *testing.T, n int32) (crashed bool)) {
	var finished atomic.Bool
	for first := int32(1); !finished.Load() && !t.Failed(); first += atOnce {
		var runs sync.WaitGroup
		for n := first; n < first+atOnce; n++ {
			runs.Go(func() {
				t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
					if !test(t, n) {
						finished.Store(true)
						if n < 3 {
							t.Error("there was next to nothing to interrupt")
						}
					}
				})
			})
		}
		runs.Wait()
	}
}

func killAtCrash(t *testing.T, running *lab.Running, crashed *atomic.Bool, isDone func() bool) bool {
	lab.Until(t, "the crash or the end", func() bool { return crashed.Load() || isDone() })
	if crashed.Load() {
		running.Kill()
	}
	return crashed.Load()
}

func TestCommandKilledAfterEachWrite(t *testing.T) {
	t.Parallel()
	l := bareLab(t)
	eachWrite(t, 4, func(t *testing.T, n int32) bool {
		s, stopServing := surgeSite(t, l)
		doomed, crashed := crashAfter(t, l, n)
		running := doomed.Podberth("drain", s.node, "--surge").Start(t)
		wasKilled := killAtCrash(t, running, crashed, running.Exited)
		s.drain("--surge").Expect(t, 0)
		s.wantDrained(s.node)

		doomed, crashed = crashAfter(t, l, n)
		running = doomed.Podberth("release", s.node).Start(t)
		killAtCrash(t, running, crashed, running.Exited)
		l.Podberth("release", s.node).Expect(t, 0)
		s.wantOneReplicaAndNothingLeft()
		stopServing()
		return wasKilled
	})
}

func TestControllerKilledAfterEachWrite(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	// Each controller gets one write through before it dies, so that one drain and one release pass every point.
	s, stopServing := surgeSite(t, l)
	resource := s.apply("m", fmt.Sprintf("{nodeNames: [%s], drain: {surge: true}}", s.node))
	kills := 0
	limp := func(isDone func() bool) {
		for !isDone() {
			doomed, crashed := crashAfter(t, l, 1)
			running := startController(t, l, doomed)
			if killAtCrash(t, running, crashed, isDone) {
				kills++
			} else {
				running.Kill()
			}
			if kills > 60 {
				t.Fatal("the controllers make no progress")
			}
		}
	}
	limp(func() bool { return s.isComplete(resource) })
	s.wantDrained(s.node)
	must(t, l.Objects.Delete(t.Context(), resource))
	limp(func() bool { return s.leftovers(s.node) == nil })
	s.wantOneReplicaAndNothingLeft()
	stopServing()
	t.Logf("%d controllers were killed", kills)
	startController(t, l, l.Identity) // Its resignation spares the next test the wait for a dead one's Lease.
}

func TestTwoCommandsAtOnce(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		s, stopServing := surgeSite(t, l)
		first, second := s.drain("--surge").Start(t), s.drain("--surge").Start(t)
		wantExit(t, first, 0)
		wantExit(t, second, 0)
		s.wantDrained(s.node)
		l.Podberth("release", s.node).Expect(t, 0)
		s.wantOneReplicaAndNothingLeft()
		stopServing()
	})
}

// blockedSite has one pod that a budget keeps until it is scaled.
func blockedSite(t *testing.T, l *lab.Lab) *site {
	s := newSite(t, l)
	s.deploy("web", 1)
	s.protect(lab.MinAvailable(s.ns, "web", 1))
	s.addNode("spare")
	return s
}

func TestASecondCommandFollowsAndTakesOver(t *testing.T) {
	t.Parallel()
	s := blockedSite(t, bareLab(t))
	first := s.drain().Start(t)
	s.awaitOutput(first, "blocked: PDB "+s.ns+"/web can never allow an eviction")
	wantText(t, s.drain("--timeout=1s").Expect(t, 1).Stderr, "while another podberth command was draining")
	second := s.drain().Start(t)
	s.awaitOutput(second, "another command is running this drain")
	if first.Exited() {
		t.Fatal("a follower's timeout ended the first command's drain")
	}
	first.Kill()
	s.scale("web", 2)
	wantExit(t, second, 0)
	s.wantDrained(s.node)
}

func TestCtrlCSaysWhoCarriesOn(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, hasController bool) {
		s := blockedSite(t, l)
		running := s.drain("--reason", "kernel update").Start(t)
		s.awaitOutput(running, "blocked: PDB")
		running.Interrupt(t)
		said := wantExit(t, running, 1).Stderr
		wantText(t, said, "To cancel it: podberth release "+s.node)
		if status := s.status(s.node).Nodes[0]; status.Activities[0].Interrupted == hasController || s.says(s.node, "DrainInProgress") != hasController || len(status.Blockers) != 1 {
			t.Errorf("status after Ctrl-C: %+v", status)
		}
		s.scale("web", 2)
		if hasController {
			wantText(t, said, "The controller continues the drain")
			s.awaitCondition(s.node, "Drained")
		} else {
			wantText(t, said, "run the same command")
			s.drain("--reason", "kernel update").Expect(t, 0)
		}
		s.wantDrained(s.node)
		l.Podberth("release", s.node).Expect(t, 0)
		s.wantRestored(s.node)
	})
}

func TestAnInterruptedDrainIsNotResumedUnannounced(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	pod := s.barePod("bare", lab.Annotated("karpenter.sh/do-not-disrupt", "true"))
	web := s.deploy("web", 1)[0]
	s.protect(lab.MinAvailable(s.ns, "web", 1))
	interrupt := func(at string, flags ...string) {
		running := s.drain(append(flags, "--name", s.ns)...).Start(t)
		s.awaitOutput(running, at)
		running.Interrupt(t)
		wantExit(t, running, 1)
	}

	interrupt("blocked: PDB", "--pod-selector=app=web")
	s.Kubectl("delete", "pdb", "-n", s.ns, "--all").Expect(t, 0)
	s.drain("--pod-selector=app=none").Expect(t, 0)
	if !s.lives(&web) {
		t.Error("a drain evicted a pod that only the interrupted one had selected")
	}

	interrupt(pod.Name+" held", "--pod-selector=app=bare", "--force", "--surge")
	wantText(t, s.drain("--pod-selector=app=none", "--dry-run").Expect(t, 0).Stdout, "maintenance "+s.ns+" drains "+s.node+" first")
	s.Podberth("release", s.node, "--all").Expect(t, 0)
	s.wantRestored(s.node)
}

func TestCommandsOutliveTheController(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	controller := startController(t, l, l.Identity)
	drained, released := blockedSite(t, l), newSite(t, l)
	pod := released.deploy("web", 1)[0]
	following, abandoned := drained.drain().Start(t), released.drain("--surge").Start(t)
	drained.awaitOutput(following, "blocked: PDB")
	lab.Until(t, "a replacement with nowhere to go", func() bool { return len(released.pods()) == 2 })
	abandoned.Kill()
	controller.Kill()

	drained.scale("web", 2)
	l.Podberth("release", released.node).Expect(t, 0)
	released.wantOneReplicaAndNothingLeft()
	if !released.lives(&pod) {
		t.Error("the rollback lost the first pod")
	}
	wantExit(t, following, 0)
	drained.wantDrained(drained.node)
	l.Podberth("release", drained.node).Expect(t, 0)
	drained.wantRestored(drained.node)
}

func TestAPIServerRestarts(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{})
	for _, hasController := range []bool{false, true} {
		if hasController {
			l.Podberth("install").Expect(t, 0)
			startController(t, l, l.Identity)
		}
		s := blockedSite(t, l)
		running := s.drain().Start(t)
		s.awaitOutput(running, "blocked: PDB")
		l.RestartAPIServer(t)
		s.scale("web", 2)
		wantExit(t, running, 0)
		s.wantDrained(s.node)
		l.Podberth("release", s.node).Expect(t, 0)
		s.wantRestored(s.node)
	}
}
