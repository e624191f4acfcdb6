package reader

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/podberth/podberth/internal/cloud"
	amazon "github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/collect/httpapi"
	"github.com/podberth/podberth/internal/snapshot"
	"k8s.io/apimachinery/pkg/util/sets"
)

// emptyBodyHash is the SHA-256 of a GET's body, which its signature covers.
const emptyBodyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// nodeGroups returns a call for each managed node group. It signs them itself, since one GET does not justify
// linking the EKS client.
func (c *client) nodeGroups(cluster *snapshot.Snapshot, known *snapshot.Cloud) (calls []cloud.Call) {
	named := &snapshot.Snapshot{Nodes: slices.Clone(cluster.Nodes),
		Cloud: snapshot.Cloud{Interfaces: slices.Clone(known.Interfaces)}}
	named.Seal()
	_, ofContext, _ := strings.Cut(cluster.Source.Context, ":cluster/")
	name := cmp.Or(amazon.ClusterName(named), ofContext)
	if name == "" {
		return nil
	}
	endpoint := "https://eks." + c.region + ".amazonaws.com"
	if strings.HasPrefix(c.region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_EKS"), aws.ToString(c.settings.BaseEndpoint), endpoint)
	api := httpapi.Client{Timeout: c.timeout, Authorize: func(request *http.Request) error {
		keys, err := c.settings.Credentials.Retrieve(request.Context())
		if err != nil {
			return err
		}
		return v4.NewSigner().SignHTTP(request.Context(), keys, request, emptyBodyHash, "eks", c.region, time.Now())
	}}
	for _, group := range sets.List(sets.New(cloud.Convert(cluster.Nodes, amazon.NodeGroupOf)...).Delete("")) {
		address := strings.TrimSuffix(endpoint, "/") + "/clusters/" + url.PathEscape(name) + "/node-groups/" +
			url.PathEscape(group)
		calls = append(calls, cloud.Call{Kind: snapshot.KindNodePools,
			Read: func(ctx context.Context) ([]*cloud.Reply, error) {
				body, err := api.Get(ctx, "eks:DescribeNodegroup", address)
				if err != nil {
					return nil, err
				}
				return amazon.Provider.DecodeRows([]json.RawMessage{body})
			}})
	}
	return calls
}
