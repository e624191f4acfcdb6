package e2e

import (
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

func TestKubectlsStrictFlags(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{})
	l.Create(t, lab.Node("a"), lab.Deployment(metav1.NamespaceDefault, "web", 1))
	l.ReadyPods(t, metav1.NamespaceDefault, "web", 1)

	for _, command := range []string{"diagnose", "status", "drain a --dry-run=client", "release a"} {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			strict := strings.Fields(command + " --warnings-as-errors --match-server-version")
			l.Podberth(strict...).Expect(t, 0)

			warning := l.Proxy(t, l.Identity)
			warning.Inject(lab.Touching("nodes"), lab.Always,
				func(w http.ResponseWriter, r *http.Request, up http.Handler) {
					w.Header().Add("Warning", `299 - "a policy objects"`)
					up.ServeHTTP(w, r)
				})
			warning.Podberth(words...).Expect(t, 0)
			if result := warning.Podberth(strict...).Expect(t, 1); strings.Count(result.Stderr,
				"a policy objects") != 1 {
				t.Errorf("want the warning once in %s", result)
			}

			old := l.Proxy(t, l.Identity)
			old.Inject(lab.Touching("version"), lab.Always, lab.Reply(`{"gitVersion": "v1.29.3-eks-1234"}`))
			result := old.Podberth(strict...).Expect(t, 2)
			if !strings.Contains(result.Stderr, "v1.29.3-eks-1234") || len(old.Requests(lab.Everything)) != 1 {
				t.Errorf("want a refusal after one request in %s", result)
			}
		})
	}
}
