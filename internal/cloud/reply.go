package cloud

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/snapshot"
)

// Replies says how to read a cloud's API replies, live or as its command line saves them.
type Replies struct {
	// Decode returns nil, and no error, for a document that is not one of this cloud's replies.
	// It alone decides which fields are kept.
	Decode func(Document) (*Reply, error)
	// SaveAllPages is the remedy for a saved list that is only one page.
	SaveAllPages string
	Output
}

// Output describes what a cloud's command line prints, so that the file reader can find it in pasted text.
type Output struct {
	// Keys are the top-level keys that mark a document as a possible reply, and PreambleKeys may come before them.
	Keys, PreambleKeys []string
	// Failures start what it prints in place of a reply.
	Failures []string
	// Kinds are the values that a reply may have under the key "kind".
	Kinds []string
}

// Reply is one page of one call.
type Reply struct {
	// Kind is what the call lists: KindPodSubnets for a managed cluster's settings, and KindCloud for a failure.
	Kind snapshot.Kind
	snapshot.Cloud
	// Clusters are the rows of a list of managed clusters.
	Clusters []Cluster
	// IDs name the rows. Total is how many the whole list has, where the cloud says.
	IDs   []string
	Total int
	// PageToken is the key of the token for a further page, if the cloud gave one.
	PageToken string
	// Failure is set when the call was refused.
	Failure *Failure
}

// Cluster is a managed cluster and its VPC.
type Cluster struct {
	snapshot.ManagedCluster
	VPC string
	// VPCPath is where the API has the VPC or, for an empty VPC, the list in which it is.
	VPCPath   string
	NodePools []*snapshot.NodePool
	// Runs, if set, reports whether a node is one of this cluster's.
	Runs func(*snapshot.Node) bool
}

// Reply returns the cluster's settings as the reply of a cloud.
func (c Cluster) Reply(provider snapshot.Provider) *Reply {
	return &Reply{
		Kind:  snapshot.KindNodePools,
		Cloud: snapshot.Cloud{Provider: provider, Cluster: &c.ManagedCluster, NodePools: c.NodePools},
	}
}

// Running returns the clusters that run one of some nodes. With no nodes to judge by, it returns them all.
func Running(clusters []Cluster, nodes []*snapshot.Node) []Cluster {
	return slices.DeleteFunc(slices.Clone(clusters), func(c Cluster) bool {
		return c.Runs != nil && len(nodes) > 0 && !slices.ContainsFunc(nodes, c.Runs)
	})
}

// Failure is a cloud's refusal.
type Failure struct{ Code, Message string }

// Decode reads one JSON object. It returns nil, and no error, for an object that is no cloud's reply.
func (r Registry) Decode(object []byte) (*Reply, error) {
	document, err := ParseDocument(object)
	if err != nil {
		return nil, err
	}
	for _, p := range r {
		if p.Replies.Decode == nil {
			continue
		}
		if reply, err := p.Replies.Decode(document); reply != nil || err != nil {
			return reply, err
		}
	}
	return nil, nil
}

// AddTo appends the reply's objects to a cloud.
func (r *Reply) AddTo(cloud *snapshot.Cloud) {
	cloud.Provider = r.Provider
	cloud.Account, cloud.Region = cmp.Or(cloud.Account, r.Account), cmp.Or(cloud.Region, r.Region)
	cloud.VPCs = append(cloud.VPCs, r.VPCs...)
	cloud.Subnets = append(cloud.Subnets, r.Subnets...)
	cloud.Interfaces = append(cloud.Interfaces, r.Interfaces...)
	cloud.Reservations = append(cloud.Reservations, r.Reservations...)
	cloud.InstanceTypes = append(cloud.InstanceTypes, r.InstanceTypes...)
	cloud.RouteTables = append(cloud.RouteTables, r.RouteTables...)
	cloud.NodePools, cloud.Counts = append(cloud.NodePools, r.NodePools...), append(cloud.Counts, r.Counts...)
	if r.Cluster != nil {
		mergeCluster(cloud, *r.Cluster)
	}
}

// Merge returns what some pages hold together.
func Merge(pages []*Reply) (all Reply) {
	for _, page := range pages {
		page.AddTo(&all.Cloud)
		all.Clusters = append(all.Clusters, page.Clusters...)
	}
	return all
}

// mergeCluster fills in the cluster's settings that are not yet known, since several calls may each give a part.
func mergeCluster(cloud *snapshot.Cloud, more snapshot.ManagedCluster) {
	known := cloud.Cluster
	if known == nil {
		cloud.Cluster = &more
		return
	}
	podSubnets := known.PodSubnets
	if len(podSubnets) == 0 { // An empty list, like a null one, means that the call does not say.
		podSubnets = more.PodSubnets
	}
	if more.ID == "" {
		more = *known
	}
	more.PodSubnets, cloud.Cluster = podSubnets, &more
}

// Document is a JSON object that may be a reply.
type Document struct {
	raw     []byte
	members map[string]jsontext.Value
}

// ParseDocument splits a JSON object into its members.
func ParseDocument(object []byte) (Document, error) {
	d := Document{raw: object}
	err := d.Unmarshal(&d.members)
	return d, err
}

// Unmarshal decodes the whole document.
func (d Document) Unmarshal(into any) error {
	err := json.Unmarshal(d.raw, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("read a cloud reply: %w", err)
	}
	return nil
}

// Has reports whether the document has a member.
func (d Document) Has(key string) bool { return d.members[key] != nil }

var rowsStart = regexp.MustCompile(`^\[\s*[{\]]`)

// HasRows reports a member that is a list of objects. Templates use the same keys for lists of names.
func (d Document) HasRows(key string) bool { return rowsStart.Match(d.members[key]) }

// Object returns a member that is an object, or nil.
func (d Document) Object(key string) []byte {
	if member := d.members[key]; member.Kind() == '{' {
		return member
	}
	return nil
}

// Word is a string that YAML may have saved without quotes, as a number or a boolean.
type Word string

// UnmarshalJSONFrom accepts any scalar.
func (w *Word) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*w = Word(token.String())
	}
	return err
}

// Number returns the word's value, and whether it is a number.
func (w Word) Number() (int, bool) {
	value, err := strconv.ParseFloat(string(w), 64)
	return int(value), err == nil
}

// Tags are a resource's tags as the replies list them.
type Tags []struct{ Key, Value Word }

// Keep returns the tags whose keys start with one of some prefixes. The others may be private.
func (tags Tags) Keep(prefixes ...string) (kept snapshot.Labels) {
	for _, tag := range tags {
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(string(tag.Key), p) }) {
			if kept == nil {
				kept = snapshot.Labels{}
			}
			kept[string(tag.Key)] = string(tag.Value)
		}
	}
	return kept
}

// Addresses are an interface's addresses as the replies list them.
type Addresses []struct {
	Address netip.Addr `json:"PrivateIpAddress"`
	Primary bool
}

// AssignTo sets an interface's primary and secondary addresses.
func (addresses Addresses) AssignTo(eni *snapshot.Interface) {
	for _, a := range addresses {
		switch {
		case a.Primary:
			eni.Primary = a.Address
		case a.Address.IsValid() && a.Address != eni.Primary:
			eni.Secondaries = append(eni.Secondaries, a.Address)
		}
	}
}

// FreeCount rejects a subnet that lacks its count of free addresses, which would otherwise read as full.
func FreeCount(subnet string, count *int) (int, error) {
	if count == nil {
		return 0, fmt.Errorf(
			"subnet %q has no AvailableIpAddressCount: save the whole output, without --query or --filter", subnet)
	}
	return max(0, *count), nil
}

// Convert turns each row of a reply into a fact.
func Convert[Row, Fact any](rows []Row, convert func(Row) Fact) []Fact {
	facts := make([]Fact, len(rows))
	for i, row := range rows {
		facts[i] = convert(row)
	}
	return facts
}
