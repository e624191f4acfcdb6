// Package lab runs a real Kubernetes control plane on loopback for tests: etcd,
// the API server, the controller manager, the scheduler, and simulated
// kubelets. It needs Linux or macOS.
//
// The addresses of the lab's nodes and pods are invented. Never dial them.
package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Options choose a kind of cluster. The zero value is an ordinary one.
type Options struct {
	// Name keeps Shared and Borrow from mixing up labs that are otherwise alike,
	// such as one that has CRDs installed and one that must not.
	Name string
	// NativeEviction serves lifecycle.k8s.io/v1alpha1. The test is skipped on
	// versions of Kubernetes that do not have it.
	NativeEviction bool
	// APIOnly leaves out the controller manager, the scheduler and the kubelets,
	// so that objects stay exactly as written.
	APIOnly bool
	// NodeGracePeriod is how long a node may be silent before it goes Unknown.
	// The default is a day, so that Manual nodes stay as they were written.
	NodeGracePeriod time.Duration
	// RealNodesAddress is for package nodelab, which brings real kubelets. The API
	// server listens on this IP address in place of loopback, and none is simulated.
	RealNodesAddress string
}

// Lab is a running cluster. Its embedded Identity is the administrator's.
type Lab struct {
	Identity
	// Objects is the administrator's client for any kind, uncached. Register
	// custom kinds with Objects.Scheme() before tests run in parallel.
	Objects client.WithWatch

	options   Options
	dir       string
	etcd      string
	server    string
	authority *authority
	programs  programs

	apiServerArgs []string
	apiServer     *process
	others        []*process
	ports         []*port
	stopKubelets  func()

	// isReused is set on a lab that outlives a test.
	isReused bool
	once     sync.Once
	isSetUp  bool
}

// Start runs a cluster for one test, and stops it when that test ends.
// Under -short it skips the test.
func Start(t testing.TB, options Options) *Lab {
	t.Helper()
	lab := start(t, options)
	t.Cleanup(func() {
		if t.Failed() {
			lab.reportDeaths(t)
		}
		lab.stop()
	})
	return lab
}

func start(t testing.TB, options Options) *Lab {
	t.Helper()
	programs := needPrograms(t)
	if options.NativeEviction && programs.version.LessThan(version.MajorMinor(1, 37)) {
		t.Skipf("Kubernetes %s has no native eviction API", programs.version)
	}
	dir, err := scratchDir("lab")
	must(t, err)
	lab := &Lab{options: options, dir: dir, programs: programs, stopKubelets: func() {}}
	if err := lab.launch(t.Context()); err != nil {
		lab.stop()
		t.Fatalf("start the lab: %v", err)
	}
	return lab
}

func needPrograms(t testing.TB) programs {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the lab, which -short leaves out")
	}
	programs, err := findPrograms()
	must(t, err)
	return programs
}

// KubectlPath is the lab's kubectl, for a test that needs no cluster.
func KubectlPath(t testing.TB) string {
	t.Helper()
	return needPrograms(t).paths["kubectl"]
}

// Version is the version of Kubernetes that the lab runs.
func (l *Lab) Version() *version.Version { return l.programs.version }

// KubectlPath is the kubectl of the lab's version.
func (l *Lab) KubectlPath() string { return l.programs.paths["kubectl"] }

// RestartAPIServer kills the API server and returns once it is ready again at
// the same address. Use it on a lab from Start.
func (l *Lab) RestartAPIServer(t testing.TB) {
	t.Helper()
	l.StopAPIServer()
	l.StartAPIServer(t)
}

// StopAPIServer kills the API server. Its address stays reserved.
func (l *Lab) StopAPIServer() { l.apiServer.kill() }

// StartAPIServer undoes StopAPIServer.
func (l *Lab) StartAPIServer(t testing.TB) {
	t.Helper()
	must(t, l.launchAPIServer(t.Context()))
}

func (l *Lab) processes() []*process {
	if l.apiServer == nil {
		return l.others
	}
	return append([]*process{l.apiServer}, l.others...)
}

func (l *Lab) reportDeaths(t testing.TB) {
	t.Helper()
	for _, process := range l.processes() {
		if err := process.died(); err != nil {
			t.Log(err)
		}
	}
}

func (l *Lab) stop() {
	l.stopKubelets()
	for _, process := range l.processes() {
		process.kill()
	}
	for _, port := range l.ports {
		port.release()
	}
	_ = os.RemoveAll(l.dir) // the reaper removes whatever is left
}

func (l *Lab) path(name string) string { return filepath.Join(l.dir, name) }

// Patience is how long Eventually waits: enough for a machine that runs several
// labs at once under the race detector.
const Patience = 4 * time.Minute

// Eventually calls check until it returns nil, and fails the test with check's
// last error after Patience.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	if err := poll(context.Background(), Patience, check); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// Until is Eventually for a condition with nothing to explain.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Eventually(t, what, func() error {
		if !condition() {
			return fmt.Errorf("still not so after %s", Patience)
		}
		return nil
	})
}

func poll(ctx context.Context, limit time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
