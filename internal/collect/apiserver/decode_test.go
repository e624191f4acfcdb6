package apiserver

import (
	"bytes"
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/lab"
)

func samplePage(t testing.TB) (protobuf, asJSON []byte) {
	t.Helper()
	list := corev1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: []corev1.Pod{*lab.Pod("shop", "web"), *lab.Pod("shop", "db")}}
	raw, err := list.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	envelope, err := (&runtime.Unknown{Raw: raw}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	if asJSON, err = json.Marshal(list); err != nil {
		t.Fatal(err)
	}
	return append([]byte("k8s\x00"), envelope...), asJSON
}

func TestACutReplyIsNeverAShorterList(t *testing.T) {
	pods := all(snapshot.KindPod).Resource
	protobuf, asJSON := samplePage(t)
	for name, body := range map[string][]byte{"protobuf": protobuf, "JSON": asJSON} {
		for size := range len(body) + 1 {
			got, err := decodeList(bytes.NewReader(body[:size]), pods)
			whole := len(got.Facts) == 2 && got.Continue == "more"
			if whole != (err == nil) || size == len(body) && !whole {
				t.Fatalf("%s, %d of %d bytes: got %+v, %v", name, size, len(body), got, err)
			}
		}
	}
}

func FuzzDecodeList(f *testing.F) {
	protobuf, asJSON := samplePage(f)
	f.Add(protobuf)
	f.Add(asJSON)
	pods := all(snapshot.KindPod).Resource
	f.Fuzz(func(t *testing.T, body []byte) {
		if got, err := decodeList(bytes.NewReader(body), pods); err != nil && len(got.Facts) > 0 {
			t.Errorf("a refused page gave facts: %v", err)
		}
	})
}
