package maintenance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// volumeInterval paces the wait for detachment, which lists every attachment of the cluster.
const volumeInterval = 2 * time.Second

// attachedVolumes names the volumes that are attached to a node and that none of its remaining pods uses.
func (c *Cluster) attachedVolumes(ctx context.Context, name string, remaining []*pod) ([]string, error) {
	node, err := c.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read node %s: %w", name, err)
	}
	// An attachment outlives the node's own entry, which goes when detaching begins.
	attachments, err := c.kube.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list volume attachments: %w", err)
	}
	var byVolume, byHandle []string
	for i := 0; err == nil && i < len(attachments.Items); i++ {
		if spec := attachments.Items[i].Spec; spec.NodeName == name && spec.Source.PersistentVolumeName != nil {
			byVolume = append(byVolume, *spec.Source.PersistentVolumeName)
		}
	}
	for _, volume := range node.Status.VolumesAttached {
		byHandle = append(byHandle, string(volume.Name))
	}
	if len(byVolume)+len(byHandle) == 0 {
		return nil, nil
	}
	used, err := c.volumesOf(ctx, remaining)
	if err != nil {
		return nil, err
	}
	byVolume = slices.DeleteFunc(byVolume, func(volume string) bool { return slices.Contains(used.names, volume) })
	byHandle = slices.DeleteFunc(byHandle, func(unique string) bool {
		return slices.ContainsFunc(used.handles, func(handle string) bool { return strings.HasSuffix(unique, handle) })
	})
	// A remaining pod's volume that we could not identify accounts for one attachment.
	switch {
	case len(byVolume) > used.unnamed:
		return slices.Sorted(slices.Values(byVolume)), nil
	case len(byHandle) > used.unnamed+len(used.names)-len(used.handles):
		return slices.Sorted(slices.Values(byHandle)), nil
	default:
		return nil, nil
	}
}

type usedVolumes struct {
	// names are those of PersistentVolumes, and handles the ends of their entries in a node's status.
	names, handles []string
	unnamed        int
}

func (c *Cluster) volumesOf(ctx context.Context, pods []*pod) (usedVolumes, error) {
	var used usedVolumes
	for _, p := range pods {
		for _, volume := range p.object.Spec.Volumes {
			claimName := ""
			switch {
			case p.IsTerminal():
			case volume.PersistentVolumeClaim != nil:
				claimName = volume.PersistentVolumeClaim.ClaimName
			case volume.Ephemeral != nil:
				claimName = p.Name + "-" + volume.Name
			case isInlineDisk(&volume.VolumeSource):
				used.unnamed++
			}
			if claimName == "" {
				continue
			}
			if err := c.addClaim(ctx, &used, p.Namespace, claimName); err != nil {
				return used, fmt.Errorf("read the volumes of pod %s: %w", p.Key, err)
			}
		}
	}
	return used, nil
}

func isInlineDisk(source *corev1.VolumeSource) bool {
	return source.AWSElasticBlockStore != nil || source.GCEPersistentDisk != nil || source.AzureDisk != nil || source.ISCSI != nil || source.FC != nil
}

func (c *Cluster) addClaim(ctx context.Context, used *usedVolumes, namespace, name string) error {
	claim, err := c.kube.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if isUnavailable(err) {
		used.unnamed++
		return nil
	}
	if err != nil || claim.Spec.VolumeName == "" {
		return err
	}
	used.names = append(used.names, claim.Spec.VolumeName)
	volume, err := c.kube.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if isUnavailable(err) {
		return nil
	}
	if err == nil && volume.Spec.CSI != nil {
		used.handles = append(used.handles, volume.Spec.CSI.Driver+"^"+volume.Spec.CSI.VolumeHandle)
	}
	return err
}
