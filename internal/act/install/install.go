// Package install applies podberth's CRDs.
package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	client "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/api/crds"
)

//go:generate go run ../../gen/crddocs ../../../docs/crds.md

const establishTimeout = time.Minute

// Manifest is one CRD, as text and decoded.
type Manifest struct {
	YAML []byte
	CRD  apiextensionsv1.CustomResourceDefinition
}

// Manifests returns every CRD, by file name.
func Manifests() ([]Manifest, error) {
	entries, err := fs.ReadDir(crds.Files, ".")
	if err != nil {
		return nil, fmt.Errorf("list the embedded CRDs: %w", err)
	}
	manifests := make([]Manifest, len(entries))
	for i, entry := range entries {
		if manifests[i].YAML, err = crds.Files.ReadFile(entry.Name()); err == nil {
			err = yaml.UnmarshalStrict(manifests[i].YAML, &manifests[i].CRD)
		}
		if err != nil {
			return nil, fmt.Errorf("read the embedded %s: %w", entry.Name(), err)
		}
	}
	return manifests, nil
}

// Change is what applying did to a CRD.
type Change string

// The changes, in kubectl's words.
const (
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
)

// Apply applies every CRD and reports each once it is served. A dry run only has the server check them.
func Apply(ctx context.Context, config *rest.Config, dryRun bool, applied func(name string, change Change)) error {
	manifests, err := Manifests()
	if err != nil {
		return err
	}
	api, err := client.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	for _, manifest := range manifests {
		change, err := apply(ctx, api.CustomResourceDefinitions(), manifest, dryRun)
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("apply %s: %w\nAn administrator can apply the output of 'podberth install -o yaml'. "+
				"podberth evict and podberth drain work without the CRDs", manifest.CRD.Name, err)
		}
		if err != nil {
			return fmt.Errorf("apply %s: %w", manifest.CRD.Name, err)
		}
		applied(manifest.CRD.Name, change)
	}
	return nil
}

func apply(ctx context.Context, api client.CustomResourceDefinitionInterface, manifest Manifest, dryRun bool) (Change, error) {
	name := manifest.CRD.Name
	before, err := api.Get(ctx, name, metav1.GetOptions{})
	isNew := apierrors.IsNotFound(err)
	switch {
	case err != nil && !isNew:
		return "", err
	case !isNew && before.DeletionTimestamp != nil:
		return "", errors.New("the CRD is being deleted: try again once it is gone")
	}
	options := metav1.PatchOptions{FieldManager: "podberth-install", Force: new(true)}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	after, err := api.Patch(ctx, name, types.ApplyPatchType, manifest.YAML, options)
	if err == nil && !dryRun {
		err = awaitEstablished(ctx, api, name)
	}
	switch {
	case err != nil:
		return "", err
	case isNew:
		return Created, nil
	case after.Generation != before.Generation:
		return Configured, nil
	}
	return Unchanged, nil
}

func awaitEstablished(ctx context.Context, api client.CustomResourceDefinitionInterface, name string) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
		crd, err := api.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted) {
			return false, fmt.Errorf("its names clash with another CRD's: %s", apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted).Message)
		}
		return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established), nil
	})
	if err != nil {
		return fmt.Errorf("wait until the API server serves the CRD: %w", err)
	}
	return nil
}
