package files

import (
	"strings"

	"github.com/podberth/podberth/internal/collect/files/prune"
	"github.com/podberth/podberth/internal/snapshot"
)

// unusedFields are the bulky fields that the projection reads of no kind, but see needsAllFields.
// Dropping them only saves time: a test holds that each fact is the same with them.
var unusedFields = func() prune.Filter {
	root := prune.Filter{}
	for _, pod := range []string{"", "spec/template/"} {
		drop(root, pod+"metadata", "managedFields")
		drop(root, pod+"metadata/annotations", "kubectl.kubernetes.io/last-applied-configuration")
		drop(root, pod+"spec", "dnsPolicy", "enableServiceLinks", "imagePullSecrets", "preemptionPolicy", "securityContext",
			"serviceAccount", "serviceAccountName", "topologySpreadConstraints")
		drop(root, pod+"spec/affinity", "podAffinity", "podAntiAffinity")
		drop(root, pod+"spec/volumes", "configMap", "downwardAPI", "name", "projected", "secret")
		for _, containers := range []string{"spec/containers", "spec/initContainers"} {
			drop(root, pod+containers, "args", "command", "env", "envFrom", "image", "imagePullPolicy", "lifecycle", "livenessProbe", "ports",
				"readinessProbe", "securityContext", "startupProbe", "terminationMessagePath", "terminationMessagePolicy", "volumeMounts")
		}
	}
	drop(root, "status", "hostIPs", "images", "qosClass", "runtimeHandlers", "volumesAttached", "volumesInUse")
	drop(root, "status/conditions", "lastProbeTime")
	for _, statuses := range []string{"status/containerStatuses", "status/initContainerStatuses"} {
		drop(root, statuses, "allocatedResources", "containerID", "image", "imageID", "resources", "started", "user", "volumeMounts")
	}
	return root
}()

func drop(filter prune.Filter, path string, fields ...string) {
	for name := range strings.SplitSeq(path, "/") {
		if filter[name] == nil {
			filter[name] = prune.Filter{}
		}
		filter = filter[name]
	}
	for _, field := range fields {
		filter[field] = nil
	}
}

// needsAllFields reports a fact for which the projection does read some of the unused fields.
func needsAllFields(fact snapshot.Fact) bool {
	switch f := fact.(type) {
	case *snapshot.Pod:
		return f.Component != nil
	case *snapshot.Workload:
		return f.Component != nil
	case *snapshot.Node:
		return f.Unschedulable
	}
	return false
}
