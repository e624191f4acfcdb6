package lab

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Proxy stands before the lab's API server, notes each request and injects
// faults. Its embedded Identity leads through it.
type Proxy struct {
	Identity

	upstream http.Handler
	mu       sync.Mutex
	rules    []*Rule
	requests []Request
}

// Request is a request that the proxy saw.
type Request struct {
	Method, Path string
	Query        url.Values
	Accept       string
}

// Match chooses requests.
type Match func(Request) bool

// Fault answers a request in the server's place, and may pass it on to upstream.
type Fault func(w http.ResponseWriter, r *http.Request, upstream http.Handler)

// Rule is an injected fault.
type Rule struct {
	proxy       *Proxy
	match       Match
	fault       Fault
	times, hits int
}

// Always makes a rule last until Mend.
const Always = -1

// Proxy starts a proxy whose clients have the rights of who.
func (l *Lab) Proxy(t testing.TB, who Identity) *Proxy {
	t.Helper()
	target, err := url.Parse(l.server)
	must(t, err)
	config := rest.CopyConfig(who.Config)
	config.DisableCompression = true
	transport, err := rest.TransportFor(config)
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	proxy := &Proxy{upstream: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(proxy.serve))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(func() {
		_ = server.Config.Close() // ends watches and stalls, for which Close would wait
		server.Close()
	})
	cluster := &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: encodeCertificate(server.Certificate().Raw)}
	proxy.Identity, err = newIdentity(who.Name, who.namespace, cluster, &clientcmdapi.AuthInfo{Token: "proxied"})
	must(t, err)
	return proxy
}

// Inject applies a fault to the next matching requests. The earliest rule wins.
func (p *Proxy) Inject(match Match, times int, fault Fault) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	rule := &Rule{proxy: p, match: match, fault: fault, times: times}
	p.rules = append(p.rules, rule)
	return rule
}

// Hits returns how many requests got the fault.
func (r *Rule) Hits() int {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	return r.hits
}

// Mend removes every rule.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Requests returns the matching requests so far.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r Request) bool { return !match(r) })
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	if fault := p.note(Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Accept: r.Header.Get("Accept")}); fault != nil {
		fault(w, r, p.upstream)
		return
	}
	p.upstream.ServeHTTP(w, r)
}

func (p *Proxy) note(request Request) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, request)
	for _, rule := range p.rules {
		if rule.hits != rule.times && rule.match(request) {
			rule.hits++
			return rule.fault
		}
	}
	return nil
}

// Everything matches every request.
func Everything(Request) bool { return true }

// Writes matches the requests that may change something.
func Writes(r Request) bool {
	return r.Method != http.MethodGet && !Touching("selfsubjectreviews")(r) // That only asks who the caller is.
}

// LaterPages matches the second and later pages of a list.
func LaterPages(r Request) bool { return r.Query.Has("continue") }

// Touching matches a path with this segment, such as "pods" or "eviction".
func Touching(segment string) Match {
	return func(r Request) bool { return slices.Contains(strings.Split(r.Path, "/"), segment) }
}

// Refuse answers with an HTTP status, as the API server would.
func Refuse(code int) Fault {
	reasons := map[int]metav1.StatusReason{
		http.StatusUnauthorized: metav1.StatusReasonUnauthorized, http.StatusForbidden: metav1.StatusReasonForbidden,
		http.StatusGone: metav1.StatusReasonExpired, http.StatusTooManyRequests: metav1.StatusReasonTooManyRequests,
		http.StatusInternalServerError: metav1.StatusReasonInternalError, http.StatusServiceUnavailable: metav1.StatusReasonServiceUnavailable,
	}
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: int32(code), Reason: reasons[code], Message: "injected " + http.StatusText(code),
		})
	}
}

// Reply answers with a body, such as a log that the lab has no kubelet to serve.
func Reply(body string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, body) }
}

// Stall never answers.
func Stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// Cut lets the server act, and breaks the connection halfway through its reply.
func Cut(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	sendHalf(w, r, upstream)
	panic(http.ErrAbortHandler)
}

// StallMidway lets the server act, and falls silent halfway through its reply.
func StallMidway(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	sendHalf(w, r, upstream)
	<-r.Context().Done()
}

func sendHalf(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	if r.URL.Query().Has("watch") {
		return // it has no end, and so no half
	}
	r.Header.Del("Accept-Encoding")
	reply := httptest.NewRecorder()
	upstream.ServeHTTP(reply, r)
	w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
}
