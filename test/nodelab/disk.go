package nodelab

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Paths on a node.
const (
	CNIConfigPath     = "/etc/cni/net.d/10-lab.conflist"
	KubeletConfigPath = "/var/lib/kubelet/config.yaml"
	// LeaseDir is where host-local keeps a file for each address that it has given out.
	LeaseDir = "/var/lib/cni/networks/lab"
)

const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "lab",
  "plugins": [
    {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
     "ipam": {"type": "host-local", "ranges": [[{"subnet": %q}]]}},
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

// writeDisk copies disk/, and adds what differs from node to node. It lasts through a reboot.
func (n *Node) writeDisk(t testing.TB) {
	t.Helper()
	template, err := sourcePath("disk")
	must(t, err)
	must(t, os.CopyFS(n.disk, os.DirFS(template)))
	read := func(path string) string {
		content, err := os.ReadFile(path)
		must(t, err)
		return string(content)
	}
	machineID := make([]byte, 16)
	_, err = rand.Read(machineID)
	must(t, err)
	files := map[string]string{
		"/etc/machine-id":                 fmt.Sprintf("%x\n", machineID),
		"/etc/resolv.conf":                "",
		"/etc/kubernetes/kubelet.conf":    read(n.cluster.Kubelet(t, n.Name).Kubeconfig),
		"/etc/kubernetes/kube-proxy.conf": read(n.cluster.User(t, "system:kube-proxy", "").Kubeconfig),
		"/var/log/boot.log":               "",
		KubeletConfigPath:                 read(filepath.Join(n.disk, KubeletConfigPath)) + n.options.KubeletConfig + "\n",
	}
	if n.options.GracefulShutdown {
		files[KubeletConfigPath] += gracefulShutdownConfig
	}
	if n.PodCIDR.IsValid() {
		files[CNIConfigPath] = fmt.Sprintf(cniConfig, n.PodCIDR)
	}
	for path, content := range files {
		path = filepath.Join(n.disk, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	plugins := filepath.Join(n.disk, "opt", "cni", "bin")
	must(t, os.MkdirAll(plugins, 0o755))
	for _, name := range []string{"bridge", "host-local", "loopback", "portmap"} {
		must(t, os.Symlink("/usr/lib/cni/"+name, filepath.Join(plugins, name)))
	}
}
