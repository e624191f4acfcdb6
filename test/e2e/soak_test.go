package e2e

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podberth/podberth/test/lab"
)

// TestControllerSoak drains and removes node after node. Package monitor soaks the analysis more closely.
func TestControllerSoak(t *testing.T) {
	t.Parallel()
	const podsPerRound, bytesPerPod = 20, 200 << 10
	rounds := lab.SoakSize(t, 3, 30)
	l := lab.Start(t, lab.Options{})
	l.Podberth("install").Expect(t, 0)
	controller := startReplica(t, l.Podberth("controller", "--leader-elect=false", "--monitor-interval=1s"))
	controller.await(t, `podberth_evidence_complete{source="kubernetes"}`, 1)
	usage := func() (heap, goroutines float64) {
		goal, running := controller.scrape(t, "go_memstats_next_gc_bytes"), controller.scrape(t, "go_goroutines")
		if len(goal) != 1 || len(running) != 1 {
			t.Fatalf("the runtime's metrics are missing: %s", controller.Stderr())
		}
		return goal[0] / 2, running[0] // The collector's goal is twice what it last found alive.
	}
	heapBefore, goroutinesBefore := usage()

	// An annotation that is kept, so that a pod that stayed in memory would show.
	ballast := lab.Annotated("podberth.dev/ballast", strings.Repeat("x", bytesPerPod))
	for round := range rounds {
		ns := l.Namespace(t)
		old, spare := lab.Node(fmt.Sprint("old-", round)), lab.Node(fmt.Sprint("spare-", round))
		plain, single := lab.Deployment(ns, "plain", podsPerRound, ballast), lab.Deployment(ns, "single", 1)
		l.Create(t, old, plain, single, lab.MinAvailable(ns, "single", 1))
		l.ReadyPods(t, ns, "plain", podsPerRound)
		l.ReadyPods(t, ns, "single", 1)
		l.Create(t, spare)
		l.Podberth("drain", old.Name, "--surge", "--allow-downtime=deployment/"+ns+"/plain").Expect(t, 0)
		l.Podberth("release", old.Name).Expect(t, 0)
		for _, object := range []client.Object{plain, single, old, spare} {
			if err := l.Objects.Delete(t.Context(), object); err != nil {
				t.Fatal(err)
			}
		}
		l.Kubectl("delete", "pods", "--all", "-n", ns, "--force", "--wait=false").Expect(t, 0)
		if round == 0 {
			_, goroutinesBefore = usage() // Some start at the first drain, and stay.
		}
	}

	lab.Eventually(t, "memory and goroutines to settle", func() error {
		heap, goroutines := usage()
		grown, more := heap-heapBefore, goroutines-goroutinesBefore
		if grown > float64(rounds*podsPerRound*bytesPerPod/2) || more > 0 {
			return fmt.Errorf("%.0f more bytes and %.0f more goroutines", grown, more)
		}
		return nil
	})
}
