package snapshot

import "strings"

// Role names a part of the cluster's networking, by its usual workload name.
type Role string

// The roles that belong to no one CNI. Each plugin declares its own.
const (
	OtherAgent        Role = "other-agent" // of a CNI that we know only by name
	ControllerManager Role = "kube-controller-manager"
	CloudController   Role = "cloud-controller-manager"
	APIServer         Role = "kube-apiserver"
	Autoscaler        Role = "autoscaler"
	KubeProxy         Role = "kube-proxy"
)

// Component is what is kept of a networking component beyond what any workload gets.
type Component struct {
	Role Role
	// Container is the main container, Image its image, and Settings its known variables and flags.
	Container string
	Image     string
	Settings  Settings
	// Unread are the known variables whose values come from a ConfigMap or a Secret, or "envFrom".
	Unread []string
}

// Tag returns the image's tag, or "".
func (c *Component) Tag() string {
	name, _, _ := strings.Cut(c.Image[strings.LastIndex(c.Image, "/")+1:], "@")
	_, tag, _ := strings.Cut(name, ":")
	return tag
}

// Settings are configuration values by name. Flags keep their two dashes.
type Settings map[string]string

// IsOn reports a value that reads as true.
func (s Settings) IsOn(name string) bool {
	value := strings.ToLower(s[name])
	return value == "true" || value == "1" || value == "t"
}

// ConfigMap is the settings that we read from one of a few well-known ConfigMaps.
type ConfigMap struct {
	Meta
	Settings Settings
}
