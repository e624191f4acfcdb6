// Package reader reads a TKE cluster's VPC and settings. It makes no call that changes anything.
package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/tencent"
)

// EndpointVariable names the environment variable that sends every call to one URL.
const EndpointVariable = "TENCENTCLOUD_ENDPOINT_URL"

// callsPerSecond is half the lowest documented limit, which the CNI shares.
const callsPerSecond = 10

var backoff = wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Factor: 2, Jitter: 1}

// client reads one region of one account.
type client struct {
	sdk      *common.Client
	endpoint *url.URL // nil for Tencent's own
	limiter  *rate.Limiter
	timeout  time.Duration
	// cluster is the TKE cluster's ID, if the user gave it.
	cluster string
}

// Reader declares the reader.
var Reader = &cloud.Reader{
	Provider: tencent.Provider, Connect: connect,
	ClusterFlag: "tke-cluster", ClusterFlagUsage: "TKE cluster ID (default: the one that has the nodes)",
}

func connect(ctx context.Context, to cloud.Connection) (cloud.Account, error) {
	settings := profile.NewClientProfile()
	settings.Language = "en-US"
	c := &client{limiter: rate.NewLimiter(callsPerSecond, callsPerSecond), timeout: to.Timeout, cluster: to.Cluster}
	region := cmp.Or(to.Region, os.Getenv("TENCENTCLOUD_REGION"), os.Getenv("TKE_REGION"))
	// The shared transport, so that a controller's clients do not each keep connections open.
	c.sdk = common.NewCommonClient(nil, region, settings).WithHttpTransport(http.DefaultTransport)
	if value := os.Getenv(EndpointVariable); value != "" {
		endpoint, err := url.Parse(value)
		if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
			return nil, fmt.Errorf("%s is not an http or https URL", EndpointVariable)
		}
		c.endpoint = endpoint
	}
	credential, err := c.findCredential(ctx, to.Profile)
	if err != nil {
		return nil, &cloud.CallError{Fault: cloud.Unauthenticated, Detail: err.Error()}
	}
	c.sdk.WithCredential(credential)
	return c, nil
}

func (c *client) Region() string { return c.sdk.GetRegion() }

// ID returns "": the interfaces name their account, so no call is spent on it.
func (c *client) ID(context.Context) string { return "" }

// action is one operation of one service.
type action struct{ service, version, name string }

func (a action) String() string { return a.service + ":" + a.name }

func vpc(name string) action { return action{"vpc", "2017-03-12", name} }
func tke(name string) action { return action{"tke", "2018-05-25", name} }

// call returns the body of a reply. The SDK's own retries are not used: they sleep through a cancelled context.
func (c *client) call(ctx context.Context, what action, parameters any) ([]byte, error) {
	encoded, err := json.Marshal(parameters)
	if err != nil {
		return nil, fmt.Errorf("encode a request to %s: %w", what.name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var body []byte
	var failed *cloud.CallError
	err = wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (done bool, err error) {
		if body, err = c.send(ctx, what, encoded); err == nil {
			return true, nil
		}
		var temporary bool
		if failed, temporary = classify(what, err); temporary && ctx.Err() == nil {
			return false, nil
		}
		return false, failed
	})
	switch {
	case err == nil:
		return body, nil
	case failed == nil, ctx.Err() != nil && failed.Fault != cloud.Throttled:
		return nil, &cloud.CallError{Action: what.String(), Detail: "no answer in time"}
	}
	return nil, failed
}

func (c *client) send(ctx context.Context, what action, parameters []byte) ([]byte, error) {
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

// classify also reports whether a retry may succeed.
func classify(what action, err error) (failed *cloud.CallError, temporary bool) {
	failed = &cloud.CallError{Action: what.String(), Detail: err.Error()}
	refusal, refused := errors.AsType[*tcerr.TencentCloudSDKError](err)
	if !refused {
		return failed, true
	}
	failed.Detail = refusal.Code + ": " + refusal.Message
	family, _, _ := strings.Cut(refusal.Code, ".")
	switch {
	case strings.Contains(refusal.Code, "UnauthorizedOperation"), strings.Contains(refusal.Code, "CamNoAuth"),
		strings.Contains(refusal.Code, "RBACForbidden"):
		failed.Fault, failed.Detail = cloud.Denied, refusal.Code
	case family == "AuthFailure":
		failed.Fault, failed.Detail = cloud.Unauthenticated, cloud.BadCredentials(refusal.Code)
	case family == "RequestLimitExceeded":
		failed.Fault, temporary = cloud.Throttled, true
	case family == "ClientError", family == "InternalError", family == "InternalServerError", family == "ServiceUnavailable":
		temporary = true
	}
	return failed, temporary
}
