// Package stall ends HTTP requests that a server has stopped answering. Unlike a
// timeout, it lets a long reply take as long as it keeps arriving.
package stall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Err is in the chain of every error that a stall causes.
var Err = errors.New("the server stopped answering")

// Guard fails a request once nothing has arrived for limit. A watch may be
// silent after its headers.
func Guard(next http.RoundTripper, limit time.Duration) http.RoundTripper {
	return &guard{next: next, limit: limit}
}

type guard struct {
	next  http.RoundTripper
	limit time.Duration
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (g *guard) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watched := &body{ctx: ctx, cancel: cancel, limit: g.limit}
	watched.timer = time.AfterFunc(g.limit, func() { cancel(fmt.Errorf("%w for %s", Err, g.limit)) })
	response, err := g.next.RoundTrip(request.WithContext(ctx))
	watched.timer.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, watched.explain(err)
	}
	watched.source, watched.mayIdle = response.Body, request.URL.Query().Has("watch")
	response.Body = watched
	return response, nil
}

type body struct {
	source  io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	limit   time.Duration
	mayIdle bool
}

func (b *body) Read(p []byte) (int, error) {
	if !b.mayIdle {
		b.timer.Reset(b.limit)
		defer b.timer.Stop()
	}
	n, err := b.source.Read(p)
	return n, b.explain(err)
}

func (b *body) Close() error {
	defer b.cancel(nil)
	return b.source.Close()
}

func (b *body) explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if cause := context.Cause(b.ctx); errors.Is(cause, Err) {
		return cause
	}
	return err
}
