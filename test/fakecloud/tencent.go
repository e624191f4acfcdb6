package fakecloud

import (
	"cmp"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
)

// DefaultCluster is the ID of a TKE cluster that was given none.
const DefaultCluster = "cls-fake0000"

// object is a JSON object on the wire.
type object map[string]any

type tencentRequest struct {
	Filters []struct {
		Name   string
		Values []string
	}
	Offset, Limit jsontext.Value
	Cluster       string `json:"ClusterId"`

	Zone, InstanceType string
	WebIdentityToken   string
}

func tencentError(code, message string) object {
	return object{"Error": object{"Code": code, "Message": message}}
}

var tencentRefusals = map[Fault]object{
	Denied:    tencentError("UnauthorizedOperation", "You are not authorized to perform this operation."),
	Throttled: tencentError("RequestLimitExceeded", "The number of requests exceeds the frequency limit."),
	Expired:   tencentError("AuthFailure.TokenFailure", "Token verification failed."),
	Broken:    tencentError("InternalError", "Internal error."),
}

// serveTencent answers 200 whatever the outcome, as the service does.
func (f *Fake) serveTencent(w http.ResponseWriter, r *http.Request) {
	var request tencentRequest
	malformed := json.UnmarshalRead(r.Body, &request)
	action := r.Header.Get("X-Tc-Action")
	seen, failure := f.admit(r, action, r.Header.Get("X-Tc-Region"))
	var body object
	switch {
	case failure == Denied && seen.rareShapes && strings.HasPrefix(action, "DescribeCluster"):
		body = tencentError("FailedOperation.RBACForbidden", "The account has no RBAC permission in the cluster.")
	case failure != 0:
		body = maps.Clone(tencentRefusals[failure])
	case malformed != nil:
		body = tencentError("InvalidParameter", malformed.Error())
	case action == "AssumeRoleWithWebIdentity" && request.WebIdentityToken != "":
		body = object{"Credentials": object{"TmpSecretId": "role", "TmpSecretKey": "role", "Token": "role"}}
	case !strings.HasPrefix(r.Header.Get("Authorization"), "TC3-HMAC-SHA256 Credential="):
		body = tencentError("AuthFailure.InvalidAuthorization", "The request is not signed.")
	default:
		body = request.answer(seen, action)
	}
	body["RequestId"] = "00000000-0000-0000-0000-000000000000"
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, object{"Response": body}) // The client may have gone.
}

func (q *tencentRequest) answer(seen view, action string) object {
	wanted := filters{}
	for _, filter := range q.Filters {
		if wanted[filter.Name] = filter.Values; len(filter.Values) > 5 {
			return tencentError("InvalidParameterValue.LimitExceeded", "A filter takes at most 5 values.")
		}
	}
	own := seen.Cluster != nil && q.Cluster == cmp.Or(seen.Cluster.ID, DefaultCluster)
	switch action {
	case "DescribeSubnets":
		return q.page(seen, "SubnetSet", '"', tencentSubnets(seen, wanted))
	case "DescribeVpcs":
		return q.page(seen, "VpcSet", '"', tencentVPCs(seen, wanted))
	case "DescribeNetworkInterfaces":
		return q.page(seen, "NetworkInterfaceSet", '0', tencentInterfaces(seen, wanted))
	case "DescribeClusters":
		return q.page(seen, "Clusters", '0', tencentClusters(seen))
	case "DescribeClusterInstances":
		var rows []object
		for _, eni := range seen.Interfaces {
			if own && eni.DeviceIndex == 0 && eni.Instance != "" {
				id := choose(seen.rareShapes, "np-00000000-"+eni.ID, eni.Instance)
				rows = append(rows, object{"InstanceId": id, "LanIP": eni.Primary})
			}
		}
		return q.page(seen, "InstanceSet", '0', rows)
	case "DescribeIPAMD":
		if !own {
			return tencentError("ResourceNotFound.ClusterNotFound", "The cluster does not exist.")
		}
		tke := seen.Cluster
		return object{"EnableIPAMD": true, "Phase": "running", "SubnetIds": tke.PodSubnets}
	case "DescribeVpcCniPodLimits":
		var rows []object
		for _, t := range seen.InstanceTypes {
			if t.Zone == q.Zone && t.Name == q.InstanceType {
				rows = append(rows, object{"Zone": t.Zone, "InstanceType": t.Name, "PodLimits": object{
					"TKERouteENINonStaticIP": t.SharedENIPods, "TKERouteENIStaticIP": t.SharedENIPods,
					"TKEDirectENI": t.ExclusiveENIPods,
				}})
			}
		}
		return object{"TotalCount": len(rows), "PodLimitsInstanceSet": rows}
	}
	return tencentError("InvalidAction", "The action does not exist.")
}

// page insists on the JSON kind that the action takes its Offset and Limit in.
func (q *tencentRequest) page(seen view, set string, kind jsontext.Kind, rows []object) object {
	number := func(value jsontext.Value, absent int) (int, bool) {
		if value == nil {
			return absent, true
		}
		n, err := strconv.Atoi(strings.Trim(string(value), `"`))
		return n, err == nil && n >= 0 && value.Kind() == kind
	}
	offset, goodOffset := number(q.Offset, 0)
	limit, goodLimit := number(q.Limit, 20)
	if !goodOffset || !goodLimit || limit > 100 {
		return tencentError("InvalidParameter", "Offset or Limit has the wrong type or is out of range.")
	}
	shown, _ := page(rows, offset, limit, seen.pageSize)
	return object{"TotalCount": len(rows), set: shown}
}

func tencentTags(tags snapshot.Labels) (rows []object) {
	for key, value := range tags {
		rows = append(rows, object{"Key": key, "Value": value})
	}
	return rows
}

func tencentSubnets(seen view, wanted filters) (rows []object) {
	for _, s := range seen.Subnets {
		if wanted.admits("vpc-id", s.VPC) {
			rows = append(rows, object{
				"SubnetId": s.ID, "SubnetName": s.Name, "VpcId": s.VPC, "Zone": s.Zone, "CidrBlock": s.CIDR,
				"AvailableIpAddressCount": s.Available, "TagSet": tencentTags(s.Tags),
			})
		}
	}
	return rows
}

func tencentVPCs(seen view, wanted filters) (rows []object) {
	for _, vpc := range seen.vpcs() {
		row, assistants := object{"VpcId": vpc.ID}, []object{}
		for i, cidr := range vpc.CIDRs {
			if i == 0 {
				row["CidrBlock"] = cidr
			} else {
				assistants = append(assistants, object{"CidrBlock": cidr, "AssistantType": 0})
			}
		}
		if row["AssistantCidrSet"] = assistants; wanted.admits("vpc-id", vpc.ID) {
			rows = append(rows, row)
		}
	}
	return rows
}

func tencentInterfaces(seen view, wanted filters) (rows []object) {
	for _, eni := range seen.Interfaces {
		if !wanted.admits("vpc-id", seen.vpcOf(eni), "subnet-id", eni.Subnet, "attachment.instance-id", eni.Instance) {
			continue
		}
		addresses := []object{{"PrivateIpAddress": eni.Primary, "Primary": true}}
		for _, address := range eni.Secondaries {
			addresses = append(addresses, object{"PrivateIpAddress": address, "Primary": false})
		}
		row := object{
			"NetworkInterfaceId": eni.ID, "NetworkInterfaceDescription": eni.Description, "SubnetId": eni.Subnet, "VpcId": seen.vpcOf(eni),
			"Primary": eni.DeleteOnTermination, "PrivateIpAddressSet": addresses, "TagSet": tencentTags(eni.Tags), "Attachment": nil,
			"CreatedTime": eni.Created.In(tencent.TimeZone).Format(time.DateTime),
		}
		if eni.Instance != "" {
			row["Attachment"] = object{"InstanceId": eni.Instance, "DeviceIndex": eni.DeviceIndex, "InstanceAccountId": seen.Account}
		}
		rows = append(rows, row)
	}
	return rows
}

func tencentClusters(seen view) (rows []object) {
	for _, other := range seen.clusters {
		rows = append(rows, object{"ClusterId": other.id, "ClusterNetworkSettings": object{"VpcId": other.vpc, "Subnets": []string{"subnet-other"}}})
	}
	if tke := seen.Cluster; tke != nil && len(seen.Subnets) > 0 {
		rows = append(rows, object{"ClusterId": cmp.Or(tke.ID, DefaultCluster), "ClusterNetworkSettings": object{
			"VpcId": seen.Subnets[0].VPC, "Subnets": tke.PodSubnets, "ClusterCIDR": tke.PodRange, "ServiceCIDR": tke.ServiceRange,
		}})
	}
	return rows
}
