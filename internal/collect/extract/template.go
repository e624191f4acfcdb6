package extract

import (
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/snapshot"
	corev1 "k8s.io/api/core/v1"
)

func podTemplate(template *corev1.PodTemplateSpec) *snapshot.PodTemplate {
	spec := template.Spec
	kept := &snapshot.PodTemplate{Labels: template.Labels, Placement: placement(&spec)}
	spec.Containers, spec.InitContainers = withRequests(spec.Containers), withRequests(spec.InitContainers)
	kept.Requests = requests(&corev1.Pod{Spec: spec})
	for _, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable != corev1.ScheduleAnyway {
			kept.Spread = append(kept.Spread, spread)
		}
	}
	if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
		kept.Affinity = spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, container := range spec.Containers {
		for _, port := range container.Ports {
			kept.HasHostPort = kept.HasHostPort || port.HostPort != 0 || spec.HostNetwork
		}
	}
	kept.HasVolumeClaim = slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil
	})
	return kept
}

// withRequests makes a limit the request where there is none, as the API server does for a pod but not for a template.
func withRequests(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i, container := range containers {
		amounts := corev1.ResourceList{}
		maps.Copy(amounts, container.Resources.Limits)
		maps.Copy(amounts, container.Resources.Requests)
		containers[i].Resources.Requests = amounts
	}
	return containers
}
