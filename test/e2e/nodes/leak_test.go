package nodes

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/nodelab"
)

// address returns the nth address of the node's podCIDR. Pods get those from the second on.
func (s *scene) address(n int) netip.Addr {
	address := s.node.PodCIDR.Addr()
	for range n {
		address = address.Next()
	}
	return address
}

// lease writes a file as host-local does, for a container that does not exist, and returns its path.
func (s *scene) lease(dir, address string) string {
	s.t.Helper()
	s.node.Run(s.t, fmt.Sprintf(`mkdir -p %[1]s; printf '%%s\r\neth0' "$(echo %[2]s | sha256sum | head -c 64)" >%[1]s/%[2]s`, dir, address))
	return dir + "/" + address
}

// leak fills the podCIDR with leases, from its nth address on.
func (s *scene) leak(from int) (leases []string) {
	s.t.Helper()
	for n := from; n < smallRangePods+2; n++ {
		leases = append(leases, s.lease(nodelab.LeaseDir, s.address(n).String()))
	}
	return leases
}

func (s *scene) ageLeases() { s.node.Run(s.t, "touch --date '1 hour ago' /var/lib/cni/networks/*/*") }

func (s *scene) leaseFiles() []string {
	return strings.Fields(s.node.Run(s.t, "find /var/lib/cni/networks -type f | sort"))
}

// wantCleanUp runs the printed clean-up, and checks that it removes exactly the stale leases.
func (s *scene) wantCleanUp(cause finding.Finding, stale []string) {
	s.t.Helper()
	want := slices.DeleteFunc(s.leaseFiles(), func(path string) bool { return slices.Contains(stale, path) })
	s.step(cause, "rm -v").Expect(s.t, 0)
	if diff := cmp.Diff(want, s.leaseFiles()); diff != "" {
		s.t.Errorf("the files that are left (-want +got):\n%s", diff)
	}
}

func TestPrintedCleanUpCuresALeakBesideRunningPods(t *testing.T) {
	s := newScene(t, smallRange)
	running := s.run("holder", 2)
	stale := append(s.leak(4), s.lease(nodelab.LeaseDir, "fd00:10:244::7"))
	beingSetUp, ofAnotherTool, empty := stale[0], stale[1], stale[2]
	stale = stale[2:]
	s.node.Run(t, ": >"+empty)
	s.lease("/var/lib/cni/networks/podman", "10.88.0.2")
	// Another tool's container has joined the pods' network. Its address is on an interface, but it is no sandbox.
	s.node.Run(t, fmt.Sprintf(`unshare --net sh -c 'ip address add %s/28 dev lo; sleep infinity </dev/null >/dev/null 2>&1 &'`,
		strings.TrimPrefix(ofAnotherTool, nodelab.LeaseDir+"/")))
	// A runtime such as gVisor takes a pod's address off its interface, so only the sandbox's ID protects that lease.
	s.node.Run(t, fmt.Sprintf(`for ns in $(ip netns list | cut -d' ' -f1); do ip -netns $ns address flush to %s; done`, running[0].Status.PodIP))

	spare := s.strand("web", 2, func() {})
	cause := s.awaitCause(finding.IPLeak)
	if room := s.capacity(); room.PodsAtLeast != 0 {
		t.Errorf("capacity promises room on a node that refuses pods: %+v", room)
	}
	s.wantVerifyToBlame(finding.IPLeak)
	s.fix("web", 2, spare)
	s.step(cause, "ls -lR").Expect(t, 0)

	s.ageLeases()
	s.node.Run(t, "touch "+beingSetUp)
	s.wantCleanUp(cause, stale)
	s.step(cause, "podberth release").Expect(t, 0)
	if result := s.verify(0); !s.node.PodCIDR.Contains(netip.MustParseAddr(result.Address)) {
		t.Errorf("the test pod got %s, which is outside %s", result.Address, s.node.PodCIDR)
	}
	// All addresses are free again, except those of the two pods and the two leases that were kept.
	s.run("more", smallRangePods-4)
	s.wantUnharmed(running)
	s.wantHealthy()
}

func TestPrintedCleanUpCuresALeakOnADrainedNode(t *testing.T) {
	s := newScene(t, smallRange)
	stale := s.leak(2)
	s.ageLeases()
	s.deploy("web", 1)
	cause := s.awaitCause(finding.IPLeak)
	s.Podberth("drain", s.node.Name).Expect(t, 0)

	// Without the runtime's list of sandboxes, no lease can be called stale.
	before := s.leaseFiles()
	s.node.Run(t, `printf '#!/bin/sh\nexit 1\n' >/tmp/broken; chmod +x /tmp/broken; mount --bind /tmp/broken /usr/bin/crictl`)
	if result := s.step(cause, "rm -v").Run(t); result.ExitCode == 0 || !slices.Equal(before, s.leaseFiles()) {
		t.Errorf("want a failure and no change while crictl fails, got %s", result)
	}
	s.node.Run(t, "umount /usr/bin/crictl")

	if sandboxes := s.node.Run(t, "crictl pods -q"); sandboxes != "" {
		t.Fatalf("the drained node has sandboxes:\n%s", sandboxes)
	}
	s.wantCleanUp(cause, stale)
	s.step(cause, "podberth release").Expect(t, 0)
	s.ReadyPods(t, s.ns, "web", 1)
	s.wantHealthy()
	if room := s.capacity(); room.PodsThatFit != cni.Known(smallRangePods-1) {
		t.Errorf("want room for %d pods, got %+v", smallRangePods-1, room)
	}
}
