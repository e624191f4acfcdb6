package reader

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	pageSize        = 100
	maxFilterValues = 5
	// sampledMachines bounds the search for the cluster's VPC.
	sampledMachines = 20
	// maxShapes bounds the calls for pod limits, one for each instance type in each zone.
	maxShapes = 40
	rereads   = 3
)

type filter struct {
	Name   string
	Values []string
}

// list reads every page. Offsets skip a row when another is deleted meanwhile, so a list that changed is read again.
func (c *client) list(ctx context.Context, what action, filters ...filter) ([]*cloud.Reply, error) {
	for range rereads {
		replies, steady, err := c.listOnce(ctx, what, filters)
		if err != nil || steady {
			return replies, err
		}
	}
	return nil, &cloud.CallError{Action: what.String(), Detail: "the list kept changing while it was read"}
}

// listOnce also reports whether the list stayed the same from its first page to its last.
func (c *client) listOnce(ctx context.Context, what action, filters []filter) ([]*cloud.Reply, bool, error) {
	var replies []*cloud.Reply
	seen := sets.New[string]()
	for offset := 0; ; {
		parameters := struct {
			Filters       []filter `json:",omitempty"`
			Offset, Limit any
		}{filters, offset, pageSize}
		if what == vpc("DescribeSubnets") || what == vpc("DescribeVpcs") { // These two want their numbers as strings.
			parameters.Offset, parameters.Limit = strconv.Itoa(offset), strconv.Itoa(pageSize)
		}
		reply, err := c.read(ctx, what, parameters)
		if err != nil {
			return nil, false, err
		}
		replies = append(replies, reply)
		if reply.Total != replies[0].Total {
			return nil, false, nil
		}
		seen.Insert(reply.IDs...)
		if offset += len(reply.IDs); offset >= reply.Total || len(reply.IDs) == 0 {
			return replies, len(seen) >= reply.Total, nil
		}
	}
}

func (c *client) read(ctx context.Context, what action, parameters any) (*cloud.Reply, error) {
	body, err := c.call(ctx, what, parameters)
	if err != nil {
		return nil, err
	}
	reply, err := cloud.Registry{tencent.Provider}.Decode(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", what.name, err)
	case reply == nil:
		return nil, fmt.Errorf("%s: the reply lacks what was asked for", what.name)
	}
	return reply, nil
}

func (c *client) Locate(ctx context.Context, machines []*snapshot.Node) ([]string, error) {
	sample := cloud.Convert(machines[:min(len(machines), sampledMachines)], (*snapshot.Node).InstanceID)
	for instances := range slices.Chunk(sample, maxFilterValues) {
		replies, err := c.list(ctx, vpc("DescribeNetworkInterfaces"), filter{"attachment.instance-id", instances})
		if err != nil {
			return nil, err
		}
		if vpcs := cloud.VPCsOf(machines, replies[0].Interfaces); len(vpcs) > 0 {
			return vpcs, nil
		}
	}
	return nil, nil
}

func (c *client) inVPCs(kind snapshot.Kind, action string, vpcs []string) cloud.Call {
	return cloud.Call{Kind: kind, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
		return c.list(ctx, vpc(action), filter{"vpc-id", vpcs})
	}}
}

func (c *client) Lists(vpcs []string) []cloud.Call {
	return []cloud.Call{
		c.inVPCs(snapshot.KindSubnet, "DescribeSubnets", vpcs),
		c.inVPCs(snapshot.KindInterface, "DescribeNetworkInterfaces", vpcs),
	}
}

func (c *client) Details(cluster *snapshot.Snapshot, vpcs []string, _ *snapshot.Cloud) []cloud.Call {
	settings := func(ctx context.Context) ([]*cloud.Reply, error) { return c.settings(ctx, cluster, vpcs) }
	calls := []cloud.Call{
		{Kind: snapshot.KindPodSubnets, Read: settings}, c.inVPCs(snapshot.KindVPC, "DescribeVpcs", vpcs),
	}
	type shape struct{ Zone, InstanceType string }
	var shapes []shape
	for _, node := range tencent.Provider.Machines(cluster.Nodes) {
		s := shape{node.Zone(), node.InstanceType()}
		if tencent.Provider.RegionOf(node) == "" || s.InstanceType == "" || slices.Contains(shapes, s) ||
			len(shapes) == maxShapes {
			continue
		}
		shapes = append(shapes, s)
		calls = append(calls,
			cloud.Call{Kind: snapshot.KindInstanceType, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
				reply, err := c.read(ctx, tke("DescribeVpcCniPodLimits"), s)
				return []*cloud.Reply{reply}, err
			}})
	}
	return calls
}
