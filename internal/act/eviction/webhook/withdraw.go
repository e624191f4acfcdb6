package webhook

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
)

// Withdrawer deletes the webhook's requests once nobody waits for them, which makes the engine roll back. It runs
// beside the engine even where the webhook is off, so that turning that off leaves nothing behind.
type Withdrawer struct {
	*cluster.Cluster
	// started is when Run began.
	started time.Time
}

// firstRetryWithin is how long a new controller waits for a drainer's retry, since nobody recorded the earlier ones.
const firstRetryWithin = 30 * time.Second

// Run sweeps until ctx ends. While the webhook has no request, it sends nothing.
func (w Withdrawer) Run(ctx context.Context, requests *eviction.Client) {
	w.started = w.Clock.Now()
	for w.Sleep(ctx, time.Second); ctx.Err() == nil; w.Sleep(ctx, time.Second) {
		if err := w.Sweep(ctx, requests); err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Could not review the webhook's requests; will retry")
		}
	}
}

// Sweep looks at each request once.
func (w Withdrawer) Sweep(ctx context.Context, requests *eviction.Client) error {
	var errs []error
	readNode := cluster.Cached(w.Clock, time.Second, w.readNode)
	for _, asked := range requests.Asks() {
		if w.started.IsZero() || w.Clock.Since(w.started) < firstRetryWithin {
			asked.LastTry = w.Clock.Now()
		}
		if asked.Progress.State == eviction.Gone {
			// Until the drainer's last retry, the request is what tells the pod from one with its name.
			if !mayRetryByName(asked.Ask, w.Clock.Now()) {
				errs = append(errs, requests.Delete(ctx, asked.Request))
			}
			continue
		}
		node, err := readNode(ctx, asked.Node)
		if why := whyWithdraw(asked.Ask, node, w.Clock.Now()); why != "" && err == nil {
			if err = requests.Delete(ctx, asked.Request); err == nil {
				writeEvent(ctx, w.Cluster, asked.Target, events.Event{
					Reason: "EvictionWithdrawn",
					Message: "podberth has withdrawn the eviction that " + asked.Who() + " asked for, because " + why +
						".",
				})
			}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// readNode returns nil for a node that is gone.
func (w Withdrawer) readNode(ctx context.Context, name string) (*snapshot.Node, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil // Whoever may file requests can write this name.
	}
	node, err := w.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, cluster.Wrap(cluster.IgnoreNotFound(err), "read node "+name)
	}
	return extract.Node(node), nil
}
