// Package reader reads a GKE cluster and its subnets. It only sends GET.
package reader

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/collect/httpapi"
	"github.com/podberth/podberth/internal/snapshot"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Reader declares the reader.
var Reader = &cloud.Reader{Provider: gcp.Provider, Connect: connect}

type client struct {
	api             httpapi.Client
	region, project string
	cluster         cloud.Cluster
}

// endpoint returns where an API is served. gcloud reads the same variables.
func endpoint(service, path string) string {
	override := os.Getenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_" + strings.ToUpper(service))
	return strings.TrimSuffix(cmp.Or(override, "https://"+service+".googleapis.com"+path), "/")
}

// connect finds the Application Default Credentials.
func connect(ctx context.Context, to cloud.Connection) (cloud.Account, error) {
	// The library asks for tokens with this client, and some of its calls take no context.
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: to.Timeout})
	tokens, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		detail, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "google: "), ". See ")
		return nil, &cloud.CallError{Fault: cloud.Unauthenticated, Detail: detail}
	}
	authorize := func(request *http.Request) error {
		token, err := tokens.Token()
		if err == nil {
			token.SetAuthHeader(request)
		}
		return err
	}
	return &client{api: httpapi.Client{Authorize: authorize, Timeout: to.Timeout}, region: to.Region}, nil
}

func (c *client) Region() string { return c.region }

// ID returns "", since the reply about the cluster names the project.
func (*client) ID(context.Context) string { return "" }

func (c *client) Locate(ctx context.Context, machines []*snapshot.Node) ([]string, error) {
	c.project = cloud.MostCommon(machines, gcp.ProjectOf)
	body, err := c.api.Get(ctx, "container.clusters.list",
		endpoint("container", "")+"/v1/projects/"+url.PathEscape(c.project)+"/locations/-/clusters")
	if err != nil {
		return nil, err
	}
	var list struct{ Clusters []json.RawMessage }
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("read the list of clusters: %w", err)
	}
	replies, err := gcp.Provider.DecodeRows(list.Clusters)
	if err != nil {
		return nil, err
	}
	if c.cluster, err = cloud.ClusterOf(machines, replies, "project "+c.project); err != nil {
		return nil, err
	}
	return []string{c.cluster.VPC}, nil
}

// Lists asks for the cluster's own subnets by name, since the user of a Shared VPC may not list the others.
func (c *client) Lists([]string) []cloud.Call {
	calls := []cloud.Call{
		c.cluster.Call(gcp.Name, c.project),
		{Kind: snapshot.KindVPC, Read: c.listSubnets},
	}
	subnets := sets.New[string]()
	for _, pool := range c.cluster.NodePools {
		subnets.Insert(pool.Subnets...)
	}
	for _, id := range sets.List(subnets) {
		project, region, name := gcp.SplitSubnet(id)
		address := compute(project) + "/regions/" + url.PathEscape(region) + "/subnetworks/" + url.PathEscape(name)
		calls = append(calls, cloud.Call{
			Kind: snapshot.KindSubnet, Subnet: id, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
				body, err := c.api.Get(ctx, "compute.subnetworks.get", address+"?views=WITH_UTILIZATION")
				if err != nil {
					return nil, err
				}
				return gcp.Provider.DecodeRows([]json.RawMessage{body})
			},
		})
	}
	return calls
}

func (*client) Details(*snapshot.Snapshot, []string, *snapshot.Cloud) []cloud.Call { return nil }

func compute(project string) string {
	return endpoint("compute", "/compute/v1") + "/projects/" + url.PathEscape(project)
}

// listSubnets reads the subnets of every region, since a new range may overlap none of the network's.
func (c *client) listSubnets(ctx context.Context) ([]*cloud.Reply, error) {
	host, _, _ := strings.Cut(c.cluster.VPC, "/")
	address := compute(host) + "/aggregated/subnetworks?returnPartialSuccess=true"
	var rows []json.RawMessage
	err := c.api.Pages(ctx, "compute.subnetworks.list", address, func(body []byte) (string, error) {
		var page struct {
			Items         map[string]struct{ Subnetworks []json.RawMessage }
			NextPageToken string
		}
		err := json.Unmarshal(body, &page)
		for _, region := range page.Items {
			rows = append(rows, region.Subnetworks...)
		}
		if page.NextPageToken == "" {
			return "", err
		}
		return address + "&pageToken=" + url.QueryEscape(page.NextPageToken), err
	})
	if err != nil {
		return nil, err
	}
	replies, err := gcp.Provider.DecodeRows(rows)
	return slices.DeleteFunc(replies, func(r *cloud.Reply) bool {
		return len(r.Subnets) == 0 || r.Subnets[0].VPC != c.cluster.VPC
	}), err
}
