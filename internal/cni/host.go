package cni

import (
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
)

const (
	configDir    = "/etc/cni/net.d"
	k3sConfigDir = "/var/lib/rancher/k3s/agent/etc/cni/net.d"
)

// Host is where a node's distribution keeps its files and services.
type Host struct {
	// Distribution is "k3s" or "rke2", or "" for the layout of kubeadm, which the managed services share.
	Distribution string
	// ConfigDir and BinDir hold the CNI's configuration and plugins.
	ConfigDir, BinDir string
	// Kubelet and Runtime are systemd units, or patterns for them. k3s and RKE2 run both in one unit.
	Kubelet, Runtime string
}

// HostOf tells a node's distribution by its kubelet's version.
func HostOf(node *snapshot.Node) Host {
	host := Host{ConfigDir: configDir, BinDir: "/opt/cni/bin", Kubelet: "kubelet", Runtime: "containerd"}
	switch {
	case strings.Contains(node.KubeletVersion, "+k3s"):
		// A CNI other than the built-in flannel uses the usual folders.
		host.ConfigDir = k3sConfigDir + " " + configDir
		host.BinDir = "/var/lib/rancher/k3s/data/current/bin " + host.BinDir
		host.Distribution, host.Kubelet, host.Runtime = "k3s", `"k3s*"`, `"k3s*"`
	case strings.Contains(node.KubeletVersion, "+rke2"):
		host.Distribution, host.Kubelet, host.Runtime = "rke2", `"rke2-*"`, `"rke2-*"`
	}
	return host
}

// Services returns the units of the runtime and the kubelet.
func (h Host) Services() string {
	if h.Kubelet == h.Runtime {
		return h.Kubelet
	}
	return h.Runtime + " " + h.Kubelet
}
