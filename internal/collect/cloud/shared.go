package cloud

import (
	"context"
	"slices"
	"sync"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

// Shared makes each call about a VPC once for all the clusters in it. The zero value is ready to use.
type Shared struct{ calls sync.Map }

type callKey struct {
	place, subnet string
	kind          snapshot.Kind
}

// ofVPC are the kinds whose lists are the same for every cluster of a VPC.
var ofVPC = []snapshot.Kind{
	snapshot.KindSubnet, snapshot.KindInterface, snapshot.KindReservation, snapshot.KindRouteTable, snapshot.KindVPC,
}

func (s *Shared) read(ctx context.Context, place string, call cloud.Call) ([]*cloud.Reply, error) {
	if s == nil || !slices.Contains(ofVPC, call.Kind) {
		return call.Read(ctx)
	}
	// The first cluster's failure must not cancel the call for the others. Each page has its own time limit.
	stored, _ := s.calls.LoadOrStore(callKey{place, call.Subnet, call.Kind},
		sync.OnceValues(func() ([]*cloud.Reply, error) { return call.Read(context.WithoutCancel(ctx)) }))
	read, _ := stored.(func() ([]*cloud.Reply, error))
	return read()
}
