package nodelab

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podberth/podberth/test/lab"
)

// These options go with the builders of package lab. A pod needs Pause, ServeAbrupt
// or ServeGraceful, because the builders' own image does not exist.

// Pause runs a container that does nothing, and exits on SIGTERM.
func Pause(template *corev1.PodTemplateSpec) { runWorkload(template, "pause") }

// ServeAbrupt answers HTTP on port 8080 with the pod's name, and exits at once on SIGTERM.
func ServeAbrupt(template *corev1.PodTemplateSpec) { serve(template, "abrupt") }

// ServeGraceful is like ServeAbrupt, but on SIGTERM it stops listening and finishes its requests.
func ServeGraceful(template *corev1.PodTemplateSpec) { serve(template, "graceful") }

func serve(template *corev1.PodTemplateSpec, mode string) {
	runWorkload(template, "serve", mode)
	template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 2, TimeoutSeconds: 3,
	}
}

func runWorkload(template *corev1.PodTemplateSpec, args ...string) {
	container := &template.Spec.Containers[0]
	container.Image, container.Args = WorkloadImage, args
}

// On lets the scheduler choose only among these nodes, which may be from AddNode.
func On(nodes ...*Node) lab.PodOption {
	return func(template *corev1.PodTemplateSpec) {
		var names []string
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		template.Spec.Tolerations = append(template.Spec.Tolerations, corev1.Toleration{Key: reservedTaint, Operator: corev1.TolerationOpExists})
		template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: names}},
			}}},
		}}
	}
}
