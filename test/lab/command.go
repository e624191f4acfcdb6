package lab

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podberth/podberth/test/nocloud"
)

// Binary returns the path of podberth, built from this checkout. Under go test -race it has the race detector too.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildPodberth()
	must(t, err)
	return path
}

// The path is the same for all test packages of a checkout, so that go build
// links once and finds it up to date afterwards.
var buildPodberth = sync.OnceValues(func() (string, error) {
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	name := fmt.Sprintf("podberth-%.6x", sha256.Sum256(fmt.Append(nil, root, hasRaceDetector)))
	dir, err := cacheDir(name)
	if err != nil {
		return "", err
	}
	lock, err := lockFile(name, 0)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "podberth")
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", hasRaceDetector),
		"-ldflags=-s -w", "-o", path, "./cmd/podberth")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build podberth: %w:\n%s", err, output)
	}
	return path, nil
})

// dependOnSources opens the product's directories. go test notes that, and so
// does not reuse a cached result after the product has changed.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata") {
			return filepath.SkipDir
		}
		return err
	})
}

// Command is a run of podberth or kubectl. Its environment holds nothing of the
// user's but PATH, and cannot lead to a real cluster, cloud or metadata service.
type Command struct {
	// Path is the program; podberth if empty.
	Path string
	Args []string
	// Kubeconfig is empty for no cluster.
	Kubeconfig string
	// Env adds or replaces variables, such as the endpoint of a fake cloud.
	Env   []string
	Stdin string
}

// Result is how a command ended. ExitCode is -1 after a fatal signal.
type Result struct {
	ExitCode       int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.ExitCode, r.Stdout, r.Stderr)
}

// Podberth prepares a run of podberth without a cluster.
func Podberth(args ...string) Command { return Command{Args: args} }

// Podberth prepares a run of podberth as this identity.
func (i Identity) Podberth(args ...string) Command {
	return Command{Args: args, Kubeconfig: i.Kubeconfig}
}

// Kubectl prepares a run of the real kubectl as the administrator.
func (l *Lab) Kubectl(args ...string) Command {
	return Command{Path: l.KubectlPath(), Args: args, Kubeconfig: l.Kubeconfig}
}

// WithEnv returns the command with more NAME=value variables.
func (c Command) WithEnv(variables ...string) Command {
	c.Env = append(append([]string(nil), c.Env...), variables...)
	return c
}

// Run waits for the command to end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait(t)
}

// Expect is Run, and fails the test on any other exit code.
func (c Command) Expect(t testing.TB, exitCode int) Result {
	t.Helper()
	result := c.Run(t)
	if result.ExitCode != exitCode {
		t.Fatalf("%s: want exit code %d, got %s", strings.Join(c.Args, " "), exitCode, result)
	}
	return result
}

// Start runs the command in the background, until the test ends at the latest.
func (c Command) Start(t testing.TB) *Running {
	t.Helper()
	running := c.StartShared(t)
	t.Cleanup(func() {
		// Few tests look at how a command in the background has ended.
		if running.Kill(); strings.Contains(running.Stderr(), "WARNING: DATA RACE") {
			t.Error(running.Stderr())
		}
	})
	return running
}

// StartShared runs the command in the background for later tests too, until the test binary ends.
func (c Command) StartShared(t testing.TB) *Running {
	t.Helper()
	if c.Path == "" {
		c.Path = Binary(t)
	}
	running := &Running{}
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env = append(Environment(t), "KUBECONFIG="+c.Kubeconfig)
	cmd.Env = append(cmd.Env, c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &running.stdout, &running.stderr
	var err error
	running.process, err = startProcess(cmd)
	must(t, err)
	return running
}

// Environment returns the variables under which the product may run in a test.
// Every cloud has an endpoint on a reserved loopback port where
// nothing listens.
func Environment(t testing.TB) []string {
	t.Helper()
	port, err := silentPort()
	must(t, err)
	home, err := scratchDir("home")
	must(t, err)
	return append(nocloud.Environment(port.address()),
		"PATH="+os.Getenv("PATH"), "HOME="+home, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
}

var silentPort = sync.OnceValues(reservePort)

// Running is a command in the background.
type Running struct {
	process        *process
	stdout, stderr syncBuffer
}

// Stdout returns the output so far.
func (r *Running) Stdout() string { return r.stdout.String() }

// Stderr returns the diagnostics so far.
func (r *Running) Stderr() string { return r.stderr.String() }

// PID returns the process's ID.
func (r *Running) PID() int { return r.process.cmd.Process.Pid }

// Exited reports whether the command has ended.
func (r *Running) Exited() bool { return r.process.exited() }

// PeakMemory waits for the command, and returns the most bytes that it had
// resident, or 0 without /proc. It polls, because the figure that wait gives is
// never below the parent's own.
func (r *Running) PeakMemory() (peak int64) {
	for ; !r.Exited(); time.Sleep(time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID()))
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		var kibibytes int64
		if _, err := fmt.Sscan(line, &kibibytes); err == nil {
			peak = kibibytes << 10
		}
	}
	return peak
}

// Kill is kill -9, and returns once the process is gone.
func (r *Running) Kill() { r.process.kill() }

// Interrupt is Ctrl-C. Follow it with Wait.
func (r *Running) Interrupt(t testing.TB) {
	t.Helper()
	must(t, r.process.cmd.Process.Signal(os.Interrupt))
}

// Wait returns the result, and fails the test if the command hangs.
func (r *Running) Wait(t testing.TB) Result {
	t.Helper()
	const limit = 2 * Patience
	select {
	case <-r.process.done:
	case <-time.After(limit):
		t.Fatalf("%s still runs after %s\nstdout:\n%s\nstderr:\n%s", r.process.cmd, limit, r.Stdout(), r.Stderr())
	}
	return Result{ExitCode: r.process.cmd.ProcessState.ExitCode(), Stdout: r.Stdout(), Stderr: r.Stderr()}
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
