package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

// The harness for running the controller as the chart would.

const releaseNamespace = "podberth"

func deployFile(t testing.TB, name string) string {
	t.Helper()
	root, err := lab.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, "deploy", name)
}

func helm(t testing.TB, l *lab.Lab, args ...string) lab.Command {
	t.Helper()
	command := lab.Tool(t, "helm", append(args, "--namespace="+releaseNamespace)...)
	command.Kubeconfig = l.Kubeconfig
	return command
}

func installChart(t testing.TB, l *lab.Lab, values ...string) {
	t.Helper()
	helm(t, l, "upgrade", "--install", "podberth", deployFile(t, "chart"), "--create-namespace", "--set="+strings.Join(values, ",")).Expect(t, 0)
}

// release is an installed controller. Its pods are simulated, so the test runs their command itself, under their account.
type release struct {
	*lab.Proxy
	args []string
}

func findRelease(t testing.TB, l *lab.Lab) release {
	t.Helper()
	deployment, err := l.Client.AppsV1().Deployments(releaseNamespace).Get(t.Context(), "podberth", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	pod := deployment.Spec.Template.Spec
	return release{l.Proxy(t, l.ServiceAccount(t, releaseNamespace, pod.ServiceAccountName)), pod.Containers[0].Args}
}

type replica struct {
	*lab.Running
	metrics, health string
}

func (r release) start(t testing.TB, env ...string) replica {
	t.Helper()
	return startReplica(t, r.Podberth(r.args...).WithEnv(env...))
}

// startReplica moves the command's ports to loopback: of a repeated flag, the last counts.
func startReplica(t testing.TB, command lab.Command) replica {
	t.Helper()
	metrics, health := lab.FreeAddress(t), lab.FreeAddress(t)
	command.Args = append(slices.Clone(command.Args), "--metrics-bind-address="+metrics, "--health-probe-bind-address="+health)
	r := replica{command.Start(t), metrics, health}
	lab.Eventually(t, "the replica to be ready", func() error {
		if r.Exited() {
			t.Fatal(r.Stderr())
		}
		_, err := fetch(t, "http://"+health+"/readyz")
		return err
	})
	return r
}

func fetch(t testing.TB, url string) (string, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// scrape returns the values of the series that begin with a prefix.
func (r replica) scrape(t testing.TB, prefix string) (values []float64) {
	t.Helper()
	page, err := fetch(t, "http://"+r.metrics+"/metrics")
	if err != nil {
		return nil
	}
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			if err != nil {
				t.Fatal(err)
			}
			values = append(values, value)
		}
	}
	return values
}

// await waits until the series with a prefix exist and add up to a value.
func (r replica) await(t testing.TB, prefix string, want float64) {
	t.Helper()
	lab.Eventually(t, prefix, func() error {
		values, sum := r.scrape(t, prefix), 0.0
		for _, value := range values {
			sum += value
		}
		if len(values) == 0 || sum != want {
			return fmt.Errorf("the values are %v, want a sum of %v\n%s", values, want, r.Stderr())
		}
		return nil
	})
}

// awaitPasses waits for further analyses, each of which reads the nodes' Leases once or twice.
func awaitPasses(t testing.TB, proxy *lab.Proxy, passes int) {
	t.Helper()
	count := func() int {
		return len(proxy.Requests(func(r lab.Request) bool { return strings.HasSuffix(r.Path, "/kube-node-lease/leases") }))
	}
	want := count() + 2*passes
	lab.Until(t, "further analyses", func() bool { return count() >= want })
}

// writesOf returns the writes so far, but for the renewals of Leases by which replicas show that they live.
func writesOf(proxy *lab.Proxy) []lab.Request {
	return proxy.Requests(func(r lab.Request) bool { return lab.Writes(r) && !strings.Contains(r.Path, "/leases") })
}

func (r replica) expectNoRefusal(t testing.TB) {
	t.Helper()
	for line := range strings.Lines(r.Stderr()) {
		if strings.Contains(line, "forbidden") || strings.Contains(line, "not allowed") {
			t.Error("the chart lacks a right:", line)
		}
	}
}
