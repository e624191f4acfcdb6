package drain_test

import (
	"strings"
	"testing"

	"github.com/podberth/podberth/test/lab"
)

func TestASlowNodeDelaysNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	slow := s.barePod("slow")
	second, third := s.addNode("b"), s.addNode("c")
	s.Create(t, lab.Pod(s.ns, "second", lab.BoundTo(second)), lab.Pod(s.ns, "third", lab.BoundTo(third)))
	proxy := s.Proxy(t, s.Identity)
	deletesSlow := func(r lab.Request) bool { return lab.Writes(r) && strings.HasSuffix(r.Path, "/pods/slow") }
	stalled := proxy.Inject(deletesSlow, lab.Always, lab.Stall)

	// With this timeout the first node's step lasts longer than the test, and so does not renew its claim either.
	running := proxy.Podberth("drain", s.node, second, third, "--max-parallel=2", "--force", "--disable-eviction",
		"--grace-period=5", "--request-timeout=1h").Start(t)
	lab.Until(t, "the first node's request", func() bool { return stalled.Hits() > 0 })
	s.awaitOutput(running, "node/"+third+" drained")
	s.wantDrained(second)
	if !s.lives(slow) || stalled.Hits() != 1 {
		t.Errorf("the slow node's request was sent %d times, or was answered", stalled.Hits())
	}
	running.Interrupt(t)
	wantExit(t, running, 1)
}
