// Package terway is Alibaba Cloud's Terway, which gives pods the addresses of ENIs in vSwitches.
package terway

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// The roles of Terway's components.
const (
	Agent        snapshot.Role = "terway"
	ControlPlane snapshot.Role = "terway-controlplane"
)

// KindNode is the record that Terway's control plane keeps of a node's ENIs.
const KindNode snapshot.Kind = "Node.network.alibabacloud.com"

const (
	configName = "eni-config"
	// limitAnnotation holds how many pod addresses the node's ENIs can carry, in any mode.
	limitAnnotation = "k8s.aliyun.com/max-available-ip"
	// sufficientIP is False while the node can get no further address, whatever the reason.
	sufficientIP = "SufficientIP"
	// memberENI is what a pod requests to get an ENI of its own on the node's trunk.
	memberENI corev1.ResourceName = "aliyun/member-eni"
)

// Plugin describes this CNI to the rest of podberth.
var Plugin = &cni.Plugin{
	ID: "terway",
	Components: []cni.Component{
		{Role: Agent, Kind: cni.NodeAgent, Aliases: []string{"terway-eniip", "terway-eni"}},
		{Role: ControlPlane, Kind: cni.Controller},
	},
	ConfigMaps:  map[string][]cni.Setting{configName: {{Name: "vswitches", Key: "eni_conf", Read: readVSwitches}}},
	Annotations: []string{limitAnnotation},
	Resources:   []cni.APIResource{cni.NewResource("network.alibabacloud.com/v1beta1", "nodes", KindNode, decodeNode)},
	Symptoms:    symptoms,
	Detect:      detect,
}

func detect(s *snapshot.Snapshot) cni.Detector {
	a := &allocator{snapshot: s, agents: cni.NewAgents(s, Agent), records: map[string]*record{}}
	for _, decoded := range snapshot.CustomOfKind[record](s, KindNode) {
		a.records[decoded.Name] = &decoded.Data
	}
	// Without the setting, no zone is known to have or to lack a vSwitch.
	_ = json.Unmarshal([]byte(s.ConfigMap(configName)["vswitches"]), &a.vSwitches)
	inMessages := cni.SignInMessages(s, []string{`type="terway"`},
		[]string{"InvalidVSwitchId", "no available vSwitch", "EniPerInstanceLimitExceeded"})
	return cni.Detector{
		Match: func(node *snapshot.Node) cni.Match {
			isRecorded := a.records[node.Name] != nil || node.Annotations[limitAnnotation] != "" ||
				node.Conditions.Get(sufficientIP).Type != ""
			sign := max(a.agents.Sign(node), inMessages, cni.If(isRecorded, cni.ByRecord),
				cni.If(a.vSwitches != nil, cni.ByPlatform))
			return cni.Match{Sign: sign, Authority: cni.Allocates}
		},
		Allocator: func(nodes []*snapshot.Node) cni.Allocator {
			a.served = nodes
			return a
		},
	}
}

// readVSwitches keeps only the vSwitches by zone, because the same entry can hold an access key.
func readVSwitches(entry string) string {
	var config struct {
		VSwitches json.RawMessage `json:"vswitches"`
	}
	if json.Unmarshal([]byte(entry), &config) != nil {
		return ""
	}
	return string(config.VSwitches)
}

// record is what is kept of a KindNode.
type record struct {
	// VSwitches are where the node's next ENI may go.
	VSwitches []string
	// Held counts the addresses on its ENIs, and Idle those of them that a pod could have at once.
	Held, Idle int
	// UsesPrefixes means that the ENIs carry prefixes, whose use the record does not show.
	UsesPrefixes bool
	// Short are the vSwitches that refused one of its ENIs an address.
	Short []string
}

type nodeObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ENI struct {
			VSwitches    []string `json:"vSwitchOptions"`
			UsesPrefixes bool     `json:"enableIPPrefix"`
		} `json:"eni"`
	} `json:"spec"`
	Status struct {
		ENIs map[string]struct {
			VSwitch       string `json:"vSwitchID"`
			Unschedulable bool   `json:"unschedulable"`
			IPv4          map[string]struct {
				Status string `json:"status"`
				Pod    string `json:"podID"`
			} `json:"ipv4"`
			Conditions map[string]struct{} `json:"conditions"`
		} `json:"networkInterfaces"`
	} `json:"status"`
}

func decodeNode(object *nodeObject) *snapshot.Custom {
	kept := record{VSwitches: object.Spec.ENI.VSwitches, UsesPrefixes: object.Spec.ENI.UsesPrefixes}
	short := map[string]bool{}
	for _, eni := range object.Status.ENIs {
		for _, address := range eni.IPv4 {
			isIdle := address.Pod == "" && strings.EqualFold(address.Status, "Valid") && !eni.Unschedulable
			if isIdle {
				kept.Idle++
			}
			if isIdle || address.Pod != "" {
				kept.Held++
			}
		}
		if _, found := eni.Conditions["InsufficientIP"]; found {
			short[eni.VSwitch] = true
		}
	}
	kept.Short = slices.Sorted(maps.Keys(short))
	return snapshot.NewCustom(kept)
}
