// Package reader reads an AKS cluster and its virtual network. It only sends GET.
package reader

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/azure"
	"github.com/podberth/podberth/internal/collect/httpapi"
	"github.com/podberth/podberth/internal/snapshot"
)

// EndpointVariable names the environment variable for a Resource Manager other than the public cloud's.
const EndpointVariable = "AZURE_RESOURCE_MANAGER_ENDPOINT"

const (
	clusterAPI = "?api-version=2025-05-01"
	networkAPI = "?api-version=2024-05-01"
)

// Reader declares the reader.
var Reader = &cloud.Reader{Provider: azure.Provider, Connect: connect}

type client struct {
	api                            httpapi.Client
	endpoint, region, subscription string
	cluster                        cloud.Cluster
}

// connect finds credentials in the environment, a workload or managed identity, or az.
func connect(ctx context.Context, to cloud.Connection) (cloud.Account, error) {
	ctx, cancel := context.WithTimeout(ctx, to.Timeout)
	defer cancel()
	endpoint := strings.TrimSuffix(cmp.Or(os.Getenv(EndpointVariable), "https://management.azure.com"), "/")
	var token azcore.AccessToken
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err == nil {
		// One token outlasts a reading, and az takes a second for each.
		token, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{endpoint + "/.default"}})
	}
	if err != nil {
		// The library's error has a paragraph for each place that it tried.
		return nil, &cloud.CallError{Fault: cloud.Unauthenticated, Detail: "no usable credentials were found"}
	}
	authorize := func(request *http.Request) error {
		request.Header.Set("Authorization", "Bearer "+token.Token)
		return nil
	}
	api := httpapi.Client{Authorize: authorize, Timeout: to.Timeout}
	return &client{api: api, endpoint: endpoint, region: to.Region}, nil
}

func (c *client) Region() string { return c.region }

// ID returns "", since the reply about the cluster names the subscription.
func (*client) ID(context.Context) string { return "" }

// read returns a resource, or every page of a list.
func (c *client) read(ctx context.Context, action, resource string) ([]*cloud.Reply, error) {
	var rows []json.RawMessage
	err := c.api.Pages(ctx, action, c.endpoint+resource, func(body []byte) (string, error) {
		var page struct {
			Value    []json.RawMessage
			NextLink string
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return "", fmt.Errorf("%s: %w", action, err)
		}
		if rows = append(rows, page.Value...); page.Value == nil {
			rows = append(rows, body)
		}
		if page.NextLink == "" {
			return "", nil
		}
		// The token goes to our endpoint alone, whatever host the link names.
		next, err := url.Parse(page.NextLink)
		if err != nil {
			return "", fmt.Errorf("%s: %w", action, err)
		}
		return c.endpoint + "/" + strings.TrimPrefix(next.RequestURI(), "/"), nil
	})
	if err != nil {
		return nil, err
	}
	return azure.Provider.DecodeRows(rows)
}

func (c *client) Locate(ctx context.Context, machines []*snapshot.Node) ([]string, error) {
	c.subscription, _ = azure.GroupOf(machines[0].ProviderID)
	replies, err := c.read(ctx, "Microsoft.ContainerService/managedClusters/read",
		"/subscriptions/"+url.PathEscape(c.subscription)+
			"/providers/Microsoft.ContainerService/managedClusters"+clusterAPI)
	if err != nil {
		return nil, err
	}
	if c.cluster, err = cloud.ClusterOf(machines, replies, "subscription "+c.subscription); err != nil {
		return nil, err
	}
	return []string{strings.ToLower(c.cluster.VPCPath)}, nil
}

func (c *client) Lists([]string) []cloud.Call {
	return []cloud.Call{
		c.cluster.Call(azure.Name, c.subscription),
		{Kind: snapshot.KindSubnet, Read: func(ctx context.Context) ([]*cloud.Reply, error) {
			return c.read(ctx, "Microsoft.Network/virtualNetworks/read", c.cluster.VPCPath+networkAPI)
		}},
	}
}

func (c *client) Details(_ *snapshot.Snapshot, _ []string, known *snapshot.Cloud) (calls []cloud.Call) {
	for _, vnet := range known.VPCs {
		i := slices.IndexFunc(known.Subnets, func(subnet *snapshot.Subnet) bool { return subnet.VPC == vnet.ID })
		if i < 0 {
			continue
		}
		usages := path.Dir(path.Dir(known.Subnets[i].Path)) + "/usages" + networkAPI
		calls = append(calls, cloud.Call{
			Kind: snapshot.KindSubnet, Subnet: known.Subnets[i].ID,
			Read: func(ctx context.Context) ([]*cloud.Reply, error) {
				return c.read(ctx, "Microsoft.Network/virtualNetworks/usages/read", usages)
			},
		})
	}
	return calls
}
