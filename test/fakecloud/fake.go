// Package fakecloud serves the parts of the clouds' APIs that podberth calls, on loopback, for the real SDKs.
// The fakes page, throttle, deny and hide what the services' documents say that they do. They check no signature.
package fakecloud

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	_ "github.com/podberth/podberth/test/nocloud" // A test of one cloud must reach no other.

	"github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cloud/tencent"
	"github.com/podberth/podberth/internal/snapshot"
)

// Fault is a way in which a call fails.
type Fault int

// The faults.
const (
	Denied Fault = iota + 1
	Throttled
	Expired
	// Broken is an internal error, Cut closes the connection unanswered, and Stalled never answers.
	Broken
	Cut
	Stalled
)

// Fake is one region of one account.
type Fake struct {
	URL      string
	provider snapshot.Provider
	server   *httptest.Server
	closing  chan struct{}

	mu         sync.Mutex
	cloud      snapshot.Cloud
	pageSize   int
	faults     map[string]*fault
	calls      map[string]int
	clusters   []otherCluster
	onCall     func(action string)
	rareShapes bool

	replies     Replies
	credentials string
}

type fault struct {
	kind Fault
	left int
}

type otherCluster struct{ id, vpc string }

// NewAWS serves EC2 and STS until the test ends.
func NewAWS(t testing.TB, cloud snapshot.Cloud) *Fake {
	t.Helper()
	cloud.Provider = aws.Name
	return New(t, cloud)
}

// New serves the cloud's own provider until the test ends.
func New(t testing.TB, cloud snapshot.Cloud) *Fake {
	t.Helper()
	f := Start(cloud)
	t.Cleanup(f.Close)
	return f
}

// Start serves the cloud's own provider until Close.
func Start(cloud snapshot.Cloud) *Fake {
	f := &Fake{provider: cloud.Provider, cloud: cloud, closing: make(chan struct{}), faults: map[string]*fault{}, calls: map[string]int{}}
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case f.provider == tencent.Name:
			f.serveTencent(w, r)
		case f.provider == aws.Name && r.Method == http.MethodPost, f.provider == "":
			f.serveAWS(w, r)
		default:
			f.serveREST(w, r)
		}
	}))
	f.URL = f.server.URL
	return f
}

// Close stops the server, and ends stalled calls.
func (f *Fake) Close() {
	close(f.closing)
	f.server.Close()
}

// Env returns the environment that points podberth at the fake, with dummy keys and no metadata service.
func (f *Fake) Env() []string {
	if f.credentials != "" {
		return f.restEnv()
	}
	if f.provider == tencent.Name {
		return []string{"TENCENTCLOUD_ENDPOINT_URL=" + f.URL, "TENCENTCLOUD_SECRET_ID=dummy", "TENCENTCLOUD_SECRET_KEY=dummy"}
	}
	return []string{
		"AWS_ENDPOINT_URL=" + f.URL, "AWS_ENDPOINT_URL_EC2=", "AWS_ENDPOINT_URL_STS=", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Setenv points this process at the fake until the test ends.
func (f *Fake) Setenv(t testing.TB) {
	t.Helper()
	for _, variable := range f.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func (f *Fake) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Set replaces what the account holds. Do not change the cloud's objects afterwards.
func (f *Fake) Set(cloud snapshot.Cloud) { f.locked(func() { f.cloud = cloud }) }

// SetPageSize makes pages shorter than was asked for, as the services may.
func (f *Fake) SetPageSize(rows int) { f.locked(func() { f.pageSize = rows }) }

// UseRareShapes says the same in forms that few accounts show. EC2 starts each list with an empty page, gives types a
// second network card and no hypervisor, as on bare metal, marks a service's interfaces as requester-managed, and names
// another account as each subnet's owner. TKE has native nodes, and denies through RBAC.
func (f *Fake) UseRareShapes() { f.locked(func() { f.rareShapes = true }) }

// AddCluster adds a TKE cluster that has none of the instances.
func (f *Fake) AddCluster(id, vpc string) {
	f.locked(func() { f.clusters = append(f.clusters, otherCluster{id, vpc}) })
}

// OnCall runs a function before each call is answered.
func (f *Fake) OnCall(hook func(action string)) { f.locked(func() { f.onCall = hook }) }

// Fail makes an action, such as DescribeSubnets, or with "" every action, fail some times, or with 0 until Mend.
func (f *Fake) Fail(action string, kind Fault, times int) {
	f.locked(func() { f.faults[action] = &fault{kind, times} })
}

// Mend ends all faults.
func (f *Fake) Mend() { f.locked(func() { clear(f.faults) }) }

// Calls returns how often an action, or with "" any action, was called.
func (f *Fake) Calls(action string) (count int) {
	f.locked(func() { count = f.calls[action] })
	return count
}

// view is what one call sees.
type view struct {
	snapshot.Cloud
	pageSize   int
	clusters   []otherCluster
	rareShapes bool
}

// admit counts a call and returns its fault, if any. It deals with the faults that have no reply itself.
func (f *Fake) admit(request *http.Request, action, region string) (seen view, failure Fault) {
	var hook func(string)
	f.locked(func() { hook = f.onCall })
	if hook != nil {
		hook(action)
	}
	f.locked(func() {
		f.calls[action]++
		f.calls[""]++
		seen = view{f.cloud, f.pageSize, slices.Clone(f.clusters), f.rareShapes}
		for _, key := range []string{action, ""} {
			if planned := f.faults[key]; planned != nil {
				failure = planned.kind
				if planned.left--; planned.left == 0 {
					delete(f.faults, key)
				}
				return
			}
		}
	})
	if failure == Stalled {
		select {
		case <-request.Context().Done():
		case <-f.closing:
		}
	}
	if failure == Stalled || failure == Cut {
		panic(http.ErrAbortHandler)
	}
	if seen.Region != "" && region != seen.Region {
		seen.Cloud, seen.clusters = snapshot.Cloud{Account: seen.Account}, nil
	}
	return seen, failure
}

// vpcs returns the VPCs, with those that only a subnet names.
func (v view) vpcs() []*snapshot.VPC {
	vpcs := slices.Clone(v.VPCs)
	for _, subnet := range v.Subnets {
		if !slices.ContainsFunc(vpcs, func(vpc *snapshot.VPC) bool { return vpc.ID == subnet.VPC }) {
			vpcs = append(vpcs, &snapshot.VPC{ID: subnet.VPC})
		}
	}
	return vpcs
}

// vpcOf lets a test leave an interface's VPC to its subnet.
func (v view) vpcOf(eni *snapshot.Interface) string {
	if i := slices.IndexFunc(v.Subnets, func(s *snapshot.Subnet) bool { return s.ID == eni.Subnet }); i >= 0 && eni.VPC == "" {
		return v.Subnets[i].VPC
	}
	return eni.VPC
}

// filters are a request's filters by name.
type filters map[string][]string

// admits takes names and values in turn.
func (f filters) admits(pairs ...string) bool {
	for pair := range slices.Chunk(pairs, 2) {
		if values, given := f[pair[0]]; given && !slices.Contains(values, pair[1]) {
			return false
		}
	}
	return true
}

// page returns the rows from an offset, and whether more follow.
func page[Row any](rows []Row, offset, limit, shortened int) (shown []Row, more bool) {
	if shortened > 0 {
		limit = min(limit, shortened)
	}
	offset = min(offset, len(rows))
	end := min(offset+limit, len(rows))
	return rows[offset:end], end < len(rows)
}

// Load reads the saved JSON replies in a folder, such as an incident's.
func Load(dir string) (snapshot.Cloud, error) {
	var cloud snapshot.Cloud
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil {
		return cloud, fmt.Errorf("list %s: %w", dir, err)
	}
	for _, path := range paths {
		document, err := os.ReadFile(path)
		if err != nil {
			return cloud, fmt.Errorf("load a saved reply: %w", err)
		}
		reply, err := all.Providers.Decode(document)
		if err != nil {
			return cloud, fmt.Errorf("%s: %w", path, err)
		}
		if reply != nil {
			reply.AddTo(&cloud)
		}
	}
	return cloud, nil
}
