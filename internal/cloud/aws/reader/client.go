// Package reader reads a cluster's VPC from EC2. It makes no call that changes anything.
package reader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/podberth/podberth/internal/cloud"
	amazon "github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	attempts   = 5
	maxBackoff = 2 * time.Second
	// identityTimeout is short because private clusters often have no route to STS.
	identityTimeout = 2 * time.Second
)

// client reads one region of one account.
type client struct {
	ec2             *ec2.Client
	sts             *sts.Client
	region          string
	timeout         time.Duration
	settings        aws.Config
	readsNodeGroups bool
}

// Reader declares the reader.
var Reader = &cloud.Reader{Provider: amazon.Provider, Connect: connect}

// connect finds credentials as the AWS command line does.
func connect(ctx context.Context, to cloud.Connection) (cloud.Account, error) {
	ctx, cancel := context.WithTimeout(ctx, to.Timeout)
	defer cancel()
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(to.Profile), config.WithRegion(to.Region),
		config.WithAppID("podberth"), config.WithLogger(logging.Nop{}),
		// Off EC2, the search for credentials ends at a metadata service that never answers. Give up on it soon.
		config.WithRetryer(func() aws.Retryer { return retryer(2, 100*time.Millisecond) }))
	if err != nil {
		return nil, &cloud.CallError{Fault: cloud.Unauthenticated, Detail: err.Error()}
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		detail := "no usable credentials: " + describe(err)
		if strings.Contains(err.Error(), "IMDS") { // The last place that is tried.
			detail = "no credentials were found"
		}
		return nil, &cloud.CallError{Fault: cloud.Unauthenticated, Detail: detail}
	}
	return &client{
		ec2: ec2.NewFromConfig(settings, func(o *ec2.Options) { o.Retryer = retryer(attempts, maxBackoff) }),
		sts: sts.NewFromConfig(settings), region: settings.Region, timeout: to.Timeout,
		settings: settings, readsNodeGroups: to.NodePools,
	}, nil
}

func retryer(attempts int, maxBackoff time.Duration) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff, o.RateLimiter = attempts, maxBackoff, ratelimit.None
	})
}

func (c *client) Region() string { return c.region }

// ID returns the caller's account, or "" if STS does not say.
func (c *client) ID(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, identityTimeout)
	defer cancel()
	identity, err := c.sts.GetCallerIdentity(ctx, nil)
	if err != nil {
		return ""
	}
	return aws.ToString(identity.Account)
}

type paginator[Page any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*ec2.Options)) (*Page, error)
}

// allPages returns the call that reads a whole list, once.
// The SDK's types have the member names that the command line prints, so one decoder serves both.
func allPages[Page any](c *client, kind snapshot.Kind, action string, pages paginator[Page]) cloud.Call {
	return cloud.Call{Kind: kind, Read: func(ctx context.Context) (replies []*cloud.Reply, _ error) {
		for pages.HasMorePages() {
			pageCtx, cancel := context.WithTimeout(ctx, c.timeout)
			page, err := pages.NextPage(pageCtx)
			cancel()
			if err != nil {
				return nil, classify(action, err)
			}
			document, err := json.Marshal(page)
			if err != nil {
				return nil, fmt.Errorf("encode the reply to %s: %w", action, err)
			}
			reply, err := cloud.Registry{amazon.Provider}.Decode(document)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", action, err)
			}
			if reply != nil { // An empty page has null for its list, and so is no known reply.
				replies = append(replies, reply)
			}
		}
		return replies, nil
	}}
}

func classify(action string, err error) error {
	failed := &cloud.CallError{Action: "ec2:" + action, Detail: describe(err)}
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !refused {
		return failed
	}
	is := func(codes ...string) bool { return slices.Contains(codes, refusal.ErrorCode()) }
	switch {
	case is("UnauthorizedOperation", "AccessDenied", "AccessDeniedException"):
		failed.Fault, failed.Detail = cloud.Denied, refusal.ErrorCode() // The message is mostly an encoded blob.
	case is("AuthFailure", "RequestExpired", "ExpiredToken", "ExpiredTokenException",
		"InvalidClientTokenId", "SignatureDoesNotMatch"):
		failed.Fault, failed.Detail = cloud.Unauthenticated, cloud.BadCredentials(refusal.ErrorCode())
	case is("RequestLimitExceeded", "Throttling"):
		failed.Fault = cloud.Throttled
	}
	return failed
}

// describe leaves out the SDK's wrapping and request IDs, so that one fault always reads the same.
func describe(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode() + ": " + refusal.ErrorMessage()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	for {
		inner := errors.Unwrap(err)
		if inner == nil || len(err.Error()) < 120 {
			return err.Error()
		}
		err = inner
	}
}
