package drain_test

import (
	"regexp"
	"testing"

	"github.com/podberth/podberth/internal/snapshot/record"
)

func TestASurgesCommandNamesTheCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t, bareLab(t))
	pods := s.deploy("web", 2)
	abandoned, waiting := &pods[0], &pods[1]
	s.Kubectl("cordon", s.node).Expect(t, 0)
	surge := s.Podberth("evict", "-n", s.ns, abandoned.Name, "--surge").Start(t)
	s.awaitOutput(surge, "cannot be scheduled")
	surge.Kill()
	s.Update(t, abandoned, func() {
		abandoned.Annotations[record.Key] = regexp.MustCompile(`"expiresAt":"\d+`).
			ReplaceAllString(abandoned.Annotations[record.Key], `"expiresAt":"2000`)
	})
	s.Update(t, waiting, func() { waiting.Labels["next"] = "true" })

	running := s.drain("--surge", "--pod-selector=next", "--context=lab").Start(t)
	command := "podberth evict " + abandoned.Name + " -n " + s.ns + " --withdraw --context=lab"
	s.awaitOutput(running, command)
	wantText(t, s.Podberth("status", s.node).Expect(t, 0).Stdout, command)
	running.Kill()
}
