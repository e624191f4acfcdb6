package reader

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// Reservations cost a call for each subnet, so in a larger VPC only the cluster's own subnets are asked about.
	fewSubnets = 24
)

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: aws.String(name), Values: values}}
}

func (c *client) Locate(ctx context.Context, machines []*snapshot.Node) ([]string, error) {
	instances := cloud.Convert(machines[:min(len(machines), maxFilterValues)], (*snapshot.Node).InstanceID)
	replies, err := c.interfaces(filter("attachment.instance-id", instances...)).Read(ctx)
	if err != nil {
		if cloud.AsCallError(err).Fault == cloud.Denied {
			// The subnets are still worth reading, if there is another way to be sure of the VPC.
			if vpcs := c.vpcsOfInstances(ctx, instances); len(vpcs) > 0 {
				return vpcs, nil
			}
		}
		return nil, err
	}
	return cloud.VPCsOf(machines, cloud.Merge(replies).Interfaces), nil
}

func (c *client) vpcsOfInstances(ctx context.Context, instances []string) (vpcs []string) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	page, err := c.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{
		Filters: filter("instance-id", instances...), MaxResults: aws.Int32(pageSize),
		IncludeManagedResources: aws.Bool(true),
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

func (c *client) Lists(vpcs []string) []cloud.Call {
	subnets := &ec2.DescribeSubnetsInput{Filters: filter("vpc-id", vpcs...), MaxResults: aws.Int32(pageSize)}
	return []cloud.Call{
		allPages(c, snapshot.KindSubnet, "DescribeSubnets", ec2.NewDescribeSubnetsPaginator(c.ec2, subnets)),
		c.interfaces(subnets.Filters),
	}
}

// interfaces also lists those that the account hides by default.
func (c *client) interfaces(filters []types.Filter) cloud.Call {
	pages := ec2.NewDescribeNetworkInterfacesPaginator(c.ec2, &ec2.DescribeNetworkInterfacesInput{
		Filters: filters, IncludeManagedResources: aws.Bool(true), MaxResults: aws.Int32(interfacePageSize),
	})
	return allPages(c, snapshot.KindInterface, "DescribeNetworkInterfaces", pages)
}

func (c *client) Details(cluster *snapshot.Snapshot, vpcs []string, known *snapshot.Cloud) []cloud.Call {
	inVPCs, smallPage := filter("vpc-id", vpcs...), aws.Int32(smallPageSize)
	calls := []cloud.Call{
		allPages(c, snapshot.KindVPC, "DescribeVpcs", ec2.NewDescribeVpcsPaginator(c.ec2,
			&ec2.DescribeVpcsInput{Filters: inVPCs, MaxResults: aws.Int32(pageSize)})),
		allPages(c, snapshot.KindRouteTable, "DescribeRouteTables", ec2.NewDescribeRouteTablesPaginator(c.ec2,
			&ec2.DescribeRouteTablesInput{Filters: inVPCs, MaxResults: smallPage})),
	}
	if c.readsNodeGroups {
		calls = append(calls, c.nodeGroups(cluster, known)...)
	}
	machines := amazon.Provider.Machines(cluster.Nodes)
	used := sets.New(cloud.Convert(machines, (*snapshot.Node).InstanceType)...).Delete("")
	// A filter, unlike a list of names, does not fail on a name that EC2 does not know.
	for names := range slices.Chunk(sets.List(used), maxFilterValues) {
		pages := ec2.NewDescribeInstanceTypesPaginator(c.ec2,
			&ec2.DescribeInstanceTypesInput{Filters: filter("instance-type", names...), MaxResults: smallPage})
		calls = append(calls, allPages(c, snapshot.KindInstanceType, "DescribeInstanceTypes", pages))
	}
	for _, subnet := range subnetsOfInterest(machines, known) {
		pages := &reservationPaginator{client: c.ec2, subnet: subnet}
		call := allPages(c, snapshot.KindReservation, "GetSubnetCidrReservations", pages)
		call.Subnet = subnet
		calls = append(calls, call)
	}
	return calls
}

func subnetsOfInterest(machines []*snapshot.Node, known *snapshot.Cloud) (subnets []string) {
	ours, used := sets.New(cloud.Convert(machines, (*snapshot.Node).InstanceID)...), map[string]bool{}
	for _, eni := range known.Interfaces {
		used[eni.Subnet] = used[eni.Subnet] || ours.Has(eni.Instance)
	}
	for _, subnet := range known.Subnets {
		// Only the tags of Kubernetes and its CNIs are kept. A count of zero may be the work of a reservation.
		matters := used[subnet.ID] || len(subnet.Tags) > 0 || subnet.Available == 0
		if subnet.CIDR.IsValid() && (matters || len(known.Subnets) <= fewSubnets) {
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

func (p *reservationPaginator) NextPage(
	ctx context.Context, options ...func(*ec2.Options),
) (*ec2.GetSubnetCidrReservationsOutput, error) {
	page, err := p.client.GetSubnetCidrReservations(ctx, &ec2.GetSubnetCidrReservationsInput{
		SubnetId: &p.subnet, NextToken: p.token, MaxResults: aws.Int32(pageSize),
	}, options...)
	if err == nil {
		p.token, p.ended = page.NextToken, aws.ToString(page.NextToken) == ""
	}
	return page, err
}
