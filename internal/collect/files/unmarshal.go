package files

import (
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/files/prune"
)

var (
	times = json.JoinUnmarshalers(
		json.UnmarshalFunc(func(encoded []byte, into *metav1.Time) error { return unmarshalTime(encoded, &into.Time) }),
		json.UnmarshalFunc(func(encoded []byte, into *metav1.MicroTime) error { return unmarshalTime(encoded, &into.Time) }),
	)
	lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.WithUnmarshalers(times))
)

// newQuickOptions returns lenient options for one goroutine, with shortcuts for what takes up most of a pod.
func newQuickOptions() json.Options {
	return json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
		times, remembering[[]corev1.Container](), remembering[[]corev1.Volume](), remembering[[]corev1.Toleration](),
		remembering[[]metav1.OwnerReference](), remembering[map[string]string](),
	)))
}

// unmarshalTime also takes the forms in which YAML libraries write a time again, as long as they keep its zone.
func unmarshalTime(encoded []byte, into *time.Time) error {
	if into.UnmarshalJSON(encoded) == nil {
		return nil
	}
	written := strings.Replace(prune.Unquote(encoded), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z07:00"} {
		if at, err := time.Parse(layout, written); err == nil {
			*into = at
			return nil
		}
	}
	return errors.New("it must be a time with its zone, such as 2026-03-01T04:30:00Z")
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
