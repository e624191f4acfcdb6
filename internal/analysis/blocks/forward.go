package blocks

import (
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/snapshot"
)

// These forward to package cloud until their callers have switched.
const (
	NodeOwner   = cloud.NodeOwner
	LeakedOwner = cloud.LeakedOwner
)

// These forward to package cloud until their callers have switched.
var (
	SaveInterfaces = aws.Provider.Commands.SaveInterfaces
	FindSubnet     = all.Providers.FindSubnet
	NoSubnets      = all.Providers.NoSubnets
	ListSubnets    = cloud.ListSubnets
	ClusterName    = aws.ClusterName
	OwnerOf        = aws.Provider.OwnerOf
	OutlivesNode   = (*snapshot.Interface).OutlivesInstance
	IsMadeByCNI    = func(eni *snapshot.Interface) bool {
		return aws.Provider.Inspect(&snapshot.Snapshot{}, eni).MadeByCNI
	}
	Account = func(s *snapshot.Snapshot, subnet *snapshot.Subnet) *Map {
		return NewMap(s, all.Providers.Of(s), subnet, s.InterfacesIn(subnet.ID))
	}
	Require = func(s *snapshot.Snapshot, subnet *snapshot.Subnet) (*Map, error) {
		m := Account(s, subnet)
		return m, m.Check(all.Providers)
	}
)

// OwnerKind forwards to package cloud.
type OwnerKind = cloud.OwnerKind
