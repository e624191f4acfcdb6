package drain_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/test/lab"
)

// pool is three nodes and a workload. The test fails if more than one of the nodes is ever cordoned.
type pool struct {
	*site
	nodes []string
	dir   string
}

func newPool(t *testing.T, l *lab.Lab) *pool {
	p := &pool{site: newSite(t, l), dir: t.TempDir()}
	p.nodes = []string{p.node, p.addNode("b"), p.addNode("c")}
	p.deploy("web", 3)
	cordoned := map[string]bool{}
	lab.Observe(t, l, &corev1.NodeList{}, func(node *corev1.Node, event watch.EventType) {
		if delete(cordoned, node.Name); node.Spec.Unschedulable && event != watch.Deleted {
			cordoned[node.Name] = true
		}
		if len(cordoned) > 1 {
			t.Errorf("these are cordoned at once: %v", cordoned)
		}
	}, client.MatchingLabels{"pool": p.ns})
	return p
}

// patch drains the pool with a command that notes each node, and then runs a script in the pool's directory.
func (p *pool) patch(script string, flags ...string) lab.Command {
	command := fmt.Sprintf(`cd %s; echo "$PODBERTH_NODE" >>ran; %s`, p.dir, script)
	return p.Podberth(append([]string{"drain", "-l", "pool=" + p.ns, "--then", command}, flags...)...)
}

// ran returns the last letters of the nodes for which the command has run.
func (p *pool) ran() (letters string) {
	content, _ := os.ReadFile(filepath.Join(p.dir, "ran")) // It is missing before the first run.
	for name := range strings.FieldsSeq(string(content)) {
		letters += name[len(name)-1:]
	}
	return letters
}

func (p *pool) wantRan(letters string) {
	p.t.Helper()
	if p.ran() != letters {
		p.t.Fatalf("the command ran for %q, want %q", p.ran(), letters)
	}
}

func (p *pool) wantAllRestored() {
	p.t.Helper()
	for _, node := range p.nodes {
		p.awaitRestored(node)
	}
}

// renewLeases spares a test the ten seconds between two renewals of a simulated kubelet.
func (p *pool) renewLeases() {
	var renewing sync.WaitGroup
	p.t.Cleanup(renewing.Wait)
	renewing.Go(func() {
		wait.UntilWithContext(p.t.Context(), func(ctx context.Context) {
			for _, node := range p.nodes {
				patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
				// A renewal that fails only makes the test wait for the next.
				_, _ = p.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).
					Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
			}
		}, 500*time.Millisecond)
	})
}

func TestThenStopsAtAFailureAndResumes(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		p := newPool(t, l)
		p.renewLeases()
		const script = `case $PODBERTH_NODE in *-b) test -e mended;; *-c) while test ! -e go; do sleep 0.1; done;; esac`
		wantText(t, p.patch(script, "--dry-run").Expect(t, 0).Stdout, "at most 1 node cordoned at a time")
		p.wantRan("")

		failed := p.patch(script).Expect(t, 1)
		wantText(t, failed.Stdout, "node/"+p.nodes[0]+" released")
		wantText(t, failed.Stderr, "node "+p.nodes[1]+" is not released: your command failed: exit status 1")
		if p.wantRan("ab"); !p.getNode(p.nodes[1]).Spec.Unschedulable {
			t.Error("the node of the failed command is not cordoned")
		}
		stored := fmt.Sprint(p.getNode(p.nodes[1]), p.Kubectl("get", "nodemaintenances", "-o", "yaml").Run(t))
		if strings.Contains(stored, "mended") {
			t.Errorf("the command is stored in the cluster: %s", stored)
		}

		must(t, os.WriteFile(filepath.Join(p.dir, "mended"), nil, 0o600))
		killed := p.patch("exec >/dev/null 2>&1; " + script).Start(t)
		lab.Until(t, "the command for the last node", func() bool { return p.ran() == "abbc" })
		wantText(t, p.patch(script).Expect(t, 2).Stderr, "another podberth drain is working on node "+p.nodes[2])
		killed.Kill()
		must(t, os.WriteFile(filepath.Join(p.dir, "go"), nil, 0o600))
		wantText(t, p.patch(script).Expect(t, 0).Stderr,
			"leaving out node "+p.nodes[0], "leaving out node "+p.nodes[1])
		p.wantRan("abbcc")
		p.wantAllRestored()
	})
}

func TestThenWaitsForTheReboot(t *testing.T) {
	t.Parallel()
	p := newPool(t, bareLab(t))
	p.renewLeases()
	wantText(t, p.drain("--then=true", "--wait-for-reboot", "--timeout=5s").Expect(t, 1).Stderr, "it has not rebooted")
	p.Podberth("release", p.node).Expect(t, 0)

	running := p.patch("true", "--wait-for-reboot").Start(t)
	for i, name := range p.nodes {
		p.awaitOutput(running, "node/"+name+": waiting for the node to be Ready again")
		if i == 1 { // The command has succeeded, so the next run only waits.
			running.Interrupt(t)
			wantExit(t, running, 1)
			running = p.patch("true", "--wait-for-reboot").Start(t)
			p.awaitOutput(running, "node/"+name+": waiting for the node to be Ready again")
		}
		node := p.getNode(name)
		p.UpdateStatus(t, node, func() { node.Status.NodeInfo.BootID = "next" })
	}
	wantExit(t, running, 0)
	p.wantRan("abc")
	p.wantAllRestored()
}

func TestThenNeedsALeaseThatIsRenewedAfterTheCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	silent := s.addNode("silent", lab.ManualNode)
	wantText(t, s.Podberth("drain", silent, "--then=true", "--timeout=5s").Expect(t, 1).Stderr,
		"its kubelet has not renewed its Lease")
}

func TestMaxUnavailableWaitsForEachRelease(t *testing.T) {
	withAndWithoutController(t, func(t *testing.T, l *lab.Lab, _ bool) {
		p := newPool(t, l)
		drain := p.Podberth("drain", "-l", "pool="+p.ns, "--max-unavailable=1", "--max-parallel=2")
		running := drain.Start(t)
		p.awaitOutput(running, "waiting for the release of "+p.nodes[0])
		p.awaitOutput(running, p.nodes[0]+" drained")
		p.Podberth("release", p.nodes[0]).Expect(t, 0)
		p.awaitOutput(running, p.nodes[1]+" drained")
		running.Interrupt(t)
		wantExit(t, running, 1)
		wantText(t, p.Podberth("status", p.nodes[2]).Expect(t, 0).Stdout, "--max-unavailable=1")

		p.Podberth("release", p.nodes[1]).Expect(t, 0)
		wantText(t, drain.Expect(t, 0).Stderr, "leaving out node "+p.nodes[0], "leaving out node "+p.nodes[1])
		p.Podberth("release", p.nodes[2]).Expect(t, 0)
		p.wantAllRestored()
	})
}

func TestSpecMaxUnavailable(t *testing.T) {
	t.Parallel()
	p := newPool(t, controlledLab(t))
	spec := "nodeSelector: {matchLabels: {pool: " + p.ns + "}}, maxUnavailable: 1"
	wantText(t, p.tryApply("m", "{"+spec+", cordonFirst: true}").Stderr, "which maxUnavailable forbids")
	resource := p.apply("m", "{"+spec+"}")
	p.awaitPhases(resource, api.PhaseDrained, api.PhaseQueued, api.PhaseQueued)
	lab.Until(t, "the reason for the wait", func() bool {
		p.reread(resource)
		return strings.Contains(resource.Status.Message, "waiting for the release of "+p.node)
	})
	p.Kubectl("uncordon", p.node).Expect(t, 0)
	p.awaitPhases(resource, api.PhaseReleased, api.PhaseDrained, api.PhaseQueued)
	must(t, p.Objects.Delete(t.Context(), resource))
	p.wantAllRestored()
}

func TestThenKeepsTheCapForNodesThatAreDrainedAlready(t *testing.T) {
	t.Parallel()
	p := &pool{site: newSite(t, bareLab(t)), dir: t.TempDir()}
	p.nodes = []string{p.node, p.addNode("b")}
	p.renewLeases()
	p.Podberth("drain", "-l", "pool="+p.ns).Expect(t, 0)
	// A second command at the same time would find the folder.
	p.patch("mkdir busy && sleep 1 && rmdir busy", "--max-unavailable=1").Expect(t, 0)
}

func TestThenRepeatsOnlyACommandThatDidNotSucceed(t *testing.T) {
	t.Parallel()
	p := &pool{site: newSite(t, bareLab(t)), dir: t.TempDir()}
	p.nodes = []string{p.node, p.addNode("b")}
	p.renewLeases()
	p.patch("false").Expect(t, 1)
	p.Kubectl("uncordon", p.node).Expect(t, 0)
	for range 2 {
		p.patch("true", "--wait-for-reboot", "--timeout=5s").Expect(t, 1)
	}
	p.wantRan("aa")
}

func TestAnOutageLetsTheCommandFinish(t *testing.T) {
	t.Parallel()
	p := &pool{site: newSite(t, bareLab(t)), dir: t.TempDir()}
	proxy := p.Proxy(t, p.Identity)
	command := "cd " + p.dir + "; echo a >>ran; sleep 15; echo z >>ran"
	running := proxy.Podberth("drain", p.node, "--timeout=5s", "--then", command).Start(t)
	lab.Until(t, "the command", func() bool { return p.ran() == "a" })
	proxy.Inject(lab.Everything, 100000, lab.Refuse(503))
	if result := running.Wait(t); result.ExitCode == 0 || p.ran() != "az" {
		t.Errorf("ran %q: %s", p.ran(), result)
	}
}
