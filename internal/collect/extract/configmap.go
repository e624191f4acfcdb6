package extract

import (
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// extract takes one setting from a ConfigMap's key: the whole value, or a pattern's group.
// Patterns, because CNI configurations hold placeholders that make them invalid JSON.
type extract struct {
	setting, key string
	pattern      *regexp.Regexp
}

func whole(keys ...string) []extract {
	var extracts []extract
	for _, key := range keys {
		extracts = append(extracts, extract{setting: key, key: key})
	}
	return extracts
}

var (
	calicoIPAM     = extract{"ipam", "cni_network_config", regexp.MustCompile(`"ipam"\s*:\s*\{[^}]*?"type"\s*:\s*"([^"]+)"`)}
	flannelNetwork = extract{"podRange", "net-conf.json", regexp.MustCompile(`"Network"\s*:\s*"([^"]+)"`)}
)

var configMaps = map[string][]extract{
	"amazon-vpc-cni":    whole("enable-windows-ipam", "enable-windows-prefix-delegation"),
	"tke-eni-ipamd":     whole("TKE_ENI_IPAMD_SUBNET_ID", "TKE_ENI_IPAMD_VPC_ID", "TKE_ENI_IPAMD_CLUSTER_ID"),
	"calico-config":     {calicoIPAM},
	"cni-config":        {{"ipam", "config", calicoIPAM.pattern}},
	"canal-config":      {calicoIPAM, flannelNetwork},
	"rke2-canal-config": {calicoIPAM, flannelNetwork},
	"kube-flannel-cfg":  {flannelNetwork},
	"cilium-config": whole("ipam", "cluster-pool-ipv4-cidr", "cluster-pool-ipv4-mask-size", "cni-chaining-mode",
		"enable-ipv4", "enable-endpoint-health-checking", "aws-enable-prefix-delegation"),
	"kubeadm-config": {
		{"podRange", "ClusterConfiguration", regexp.MustCompile(`podSubnet:[ "']*([0-9a-fA-F.:/,]+)`)},
		{"serviceRange", "ClusterConfiguration", regexp.MustCompile(`serviceSubnet:[ "']*([0-9a-fA-F.:/,]+)`)},
	},
}

// ConfigMapNames returns the names of the only ConfigMaps that are read.
func ConfigMapNames() []string { return slices.Sorted(maps.Keys(configMaps)) }

// ConfigMap takes the settings from a well-known ConfigMap, and returns nil for any other.
func ConfigMap(object *corev1.ConfigMap) *snapshot.ConfigMap {
	settings := snapshot.Settings{}
	for _, e := range configMaps[object.Name] {
		value, found := object.Data[e.key]
		if e.pattern == nil && found {
			settings[e.setting] = value
		} else if found {
			if match := e.pattern.FindStringSubmatch(value); match != nil {
				settings[e.setting] = match[1]
			}
		}
	}
	if len(settings) == 0 {
		return nil
	}
	return &snapshot.ConfigMap{Meta: meta(snapshot.KindConfigMap, &object.ObjectMeta), Settings: settings}
}
