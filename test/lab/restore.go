package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"path"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Restore writes objects straight into etcd, as from a backup. Custom resources
// must be unstructured. They keep their UID, age and status, and thousands load in a second.
// Nothing validates them, and nothing deletes them: use a lab from Start.
func (l *Lab) Restore(t testing.TB, objects iter.Seq[runtime.Object]) {
	t.Helper()
	// etcd takes 128 operations and 1.5 MiB at a time.
	const batchSize = 64
	var batch []etcdOperation
	for object := range objects {
		put, err := l.storedForm(object)
		must(t, err)
		if batch = append(batch, etcdOperation{put}); len(batch) == batchSize {
			must(t, l.commit(batch))
			batch = nil
		}
	}
	must(t, l.commit(batch))
}

type etcdPut struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

type etcdOperation struct {
	Put etcdPut `json:"requestPut"`
}

// storageNames are the resources that are not stored under their own name.
var storageNames = map[string]string{"nodes": "minions", "services": "services/specs", "endpoints": "services/endpoints"}

func (l *Lab) storedForm(original runtime.Object) (etcdPut, error) {
	object, ok := original.DeepCopyObject().(client.Object)
	if !ok {
		return etcdPut{}, fmt.Errorf("%T has no metadata", original)
	}
	kind, err := l.Objects.GroupVersionKindFor(object)
	if err != nil {
		return etcdPut{}, err
	}
	mapping, err := l.Objects.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return etcdPut{}, err
	}
	resource := mapping.Resource.Resource
	if name, renamed := storageNames[resource]; renamed {
		resource = name
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetResourceVersion("")
	if object.GetUID() == "" {
		object.SetUID(uuid.NewUUID())
	}
	if _, isCustom := object.(runtime.Unstructured); isCustom {
		value, err := json.Marshal(object)
		return etcdPut{Key: []byte(path.Join("/registry", kind.Group, resource, object.GetNamespace(), object.GetName())), Value: value}, err
	}
	value, err := runtime.Encode(protobuf.NewSerializer(l.Objects.Scheme(), l.Objects.Scheme()), object)
	return etcdPut{Key: []byte(path.Join("/registry", resource, object.GetNamespace(), object.GetName())), Value: value}, err
}

func (l *Lab) commit(batch []etcdOperation) error {
	body, err := json.Marshal(map[string][]etcdOperation{"success": batch})
	if err != nil {
		return err
	}
	response, err := http.Post(l.etcd+"/v3/kv/txn", "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("write to etcd: %s: %s", response.Status, reply)
	}
	return err
}
