package tencent

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

type reply struct {
	Error                *cloud.Failure
	TotalCount           int
	SubnetSet            []subnetRow
	NetworkInterfaceSet  []interfaceRow
	VpcSet               []vpcRow
	PodLimitsInstanceSet []podLimitsRow
	Clusters             []clusterRow
	PodSubnets           []string `json:"SubnetIds"`
}

// distinctKeys are the top-level keys that only Tencent's replies have.
var distinctKeys = []string{"SubnetSet", "NetworkInterfaceSet", "VpcSet", "PodLimitsInstanceSet", "EnableIPAMD"}

// keptTags start the tags that select a subnet or tell who owns an interface.
var keptTags = []string{"kubernetes.io/", "karpenter.sh/", "tke"}

func isReply(document cloud.Document) bool {
	isError := document.Object("Error") != nil && document.Has("RequestId")
	listsClusters := document.HasRows("Clusters") && document.Has("TotalCount")
	return isError || listsClusters || slices.ContainsFunc(distinctKeys, document.Has)
}

// decode reads a reply with the API's Response wrapper, or without it as tccli prints it.
func decode(document cloud.Document) (_ *cloud.Reply, err error) {
	if wrapped := document.Object("Response"); wrapped != nil {
		if document, err = cloud.ParseDocument(wrapped); err != nil {
			return nil, err
		}
	}
	if !isReply(document) {
		return nil, nil
	}
	var in reply
	if err := document.Unmarshal(&in); err != nil {
		return nil, err
	}
	out := &cloud.Reply{Cloud: snapshot.Cloud{Provider: Name}, Total: in.TotalCount}
	switch {
	case in.Error != nil:
		out.Kind, out.Failure = snapshot.KindCloud, in.Error
	case document.Has("SubnetSet"):
		out.Kind = snapshot.KindSubnet
		for _, row := range in.SubnetSet {
			subnet, err := row.fact()
			if err != nil {
				return nil, err
			}
			out.IDs, out.Subnets = append(out.IDs, row.ID), append(out.Subnets, subnet)
			out.Region = regionOfZone(row.Zone)
		}
	case document.Has("NetworkInterfaceSet"):
		out.Kind, out.Interfaces = snapshot.KindInterface, cloud.Convert(in.NetworkInterfaceSet, interfaceRow.fact)
		for _, row := range in.NetworkInterfaceSet {
			out.IDs, out.Account = append(out.IDs, row.ID), cmp.Or(out.Account, string(row.Attachment.Account))
		}
	case document.Has("VpcSet"):
		out.Kind, out.VPCs = snapshot.KindVPC, cloud.Convert(in.VpcSet, vpcRow.fact)
		out.IDs = cloud.Convert(in.VpcSet, func(row vpcRow) string { return row.ID })
	case document.Has("PodLimitsInstanceSet"):
		out.Kind = snapshot.KindInstanceType
		out.InstanceTypes = cloud.Convert(in.PodLimitsInstanceSet, podLimitsRow.fact)
		out.IDs = cloud.Convert(out.InstanceTypes, func(t *snapshot.InstanceType) string { return t.Name + t.Zone })
	case document.Has("EnableIPAMD"):
		out.Kind, out.Cluster = snapshot.KindPodSubnets, &snapshot.ManagedCluster{PodSubnets: in.PodSubnets}
	default:
		out.Kind, out.Clusters = snapshot.KindPodSubnets, cloud.Convert(in.Clusters, clusterRow.fact)
		out.IDs = cloud.Convert(in.Clusters, func(row clusterRow) string { return row.ID })
	}
	return out, nil
}

type subnetRow struct {
	ID               string `json:"SubnetId"`
	VPC              string `json:"VpcId"`
	SubnetName, Zone string
	CidrBlock        netip.Prefix
	Available        *int `json:"AvailableIpAddressCount"`
	TagSet           cloud.Tags
}

func (row subnetRow) fact() (*snapshot.Subnet, error) {
	free, err := cloud.FreeCount(row.ID, row.Available)
	return &snapshot.Subnet{
		ID: row.ID, Name: row.SubnetName, VPC: row.VPC, Zone: row.Zone, CIDR: row.CidrBlock.Masked(),
		Available: free, Tags: row.TagSet.Keep(keptTags...),
	}, err
}

type vpcRow struct {
	ID               string `json:"VpcId"`
	CidrBlock        netip.Prefix
	AssistantCidrSet []struct {
		CidrBlock     netip.Prefix
		AssistantType int
	}
}

func (row vpcRow) fact() *snapshot.VPC {
	vpc := &snapshot.VPC{ID: row.ID}
	vpc.AddRange(row.CidrBlock)
	for _, assistant := range row.AssistantCidrSet {
		if assistant.AssistantType == 0 { // Type 1 is a GlobalRouter range, which can hold no subnet.
			vpc.AddRange(assistant.CidrBlock)
		}
	}
	return vpc
}

type podLimitsRow struct {
	Zone, InstanceType string
	PodLimits          struct{ TKERouteENINonStaticIP, TKEDirectENI int }
}

func (row podLimitsRow) fact() *snapshot.InstanceType {
	return &snapshot.InstanceType{
		Name: row.InstanceType, Zone: row.Zone,
		SharedENIPods: row.PodLimits.TKERouteENINonStaticIP, ExclusiveENIPods: row.PodLimits.TKEDirectENI,
	}
}

type interfaceRow struct {
	ID          string `json:"NetworkInterfaceId"`
	Subnet      string `json:"SubnetId"`
	VPC         string `json:"VpcId"`
	Name        string `json:"NetworkInterfaceName"`
	Description string `json:"NetworkInterfaceDescription"`
	CreatedTime string
	Primary     bool
	Addresses   cloud.Addresses `json:"PrivateIpAddressSet"`
	Attachment  struct {
		Instance    string     `json:"InstanceId"`
		Account     cloud.Word `json:"InstanceAccountId"`
		DeviceIndex int
	}
	TagSet cloud.Tags
}

// TimeZone is the zone of the API's timestamps, which name none.
var TimeZone = time.FixedZone("UTC+8", 8*60*60)

func (row interfaceRow) fact() *snapshot.Interface {
	eni := &snapshot.Interface{
		ID: row.ID, Subnet: row.Subnet, VPC: row.VPC, Description: cmp.Or(row.Description, row.Name),
		Attached: row.Attachment.Instance != "", Instance: row.Attachment.Instance,
		DeviceIndex: row.Attachment.DeviceIndex, Tags: row.TagSet.Keep(keptTags...), DeleteOnTermination: row.Primary,
	}
	if created, err := time.ParseInLocation(time.DateTime, row.CreatedTime, TimeZone); err == nil {
		eni.Created = created.UTC()
	}
	row.Addresses.AssignTo(eni)
	return eni
}

type clusterRow struct {
	ID      string `json:"ClusterId"`
	Network struct {
		VPC                      string `json:"VpcId"`
		ClusterCIDR, ServiceCIDR string
		Subnets                  []string
	} `json:"ClusterNetworkSettings"`
}

func (row clusterRow) fact() cloud.Cluster {
	// A VPC-CNI cluster has no pod range; the zero Prefix stands for none.
	pods, _ := netip.ParsePrefix(row.Network.ClusterCIDR)
	services, _ := netip.ParsePrefix(row.Network.ServiceCIDR)
	return cloud.Cluster{VPC: row.Network.VPC, ManagedCluster: snapshot.ManagedCluster{
		ID: row.ID, PodSubnets: row.Network.Subnets, PodRange: pods.Masked(), ServiceRange: services.Masked(),
	}}
}
