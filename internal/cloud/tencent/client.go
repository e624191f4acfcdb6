// Package tencent reads a TKE cluster's VPC and settings. It makes no call that changes anything.
package tencent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"
	tcerr "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/errors"
	tchttp "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/http"
	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/profile"
	"golang.org/x/time/rate"

	"github.com/podberth/podberth/internal/collect/cloudreply"
	"github.com/podberth/podberth/internal/snapshot"
)

// EndpointVariable names the environment variable that sends every call to one URL.
const EndpointVariable = "TENCENTCLOUD_ENDPOINT_URL"

const (
	attempts     = 5
	firstBackoff = 200 * time.Millisecond
	// callsPerSecond is half the lowest documented limit, which the CNI shares.
	callsPerSecond = 10
)

// Client reads one region of one account.
type Client struct {
	sdk      *common.Client
	endpoint *url.URL // nil for Tencent's own
	limiter  *rate.Limiter
	patience time.Duration
	// cluster is the TKE cluster's ID, if the user gave it.
	cluster string
}

// RegionOf returns the region of a node's zone, or "". TKE's region label holds an abbreviation that the API does not take.
func RegionOf(node *snapshot.Node) string { return cloudreply.TencentRegion(node.Zone()) }

// Connect finds credentials. Each call, with its retries, may take as long as patience.
func Connect(ctx context.Context, profileName, region, cluster string, patience time.Duration) (*Client, error) {
	settings := profile.NewClientProfile()
	settings.Language = "en-US"
	c := &Client{limiter: rate.NewLimiter(callsPerSecond, callsPerSecond), patience: patience, cluster: cluster}
	// The shared transport, so that a controller's clients do not each keep connections open.
	c.sdk = common.NewCommonClient(nil, cmp.Or(region, os.Getenv("TENCENTCLOUD_REGION"), os.Getenv("TKE_REGION")), settings).
		WithHttpTransport(http.DefaultTransport)
	if value := os.Getenv(EndpointVariable); value != "" {
		endpoint, err := url.Parse(value)
		if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
			return nil, fmt.Errorf("%s is not an http or https URL", EndpointVariable)
		}
		c.endpoint = endpoint
	}
	credential, err := c.findCredential(ctx, profileName)
	if err != nil {
		return nil, &cloudreply.CallError{Fault: cloudreply.Unauthenticated, Detail: err.Error()}
	}
	c.sdk.WithCredential(credential)
	return c, nil
}

// Region returns the region in use, which the environment may have supplied.
func (c *Client) Region() string { return c.sdk.GetRegion() }

// Account returns "": the interfaces name their account, so no call is spent on it.
func (c *Client) Account(context.Context) string { return "" }

// action is one operation of one service.
type action struct{ service, version, name string }

func vpc(name string) action { return action{"vpc", "2017-03-12", name} }
func tke(name string) action { return action{"tke", "2018-05-25", name} }

// call returns the body of a reply. The SDK's own retries are not used: they sleep through a cancelled context.
func (c *Client) call(ctx context.Context, what action, parameters any) ([]byte, error) {
	encoded, err := json.Marshal(parameters)
	if err != nil {
		return nil, fmt.Errorf("encode a request to %s: %w", what.name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	for attempt := 1; ; attempt++ {
		body, err := c.send(ctx, what, encoded)
		if err == nil {
			return body, nil
		}
		failed, passing := classify(what, err)
		if ctx.Err() != nil {
			failed.Fault, failed.Detail = cloudreply.Unavailable, "no answer in time"
		}
		if !passing || attempt == attempts {
			return nil, failed
		}
		backoff := firstBackoff << (attempt - 1)
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)): //nolint:gosec // Jitter is no secret.
		case <-ctx.Done():
			return nil, failed
		}
	}
}

func (c *Client) send(ctx context.Context, what action, parameters []byte) ([]byte, error) {
	if err := c.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	request := tchttp.NewCommonRequest(what.service, what.version, what.name)
	request.SetContext(ctx)
	request.SetSkipSign(what == assumeRole)
	switch {
	case c.endpoint != nil:
		request.SetScheme(c.endpoint.Scheme)
		request.SetDomain(c.endpoint.Host)
	case strings.HasSuffix(c.Region(), "-fsi"): // Financial regions are isolated from the common domain.
		request.SetDomain(what.service + "." + c.Region() + ".tencentcloudapi.com")
	}
	if err := request.SetActionParameters(parameters); err != nil {
		return nil, err
	}
	response := tchttp.NewCommonResponse()
	if err := c.sdk.Send(request, response); err != nil {
		return nil, err
	}
	return response.GetBody(), nil
}

// classify also reports whether the fault may pass.
func classify(what action, err error) (failed *cloudreply.CallError, passing bool) {
	failed = &cloudreply.CallError{Action: what.service + ":" + what.name, Detail: err.Error()}
	refusal, refused := errors.AsType[*tcerr.TencentCloudSDKError](err)
	if !refused {
		return failed, true
	}
	failed.Detail = refusal.Code + ": " + refusal.Message
	family, _, _ := strings.Cut(refusal.Code, ".")
	switch {
	case strings.Contains(refusal.Code, "UnauthorizedOperation"), strings.Contains(refusal.Code, "CamNoAuth"):
		failed.Fault, failed.Detail = cloudreply.Denied, refusal.Code
	case family == "AuthFailure":
		failed.Fault, failed.Detail = cloudreply.Unauthenticated, "the credentials are expired or invalid ("+refusal.Code+")"
	case family == "RequestLimitExceeded":
		failed.Fault, passing = cloudreply.Throttled, true
	case family == "ClientError", family == "InternalError", family == "InternalServerError", family == "ServiceUnavailable":
		passing = true
	}
	return failed, passing
}
