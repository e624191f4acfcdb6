// Package cni is what all CNIs have in common. Each CNI is a package below it that exports one Plugin,
// and package all lists them.
package cni

import (
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// ID names a CNI in code. Unlike an allocator's Name, it never changes.
type ID string

// Plugin is everything that podberth knows about one CNI.
// What it does not declare here is not collected, and so never reaches a snapshot.
type Plugin struct {
	ID         ID
	Components []Component
	// ConfigMaps are the settings to keep, by the name of their ConfigMap. The RBAC rules are generated from the names.
	ConfigMaps map[string][]Setting
	// Annotations are the prefixes of the annotations to keep, on objects of any kind.
	Annotations []string
	// NetworkAnnotations choose a pod's network. They are kept too, and a test pod copies them.
	NetworkAnnotations []string
	// KeepsAnnotation is for annotations whose names the user chooses. It may be nil.
	KeepsAnnotation func(key string) bool
	// Resources are the CNI's custom resources. The RBAC rules are generated from them.
	Resources []APIResource
	// NeedsAllEvents are errors that the rules can judge only with the Events of every namespace.
	NeedsAllEvents phrase.Set
	// HarmlessLogs sound like errors, but are written in ordinary work. Log lines that hold one are dropped.
	HarmlessLogs phrase.Set

	Symptoms Symptoms
	Planning Planning
	// Detect gathers the snapshot's evidence for the CNI. It is nil for a CNI that is known only by its errors.
	Detect func(*snapshot.Snapshot) Detector
}

// Component is a DaemonSet or Deployment of a CNI. Its logs may be read, and the ConfigMaps in a DaemonSet's namespace.
type Component struct {
	Role snapshot.Role
	Kind ComponentKind
	// Aliases are its names other than the role, as a workload or in a label such as k8s-app.
	Aliases []string
	// Container is the container whose settings and log matter, if it has none of those names and is not the first.
	Container string
	// Settings are the environment variables and flags to keep. None may hold a secret. Flags keep their two dashes.
	Settings []string
}

// ComponentKind says where a component runs, and whether a node's pods depend on it.
type ComponentKind int

const (
	// Controller runs centrally.
	Controller ComponentKind = iota
	// NodeAgent runs on each node, and must work for the node's pods to get a network.
	NodeAgent
	// NodeHelper runs on each node, but pods get a network without it.
	NodeHelper
)

// Setting is one value to keep from a ConfigMap.
type Setting struct {
	// Name is its name in the snapshot, and Key the entry of the ConfigMap that it comes from.
	Name, Key string
	// Read returns the part of the entry to keep, or "" for none. When it is nil, the whole entry is kept.
	Read func(entry string) string
}

// WholeKeys returns settings that keep some entries of a ConfigMap whole, under their own names.
func WholeKeys(keys ...string) []Setting {
	settings := make([]Setting, len(keys))
	for i, key := range keys {
		settings[i] = Setting{Name: key, Key: key}
	}
	return settings
}

// FirstGroup returns a Setting.Read that keeps the first group of a regular expression.
// CNI configurations often hold placeholders that make them invalid JSON.
func FirstGroup(expression string) func(string) string {
	pattern := regexp.MustCompile(expression)
	return func(entry string) string {
		if match := pattern.FindStringSubmatch(entry); match != nil {
			return match[1]
		}
		return ""
	}
}

// Plugins are the CNIs that podberth knows. Their order has no meaning.
type Plugins []*Plugin

// IsAgent reports a component that runs on each node and must work for the node's pods to get a network.
func (plugins Plugins) IsAgent(component *snapshot.Component) bool {
	return component != nil && slices.ContainsFunc(plugins, func(p *Plugin) bool {
		return slices.ContainsFunc(p.Components, func(c Component) bool {
			return c.Role == component.Role && c.Kind == NodeAgent
		})
	})
}

// NeedAllEvents reports whether an Event's message calls for the Events of every namespace.
func (plugins Plugins) NeedAllEvents(event *snapshot.Event) bool {
	return slices.ContainsFunc(plugins, func(p *Plugin) bool { return p.NeedsAllEvents.In(event.Message) })
}
