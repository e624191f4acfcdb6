package surge

import (
	"slices"

	"github.com/podberth/podberth/internal/kube/podutil"
	corev1 "k8s.io/api/core/v1"
)

// checkVolumes finds storage that a pod on another node cannot share.
func (f Facts) checkVolumes() *Obstacle {
	for _, volume := range f.Pod.Spec.Volumes {
		switch {
		case volume.HostPath != nil && !isOnlyRead(f.Pod, volume.Name):
			return obstacle("its volume %s is a hostPath, which stays on the node", volume.Name)
		case podutil.IsInlineDisk(volume.VolumeSource):
			return obstacle("its volume %s is a disk that attaches to one node at a time", volume.Name)
		case volume.PersistentVolumeClaim != nil:
			if found := f.checkClaim(volume.PersistentVolumeClaim.ClaimName); found != nil {
				return found
			}
		}
	}
	return nil
}

func (f Facts) checkClaim(name string) *Obstacle {
	i := slices.IndexFunc(f.Claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name })
	if i < 0 {
		return obstacle("its PersistentVolumeClaim %s does not exist", name)
	}
	claim := f.Claims[i].Spec
	for _, mode := range []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod, corev1.ReadWriteOnce} {
		if slices.Contains(claim.AccessModes, mode) && !slices.Contains(claim.AccessModes, corev1.ReadWriteMany) {
			return obstacle("its PersistentVolumeClaim %s is %s, so the replacement could not mount it until this pod has gone", name, mode)
		}
	}
	for _, volume := range f.Volumes {
		if volume.Name == claim.VolumeName && (volume.Spec.Local != nil || volume.Spec.HostPath != nil) {
			return obstacle("its PersistentVolumeClaim %s is bound to a volume that stays on the node", name)
		}
	}
	return nil
}

// isOnlyRead reports a volume that is mounted, and nowhere for writing.
func isOnlyRead(pod *corev1.Pod, volume string) bool {
	mounted := false
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == volume && !mount.ReadOnly {
				return false
			}
			mounted = mounted || mount.Name == volume
		}
	}
	return mounted
}
