package reader

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/podberth/podberth/internal/cloud"
	amazon "github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	pageSize = 1000
	// Interfaces are large, and EC2 is slow to fill a full page of them.
	interfacePageSize = 500
	// smallPageSize is the most that instance types and route tables allow.
	smallPageSize = 100
	// maxFilterValues is well within EC2's limit of 200 a request.
	maxFilterValues = 100
	// Reservations cost a call for each subnet, so in a VPC with more than these only the cluster's own are asked about.
	fewSubnets = 24
)

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: aws.String(name), Values: values}}
}

func (c *client) Locate(ctx context.Context, machines []*snapshot.Node) ([]string, error) {
	var instances []string
	for _, node := range machines[:min(len(machines), maxFilterValues)] {
		instances = append(instances, node.InstanceID())
	}
	replies, err := c.interfaces(ctx, filter("attachment.instance-id", instances...))
	if err != nil {
		if cloud.AsCallError(err).Fault == cloud.Denied {
			// The subnets are still worth reading, if there is another way to be sure of the VPC.
			if vpcs := c.vpcsOfInstances(ctx, instances); len(vpcs) > 0 {
				return vpcs, nil
			}
		}
		return nil, err
	}
	var found snapshot.Cloud
	for _, reply := range replies {
		reply.AddTo(&found)
	}
	return cloud.VPCsOf(machines, found.Interfaces), nil
}

func (c *client) vpcsOfInstances(ctx context.Context, instances []string) (vpcs []string) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	page, err := c.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{
		Filters: filter("instance-id", instances...), IncludeManagedResources: aws.Bool(true), MaxResults: aws.Int32(pageSize),
	})
	if err != nil {
		return nil
	}
	for _, reservation := range page.Reservations {
		for _, instance := range reservation.Instances {
			if vpc := aws.ToString(instance.VpcId); vpc != "" && !slices.Contains(vpcs, vpc) {
				vpcs = append(vpcs, vpc)
			}
		}
	}
	return vpcs
}

func (c *client) Subnets(ctx context.Context, vpcs []string) ([]*cloud.Reply, error) {
	return readPages(ctx, c, "DescribeSubnets", ec2.NewDescribeSubnetsPaginator(c.ec2,
		&ec2.DescribeSubnetsInput{Filters: filter("vpc-id", vpcs...), MaxResults: aws.Int32(pageSize)}))
}

// Interfaces lists the interfaces of some VPCs, those that the account hides by default too.
func (c *client) Interfaces(ctx context.Context, vpcs []string) ([]*cloud.Reply, error) {
	return c.interfaces(ctx, filter("vpc-id", vpcs...))
}

func (c *client) interfaces(ctx context.Context, filters []types.Filter) ([]*cloud.Reply, error) {
	return readPages(ctx, c, "DescribeNetworkInterfaces", ec2.NewDescribeNetworkInterfacesPaginator(c.ec2,
		&ec2.DescribeNetworkInterfacesInput{Filters: filters, IncludeManagedResources: aws.Bool(true), MaxResults: aws.Int32(interfacePageSize)}))
}

func (c *client) Details(cluster *snapshot.Snapshot, vpcs []string, known *snapshot.Cloud) []cloud.Call {
	calls := []cloud.Call{
		{Kind: snapshot.KindVPC, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
			return readPages(ctx, c, "DescribeVpcs", ec2.NewDescribeVpcsPaginator(c.ec2,
				&ec2.DescribeVpcsInput{Filters: filter("vpc-id", vpcs...), MaxResults: aws.Int32(pageSize)}))
		}},
		{Kind: snapshot.KindRouteTable, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
			return readPages(ctx, c, "DescribeRouteTables", ec2.NewDescribeRouteTablesPaginator(c.ec2,
				&ec2.DescribeRouteTablesInput{Filters: filter("vpc-id", vpcs...), MaxResults: aws.Int32(smallPageSize)}))
		}},
	}
	machines := amazon.Provider.Machines(cluster.Nodes)
	// A filter, unlike a list of names, does not fail on a name that EC2 does not know.
	for names := range slices.Chunk(instanceTypes(machines), maxFilterValues) {
		calls = append(calls,
			cloud.Call{Kind: snapshot.KindInstanceType, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
				return readPages(ctx, c, "DescribeInstanceTypes", ec2.NewDescribeInstanceTypesPaginator(c.ec2,
					&ec2.DescribeInstanceTypesInput{Filters: filter("instance-type", names...), MaxResults: aws.Int32(smallPageSize)}))
			}})
	}
	for _, subnet := range subnetsOfInterest(machines, known) {
		calls = append(calls, cloud.Call{Kind: snapshot.KindReservation, Subnet: subnet,
			Read: func(ctx context.Context) ([]*cloud.Reply, error) {
				return readPages(ctx, c, "GetSubnetCidrReservations", &reservationPaginator{client: c.ec2, subnet: subnet})
			}})
	}
	return calls
}

func instanceTypes(machines []*snapshot.Node) (names []string) {
	for _, node := range machines {
		if name := node.InstanceType(); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func subnetsOfInterest(machines []*snapshot.Node, known *snapshot.Cloud) (subnets []string) {
	ours, used := map[string]bool{}, map[string]bool{}
	for _, node := range machines {
		ours[node.InstanceID()] = true
	}
	for _, eni := range known.Interfaces {
		used[eni.Subnet] = used[eni.Subnet] || ours[eni.Instance]
	}
	for _, subnet := range known.Subnets {
		// Only the tags of Kubernetes and its CNIs are kept. A count of zero may be the work of a reservation.
		if subnet.CIDR.IsValid() && (len(known.Subnets) <= fewSubnets || used[subnet.ID] || len(subnet.Tags) > 0 || subnet.Available == 0) {
			subnets = append(subnets, subnet.ID)
		}
	}
	return subnets
}

// reservationPaginator stands in for the paginator that the SDK lacks.
type reservationPaginator struct {
	client *ec2.Client
	subnet string
	token  *string
	ended  bool
}

func (p *reservationPaginator) HasMorePages() bool { return !p.ended }

func (p *reservationPaginator) NextPage(ctx context.Context, options ...func(*ec2.Options)) (*ec2.GetSubnetCidrReservationsOutput, error) {
	page, err := p.client.GetSubnetCidrReservations(ctx,
		&ec2.GetSubnetCidrReservationsInput{SubnetId: &p.subnet, NextToken: p.token, MaxResults: aws.Int32(pageSize)}, options...)
	if err == nil {
		p.token, p.ended = page.NextToken, aws.ToString(page.NextToken) == ""
	}
	return page, err
}
