package extract

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/snapshot"
)

// ConfigMapNames returns the names of the only ConfigMaps that are read.
func ConfigMapNames() []string {
	var names []string
	for _, plugin := range all.Plugins {
		names = slices.AppendSeq(names, maps.Keys(plugin.ConfigMaps))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ConfigMap takes the settings from a ConfigMap that some CNI declares, and returns nil for any other.
func ConfigMap(object *corev1.ConfigMap) *snapshot.ConfigMap {
	settings := snapshot.Settings{}
	for _, plugin := range all.Plugins {
		for _, setting := range plugin.ConfigMaps[object.Name] {
			value, found := object.Data[setting.Key]
			if found && setting.Read != nil {
				value = setting.Read(value)
				found = value != ""
			}
			if found {
				settings[setting.Name] = value
			}
		}
	}
	if len(settings) == 0 {
		return nil
	}
	return &snapshot.ConfigMap{Meta: meta(snapshot.KindConfigMap, object), Settings: settings}
}
