package files

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podberth/podberth/internal/snapshot"
)

// shapes are the fields that only one kind has, in the part of the object that each names. The first match counts.
var shapes = []struct {
	kind         snapshot.Kind
	top          string
	spec, status []string
}{
	{kind: snapshot.KindPod, spec: []string{"containers"}},
	{kind: snapshot.KindNode, spec: []string{"podCIDR"}, status: []string{"nodeInfo", "daemonEndpoints"}},
	{kind: snapshot.KindEvent, top: "involvedObject"},
	{kind: snapshot.KindEvent, top: "regarding"},
	{kind: snapshot.KindEndpointSlice, top: "addressType"},
	{kind: snapshot.KindEndpoints, top: "subsets"},
	{kind: snapshot.KindService, spec: []string{"clusterIP", "externalName"}},
	{kind: snapshot.KindBudget, status: []string{"disruptionsAllowed"}},
	{kind: snapshot.KindDaemonSet, status: []string{"desiredNumberScheduled"}},
	{kind: snapshot.KindStatefulSet, spec: []string{"podManagementPolicy"}},
	{kind: snapshot.KindDeployment, spec: []string{"progressDeadlineSeconds"}},
	{kind: snapshot.KindReplicaSet, status: []string{"fullyLabeledReplicas"}},
	{kind: snapshot.KindLease, spec: []string{"renewTime"}},
}

// kindByShape tells the kind of an object that does not say it, or returns "". Programs built on client-go save
// objects that way, and sorted keys put a PodList's kind after its items, which are too many to keep waiting.
func kindByShape(object []byte) string {
	type fields map[string]jsontext.Value
	var top, spec, status fields
	if json.Unmarshal(object, &top, lenient) != nil || top["metadata"] == nil {
		return ""
	}
	// A part that is absent or malformed has no fields.
	_, _ = json.Unmarshal(top["spec"], &spec, lenient), json.Unmarshal(top["status"], &status, lenient)
	hasAny := func(part fields, names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return part[name] != nil })
	}
	for _, shape := range shapes {
		if shape.top != "" && top[shape.top] != nil || hasAny(spec, shape.spec) || hasAny(status, shape.status) {
			return string(shape.kind)
		}
	}
	return ""
}

func nameOf(object []byte) string {
	var named struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(object, &named, lenient) // One without a name is in no list's scope.
	return named.Metadata.Name
}
