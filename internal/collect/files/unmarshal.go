package files

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// newQuickOptions returns options for one goroutine, with shortcuts for what takes up most of a pod.
func newQuickOptions() json.Options {
	return json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFunc(unmarshalTime),
		remembering[[]corev1.Container](), remembering[[]corev1.Volume](), remembering[[]corev1.Toleration](),
		remembering[[]metav1.OwnerReference](), remembering[map[string]string](),
	)))
}

func unmarshalTime(encoded []byte, into *metav1.Time) error {
	if into.Time.UnmarshalJSON(encoded) != nil {
		return into.UnmarshalJSON(encoded)
	}
	into.Time = into.In(time.Local)
	return nil
}

// remembering decodes a text once for as long as it keeps coming, as it does for the replicas that lie together in a list.
// The projection only reads, so objects may share the result.
func remembering[T any]() *json.Unmarshalers {
	const maxRemembered, maxText = 16, 4 << 10
	recent := map[string]T{}
	return json.UnmarshalFunc(func(encoded []byte, into *T) error {
		if known, found := recent[string(encoded)]; found {
			*into = known
			return nil
		}
		var value T
		if err := json.Unmarshal(encoded, &value, lenient); err != nil {
			return err
		}
		if len(recent) == maxRemembered {
			clear(recent)
		}
		if *into = value; len(encoded) <= maxText {
			recent[string(encoded)] = value
		}
		return nil
	})
}
