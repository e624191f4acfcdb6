package extract

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

var controlPlaneFlags = []string{
	"--allocate-node-cidrs", "--cluster-cidr", "--node-cidr-mask-size", "--node-cidr-mask-size-ipv4",
	"--configure-cloud-routes", "--service-cluster-ip-range", "--controllers",
}

// clusterComponents bear on pod networking under any CNI.
var clusterComponents = []cni.Component{
	{Role: snapshot.APIServer, Settings: controlPlaneFlags},
	{Role: snapshot.ControllerManager, Settings: controlPlaneFlags},
	{Role: snapshot.CloudController, Settings: controlPlaneFlags, Aliases: []string{
		"aws-cloud-controller-manager", "openstack-cloud-controller-manager", "hcloud-cloud-controller-manager",
	}},
	{Role: snapshot.KubeProxy, Kind: cni.NodeHelper, Settings: []string{"--cluster-cidr"}},
	{Role: snapshot.Autoscaler, Aliases: []string{"cluster-autoscaler", "aws-cluster-autoscaler", "karpenter"}},
}

// components holds each component by role. The other two map the names that components go by to their roles.
var components, daemonNames, controllerNames = indexComponents()

func indexComponents() (byRole map[snapshot.Role]cni.Component, daemons, controllers map[string]snapshot.Role) {
	byRole = map[snapshot.Role]cni.Component{}
	daemons, controllers = map[string]snapshot.Role{}, map[string]snapshot.Role{}
	known := slices.Clone(clusterComponents)
	for _, plugin := range all.Plugins {
		known = append(known, plugin.Components...)
	}
	for _, c := range known {
		byRole[c.Role] = c
		names := daemons
		if c.Kind == cni.Controller {
			names = controllers
		}
		for _, name := range c.Aliases {
			names[name] = c.Role
		}
		// These two roles stand for several programs, and a workload of that name is none of them.
		if c.Role != snapshot.Autoscaler && c.Role != snapshot.OtherAgent {
			names[string(c.Role)] = c.Role
		}
	}
	return byRole, daemons, controllers
}

var nameLabels = []string{"k8s-app", "app.kubernetes.io/name", "component", "name", "app"}

// RoleOf returns the role of a pod or workload, or "" for an ordinary one.
// Only a DaemonSet or its pod can be an agent.
func RoleOf(object *metav1.ObjectMeta, daemon bool) snapshot.Role {
	names := controllerNames
	if daemon {
		names = daemonNames
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && names[owner.Name] != "" {
		return names[owner.Name]
	}
	if role := names[object.Name]; role != "" {
		return role
	}
	for _, label := range nameLabels {
		if role := names[object.Labels[label]]; role != "" {
			return role
		}
	}
	if daemon {
		return RoleOf(object, false)
	}
	return ""
}

// podRole lets a pod with no controller be an agent too, as a static pod or one that was saved without its owner.
func podRole(object *corev1.Pod, pod *snapshot.Pod) snapshot.Role {
	unowned := (pod.Controller.Name == "" || pod.IsMirror()) && (pod.HostNetwork || pod.Namespace == metav1.NamespaceSystem)
	role := RoleOf(&object.ObjectMeta, pod.IsDaemon() || unowned)
	if role == "" && pod.IsDaemon() && isUnknownAgent(pod.Controller.Name, &object.Spec) {
		return snapshot.OtherAgent
	}
	return role
}

var (
	cniInName = regexp.MustCompile(`(^|-)cni(-|$)`)
	// notTheNetwork are DaemonSets with "cni" in their names that only watch it, or chain a mesh behind it.
	notTheNetwork = regexp.MustCompile(`monitor|metrics|exporter|istio|linkerd|kuma|consul|sriov`)
)

// isUnknownAgent recognises by its name the DaemonSet of a CNI that is in no table of ours.
func isUnknownAgent(daemonSet string, spec *corev1.PodSpec) bool {
	return spec.HostNetwork && cniInName.MatchString(daemonSet) && !notTheNetwork.MatchString(daemonSet)
}

func mainContainer(declared cni.Component, containers []corev1.Container) *corev1.Container {
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == declared.Container })
	if i < 0 || declared.Container == "" {
		i = slices.IndexFunc(containers, func(c corev1.Container) bool {
			return c.Name == string(declared.Role) || slices.Contains(declared.Aliases, c.Name)
		})
	}
	return &containers[max(0, i)]
}

func component(role snapshot.Role, spec *corev1.PodSpec) *snapshot.Component {
	if role == "" {
		return nil
	}
	c := &snapshot.Component{Role: role, Settings: snapshot.Settings{}}
	if len(spec.Containers) == 0 {
		return c
	}
	declared := components[role]
	main := mainContainer(declared, spec.Containers)
	c.Container, c.Image = main.Name, main.Image
	for _, variable := range main.Env {
		switch {
		case !slices.Contains(declared.Settings, variable.Name):
		case variable.ValueFrom != nil:
			c.Unread = append(c.Unread, variable.Name)
		default:
			c.Settings[variable.Name] = variable.Value
		}
	}
	if len(main.EnvFrom) > 0 && len(declared.Settings) > 0 {
		c.Unread = append(c.Unread, "envFrom")
	}
	// Fields, because some distributions start components through a shell.
	words := strings.Fields(strings.Join(slices.Concat(main.Command, main.Args), " "))
	for i, word := range words {
		flag, value, joined := strings.Cut(word, "=")
		if !strings.HasPrefix(flag, "--") || !slices.Contains(declared.Settings, flag) {
			continue
		}
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		c.Settings[flag] = value
	}
	return c
}
