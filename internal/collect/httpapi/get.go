// Package httpapi sends a cloud's API plain GET requests. Its HTTP pipeline is azcore's, which is linked already
// and assumes nothing about the server.
package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/podberth/podberth/internal/cloud"
)

const (
	maxReply = 64 << 20
	// maxPages ends a list whose pages never do.
	maxPages = 1000
)

var pipeline = runtime.NewPipeline("", "", runtime.PipelineOptions{}, &policy.ClientOptions{
	Transport: bounded{},
	Telemetry: policy.TelemetryOptions{Disabled: true},
	Retry: policy.RetryOptions{
		MaxRetries: 4, RetryDelay: 150 * time.Millisecond, MaxRetryDelay: 10 * time.Second,
		ShouldRetry: func(response *http.Response, err error) bool {
			return err != nil || isThrottled(response) || response.StatusCode >= http.StatusInternalServerError
		},
	},
})

// bounded ends a reply that never does, since the pipeline reads each one whole.
type bounded struct{}

func (bounded) Do(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}

// Client reads one API.
type Client struct {
	// Authorize adds the credentials to a request.
	Authorize func(*http.Request) error
	// Timeout is how long one page may take, with its retries.
	Timeout time.Duration
}

// Get returns the body of a reply. The action is the permission that the call needs.
func (c Client) Get(ctx context.Context, action, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request, err := runtime.NewRequest(ctx, http.MethodGet, address)
	if err != nil {
		return nil, unanswered(action, err)
	}
	request.Raw().Header.Set("User-Agent", "podberth")
	if err := c.Authorize(request.Raw()); err != nil {
		return nil, &cloud.CallError{Action: action, Fault: cloud.Unauthenticated, Detail: err.Error()}
	}
	response, err := pipeline.Do(request) //nolint:bodyclose // The pipeline reads and closes the body.
	// If time runs out between two tries, the last refusal comes with the error, and says more.
	if response != nil && response.StatusCode != http.StatusOK {
		return nil, refusal(action, response)
	} else if err != nil {
		return nil, unanswered(action, err)
	}
	return runtime.Payload(response)
}

// Pages reads a list. For each page, read returns the address of the next, or "".
func (c Client) Pages(ctx context.Context, action, address string, read func([]byte) (string, error)) error {
	for range maxPages {
		body, err := c.Get(ctx, action, address)
		if err != nil {
			return err
		}
		if address, err = read(body); err != nil || address == "" {
			return err
		}
	}
	return &cloud.CallError{Action: action, Detail: "the list has too many pages"}
}

func unanswered(action string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return &cloud.CallError{Action: action, Detail: "no answer in time"}
	}
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err // The outer error only adds the address.
	}
	return &cloud.CallError{Action: action, Detail: err.Error()}
}

// isThrottled looks at the body too, because Compute Engine throttles with a 403.
func isThrottled(response *http.Response) bool {
	body, _ := runtime.Payload(response) // The pipeline has read it already.
	return response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusForbidden &&
		bytes.Contains(bytes.ToLower(body), []byte("ratelimitexceeded"))
}

func refusal(action string, response *http.Response) error {
	var reply struct {
		Message string
		Error   struct{ Message string }
	}
	body, _ := runtime.Payload(response)
	_ = json.Unmarshal(body, &reply) // The status says enough without it.
	failed := &cloud.CallError{
		Action: action, Detail: strings.TrimSpace(response.Status + " " + reply.Error.Message + reply.Message),
	}
	switch {
	case isThrottled(response):
		failed.Fault = cloud.Throttled
	case response.StatusCode == http.StatusUnauthorized:
		failed.Fault, failed.Detail = cloud.Unauthenticated, cloud.BadCredentials(response.Status)
	case response.StatusCode == http.StatusForbidden:
		failed.Fault = cloud.Denied
	}
	return failed
}
