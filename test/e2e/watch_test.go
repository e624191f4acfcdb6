package e2e

import (
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func TestDiagnoseWatchPrintsOnlyChanges(t *testing.T) {
	t.Parallel()
	const ns = metav1.NamespaceDefault
	l := lab.Start(t, lab.Options{})
	l.Create(t, lab.Node("a"), lab.Pod(ns, "db"), lab.Service(ns, "db"))
	l.ReadyPods(t, ns, "db", 1)
	proxy := l.Proxy(t, l.Identity)
	watch := proxy.Podberth("diagnose", "-l", "app=db", "-w", "-o", "json").Start(t)
	reports := func() int { return strings.Count(watch.Stdout(), `"kind": "Diagnosis"`) }

	// A third reading begins only after the second has had its chance to print.
	lab.Until(t, "three readings", func() bool { return len(proxy.Requests(lab.Touching("version"))) >= 3 })
	if reports() != 1 || strings.Contains(watch.Stdout(), "stale-endpoint") {
		t.Fatalf("want one healthy report, got %s", watch.Stdout())
	}

	proxy.Inject(lab.Everything, lab.Always, lab.Refuse(http.StatusUnauthorized))
	lab.Until(t, "word of the lost login", func() bool { return strings.Contains(watch.Stderr(), "out of date") })
	failWhileRouted(t, l, ns, "db")
	proxy.Mend()
	lab.Until(t, "the next report", func() bool { return strings.Contains(watch.Stdout(), `"code": "stale-endpoint"`) })
	watch.Interrupt(t)
	if result := watch.Wait(t); result.ExitCode != 1 {
		t.Errorf("want the last report's exit code in %s", result)
	}
}
