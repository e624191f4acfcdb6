package fakecloud

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
)

// markup is encoded XML.
type markup string

func element(name string, children ...markup) markup {
	var out strings.Builder
	for _, child := range children {
		out.WriteString(string(child))
	}
	return markup("<" + name + ">" + out.String() + "</" + name + ">")
}

// leaf leaves out an empty value, as EC2 does.
func leaf(name string, value any) markup {
	if valid, ok := value.(interface{ IsValid() bool }); value == "" || ok && !valid.IsValid() {
		return ""
	}
	var out strings.Builder
	_ = xml.EscapeText(&out, fmt.Append(nil, value)) // A Builder never fails.
	return element(name, markup(out.String()))
}

func item(children ...markup) markup { return element("item", children...) }

type refusal struct {
	status        int
	code, message string
}

var awsRefusals = map[Fault]refusal{
	Denied:    {http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation."},
	Throttled: {http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."},
	Expired:   {http.StatusBadRequest, "RequestExpired", "Request has expired."},
	Broken:    {http.StatusInternalServerError, "InternalError", "An internal error has occurred."},
}

// ec2List is one of EC2's paged calls.
type ec2List struct {
	set     string
	maxPage int
	rows    func(view, filters, url.Values) []markup
}

var ec2Lists = map[string]ec2List{
	"DescribeSubnets":           {"subnetSet", 1000, ec2Subnets},
	"DescribeNetworkInterfaces": {"networkInterfaceSet", 1000, ec2Interfaces},
	"GetSubnetCidrReservations": {"subnetIpv4CidrReservationSet", 1000, ec2Reservations},
	"DescribeInstanceTypes":     {"instanceTypeSet", 100, ec2InstanceTypes},
	"DescribeRouteTables":       {"routeTableSet", 100, ec2RouteTables},
	"DescribeVpcs":              {"vpcSet", 1000, ec2VPCs},
	"DescribeInstances":         {"reservationSet", 1000, ec2Instances},
}

func (f *Fake) serveAWS(w http.ResponseWriter, r *http.Request) {
	action := r.FormValue("Action")
	// The signature's scope is key/date/region/service/aws4_request.
	scope := append(strings.Split(r.Header.Get("Authorization"), "/"), "", "")
	seen, failure := f.admit(r, action, scope[2])
	body, refused := answerAWS(seen, action, r.Form)
	if failure != 0 {
		refused = awsRefusals[failure]
	}
	w.Header().Set("Content-Type", "text/xml")
	if refused.code != "" {
		w.WriteHeader(refused.status)
		body = element("Response", element("Errors", element("Error", leaf("Code", refused.code), leaf("Message", refused.message))))
	}
	_, _ = w.Write([]byte(body))
}

func answerAWS(seen view, action string, form url.Values) (markup, refusal) {
	if action == "GetCallerIdentity" {
		return element(action+"Response", element(action+"Result", leaf("Account", seen.Account))), refusal{}
	}
	list, known := ec2Lists[action]
	if !known {
		return "", refusal{http.StatusBadRequest, "InvalidAction", "The action is not valid for this web service."}
	}
	limit, err := strconv.Atoi(cmp.Or(form.Get("MaxResults"), strconv.Itoa(list.maxPage)))
	if err != nil || limit < 5 || limit > list.maxPage {
		return "", refusal{http.StatusBadRequest, "InvalidParameterValue", "MaxResults is out of range."}
	}
	offset, err := strconv.Atoi(cmp.Or(form.Get("NextToken"), "0"))
	if err != nil {
		return "", refusal{http.StatusBadRequest, "InvalidPaginationToken", "The token is not valid."}
	}
	wanted := filters{}
	for i := 1; form.Has(fmt.Sprintf("Filter.%d.Name", i)); i++ {
		name := form.Get(fmt.Sprintf("Filter.%d.Name", i))
		for j := 1; form.Has(fmt.Sprintf("Filter.%d.Value.%d", i, j)); j++ {
			wanted[name] = append(wanted[name], form.Get(fmt.Sprintf("Filter.%d.Value.%d", i, j)))
		}
		if len(wanted[name]) > 200 {
			return "", refusal{http.StatusBadRequest, "FilterLimitExceeded", "The maximum number of filter values is 200."}
		}
	}
	rows, more := page(list.rows(seen, wanted, form), offset, limit, seen.pageSize)
	if seen.rareShapes && !form.Has("NextToken") {
		rows, more = nil, true
	}
	var token markup
	if more {
		token = leaf("nextToken", offset+len(rows))
	}
	return element(action+"Response", element(list.set, rows...), token), refusal{}
}

func ec2Tags(tags snapshot.Labels, more ...markup) markup {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		more = append(more, item(leaf("key", key), leaf("value", tags[key])))
	}
	return element("tagSet", more...)
}

func ec2Subnets(seen view, wanted filters, _ url.Values) (rows []markup) {
	for _, s := range seen.Subnets {
		if wanted.admits("vpc-id", s.VPC) {
			owner := choose(seen.rareShapes, "444455556666", seen.Account)
			rows = append(rows, item(leaf("subnetId", s.ID), leaf("vpcId", s.VPC), leaf("ownerId", owner),
				leaf("cidrBlock", s.CIDR), leaf("ipv6Native", !s.CIDR.IsValid()),
				leaf("availabilityZone", s.Zone), leaf("availableIpAddressCount", s.Available), leaf("mapPublicIpOnLaunch", s.Public),
				ec2Tags(s.Tags, item(leaf("key", "Name"), leaf("value", s.Name)))))
		}
	}
	return rows
}

func ec2Interfaces(seen view, wanted filters, form url.Values) (rows []markup) {
	for _, eni := range seen.Interfaces {
		if eni.Managed && !seen.rareShapes && form.Get("IncludeManagedResources") != "true" ||
			!wanted.admits("vpc-id", seen.vpcOf(eni), "subnet-id", eni.Subnet, "attachment.instance-id", eni.Instance) {
			continue
		}
		addresses := []markup{item(leaf("privateIpAddress", eni.Primary), leaf("primary", true))}
		for _, address := range eni.Secondaries {
			addresses = append(addresses, item(leaf("privateIpAddress", address), leaf("primary", false)))
		}
		var prefixes, created []markup
		for _, prefix := range eni.Prefixes {
			prefixes = append(prefixes, item(leaf("ipv4Prefix", prefix)))
		}
		if !eni.Created.IsZero() {
			created = append(created, item(leaf("key", "node.k8s.amazonaws.com/createdAt"), leaf("value", eni.Created.Format(time.RFC3339))))
		}
		state := leaf("status", "available")
		if eni.Attached || eni.Instance != "" {
			state = leaf("status", "in-use") + element("attachment", leaf("instanceId", eni.Instance), leaf("status", "attached"),
				leaf("deviceIndex", eni.DeviceIndex), leaf("networkCardIndex", eni.Card), leaf("deleteOnTermination", eni.DeleteOnTermination))
		}
		rows = append(rows, item(leaf("networkInterfaceId", eni.ID), leaf("subnetId", eni.Subnet), leaf("vpcId", seen.vpcOf(eni)), state,
			leaf("interfaceType", eni.Type), leaf("description", eni.Description),
			element("operator", leaf("managed", eni.Managed && !seen.rareShapes)),
			leaf("requesterManaged", eni.Managed && seen.rareShapes),
			leaf("privateIpAddress", eni.Primary), element("privateIpAddressesSet", addresses...), element("ipv4PrefixSet", prefixes...),
			ec2Tags(eni.Tags, created...)))
	}
	return rows
}

func ec2Instances(seen view, wanted filters, _ url.Values) (rows []markup) {
	for _, eni := range seen.Interfaces {
		if eni.Instance != "" && eni.DeviceIndex == 0 && wanted.admits("instance-id", eni.Instance) {
			rows = append(rows, item(element("instancesSet", item(leaf("instanceId", eni.Instance), leaf("vpcId", seen.vpcOf(eni))))))
		}
	}
	return rows
}

func ec2Reservations(seen view, _ filters, form url.Values) (rows []markup) {
	for _, r := range seen.Reservations {
		if r.Subnet == form.Get("SubnetId") {
			rows = append(rows, item(leaf("subnetCidrReservationId", r.ID), leaf("subnetId", r.Subnet), leaf("cidr", r.CIDR),
				leaf("reservationType", choose(r.Explicit, "explicit", "prefix"))))
		}
	}
	return rows
}

func ec2InstanceTypes(seen view, wanted filters, _ url.Values) (rows []markup) {
	for _, t := range seen.InstanceTypes {
		if !wanted.admits("instance-type", t.Name) {
			continue
		}
		kind := leaf("hypervisor", choose(t.SupportsPrefixes, "nitro", "xen"))
		interfaces := leaf("maximumNetworkInterfaces", t.Interfaces)
		if seen.rareShapes && t.SupportsPrefixes {
			kind = leaf("bareMetal", true)
			interfaces = leaf("maximumNetworkInterfaces", 2*t.Interfaces) + leaf("defaultNetworkCardIndex", 0) +
				element("networkCards", item(leaf("networkCardIndex", 0), interfaces),
					item(leaf("networkCardIndex", 1), interfaces))
		}
		rows = append(rows, item(leaf("instanceType", t.Name), kind,
			element("networkInfo", interfaces, leaf("ipv4AddressesPerInterface", t.AddressesPerInterface))))
	}
	return rows
}

func ec2RouteTables(seen view, wanted filters, _ url.Values) (rows []markup) {
	for _, table := range seen.RouteTables {
		if !wanted.admits("vpc-id", table.VPC) {
			continue
		}
		associations := []markup{item(leaf("main", len(table.Subnets) == 0))}
		for _, subnet := range table.Subnets {
			associations = append(associations, item(leaf("subnetId", subnet)))
		}
		var routes []markup
		for _, r := range table.Routes {
			routes = append(routes, item(leaf("destinationCidrBlock", r.Destination), leaf("instanceId", r.Instance), leaf("gatewayId", r.Target),
				leaf("state", choose(r.Blackhole, "blackhole", "active"))))
		}
		rows = append(rows, item(leaf("routeTableId", table.ID), leaf("vpcId", table.VPC),
			element("associationSet", associations...), element("routeSet", routes...)))
	}
	return rows
}

func ec2VPCs(seen view, wanted filters, _ url.Values) (rows []markup) {
	for _, vpc := range seen.vpcs() {
		var ranges []markup
		for _, cidr := range vpc.CIDRs {
			ranges = append(ranges, item(leaf("cidrBlock", cidr), element("cidrBlockState", leaf("state", "associated"))))
		}
		if wanted.admits("vpc-id", vpc.ID) {
			rows = append(rows, item(leaf("vpcId", vpc.ID), element("cidrBlockAssociationSet", ranges...)))
		}
	}
	return rows
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
