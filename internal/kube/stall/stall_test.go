package stall

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// slowServer waits before its headers, and then before each byte of its reply.
type slowServer struct {
	ctx    context.Context
	pauses []time.Duration
}

func (s *slowServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.ctx = request.Context()
	_, err := s.Read(nil)
	return &http.Response{Body: io.NopCloser(s)}, err
}

func (s *slowServer) Read(p []byte) (int, error) {
	if len(s.pauses) == 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(s.pauses[0]):
		s.pauses = s.pauses[1:]
		return copy(p, "x"), nil
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
}

func TestGuard(t *testing.T) {
	const limit, short, long = 10 * time.Second, 9 * time.Second, time.Hour
	for name, c := range map[string]struct {
		url    string
		pauses []time.Duration
		want   error
	}{
		"slow but steady":        {"/pods", []time.Duration{short, short, short}, nil},
		"no headers":             {"/pods", []time.Duration{long}, Err},
		"silent midway":          {"/pods", []time.Duration{0, 0, long}, Err},
		"an idle watch":          {"/pods?watch=true", []time.Duration{0, long}, nil},
		"a watch with no answer": {"/pods?watch=true", []time.Duration{long}, Err},
	} {
		synctest.Test(t, func(t *testing.T) {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.url, http.NoBody)
			if err != nil {
				t.Fatal(err)
			}
			response, err := Guard(&slowServer{pauses: c.pauses}, limit).RoundTrip(request)
			if err == nil {
				defer response.Body.Close()
				_, err = io.ReadAll(response.Body)
			}
			if !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		})
	}
}
