// Package apiserver reads evidence from a live API server. It only ever sends GET.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/kube/stall"
	"github.com/podberth/podberth/internal/text"
)

const (
	// sideBySide bounds the requests in flight.
	sideBySide = 24
	// stallLimit is how long a server may send nothing, unless --request-timeout says otherwise.
	stallLimit = 15 * time.Second
	// shortStallLimit applies to logs, and to everything once a request has been given up.
	shortStallLimit = 5 * time.Second
)

// Reader reads one cluster.
type Reader struct {
	transport http.RoundTripper
	base      *url.URL
	slots     chan struct{}

	stallLimit time.Duration
	firstPause time.Duration
	pageSize   int
	// hasGivenUp keeps a read of several phases from waiting out the same fault in each.
	hasGivenUp atomic.Bool
	// lastLook is when the latest Read began, on our own clock.
	lastLook atomic.Pointer[time.Time]
}

// NewReader prepares a connection, and sends nothing yet.
func NewReader(config *rest.Config) (*Reader, error) {
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("read the server's address: %w", err)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("prepare the connection: %w", err)
	}
	reader := &Reader{transport: transport, base: base, slots: make(chan struct{}, sideBySide), stallLimit: stallLimit, firstPause: 200 * time.Millisecond, pageSize: pageSize}
	if config.Timeout > 0 {
		reader.stallLimit = config.Timeout
	}
	return reader, nil
}

// request is one GET. Its read may run several times, and must start afresh each time.
type request struct {
	path   string
	query  url.Values
	accept string
	read   func(response *http.Response) error
}

// statusError is a server's refusal.
type statusError struct {
	code       int
	message    string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	status := fmt.Sprintf("%d %s", e.code, http.StatusText(e.code))
	if e.message == "" || e.message == http.StatusText(e.code) {
		return status
	}
	return status + ": " + e.message
}

// statusOf returns the HTTP status behind an error, or 0.
func statusOf(err error) int {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code
	}
	return 0
}

// get sends a request, and repeats it for a few seconds while the fault looks passing.
func (r *Reader) get(ctx context.Context, request request) error {
	pause := r.firstPause
	for attempt := 1; ; attempt++ {
		limit, impatient := r.stallLimit, r.hasGivenUp.Load()
		if impatient {
			limit = min(limit, shortStallLimit)
		}
		err := r.getOnce(ctx, request, limit)
		if err == nil || ctx.Err() != nil {
			return err
		}
		attempts := attemptsFor(err)
		if attempts == 1 {
			return err
		}
		if attempt >= attempts || impatient && (attempt >= 2 || errors.Is(err, stall.Err)) {
			r.hasGivenUp.Store(true)
			return err
		}
		wait := pause
		if status, ok := errors.AsType[*statusError](err); ok {
			wait = max(wait, min(status.retryAfter, 4*time.Second))
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
		pause *= 2
	}
}

func attemptsFor(err error) int {
	switch code := statusOf(err); {
	case code == http.StatusTooManyRequests:
		return 6
	case code == http.StatusUnauthorized:
		return 2 // a credential plugin logs in again after the first
	case errors.Is(err, stall.Err):
		return 2
	case code >= http.StatusInternalServerError:
		return 4
	case code != 0 || isLoginFailure(err):
		return 1
	default:
		return 4
	}
}

func (r *Reader) getOnce(ctx context.Context, request request, limit time.Duration) error {
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := r.exchange(ctx, request, limit)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("%w: %w", stall.Err, withoutURL(err))
	}
	return withoutURL(err)
}

// withoutURL keeps a long continue token out of a gap's wording.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

func (r *Reader) exchange(ctx context.Context, request request, limit time.Duration) error {
	target := r.base.JoinPath(request.path)
	target.RawQuery = request.query.Encode()
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), http.NoBody)
	if err != nil {
		return err
	}
	outgoing.Header.Set("Accept", request.accept)
	client := http.Client{Transport: stall.Guard(r.transport, limit)}
	response, err := client.Do(outgoing)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return refusal(response)
	}
	return request.read(response)
}

func refusal(response *http.Response) error {
	refused := &statusError{code: response.StatusCode}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		refused.retryAfter = time.Duration(seconds) * time.Second
	}
	// The code is the answer; the body only adds words, if it can be read.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16))
	var status metav1.Status
	if isProtobuf(response) {
		_ = unmarshalEnveloped(body, &status)
	} else {
		_ = json.Unmarshal(body, &status)
	}
	refused.message = text.Shorten(status.Message, 200)
	return refused
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
