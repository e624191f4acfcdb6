package cloudreply

import (
	"cmp"
	"net/netip"
	"regexp"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
)

type tencentReply struct {
	Error      *Failure
	TotalCount int
	SubnetSet  []struct {
		ID               string `json:"SubnetId"`
		VPC              string `json:"VpcId"`
		SubnetName, Zone string
		CidrBlock        netip.Prefix
		Available        *int `json:"AvailableIpAddressCount"`
		TagSet           []tag
	}
	NetworkInterfaceSet []tencentInterface
	VpcSet              []struct {
		ID               string `json:"VpcId"`
		CidrBlock        netip.Prefix
		AssistantCidrSet []struct {
			CidrBlock     netip.Prefix
			AssistantType int
		}
	}
	PodLimitsInstanceSet []struct {
		Zone, InstanceType string
		PodLimits          struct{ TKERouteENINonStaticIP, TKERouteENIStaticIP, TKEDirectENI int }
	}
	Clusters []tencentCluster

	Phase, Reason, ClaimExpiredDuration string
	PodSubnets                          []string `json:"SubnetIds"`
}

func decodeTencent(document []byte, has func(key string) bool) (*Reply, error) {
	var in tencentReply
	if err := unmarshal(document, &in); err != nil {
		return nil, err
	}
	out := &Reply{Cloud: snapshot.Cloud{Provider: snapshot.Tencent}, Total: in.TotalCount}
	switch {
	case in.Error != nil:
		out.Kind, out.Failure = snapshot.KindCloud, in.Error
	case has("SubnetSet"):
		out.Kind = snapshot.KindSubnet
		for _, row := range in.SubnetSet {
			free, err := freeCount(row.ID, row.Available)
			if err != nil {
				return nil, err
			}
			out.IDs, out.Region = append(out.IDs, row.ID), TencentRegion(row.Zone)
			out.Subnets = append(out.Subnets, &snapshot.Subnet{
				ID: row.ID, Name: row.SubnetName, VPC: row.VPC, Zone: row.Zone, CIDR: row.CidrBlock.Masked(), Available: free, Tags: keepTags(row.TagSet),
			})
		}
	case has("NetworkInterfaceSet"):
		out.Kind, out.Interfaces = snapshot.KindInterface, facts(in.NetworkInterfaceSet, tencentInterface.fact)
		for _, row := range in.NetworkInterfaceSet {
			out.IDs, out.Account = append(out.IDs, row.ID), cmp.Or(out.Account, string(row.Attachment.Account))
		}
	case has("VpcSet"):
		out.Kind = snapshot.KindVPC
		for _, row := range in.VpcSet {
			vpc := &snapshot.VPC{ID: row.ID}
			addRange(vpc, row.CidrBlock)
			for _, assistant := range row.AssistantCidrSet {
				if assistant.AssistantType == 0 { // Type 1 is a GlobalRouter range, which can hold no subnet.
					addRange(vpc, assistant.CidrBlock)
				}
			}
			out.IDs, out.VPCs = append(out.IDs, row.ID), append(out.VPCs, vpc)
		}
	case has("PodLimitsInstanceSet"):
		out.Kind = snapshot.KindInstanceType
		for _, row := range in.PodLimitsInstanceSet {
			out.IDs = append(out.IDs, row.InstanceType+"/"+row.Zone)
			out.InstanceTypes = append(out.InstanceTypes, &snapshot.InstanceType{
				Name: row.InstanceType, Zone: row.Zone, SharedENIPods: row.PodLimits.TKERouteENINonStaticIP,
				FixedIPPods: row.PodLimits.TKERouteENIStaticIP, ExclusiveENIPods: row.PodLimits.TKEDirectENI,
			})
		}
	case has("EnableIPAMD"):
		out.Kind = snapshot.KindPodSubnets
		out.TKE = &snapshot.TKECluster{PodSubnets: orNil(in.PodSubnets), Phase: in.Phase, Reason: in.Reason, ClaimExpiry: in.ClaimExpiredDuration}
	default:
		out.Kind, out.Clusters = snapshot.KindPodSubnets, facts(in.Clusters, tencentCluster.fact)
		for _, cluster := range out.Clusters {
			out.IDs = append(out.IDs, cluster.ID)
		}
	}
	return out, nil
}

// orNil treats an empty list of pod subnets like a null one: TKE gives both when it does not say.
func orNil(subnets []string) []string {
	if len(subnets) == 0 {
		return nil
	}
	return subnets
}

var tencentZone = regexp.MustCompile(`^([a-z]{2}(?:-[a-z]+)+)-\d+$`)

// TencentRegion returns the region of a zone, or "".
func TencentRegion(zone string) string {
	if match := tencentZone.FindStringSubmatch(zone); match != nil {
		return match[1]
	}
	return ""
}

type tencentInterface struct {
	ID          string `json:"NetworkInterfaceId"`
	Subnet      string `json:"SubnetId"`
	VPC         string `json:"VpcId"`
	Name        string `json:"NetworkInterfaceName"`
	Description string `json:"NetworkInterfaceDescription"`
	CreatedTime string
	Primary     bool
	Addresses   []assigned `json:"PrivateIpAddressSet"`
	Attachment  struct {
		Instance    string `json:"InstanceId"`
		Account     word   `json:"InstanceAccountId"`
		DeviceIndex int
	}
	TagSet []tag
}

// TencentTime is the zone of the API's timestamps, which name none.
var TencentTime = time.FixedZone("UTC+8", 8*60*60)

func (row tencentInterface) fact() *snapshot.Interface {
	eni := &snapshot.Interface{
		ID: row.ID, Subnet: row.Subnet, VPC: row.VPC, Description: cmp.Or(row.Description, row.Name), Tags: keepTags(row.TagSet),
		Attached: row.Attachment.Instance != "", Instance: row.Attachment.Instance, DeviceIndex: row.Attachment.DeviceIndex,
		DeleteOnTermination: row.Primary,
	}
	if created, err := time.ParseInLocation(time.DateTime, row.CreatedTime, TencentTime); err == nil {
		eni.Created = created.UTC()
	}
	assign(eni, row.Addresses)
	return eni
}

type tencentCluster struct {
	ID      string `json:"ClusterId"`
	Network struct {
		VPC                      string `json:"VpcId"`
		ClusterCIDR, ServiceCIDR string
		Subnets                  []string
	} `json:"ClusterNetworkSettings"`
}

func (row tencentCluster) fact() Cluster {
	// A VPC-CNI cluster has no pod range; the zero Prefix stands for none.
	pods, _ := netip.ParsePrefix(row.Network.ClusterCIDR)
	services, _ := netip.ParsePrefix(row.Network.ServiceCIDR)
	return Cluster{
		VPC:        row.Network.VPC,
		TKECluster: snapshot.TKECluster{ID: row.ID, PodSubnets: orNil(row.Network.Subnets), PodRange: pods.Masked(), ServiceRange: services.Masked()},
	}
}
