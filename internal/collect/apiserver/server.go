package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
)

// server is what an API server says of itself.
type server struct {
	version string
	// now is its clock, which dated the evidence. Ours may be minutes off.
	now time.Time
	// groups is nil when they could not be read.
	groups []metav1.APIGroup
}

// greet fails only when nothing more can be hoped for: no connection, or no login.
func (r *Reader) greet(ctx context.Context) (server, error) {
	found := server{now: time.Now()}
	err := r.get(ctx, request{path: "/version", accept: runtime.ContentTypeJSON, read: func(response *http.Response) error {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			found.now = date
		}
		var info version.Info
		if err := json.NewDecoder(response.Body).Decode(&info); err != nil {
			return fmt.Errorf("the reply is not an API server's: %w", err)
		}
		found.version = info.GitVersion
		return nil
	}})
	if code := statusOf(err); err != nil && (code == 0 || code == http.StatusUnauthorized) {
		return server{}, r.unusable(err)
	}
	// The plain list of groups is served even while an aggregated API is broken.
	// Without it, each CNI's resources are simply asked for.
	_ = r.getOnce(ctx, request{path: "/apis", accept: runtime.ContentTypeJSON, read: func(response *http.Response) error {
		var list metav1.APIGroupList
		err := json.NewDecoder(response.Body).Decode(&list)
		found.groups = list.Groups
		return err
	}}, min(r.stallLimit, shortStallLimit))
	return found, nil
}

func (r *Reader) unusable(err error) error {
	if isLoginFailure(err) {
		return fmt.Errorf("log in to %s: %w\nThe credentials have expired or are not valid there. Log in again, or choose another --context", r.base.Redacted(), err)
	}
	return fmt.Errorf("read from %s: %w\nCheck the network and --context, allow longer with --request-timeout, or read saved files with -f", r.base.Redacted(), err)
}

// isLoginFailure matches on words because client-go gives a credential plugin's failure no type.
func isLoginFailure(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || strings.Contains(err.Error(), "getting credentials")
}

// serves reports whether a CNI's resource may exist. RBAC would refuse a list of
// one that does not, and that must not count as a gap.
func (s server) serves(q query) bool {
	return s.groups == nil || slices.ContainsFunc(s.groups, func(group metav1.APIGroup) bool { return group.Name == q.Group })
}

// versionsOf returns the versions to try for a resource: ours, then the group's others.
func (s server) versionsOf(q query) []string {
	versions := []string{q.Version}
	for _, group := range s.groups {
		for _, served := range group.Versions {
			if group.Name == q.Group && served.Version != q.Version {
				versions = append(versions, served.Version)
			}
		}
	}
	return versions
}
