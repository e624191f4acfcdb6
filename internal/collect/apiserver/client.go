// Package apiserver reads evidence from a live API server. It only ever sends GET.
package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/kube/stall"
)

const (
	// stallTimeout is how long a server may send nothing, unless --request-timeout says otherwise.
	stallTimeout = 15 * time.Second
	// shortStallTimeout applies to logs and discovery, and to everything once a request has been given up.
	shortStallTimeout = 5 * time.Second
	maxRetryAfter     = 4 * time.Second
	// watchTimeout ends a watch that the server has forgotten. A reflector asks for 10 minutes at most.
	watchTimeout = 11 * time.Minute
)

// Reader reads one cluster.
type Reader struct {
	// The clients share their connections, and differ in how long they wait.
	client, shortClient, watchClient *rest.RESTClient
	// dynamic watches the resources whose types the scheme may not have.
	dynamic dynamic.Interface

	backoff  wait.Backoff
	pageSize int64
	// latest is the session of the latest Read, which Fetch continues.
	latest atomic.Pointer[session]
}

// NewReader prepares a connection, and sends nothing yet.
func NewReader(config *rest.Config) (*Reader, error) {
	config = rest.CopyConfig(config)
	// The server's priority and fairness paces the lists.
	config.QPS = -1
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dateRecorder{next} })
	transport, err := rest.TransportFor(config)
	newClient := func(silence, total time.Duration) (client *rest.RESTClient) {
		if err == nil {
			guarded := &http.Client{Transport: stall.Guard(transport, silence), Timeout: total}
			client, err = rest.UnversionedRESTClientForConfigAndClient(config, guarded)
		}
		return client
	}
	silence := cmp.Or(config.Timeout, stallTimeout)
	r := &Reader{
		client:      newClient(silence, 0),
		shortClient: newClient(min(silence, shortStallTimeout), 0),
		watchClient: newClient(silence, watchTimeout),
		backoff:     wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Steps: 5},
		pageSize:    pageSize,
	}
	if err == nil {
		r.dynamic, err = dynamic.NewForConfigAndClient(config, r.watchClient.Client)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare the connection: %w", err)
	}
	r.latest.Store(&session{Reader: r})
	return r, nil
}

// session is a series of requests that make up one read.
type session struct {
	*Reader
	server
	// began is on our own clock.
	began time.Time
	// hasGivenUp keeps a read of several phases from waiting out the same fault in each.
	hasGivenUp atomic.Bool
}

// call is one GET. Its read may run several times, and must start afresh each time.
type call struct {
	request func(*rest.RESTClient) *rest.Request
	read    func(body io.Reader) error
}

// stream sends a call once. client-go's own retries are off, since they would follow a Retry-After of any length.
func (c call) stream(ctx context.Context, client *rest.RESTClient) error {
	body, err := c.request(client).MaxRetries(0).Stream(ctx)
	if err != nil {
		return explain(err)
	}
	defer body.Close()
	return c.read(body)
}

// get sends a call, and repeats it for a few seconds while the fault may be a passing one.
func (s *session) get(ctx context.Context, c call) error {
	backoff := s.backoff
	for attempt := 1; ; attempt++ {
		client, isShort := s.client, s.hasGivenUp.Load()
		if isShort {
			client = s.shortClient
		}
		err := c.stream(ctx, client)
		if err == nil || ctx.Err() != nil || attemptsFor(err) == 1 {
			return err
		}
		if attempt >= attemptsFor(err) || isShort && (attempt >= 2 || errors.Is(err, stall.Err)) {
			s.hasGivenUp.Store(true)
			return err
		}
		seconds, _ := apierrors.SuggestsClientDelay(err)
		if err := sleep(ctx, max(backoff.Step(), min(time.Duration(seconds)*time.Second, maxRetryAfter))); err != nil {
			return err
		}
	}
}

func attemptsFor(err error) int {
	switch code := statusOf(err); {
	case code == http.StatusTooManyRequests:
		return 6
	// A credential plugin logs in again after the first 401.
	case code == http.StatusUnauthorized, errors.Is(err, stall.Err):
		return 2
	case code >= http.StatusInternalServerError, code == 0 && !isLoginFailure(err):
		return 4
	}
	return 1
}

// statusOf returns the HTTP status behind an error, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(refusal.Status().Code)
	}
	return 0
}

// explain words a request's error for a gap: with its status, and without a URL that has a long continue token.
func explain(err error) error {
	if code := statusOf(err); code != 0 {
		return fmt.Errorf("%d %s: %.200w", code, http.StatusText(code), err)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return fmt.Errorf("%w: %w", stall.Err, err)
	}
	return err
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
