package nodelab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/podberth/podberth/test/lab"
)

// enableVariable must be set for the node lab to run, so that go test ./... needs only Go.
const enableVariable = "PODBERTH_NODE_LAB"

// These pass what Main has prepared to the copy of the test binary inside the namespaces.
const (
	cgroupsVariable  = "PODBERTH_NODE_LAB_CGROUPS"
	programsVariable = "PODBERTH_NODE_LAB_PROGRAMS"
)

// enterScript is the first process of the control plane's namespaces. All of the lab's
// files are in its private tmpfs, and the nodes' namespaces are nested in its own, so
// the kernel removes everything when it ends.
const enterScript = `
mount -t tmpfs nodelab "$TMPDIR"
ip link set lo up
echo 0 >/proc/sys/net/ipv4/ip_forward
ip link add ` + bridge + ` up type bridge
ip address add ` + controlPlaneAddress + `/24 dev ` + bridge + `
"$@" || exit
`

// Main is the body of TestMain. It runs the test binary again inside the control
// plane's namespaces, where clients and commands reach the cluster in the ordinary way.
func Main(m *testing.M) {
	if whyUnavailable() != "" {
		os.Exit(m.Run())
	}
	if os.Getenv(cgroupsVariable) != "" {
		go exitWithParent()
		os.Exit(m.Run())
	}
	err := runInNamespaces()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "node lab:", err)
	os.Exit(1)
}

// whyUnavailable returns nothing if the node lab can run.
func whyUnavailable() string {
	switch {
	case runtime.GOOS != "linux":
		return "the node lab needs Linux"
	case os.Geteuid() != 0:
		return "the node lab needs root"
	case !exists(filepath.Join(cgroupRoot, "memory", "tasks")):
		return "the node lab needs cgroup v1"
	case !exists("/proc/sys/net/bridge"):
		return "the node lab needs the kernel module br_netfilter: load it with modprobe"
	case os.Getenv(enableVariable) == "":
		return "the node lab runs only under make test-nodes"
	}
	return ""
}

// exitWithParent waits for the end of stdin, a pipe that closes however the outer test binary ends.
func exitWithParent() {
	_, _ = io.Copy(io.Discard, os.Stdin) // An error also means that the pipe is gone.
	os.Exit(1)
}

func runInNamespaces() (err error) {
	programs, err := downloadPrograms()
	if err != nil {
		return err
	}
	scratch, err := cacheDir("scratch")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := removeLeftoverCgroups(); err != nil {
		return err
	}
	cgroups, err := claimCgroups()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cgroups.release()) }()

	cmd := exec.Command("unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc",
		"sh", "-ec", enterScript, "sh", self)
	cmd.Args = append(cmd.Args, os.Args[1:]...)
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch, programsVariable+"="+programs,
		cgroupsVariable+"="+strings.Join(cgroups.dirs, "\n"), lab.KubernetesVariable+"="+filepath.Join(programs, "kubernetes", "bin"))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	// After Ctrl-C this process stays, to remove the cgroups.
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupted
		_ = lifeline.Close() // It fails only if the lab has already ended.
	}()
	return cmd.Run()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
