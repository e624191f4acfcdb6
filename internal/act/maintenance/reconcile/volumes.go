package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/kube/podutil"
)

// volumes are a node's attachments, by the name of their PersistentVolume and by their entry in the node's status.
type volumes struct {
	names, handles []string
	// unnamed and unhandled count the volumes in use that could not be found in each list.
	unnamed, unhandled int
}

// attachedVolumes names the volumes that are attached to the node and that none of its remaining pods uses.
func (t *task) attachedVolumes(ctx context.Context, remaining []*plan.Pod) ([]string, error) {
	node, err := t.Kube.CoreV1().Nodes().Get(ctx, t.node.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read node %s: %w", t.node.Name, err)
	}
	// An attachment outlives the node's own entry, which goes when detaching begins.
	list := t.Kube.StorageV1().VolumeAttachments().List
	attachments, err := cluster.List[*storagev1.VolumeAttachment](ctx, list, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list volume attachments: %w", err)
	}
	var left volumes
	for _, attachment := range attachments {
		if spec := attachment.Spec; spec.NodeName == node.Name && spec.Source.PersistentVolumeName != nil {
			left.names = append(left.names, *spec.Source.PersistentVolumeName)
		}
	}
	for _, volume := range node.Status.VolumesAttached {
		left.handles = append(left.handles, string(volume.Name))
	}
	if len(left.names)+len(left.handles) == 0 {
		return nil, nil
	}
	for _, p := range remaining {
		if err := t.subtractVolumes(ctx, &left, p); err != nil {
			return nil, fmt.Errorf("read the volumes of pod %s: %w", p.Key, err)
		}
	}
	// A remaining pod's volume that we could not identify accounts for one attachment.
	switch {
	case len(left.names) > left.unnamed:
		return slices.Sorted(slices.Values(left.names)), nil
	case len(left.handles) > left.unnamed+left.unhandled:
		return slices.Sorted(slices.Values(left.handles)), nil
	}
	return nil, nil
}

func (t *task) subtractVolumes(ctx context.Context, left *volumes, p *plan.Pod) (err error) {
	for _, volume := range p.Object.Spec.Volumes {
		switch {
		case p.IsTerminal() || err != nil:
		case volume.PersistentVolumeClaim != nil:
			err = t.subtractPVC(ctx, left, p.Namespace, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			err = t.subtractPVC(ctx, left, p.Namespace, p.Name+"-"+volume.Name)
		case podutil.IsInlineDisk(volume.VolumeSource):
			left.unnamed++
		}
	}
	return err
}

func (t *task) subtractPVC(ctx context.Context, left *volumes, namespace, name string) error {
	pvc, err := t.Kube.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if cluster.IsUnavailable(err) {
		left.unnamed++
		return nil
	} else if err != nil || pvc.Spec.VolumeName == "" {
		return err
	}
	left.names = slices.DeleteFunc(left.names, func(name string) bool { return name == pvc.Spec.VolumeName })
	volume, err := t.Kube.CoreV1().PersistentVolumes().Get(ctx, pvc.Spec.VolumeName, metav1.GetOptions{})
	if cluster.IsUnavailable(err) || err == nil && volume.Spec.CSI == nil {
		left.unhandled++
		return nil
	} else if err == nil {
		handle := volume.Spec.CSI.Driver + "^" + volume.Spec.CSI.VolumeHandle
		left.handles = slices.DeleteFunc(left.handles, func(entry string) bool {
			return strings.HasSuffix(entry, handle)
		})
	}
	return err
}
