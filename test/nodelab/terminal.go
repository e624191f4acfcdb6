package nodelab

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/podberth/podberth/internal/text"
	"github.com/podberth/podberth/test/lab"
)

// Paste prepares a run of a command that podberth printed, in an operator's shell. That
// shell has podberth and kubectl, and an ssh that reaches this node and nothing else.
func (n *Node) Paste(t testing.TB, command string) lab.Command {
	t.Helper()
	bin := t.TempDir()
	must(t, os.Symlink(lab.Binary(t), filepath.Join(bin, "podberth")))
	must(t, os.Symlink(n.cluster.KubectlPath(), filepath.Join(bin, "kubectl")))
	// Like the real ssh, it joins its arguments into one line for the remote shell.
	ssh := fmt.Sprintf("[ \"$1\" = %s ] || { echo \"ssh: unknown host $1\" >&2; exit 255; }\nshift\n%s exec sh %s \"$*\"\n",
		n.Name, nodePath, text.Words(n.enter()))
	must(t, os.WriteFile(filepath.Join(bin, "ssh.sh"), []byte("#!/bin/sh\n"+ssh), 0o644))
	// A file that this process has had open for writing cannot be run while a parallel test's fork still holds it.
	lab.Command{Path: "install", Args: []string{filepath.Join(bin, "ssh.sh"), filepath.Join(bin, "ssh")}}.Expect(t, 0)
	return lab.Command{Path: "sh", Args: []string{"-c", command}, Kubeconfig: n.cluster.Kubeconfig, Env: []string{"PATH=" + bin + ":" + os.Getenv("PATH")}}
}
