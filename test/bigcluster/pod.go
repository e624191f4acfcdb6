package bigcluster

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var variables = []string{"LOG_LEVEL", "DATABASE_URL", "CACHE_URL", "QUEUE_URL", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_SERVICE_NAME", "FEATURE_FLAGS_URL", "JAVA_TOOL_OPTIONS"}

func imageID(image string) string {
	repository, _, _ := strings.Cut(image, ":")
	return fmt.Sprintf("%s@sha256:%x", repository, digest(image))
}

func podTemplate(name, image string, settings int) corev1.PodTemplateSpec {
	probe := &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080), Scheme: corev1.URISchemeHTTP}},
		TimeoutSeconds: 1, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3,
	}
	container := corev1.Container{
		Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Args: []string{"--config=/etc/app/config.yaml", "--listen=:8080"},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("512Mi")},
			Limits:   corev1.ResourceList{"memory": resource.MustParse("1Gi")},
		},
		ReadinessProbe: probe, LivenessProbe: probe, VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app", ReadOnly: true}},
		SecurityContext:        &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true)},
		TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
	for _, variable := range variables[:settings] {
		container.Env = append(container.Env, corev1.EnvVar{Name: variable, Value: fmt.Sprintf("https://%s.%s.internal.example", strings.ToLower(variable), name)})
	}
	config := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, DefaultMode: new(int32(0o644))}
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: config}}},
		RestartPolicy: corev1.RestartPolicyAlways, DNSPolicy: corev1.DNSClusterFirst, SchedulerName: corev1.DefaultSchedulerName,
		TerminationGracePeriodSeconds: new(int64(30)), SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true)},
	}}
}

// pod returns a template's pod as admission and the kubelet leave it: ready, unless its node is dead.
func (c Cluster) pod(template corev1.PodTemplateSpec, meta metav1.ObjectMeta, node int, ip string) *corev1.Pod {
	meta.Labels, meta.Annotations, meta.GenerateName = template.Labels, template.Annotations, meta.Name[:len(meta.Name)-5]
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: meta, Spec: template.Spec}
	pod.Spec.NodeName = nodeName(node)
	admit(pod)

	started, container := meta.CreationTimestamp, &pod.Spec.Containers[0]
	status := corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, ImageID: imageID(container.Image), ContainerID: fmt.Sprintf("containerd://%x", digest(meta.Name)),
		Ready: true, Started: new(true), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
		AllocatedResources: container.Resources.Requests, Resources: &container.Resources,
	}
	for _, mount := range container.VolumeMounts {
		status.VolumeMounts = append(status.VolumeMounts, corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: true})
	}
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, StartTime: &started, ContainerStatuses: []corev1.ContainerStatus{status},
		HostIP: nodeAddress(node), HostIPs: []corev1.HostIP{{IP: nodeAddress(node)}}, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
	}
	for _, condition := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: started})
	}
	if node == deadNode {
		c.setUnready(pod)
	}
	return pod
}

// admit adds what the API server's admission adds.
func admit(pod *corev1.Pod) {
	spec, token := &pod.Spec, "kube-api-access-"+pod.Name[len(pod.Name)-5:]
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = "default", "default"
	spec.Priority, spec.PreemptionPolicy, spec.EnableServiceLinks = new(int32(0)), new(corev1.PreemptLowerPriority), new(true)
	sources := []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
		}}},
	}
	projected := &corev1.ProjectedVolumeSource{DefaultMode: new(int32(0o644)), Sources: sources}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: token, VolumeSource: corev1.VolumeSource{Projected: projected}})
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts,
		corev1.VolumeMount{Name: token, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true})
	if spec.Tolerations == nil {
		for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
			spec.Tolerations = append(spec.Tolerations,
				corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
		}
	}
}

func (c Cluster) setUnready(pod *corev1.Pod, also ...corev1.PodConditionType) {
	pod.Status.ContainerStatuses[0].Ready = false
	for _, conditionType := range append(also, corev1.PodReady, corev1.ContainersReady) {
		for i := range pod.Status.Conditions {
			if condition := &pod.Status.Conditions[i]; condition.Type == conditionType {
				condition.Status, condition.LastTransitionTime = corev1.ConditionFalse, c.ago(faultAge)
			}
		}
	}
}
