package nodelab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/podberth/podberth/test/lab"
)

const nodePath = "PATH=/usr/sbin:/usr/bin"

func (n *Node) cgroups() []string {
	var dirs []string
	for _, dir := range strings.Split(os.Getenv(cgroupsVariable), "\n") {
		dirs = append(dirs, filepath.Join(dir, n.Name))
	}
	return dirs
}

// inCgroups returns the arguments with which sh joins the node's cgroups and then becomes command.
func (n *Node) inCgroups(command ...string) []string {
	const script = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"`
	return append(append(append([]string{"-ec", script, "sh"}, n.cgroups()...), "--"), command...)
}

// path is where the test binary finds one of the node's files.
func (n *Node) path(onNode string) string {
	return fmt.Sprintf("/proc/%d/root%s", n.machine.Process.Pid, onNode)
}

// Shell prepares a run of a bash script as root on the node. There, systemctl starts,
// stops and restarts kubelet, containerd and kube-proxy, and their logs are in /var/log.
func (n *Node) Shell(script string) lab.Command {
	return lab.Command{Path: "sh", Env: []string{"HOME=/tmp", nodePath}, Args: append(n.enter(), script)}
}

// enter returns the arguments with which sh runs its next argument on the node.
func (n *Node) enter() []string {
	namespaces := fmt.Sprintf("/proc/%d/ns/", n.machine.Process.Pid)
	return n.inCgroups("nsenter", "--mount="+namespaces+"mnt", "--net="+namespaces+"net", "--uts="+namespaces+"uts", "--ipc="+namespaces+"ipc",
		"--cgroup="+namespaces+"cgroup", "--pid="+namespaces+"pid_for_children", "bash", "-c")
}

// Run runs a script on the node and returns its output. It fails the test if a command does.
func (n *Node) Run(t testing.TB, script string) string {
	t.Helper()
	result := n.Shell("set -e\n" + script).Run(t)
	if result.ExitCode != 0 {
		t.Fatalf("on %s: %s: %s", n.Name, script, result)
	}
	return result.Stdout
}

// Boot starts a halted node with a new boot ID, and returns once its kubelet has reported that ID.
func (n *Node) Boot(t testing.TB) {
	t.Helper()
	script, err := sourcePath("boot.sh")
	must(t, err)
	log, err := os.Create(filepath.Join(n.disk, "var", "log", "boot.log"))
	must(t, err)
	defer log.Close()
	must(t, makeCgroups(n.cgroups()))
	machine := exec.Command("sh", n.inCgroups("unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup",
		"--fork", "--kill-child", "--mount-proc", script, n.Name, os.Getenv(programsVariable))...)
	machine.Dir, machine.Env, machine.Stdout, machine.Stderr = n.disk, []string{nodePath}, log, log
	must(t, machine.Start())
	n.machine = machine
	lab.Eventually(t, n.Name+" to boot", func() error {
		if !exists(n.path("/run/booted")) {
			return errors.New(n.logs())
		}
		return nil
	})
	n.connect(t)
	if n.options.GracefulShutdown {
		n.startLogind(t)
	}

	images, err := os.ReadFile(imagesPath())
	must(t, err)
	n.Run(t, "systemctl start containerd")
	lab.Eventually(t, "containerd on "+n.Name, func() error {
		if n.Shell("ctr version").Run(t).ExitCode != 0 {
			return errors.New(n.logs())
		}
		return nil
	})
	start := n.Shell("ctr --namespace k8s.io images import - && systemctl start kubelet kube-proxy")
	start.Stdin = string(images)
	start.Expect(t, 0)
	bootID := strings.TrimSpace(n.Run(t, "cat /proc/sys/kernel/random/boot_id"))
	lab.Eventually(t, "the kubelet of "+n.Name, func() error {
		if n.Object(t).Status.NodeInfo.BootID != bootID {
			return errors.New(n.logs())
		}
		return nil
	})
}

// Halt cuts the node's power. Its disk and its Node object stay.
func (n *Node) Halt(t testing.TB) {
	t.Helper()
	if n.machine == nil {
		return
	}
	// The kernel would remove the link with the namespace, but only some time later.
	n.cluster.IP("link", "delete", n.Link).Run(t)
	must(t, n.machine.Process.Kill())
	_ = n.machine.Wait() // It reports the kill.
	n.machine = nil
	lab.Eventually(t, "the processes of "+n.Name+" to end", func() error { return removeCgroups(n.cgroups()) })
}
