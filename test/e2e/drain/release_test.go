package drain_test

import (
	"strings"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/test/lab"
)

func (s *site) wantUntouched(app string) {
	s.t.Helper()
	pods := s.Pods(s.t, s.ns, app)
	if len(pods) != 1 || pods[0].Spec.NodeName != s.node || pods[0].DeletionTimestamp != nil || s.getNode(s.node).Spec.Unschedulable {
		s.t.Errorf("node %s was drained after its release", s.node)
	}
}

func setLeaseDuration(t *testing.T, l *lab.Lab, seconds int32) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Namespace: store.LeaseNamespace, Name: store.LeaseName,
	}}
	l.Update(t, lease, func() { lease.Spec.LeaseDurationSeconds = &seconds })
}

func TestAReleaseIsFinalBeforeAnyControllerHasActed(t *testing.T) {
	t.Parallel()
	l := installedLab(t)
	ordered, again, selected, named, limited := newSite(t, l), newSite(t, l), newSite(t, l), newSite(t, l), newSite(t, l)
	controller := startController(t, l, l.Identity)
	again.drain("--pod-selector=app=none").Expect(t, 0)
	sites := []*site{ordered, again, selected, named, limited}
	again.addNode("spare")
	l.Create(t, lab.Pod(again.ns, "web", lab.BoundTo(again.node)))
	for _, s := range []*site{ordered, selected, named, limited} {
		s.deploy("web", 1)
		s.addNode("spare")
	}
	reader, blind := limited.nodePatcher(false), limited.nodePatcher(false)
	l.Grant(t, reader, "", lab.Allow(lab.Read, "podberth.dev", "nodemaintenances"))

	// Until its Lease runs out, commands still hand their drains to the dead controller.
	controller.Kill()
	setLeaseDuration(t, l, 3600)
	for _, s := range []*site{ordered, again} {
		running := s.drain("--surge", "--force", "--reason=second").Start(t)
		lab.Until(t, "the order to be stored", func() bool {
			return strings.Contains(l.Kubectl("get", "pbmaint", "drain-"+s.node).Run(t).Stdout, "second")
		})
		running.Kill()
	}
	setLeaseDuration(t, l, 15)
	resources := []*api.NodeMaintenance{
		selected.apply("m", "{nodeSelector: {matchLabels: {pool: "+selected.ns+"}}}"),
		named.apply("m", "{nodeNames: ["+named.node+"]}"),
		limited.apply("m", "{nodeNames: ["+limited.node+"]}"),
	}
	wantText(t, blind.Podberth("release", limited.node).Expect(t, 1).Stderr,
		"you lack permission to list NodeMaintenances")
	wantText(t, l.Podberth("release", ordered.node).Expect(t, 0).Stdout, "released from drain-"+ordered.node)
	l.Podberth("release", again.node).Expect(t, 0)
	l.Podberth("release", "-l", "pool="+selected.ns).Expect(t, 0)
	l.Podberth("release", "--maintenance", resources[1].Name).Expect(t, 0)
	wantText(t, reader.Podberth("release", limited.node).Expect(t, 2).Stderr, "The release is recorded")

	startController(t, l, l.Identity)
	ordered.awaitPass()
	for _, s := range sites {
		s.wantUntouched("web")
	}
	for _, resource := range resources {
		if !selected.isComplete(resource) || resource.Status.Phase != api.PhaseReleased {
			t.Errorf("%s is %s", resource.Name, resource.Status.Phase)
		}
		selected.remove(resource)
	}
	for _, s := range sites {
		s.awaitRestored(s.node)
	}
}

func TestAFrozenActorDoesNotUndoARelease(t *testing.T) {
	t.Parallel()
	for name, hasController := range map[string]bool{"command": false, "controller": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := installedLab(t)
			var frozen *lab.Running
			if hasController {
				frozen = startController(t, l, l.Identity)
			}
			s := blockedSite(t, l)
			running := s.drain().Start(t)
			s.awaitOutput(running, "blocked: PDB")
			if !hasController {
				frozen = running
			} else {
				running.Kill()
			}

			must(t, syscall.Kill(frozen.PID(), syscall.SIGSTOP))
			released := l.Podberth("release", s.node).Run(t)
			l.Kubectl("delete", "pdb", "-n", s.ns, "--all").Expect(t, 0)
			must(t, syscall.Kill(frozen.PID(), syscall.SIGCONT))
			if released.ExitCode != 0 {
				t.Fatal(released)
			}
			if hasController {
				s.awaitPass()
			} else {
				wantText(t, wantExit(t, running, 1).Stderr, "someone released the node")
			}
			s.wantUntouched("web")
		})
	}
}
