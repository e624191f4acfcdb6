package nodes

import (
	"testing"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/test/lab"
	"github.com/podberth/podberth/test/nodelab"
)

func TestHealthyClusterHasNoFinding(t *testing.T) {
	c := nodelab.Shared(t)
	ns := c.Namespace(t)
	c.Create(t, lab.Deployment(ns, "web", 3, nodelab.ServeGraceful), lab.Service(ns, "web"))
	c.ReadyPods(t, ns, "web", 3)
	c.Podberth("diagnose").Expect(t, 0)
}

func TestEachFaultOfANodeGetsItsCause(t *testing.T) {
	t.Parallel()
	onNode := func(script string) func(*scene) {
		return func(s *scene) { s.node.Run(s.t, script) }
	}
	link := func(state string) func(*scene) {
		return func(s *scene) { s.IP("link", "set", s.node.Link, state).Expect(s.t, 0) }
	}
	const config, plugin = nodelab.CNIConfigPath, "/opt/cni/bin/bridge"
	for name, fault := range map[string]struct {
		plant, undo func(*scene)
		want        finding.Code
	}{
		"missing CNI configuration":   {onNode("mv " + config + " /tmp/saved"), onNode("cp /tmp/saved " + config), finding.CNIConfigInvalid},
		"truncated CNI configuration": {onNode("cp " + config + " /tmp/saved; truncate --size 40 " + config), onNode("cp /tmp/saved " + config), finding.CNIConfigInvalid},
		"missing plugin":              {onNode("mv " + plugin + " /tmp/saved"), onNode("mv /tmp/saved " + plugin), finding.CNIConfigInvalid},
		"stopped kubelet":             {onNode("systemctl stop kubelet"), onNode("systemctl start kubelet"), finding.NodeNotReady},
		"stopped containerd":          {onNode("systemctl stop containerd"), onNode("systemctl start containerd"), finding.NodeNotReady},
		"lost link":                   {link("down"), link("up"), finding.NodeNotReady},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, nodelab.NodeOptions{})
			s.run("before", 1)
			s.wantHealthy()

			fault.plant(s)
			s.deploy("after", 1, lab.BoundTo(s.node.Name))
			s.awaitCause(fault.want)

			fault.undo(s)
			s.node.AwaitReady(t)
			s.ReadyPods(t, s.ns, "after", 1)
			s.awaitCured(fault.want)
		})
	}
}

func TestNodeWithoutPodCIDR(t *testing.T) {
	s := newScene(t, nodelab.NodeOptions{NoPodCIDR: true})
	s.awaitCause(finding.PodCIDRMissing)
}
