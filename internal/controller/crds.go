package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"

	"github.com/podberth/podberth/internal/act/install"
)

const (
	crdPollEvery   = 5 * time.Second
	crdReadTimeout = 15 * time.Second
)

// monitorUntilInstalled monitors for as long as the cluster lacks the CRDs. It stands in the full controller's
// election, so that a replica that starts after they are installed never leads beside it.
func (o Options) monitorUntilInstalled(ctx context.Context) error {
	log := logr.FromContextOrDiscard(ctx)
	client, err := discovery.NewDiscoveryClientForConfig(o.Config)
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	if served, err := servesCRDs(ctx, client); served || err != nil {
		return err
	}
	log.Info("The CRDs are not installed, so this controller does not evict or drain; " +
		"run 'podberth install' to change that")
	monitoring, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		_ = wait.PollUntilContextCancel(monitoring, crdPollEvery, false, func(ctx context.Context) (bool, error) {
			served, _ := servesCRDs(ctx, client) // The next poll asks again.
			if served {
				log.Info("The CRDs have been installed, so eviction and maintenance work begins")
			}
			return served, nil
		})
	}()
	return o.serve(monitoring, false)
}

func servesCRDs(ctx context.Context, client discovery.DiscoveryInterface) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, crdReadTimeout)
	defer cancel()
	manifests, err := install.Manifests()
	if err != nil {
		return false, err
	}
	for _, manifest := range manifests {
		spec := manifest.CRD.Spec
		var list metav1.APIResourceList
		err := client.RESTClient().Get().AbsPath("/apis", spec.Group, spec.Versions[0].Name).Do(ctx).Into(&list)
		if err != nil && !apierrors.IsNotFound(err) {
			return false, fmt.Errorf("look for podberth's CRDs: %w", err)
		}
		if !slices.ContainsFunc(list.APIResources, func(resource metav1.APIResource) bool { return resource.Name == spec.Names.Plural }) {
			return false, nil
		}
	}
	return true, nil
}
