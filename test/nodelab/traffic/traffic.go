// Package traffic sends a steady stream of HTTP requests, and counts those that fail.
package traffic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Started is the line that the workload program prints before its first request.
const Started = "started"

const (
	newConnectionInterval = 10 * time.Millisecond
	keptAliveClients      = 4
	keptAliveInterval     = 80 * time.Millisecond
	requestTimeout        = 2 * time.Second
	// The kernel repeats a lost SYN after one second.
	slowAfter = 900 * time.Millisecond
	// These source ports lie below those that Linux gives to the new connections.
	firstKeptAlivePort = 10000
	keptAlivePorts     = 20000
)

// Report counts each kind of request by itself. Go's client repeats a GET whose
// kept-alive connection has died, and does not repeat a POST.
type Report struct {
	NewConnections, KeptAliveGET, KeptAlivePOST Tally
}

// Tally is the outcome of one kind of request.
type Tally struct {
	Sent, Failed int
	// Slow counts the requests that succeeded, but took about a second or more.
	Slow int
	// Errors counts the failures by their cause, such as "connection refused".
	Errors map[string]int
	// LastAnswer is, for each pod, when the last request that it answered began.
	LastAnswer map[string]time.Time
}

// Send opens 100 new connections a second, and sends 50 GETs and 50 POSTs a second on
// kept-alive ones. When ctx ends, it waits for the requests in flight.
func Send(ctx context.Context, url string) Report {
	var (
		report  Report
		mu      sync.Mutex
		senders sync.WaitGroup
	)
	send := func(tally *Tally, client *http.Client, method string) {
		began := time.Now()
		pod, err := request(client, method, url)
		took := time.Since(began)
		mu.Lock()
		defer mu.Unlock()
		tally.record(began, took, pod, err)
	}
	dial := keptAliveDialer()
	for range keptAliveClients {
		for method, tally := range map[string]*Tally{http.MethodGet: &report.KeptAliveGET, http.MethodPost: &report.KeptAlivePOST} {
			client := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DialContext: dial}}
			senders.Go(func() { every(ctx, keptAliveInterval, func() { send(tally, client, method) }) })
		}
	}
	client := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	every(ctx, newConnectionInterval, func() {
		senders.Go(func() { send(&report.NewConnections, client, http.MethodGet) })
	})
	senders.Wait()
	return report
}

// keptAliveDialer gives kept-alive connections source ports of their own. When a stopping pod resets one, conntrack
// sends the next connection from that port to the same pod for ten seconds, whatever the Service's rules say.
// With shared ports, that loss would count by chance against the new connections. docs/handover.md lists it as a limit.
func keptAliveDialer() func(ctx context.Context, network, address string) (net.Conn, error) {
	var dials atomic.Int32
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: firstKeptAlivePort + int(dials.Add(1))%keptAlivePorts}}
		return dialer.DialContext(ctx, network, address)
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		do()
		<-ticker.C
	}
}

// request returns the name of the pod that answered.
func request(client *http.Client, method, url string) (string, error) {
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (t *Tally) record(began time.Time, took time.Duration, pod string, err error) {
	if t.Sent == 0 {
		t.Errors, t.LastAnswer = map[string]int{}, map[string]time.Time{}
	}
	t.Sent++
	if err == nil {
		if began.After(t.LastAnswer[pod]) {
			t.LastAnswer[pod] = began
		}
		if took > slowAfter {
			t.Slow++
		}
		return
	}
	t.Failed++
	// The start of the message holds port numbers, which differ for each request.
	parts := strings.Split(err.Error(), ": ")
	t.Errors[parts[len(parts)-1]]++
}

func (t Tally) String() string {
	return fmt.Sprintf("%d of %d failed %v, %d were slow", t.Failed, t.Sent, t.Errors, t.Slow)
}

func (r Report) String() string {
	return fmt.Sprintf("new connections: %s; kept-alive GETs: %s; kept-alive POSTs: %s", r.NewConnections, r.KeptAliveGET, r.KeptAlivePOST)
}
