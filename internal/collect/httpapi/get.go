// Package httpapi sends a cloud's API plain GET requests, with back-off.
package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cloud"
	"k8s.io/apimachinery/pkg/util/wait"
)

var backoff = wait.Backoff{Steps: 5, Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1}

const (
	maxReply = 64 << 20
	// maxPages ends a list whose pages never do.
	maxPages = 1000
)

// Client reads one API.
type Client struct {
	// Authorize adds the credentials to a request.
	Authorize func(*http.Request) error
	// Timeout is how long one page may take, with its retries.
	Timeout time.Duration
}

// Get returns the body of a reply. The action is the permission that the call needs.
func (c Client) Get(ctx context.Context, action, address string) (body []byte, _ error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	failed := &cloud.CallError{Detail: "no answer in time"}
	err := wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (bool, error) {
		reply, err := c.send(ctx, address)
		if body = reply; err == nil || ctx.Err() != nil {
			return err == nil, nil
		}
		failed = cloud.AsCallError(err)
		if _, isTemporary := errors.AsType[temporary](err); isTemporary {
			return false, nil
		}
		return false, err
	})
	if failed.Action = action; err != nil {
		return nil, failed
	}
	return body, nil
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

// temporary marks a failure that a retry may not have.
type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

func (c Client) send(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "podberth")
	if err := c.Authorize(request); err != nil {
		return nil, &cloud.CallError{Fault: cloud.Unauthenticated, Detail: err.Error()}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, temporary{errors.Unwrap(err)} // The outer error only adds the address.
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return nil, temporary{err}
	}
	return body, refusal(response, body)
}

func refusal(response *http.Response, body []byte) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	var reply struct {
		Message string
		Error   struct{ Message string }
	}
	_ = json.Unmarshal(body, &reply) // The status says enough without it.
	failed := &cloud.CallError{Detail: strings.TrimSpace(response.Status + " " + reply.Error.Message + reply.Message)}
	switch code := response.StatusCode; {
	// Compute Engine throttles with a 403.
	case code == http.StatusTooManyRequests, bytes.Contains(bytes.ToLower(body), []byte("ratelimitexceeded")):
		failed.Fault = cloud.Throttled
		return temporary{failed}
	case code == http.StatusUnauthorized:
		failed.Fault, failed.Detail = cloud.Unauthenticated, cloud.BadCredentials(response.Status)
	case code == http.StatusForbidden:
		failed.Fault = cloud.Denied
	case code >= http.StatusInternalServerError:
		return temporary{failed}
	}
	return failed
}
