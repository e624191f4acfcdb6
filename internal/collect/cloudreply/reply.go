// Package cloudreply reads the replies of the AWS and Tencent APIs, live or as their command lines save them.
// It imports no SDK, and it alone decides which of a reply's fields are kept.
package cloudreply

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/snapshot"
)

// Reply is one page of one call.
type Reply struct {
	// Kind is what the call lists: KindPodSubnets for TKE's settings, and KindCloud for a failure.
	Kind snapshot.Kind
	snapshot.Cloud
	// Clusters are the rows of TKE's DescribeClusters.
	Clusters []Cluster
	// IDs name the rows. Total is how many the whole list has, where the cloud says.
	IDs   []string
	Total int
	// More means that the cloud gave a token for a further page.
	More bool
	// Failure is set when the call was refused.
	Failure *Failure
}

// Cluster is a TKE cluster and its VPC.
type Cluster struct {
	snapshot.TKECluster
	VPC string
}

// Failure is a cloud's refusal.
type Failure struct{ Code, Message string }

// IsKey reports whether a top-level key of a document marks it as a possible reply.
func IsKey(key string) bool {
	return slices.Contains([]string{
		"Subnets", "NetworkInterfaces", "InstanceTypes", "RouteTables", "Vpcs", "SubnetIpv4CidrReservations",
		"Response", "Error", "SubnetSet", "NetworkInterfaceSet", "VpcSet", "EnableIPAMD", "Clusters", "PodLimitsInstanceSet",
	}, key)
}

var rows = regexp.MustCompile(`^\[\s*[{\]]`)

// Decode reads one JSON object. It returns nil, and no error, for an object that is no known reply.
func Decode(document []byte) (*Reply, error) {
	var members map[string]jsontext.Value
	if err := unmarshal(document, &members); err != nil {
		return nil, err
	}
	if inner := members["Response"]; inner.Kind() == '{' {
		return Decode(inner)
	}
	// Templates and parameter files have the same keys, for lists of names.
	isList := func(key string) bool { return rows.Match(members[key]) }
	has := func(key string) bool { return members[key] != nil }
	switch {
	case members["Error"].Kind() == '{' && has("RequestId"), has("EnableIPAMD"), has("SubnetSet"), has("NetworkInterfaceSet"),
		has("VpcSet"), has("PodLimitsInstanceSet"), isList("Clusters") && has("TotalCount"):
		return decodeTencent(document, has)
	case slices.ContainsFunc([]string{"Subnets", "NetworkInterfaces", "InstanceTypes", "RouteTables", "Vpcs", "SubnetIpv4CidrReservations"}, isList):
		return decodeEC2(document)
	}
	return nil, nil //nolint:nilnil // Not being a reply is no fault.
}

func unmarshal(document []byte, into any) error {
	if err := json.Unmarshal(document, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return fmt.Errorf("read a cloud reply: %w", err)
	}
	return nil
}

// AddTo appends the reply's objects to a cloud.
func (r *Reply) AddTo(cloud *snapshot.Cloud) {
	cloud.Provider = r.Provider
	if cloud.Account == "" {
		cloud.Account = r.Account
	}
	if cloud.Region == "" {
		cloud.Region = r.Region
	}
	cloud.VPCs = append(cloud.VPCs, r.VPCs...)
	cloud.Subnets = append(cloud.Subnets, r.Subnets...)
	cloud.Interfaces = append(cloud.Interfaces, r.Interfaces...)
	cloud.Reservations = append(cloud.Reservations, r.Reservations...)
	cloud.InstanceTypes = append(cloud.InstanceTypes, r.InstanceTypes...)
	cloud.RouteTables = append(cloud.RouteTables, r.RouteTables...)
	if r.TKE != nil {
		MergeTKE(cloud, *r.TKE)
	}
}

// MergeTKE fills in the cluster's settings that are not yet known. Two calls each give a part.
func MergeTKE(cloud *snapshot.Cloud, more snapshot.TKECluster) {
	if cloud.TKE == nil {
		cloud.TKE = &more
		return
	}
	known := cloud.TKE
	if known.PodSubnets == nil {
		known.PodSubnets = more.PodSubnets
	}
	if more.ID != "" {
		known.ID, known.PodRange, known.ServiceRange = more.ID, more.PodRange, more.ServiceRange
	}
	if more.Phase != "" {
		known.Phase, known.Reason, known.ClaimExpiry = more.Phase, more.Reason, more.ClaimExpiry
	}
}

// word is a string that YAML may have saved without quotes, as a number or a boolean.
type word string

func (w *word) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*w = word(token.String())
	}
	return err
}

type tag struct{ Key, Value word }

// keptTags begin the tags that select a subnet or tell who owns an interface. Others may be private.
var keptTags = []string{
	"kubernetes.io/", "cni.networking.k8s.aws/", "karpenter.sh/", "node.k8s.amazonaws.com/", "cluster.k8s.amazonaws.com/",
	"vpcresources.k8s.aws/", "eks:", "io.cilium/", "tke",
}

func keepTags(tags []tag) (kept snapshot.Labels) {
	for _, t := range tags {
		if slices.ContainsFunc(keptTags, func(prefix string) bool { return strings.HasPrefix(string(t.Key), prefix) }) {
			if kept == nil {
				kept = snapshot.Labels{}
			}
			kept[string(t.Key)] = string(t.Value)
		}
	}
	return kept
}

// assigned is a row of an interface's addresses, which both clouds write alike.
type assigned struct {
	Address netip.Addr `json:"PrivateIpAddress"`
	Primary bool
}

func assign(eni *snapshot.Interface, addresses []assigned) {
	for _, a := range addresses {
		switch {
		case a.Primary:
			eni.Primary = a.Address
		case a.Address.IsValid() && a.Address != eni.Primary:
			eni.Secondaries = append(eni.Secondaries, a.Address)
		}
	}
}

// freeCount refuses a subnet without its count, which would otherwise read as full.
func freeCount(subnet string, count *int) (int, error) {
	if count == nil {
		return 0, fmt.Errorf("subnet %q has no AvailableIpAddressCount: save the whole reply, without --query or --filter", subnet)
	}
	return *count, nil
}
