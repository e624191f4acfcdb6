// Package webhook gives the pods that ask for it their responders, a surge and a handover, whichever tool drains
// their node. It answers the API server's reviews of evictions, and files requests with the eviction engine.
// Whenever it cannot help, the eviction goes ahead as it would have without podberth.
package webhook

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/kube/watchcache"
	"github.com/podberth/podberth/internal/snapshot"
)

// Path is where reviews arrive, followed by the token. Only this part is registered, because the server puts a
// registered path into its log and its metrics.
const Path = "/evictions/"

// Options configure a Server.
type Options struct {
	API store.API
	// TokenFile is read for each review, so that a new token needs no restart.
	TokenFile string
	// MaxWait is how long an eviction waits for a surge.
	MaxWait time.Duration
	// OwnNamespace is left alone, like Kubernetes' own.
	OwnNamespace string
	// Count is told of each review that had the token.
	Count func(drainer string, result Result)
}

// Server answers reviews. Every replica runs one, and only the cluster holds their state.
type Server struct {
	Options
	view *cluster.View
	// caches is nil until Start has filled them.
	caches     atomic.Pointer[caches]
	controller func(context.Context, *cluster.Cluster) (store.Controller, error)
	// failing holds when each pod's review began to fail, and said the Events that were lately written.
	failing, said *cache.Expiring
}

type caches struct {
	// lifetime is the context of the watches that a review starts.
	lifetime   context.Context
	requests   *eviction.Client
	namespaces *watchcache.Cache[*corev1.Namespace]
}

// NewServer checks the token, and sends nothing yet.
func NewServer(config *rest.Config, clock clock.WithTicker, options Options) (*Server, error) {
	if _, err := ReadToken(options.TokenFile); err != nil {
		return nil, err
	}
	// Each review follows a request that the API server has admitted, so a limit here would only delay that.
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	c, err := cluster.Connect(config, clock)
	if err != nil {
		return nil, err
	}
	findController := func(ctx context.Context, c *cluster.Cluster) (store.Controller, error) {
		return c.Controller(ctx)
	}
	return &Server{
		Options: options, view: c.NewView(), controller: cluster.Cached(clock, 5*time.Second, findController),
		failing: cache.NewExpiringWithClock(clock), said: cache.NewExpiringWithClock(clock),
	}, nil
}

// ReadToken reads the secret part of the webhook's path. No error quotes it.
func ReadToken(file string) (string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("read the webhook's token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if !tokenPattern.MatchString(token) {
		return "", fmt.Errorf("%s must hold only the webhook's token, made of letters, digits, '-', '.' and '_'; "+
			"write one with: openssl rand -hex 24", file)
	}
	return token, nil
}

var tokenPattern = regexp.MustCompile(`^[\w.-]+$`)

// NeedLeaderElection is false, because every replica serves.
func (*Server) NeedLeaderElection() bool { return false }

// Start keeps the caches current until ctx ends.
func (s *Server) Start(ctx context.Context) error {
	requests, err := eviction.ConnectTo(ctx, s.view.Config, s.API, "")
	if err != nil {
		return err
	}
	namespaces, err := watchcache.Start(ctx, s.view.Watching.Kube.CoreV1().Namespaces(),
		watchcache.Options[*corev1.Namespace]{
			Labels: api.ProtectLabel + "=surge", Example: &corev1.Namespace{}, Changed: func(*corev1.Namespace) {},
			Group: func(namespace *corev1.Namespace) string { return namespace.Name },
		})
	if err == nil {
		err = s.view.OpenNodes(ctx)
	}
	if err != nil {
		return fmt.Errorf("start the webhook, which must list and watch namespaces and nodes: %w", err)
	}
	s.caches.Store(&caches{lifetime: ctx, requests: requests, namespaces: namespaces})
	for s.view.Await(ctx) { // This closes the watches that no review has needed for a while.
	}
	return nil
}

// Ready fails until reviews can be answered.
func (s *Server) Ready(*http.Request) error {
	if s.caches.Load() == nil {
		return errors.New("the webhook's caches are not filled yet")
	}
	return nil
}

// Handler serves Path. A call without the token gets a 404, which the API server takes as a failure and ignores.
func (s *Server) Handler(log logr.Logger) http.Handler {
	reviews := &admission.Webhook{Handler: admission.HandlerFunc(s.handle)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, err := ReadToken(s.TokenFile)
		if err != nil {
			log.Error(err, "No eviction is protected")
		}
		if err != nil || subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(Path+token)) == 0 {
			http.NotFound(w, r)
			return
		}
		reviews.ServeHTTP(w, r)
	})
}

func (s *Server) handle(ctx context.Context, request admission.Request) admission.Response {
	var sent policyv1.Eviction // Version v1beta1, which Cluster Autoscaler has long sent, has the same fields.
	if request.SubResource != "eviction" || json.Unmarshal(request.Object.Raw, &sent) != nil {
		return admission.Allowed("")
	}
	options := ptr.Deref(sent.DeleteOptions, metav1.DeleteOptions{})
	// The dry run of kubectl drain shows only in the options.
	isDryRun := ptr.Deref(request.DryRun, false) || len(options.DryRun) > 0
	leftAlone := []string{metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, s.OwnNamespace}
	a := answer{result: Passed}
	if caches := s.caches.Load(); caches != nil && !isDryRun && !slices.Contains(leftAlone, request.Namespace) {
		r := &review{
			Server: s, caches: caches, key: snapshot.Key{Namespace: request.Namespace, Name: request.Name},
			user: request.UserInfo.Username, options: options,
		}
		r.earlier = sync.OnceValue(r.listEarlier)
		a = r.answerInTime(ctx)
	}
	s.Count(a.drainer, a.result)
	return a.response()
}
