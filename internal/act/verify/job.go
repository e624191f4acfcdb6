package verify

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// DefaultImage names no registry, so that the runtime's own default and mirrors apply.
	DefaultImage = "busybox:1.37"
	// Label marks what a test creates. Its value is the name of the Job or Service.
	Label = snapshot.TestPodLabel

	port = 8080
	// mainContainer is the one that serves, where a pod does.
	mainContainer = "verify"
	// webRoot holds one file, named after the pod's Job, so that a reply proves which pod gave it.
	webRoot = "/www"
	// trafficStages is how often a test of connectivity waits: for the address, the other pods, the traffic and the new endpoint.
	trafficStages = 4
	nobody        = 65534
	// expiryMargin keeps a pod that has failed the test alive while it is diagnosed.
	expiryMargin = 30 * time.Second
	// keptFor keeps a pod that ends at once until its address has been read.
	keptFor = 10 * time.Second
)

// lifetime is how long a test Job may live, whatever becomes of this process.
func (o Options) lifetime() time.Duration {
	if o.Connectivity {
		return trafficStages*o.Timeout + expiryMargin
	}
	return o.Timeout + expiryMargin
}

// sleeper returns a container that only holds an address.
func (o Options) sleeper(name string) corev1.Container {
	return corev1.Container{Name: name, Command: []string{"sleep", strconv.Itoa(int(o.lifetime().Seconds()))}}
}

// serveScript serves the folder $2 on port $1. Alpine builds BusyBox without httpd, and BusyBox's two kinds of nc
// spell "keep listening" differently.
const serveScript = `command -v httpd >/dev/null && exec httpd -f -p "$1" -h "$2"
reply='read -r _ file _
while read -r line && [ ${#line} -gt 1 ]; do :; done
[ -f "$0$file" ] && status="200 OK" || status="404 Not Found"
printf "HTTP/1.0 %s\r\nContent-Length: 0\r\n\r\n" "$status"'
nc -lk -p "$1" -e sh -c "$reply" "$2" 2>/dev/null || exec nc -ll -p "$1" -e sh -c "$reply" "$2"`

// server returns a container that is ready once it has fetched its own file, which also proves that the image's wget works.
func (o Options) server(job string) corev1.Container {
	return corev1.Container{
		Name: mainContainer, Command: []string{"sh", "-c", serveScript, "sh", strconv.Itoa(port), webRoot},
		VolumeMounts: []corev1.VolumeMount{{Name: mainContainer, MountPath: webRoot}},
		StartupProbe: o.fetching(netip.AddrFrom4([4]byte{127, 0, 0, 1}), job),
	}
}

// fetching returns a probe that runs inside the pod. One with a host field would start from the node's
// own address, and the Pod Security levels forbid it. It is a startup probe, so that one success is final.
// The kubelet ends an attempt that hangs, since the -T of some builds of wget crashes.
func (o Options) fetching(address netip.Addr, job string) *corev1.Probe {
	url := fmt.Sprintf("http://%s/%s", netip.AddrPortFrom(address, port), job)
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"wget", "-q", "-Y", "off", "-O", "/dev/null", url}}},
		PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: int32(o.lifetime().Seconds()),
	}
}

// newJob returns the Job of one test pod. A Job, because Kubernetes itself ends and deletes it, scheduled or not.
func (o Options) newJob(name string, s *survey, node *snapshot.Node, containers []corev1.Container) *batchv1.Job {
	for i := range containers {
		containers[i].Image = o.Image
		containers[i].Resources = corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
		}
		containers[i].SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	annotations := map[string]string{"linkerd.io/inject": "disabled"}
	if like, name := s.addressRequest(node); like != nil {
		amounts := containers[0].Resources
		amounts.Requests[name], amounts.Limits[name] = resource.MustParse("1"), resource.MustParse("1")
		for key, value := range like.Annotations {
			if slices.ContainsFunc(all.Plugins, func(p *cni.Plugin) bool {
				return slices.Contains(p.NetworkAnnotations, key)
			}) {
				annotations[key] = value
			}
		}
	}
	deadline := new(int64(o.lifetime().Seconds()))
	spec := corev1.PodSpec{
		Containers: containers,
		// An image that lacks the command must not end the pod before its address is seen.
		RestartPolicy: corev1.RestartPolicyOnFailure, ActiveDeadlineSeconds: deadline, TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		// It goes through the scheduler, which may be what books addresses. No autoscaler adds a node for a name.
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
			}}},
		}}},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}
	if len(containers[0].VolumeMounts) > 0 {
		spec.Volumes = []corev1.Volume{{Name: mainContainer, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{Path: name, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		}}}}
	}
	for _, secret := range o.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	labels := map[string]string{Label: name, "app.kubernetes.io/managed-by": "podberth", "sidecar.istio.io/inject": "false"}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: name, Labels: labels},
		Spec: batchv1.JobSpec{
			ActiveDeadlineSeconds: deadline, TTLSecondsAfterFinished: new(int32(keptFor.Seconds())),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations}, Spec: spec},
		},
	}
}

// addressRequest returns a pod that asks the node for an address resource, and that resource. Where pods
// must ask, a test pod that did not would prove nothing about them. A branch interface is no ordinary address.
func (s *survey) addressRequest(node *snapshot.Node) (*snapshot.Pod, corev1.ResourceName) {
	for _, pod := range slices.Concat(s.PodsOn(node.Name), s.PodsOn("")) {
		for _, name := range slices.Sorted(maps.Keys(pod.Requests)) {
			_, isOffered := node.Allocatable[name]
			if isOffered && pod.Requests[name] > 0 && name != cni.BranchENI && cni.IsAddressResource(name) {
				return pod, name
			}
		}
	}
	return nil, ""
}
