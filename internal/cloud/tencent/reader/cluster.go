package reader

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
)

// clusterInContext matches the ID in the context names of TKE's kubeconfigs.
var clusterInContext = regexp.MustCompile(`\bcls-[a-z0-9]{8}\b`)

// settings reads the cluster's pod subnets. Either of two calls is enough.
func (c *client) settings(ctx context.Context, snap *snapshot.Snapshot, vpcs []string) ([]*cloud.Reply, error) {
	cluster, err := c.findCluster(ctx, snap, vpcs)
	if err != nil {
		cluster = &snapshot.ManagedCluster{ID: cmp.Or(c.cluster, clusterInContext.FindString(snap.Source.Context))}
		if cluster.ID == "" || cloud.AsCallError(err).Fault != cloud.Denied {
			return nil, err
		}
	}
	if cluster == nil {
		return nil, nil // The nodes are Tencent's, but the cluster is not TKE's.
	}
	listed := &cloud.Reply{Cloud: snapshot.Cloud{Provider: tencent.Name, Cluster: cluster}}
	ipamd, err := c.read(ctx, tke("DescribeIPAMD"), struct {
		Cluster string `json:"ClusterId"`
	}{cluster.ID})
	switch {
	case err == nil:
		return []*cloud.Reply{ipamd, listed}, nil
	case len(cluster.PodSubnets) > 0:
		return []*cloud.Reply{listed}, nil
	}
	return nil, err
}

// findCluster returns nil if the VPC has no TKE cluster.
func (c *client) findCluster(
	ctx context.Context, snap *snapshot.Snapshot, vpcs []string,
) (*snapshot.ManagedCluster, error) {
	replies, err := c.list(ctx, tke("DescribeClusters"))
	if err != nil {
		return nil, err
	}
	listed := cloud.Merge(replies).Clusters
	clusters := cloud.Candidates(snap, slices.DeleteFunc(listed, func(cluster cloud.Cluster) bool {
		return !slices.Contains(vpcs, cluster.VPC) || c.cluster != "" && cluster.ID != c.cluster
	}))
	switch {
	case len(clusters) == 1:
		return &clusters[0].ManagedCluster, nil
	case c.cluster != "":
		return nil, &cloud.CallError{Fault: cloud.Unidentified,
			Detail: fmt.Sprintf("%s has no cluster %s", vpcs[0], c.cluster)}
	case len(clusters) == 0:
		return nil, nil
	}
	for _, cluster := range clusters {
		if c.hasAny(ctx, cluster.ID, snap.Nodes) {
			return &cluster.ManagedCluster, nil
		}
	}
	return nil, &cloud.CallError{Fault: cloud.Unidentified,
		Detail: fmt.Sprintf("%d clusters share %s", len(clusters), vpcs[0])}
}

// hasAny reports whether a cluster is known to have one of some nodes. It goes by their addresses, because TKE lists
// a native node under an np- ID that is not its machine's.
func (c *client) hasAny(ctx context.Context, cluster string, nodes []*snapshot.Node) bool {
	body, err := c.call(ctx, tke("DescribeClusterInstances"), struct {
		Cluster string `json:"ClusterId"`
	}{cluster})
	type row struct{ LanIP string }
	var reply struct{ Response struct{ InstanceSet []row } }
	return err == nil && json.Unmarshal(body, &reply) == nil &&
		slices.ContainsFunc(reply.Response.InstanceSet, func(r row) bool {
			return slices.ContainsFunc(nodes, func(node *snapshot.Node) bool {
				return slices.Contains(node.InternalIPs, snapshot.ParseAddr(r.LanIP))
			})
		})
}
