package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/collect/extract"
)

// server is what an API server says of itself.
type server struct {
	version version.Info
	// now is its clock, which dated the evidence. Ours may be minutes off.
	now time.Time
	// groups is nil when they could not be read.
	groups *metav1.APIGroupList
}

// dateRecorder passes on a reply's Date, which client-go hides, to the time that the request's context holds.
type dateRecorder struct{ http.RoundTripper }

type dateKey struct{}

func (d dateRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.RoundTripper.RoundTrip(request)
	if now, wanted := request.Context().Value(dateKey{}).(*time.Time); wanted && err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			*now = date
		}
	}
	return response, err
}

// connect fails only when nothing more can be hoped for: no connection, or no login.
func (r *Reader) connect(ctx context.Context) (*session, error) {
	s := &session{Reader: r, server: server{now: time.Now()}}
	err := s.get(context.WithValue(ctx, dateKey{}, &s.now), call{
		request: func(client *rest.RESTClient) *rest.Request { return asJSON(client.Get().AbsPath("/version")) },
		read: func(body io.Reader) error {
			if err := json.NewDecoder(body).Decode(&s.version); err != nil {
				return fmt.Errorf("the reply is not an API server's: %w", err)
			}
			return nil
		},
	})
	if code := statusOf(err); err != nil && (code == 0 || code == http.StatusUnauthorized) {
		return nil, r.unusable(err)
	}
	s.discover(ctx)
	s.began = time.Now()
	return s, nil
}

// discover reads the plain list of groups, which is served even while an aggregated API is broken.
// Without it, each CNI's resources are simply asked for.
func (s *session) discover(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shortStallTimeout)
	defer cancel()
	s.groups, _ = discovery.NewDiscoveryClient(s.shortClient).WithLegacyWithContext(ctx).ServerGroupsWithContext(ctx)
}

// candidatesFor returns where to look for an optional resource: in its own group, and then under its aliases.
func (s server) candidatesFor(q query) (candidates []schema.GroupVersionResource) {
	for _, resource := range extract.Resources() {
		if resource.Kind != q.Kind || resource.Alias && s.groups == nil {
			continue
		}
		for _, resource.Version = range s.versionsOf(resource) {
			candidates = append(candidates, resource.GroupVersionResource)
		}
	}
	return candidates
}

// versionsOf returns the versions to try for an optional resource, ours first. It returns none if the group is not
// served, because RBAC would refuse a list of what does not exist, and that must not count as a gap.
func (s server) versionsOf(resource extract.Resource) []string {
	versions := []string{resource.Version}
	if s.groups == nil {
		return versions
	}
	i := slices.IndexFunc(s.groups.Groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
	if i < 0 {
		return nil
	}
	for _, served := range s.groups.Groups[i].Versions {
		if served.Version != resource.Version {
			versions = append(versions, served.Version)
		}
	}
	return versions
}

func (r *Reader) unusable(err error) error {
	address := r.client.Get().URL()
	address.Path = strings.TrimSuffix(address.Path, "/")
	if isLoginFailure(err) {
		return fmt.Errorf("log in to %s: %w\nThe credentials have expired or are not valid there. "+
			"Log in again, or choose another --context", address.Redacted(), err)
	}
	return fmt.Errorf("read from %s: %w\nCheck the network and --context, allow longer with --request-timeout, "+
		"or read saved files with -f", address.Redacted(), err)
}

// isLoginFailure matches on words because client-go gives a credential plugin's failure no type.
func isLoginFailure(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || strings.Contains(err.Error(), "getting credentials")
}
