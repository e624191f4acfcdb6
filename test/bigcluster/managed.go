package bigcluster

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// fieldManagers gives objects the managed fields that a server would. Objects of one shape share them.
type fieldManagers map[string][]metav1.ManagedFieldsEntry

func (m fieldManagers) stamp(object runtime.Object) {
	meta, kind := object.(metav1.Object), object.GetObjectKind().GroupVersionKind() //nolint:forcetypeassert // All are.
	shape := fmt.Sprint(kind.Kind, len(meta.GetLabels()))
	if m[shape] == nil {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		check(err)
		status := map[string]any{"status": content["status"]}
		content["metadata"] = map[string]any{"labels": toAny(meta.GetLabels()), "annotations": toAny(meta.GetAnnotations())}
		for _, key := range []string{"apiVersion", "kind", "status"} {
			delete(content, key)
		}
		entry := func(manager, subresource string, owned map[string]any) metav1.ManagedFieldsEntry {
			encoded, err := json.Marshal(fieldSet(owned))
			check(err)
			fields := &metav1.FieldsV1{}
			check(fields.UnmarshalJSON(encoded))
			return metav1.ManagedFieldsEntry{
				Manager: manager, Subresource: subresource, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: kind.GroupVersion().String(),
				Time: new(meta.GetCreationTimestamp()), FieldsType: "FieldsV1", FieldsV1: fields,
			}
		}
		m[shape] = append(m[shape], entry("kube-controller-manager", "", content))
		if status["status"] != nil {
			m[shape] = append(m[shape], entry("kubelet", "status", status))
		}
	}
	meta.SetManagedFields(m[shape])
}

func toAny(labels map[string]string) map[string]any {
	converted := map[string]any{}
	for key, value := range labels {
		converted[key] = value
	}
	return converted
}

// keyedLists names the key of each list whose elements are owned one by one. Other lists are atomic.
var keyedLists = map[string]string{
	"containers": "name", "env": "name", "volumes": "name", "volumeMounts": "mountPath", "ports": "name", "conditions": "type", "podIPs": "ip",
}

func fieldSet(object map[string]any) map[string]any {
	set := map[string]any{}
	for name, value := range object {
		inner := map[string]any{}
		if members, ok := value.(map[string]any); ok {
			inner = fieldSet(members)
		}
		elements, _ := value.([]any)
		for _, element := range elements {
			if members, ok := element.(map[string]any); ok && keyedLists[name] != "" {
				own := fieldSet(members)
				own["."] = struct{}{}
				inner[fmt.Sprintf("k:{%q:%q}", keyedLists[name], members[keyedLists[name]])] = own
			}
		}
		if len(inner) > 0 {
			inner["."] = struct{}{}
		}
		set["f:"+name] = inner
	}
	return set
}

// check stops at what can only be a mistake in this package.
func check(err error) {
	if err != nil {
		panic(err)
	}
}
