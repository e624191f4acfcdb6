package httpapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/collect/httpapi"
)

func answer(status int, retryAfter, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func cutOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	fmt.Fprint(w, "{")
}

// get reads from a server whose first reply is the given one, and counts the requests.
func get(t *testing.T, timeout time.Duration, first http.HandlerFunc) (body string, requests int32, err error) {
	t.Helper()
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if count.Add(1) == 1 {
			first(w, r)
			return
		}
		fmt.Fprint(w, r.UserAgent(), " ", r.Header.Get("Authorization"))
	}))
	defer server.Close()
	client := httpapi.Client{Timeout: timeout, Authorize: func(r *http.Request) error {
		r.Header.Set("Authorization", "key")
		return nil
	}}
	reply, err := client.Get(t.Context(), "things.get", server.URL)
	return string(reply), count.Load(), err
}

func TestPassingFaultsAreRetriedWithTheCredentials(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{
		"429":             answer(http.StatusTooManyRequests, "", ""),
		"throttling 403":  answer(http.StatusForbidden, "", `{"error":{"errors":[{"reason":"rateLimitExceeded"}]}}`),
		"503":             answer(http.StatusServiceUnavailable, "", ""),
		"a reply cut off": cutOff,
	} {
		if body, requests, err := get(t, time.Minute, first); err != nil || body != "podberth key" || requests != 2 {
			t.Errorf("%s: got %q and %v after %d requests", name, body, err, requests)
		}
	}
}

func TestRefusalsAreNamedAndNotRetried(t *testing.T) {
	for _, test := range []struct {
		first http.HandlerFunc
		want  cloud.CallError
	}{
		{answer(http.StatusForbidden, "", `{"error":{"message":"no role"}}`),
			cloud.CallError{Fault: cloud.Denied, Detail: "403 Forbidden no role"}},
		{answer(http.StatusUnauthorized, "", ""),
			cloud.CallError{Fault: cloud.Unauthenticated, Detail: cloud.BadCredentials("401 Unauthorized")}},
		{answer(http.StatusNotFound, "", `{"message":"no group"}`), cloud.CallError{Detail: "404 Not Found no group"}},
		{answer(http.StatusTooManyRequests, "600", ""),
			cloud.CallError{Fault: cloud.Throttled, Detail: "429 Too Many Requests"}},
	} {
		test.want.Action = "things.get"
		_, requests, err := get(t, time.Minute, test.first)
		if err == nil || *cloud.AsCallError(err) != test.want || requests != 1 {
			t.Errorf("got %#v after %d requests, want %#v", err, requests, test.want)
		}
	}
}

func TestSilenceEnds(t *testing.T) {
	_, _, err := get(t, 50*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if err == nil || cloud.AsCallError(err).Detail != "no answer in time" {
		t.Errorf("got %v", err)
	}
}

func TestThrottlingThatOutlastsTheTimeoutIsNotSilence(t *testing.T) {
	_, _, err := get(t, 3*time.Second, answer(http.StatusTooManyRequests, "9", ""))
	if err == nil || cloud.AsCallError(err).Fault != cloud.Throttled {
		t.Errorf("got %v", err)
	}
}

func TestAnOversizedReplyIsNotTaken(t *testing.T) {
	body, _, err := get(t, time.Minute, answer(http.StatusOK, "", strings.Repeat(" ", 65<<20)))
	if err != nil || body != "podberth key" {
		t.Errorf("got %d bytes and %v, want the second reply", len(body), err)
	}
}
