// Package all registers the CNIs that podberth knows.
package all

import (
	clouds "github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cloud/karpenter"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/cni/azure"
	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/cni/cilium"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/cni/other"
	"github.com/podberth/podberth/internal/cni/ovn"
	"github.com/podberth/podberth/internal/cni/terway"
	"github.com/podberth/podberth/internal/cni/tke"
	"github.com/podberth/podberth/internal/snapshot"
)

// Plugins are the CNIs that podberth knows. Their order has no meaning.
var Plugins = cni.Plugins{
	awsvpc.Plugin,
	tke.Plugin,
	azure.Plugin,
	cilium.Plugin,
	calico.Plugin,
	terway.Plugin,
	ovn.Plugin,
	hostlocal.Plugin,
	other.Plugin,
}

// AutoscalerResources are collected like a CNI's.
var AutoscalerResources = karpenter.Resources

// Symptoms are the signs of trouble under any of them.
var Symptoms = Plugins.Symptoms()

// Detect assigns each node of a sealed snapshot to its CNI. The result is not safe for concurrent use.
func Detect(s *snapshot.Snapshot) *cni.Network {
	network := cni.NewNetwork(s, Plugins, clouds.Providers)
	network.Autoscaler = clouds.Autoscaler
	return network
}
