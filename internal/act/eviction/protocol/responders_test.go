package protocol

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

func annotated(key, value string, spec ...corev1.EvictionResponder) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}, Spec: corev1.PodSpec{EvictionResponders: spec}}
}

func TestResponders(t *testing.T) {
	var eleven []string
	for i := range 11 {
		eleven = append(eleven, fmt.Sprintf("a.io/r%d=1000", i))
	}
	for annotation, want := range map[string]string{
		"":                                "[]",
		" a.io/x = 1000 ,\n b.io/y=2000,": "[{b.io/y 2000} {a.io/x 1000}]",
		"a.org/x=1000,b.com/x=1000,a.b.com/x=1000,b.com/a=1000": "[{b.com/a 1000} {b.com/x 1000} {a.b.com/x 1000} {a.org/x 1000}]",
		"a.io/x":                  "needs a priority",
		"a.io/x=999":              "needs a priority",
		"a.io/x=100001":           "needs a priority",
		"migrate=1000":            "not a domain-prefixed name",
		"a.io/x/y=1000":           "not a domain-prefixed name",
		"sig.k8s.io/x=1000":       "reserved",
		"kubernetes.io/x=1000":    "reserved",
		"notk8s.io/x=1000":        "[{notk8s.io/x 1000}]",
		"a.io/x=1000,a.io/x=2000": "listed twice",
		strings.Join(eleven, ","): "the limit is 10",
	} {
		responders, err := Responders(annotated(api.RespondersAnnotation, annotation))
		if got := fmt.Sprint(responders, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", annotation, got, want)
		}
	}
}

func TestRefusalUnderKubernetes(t *testing.T) {
	inSpec := func(name string) corev1.EvictionResponder {
		return corev1.EvictionResponder{Name: name, Priority: new(int32(5000))}
	}
	for name, c := range map[string]struct {
		pod            *corev1.Pod
		surge, refused bool
	}{
		"plain":                      {pod: &corev1.Pod{}},
		"annotated":                  {pod: annotated(api.RespondersAnnotation, "a.io/x=1000"), refused: true},
		"annotated and in the spec":  {pod: annotated(api.RespondersAnnotation, "a.io/x=1000", inSpec("a.io/x"))},
		"a Job by annotation alone":  {pod: annotated(api.JobAnnotation, "move"), refused: true},
		"surge by request alone":     {pod: &corev1.Pod{}, surge: true, refused: true},
		"surge that the spec allows": {pod: annotated("other", "", inSpec(api.SurgeResponder)), surge: true},
		"a mirror pod":               {pod: annotated(corev1.MirrorPodAnnotationKey, "x"), refused: true},
	} {
		if refusal := RefusalUnderKubernetes(c.pod, c.surge); (refusal != "") != c.refused {
			t.Errorf("%s: the refusal is %q", name, refusal)
		}
	}
}

func TestBeatStaysWithinWhatTheServerAccepts(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	entry := lifecycle.ResponderStatus{StartTime: stamp(start)}
	behind := start.Add(-10 * time.Second)
	got := Beat(entry, Report{Message: strings.Repeat("é\x1b", 5000), Expected: behind.Add(time.Second), Done: true}, behind)
	if !got.HeartbeatTime.Equal(entry.StartTime) || !got.CompletionTime.Equal(entry.StartTime) || got.ExpectedCompletionTime != nil {
		t.Errorf("a slow clock gives %v", got)
	}
	if length := len([]rune(*got.Message)); length != longestMessage || strings.Contains(*got.Message, "\x1b") {
		t.Errorf("the message has %d characters, or an escape", length)
	}
	if got := Beat(entry, Report{Expected: start.AddDate(11, 0, 0)}, start); got.ExpectedCompletionTime != nil {
		t.Errorf("an estimate of %s was kept", got.ExpectedCompletionTime)
	}
}

func TestGracePeriodIsTheLongestThatAnyoneAllows(t *testing.T) {
	for given, want := range map[string]string{"": "own", "5": "5", "5,60": "60", "5,": "30", "-1": "own", "soon": "own", "0": "0"} {
		var requests []*lifecycle.EvictionRequest
		for value := range strings.SplitSeq(given, ",") {
			requests = append(requests, &lifecycle.EvictionRequest{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{api.GracePeriodAnnotation: value}},
				Spec:       lifecycle.EvictionRequestSpec{Intent: "Eviction"},
			})
		}
		got := "own"
		if seconds := GracePeriod(requests, &corev1.Pod{}); seconds != nil {
			got = fmt.Sprint(*seconds)
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", given, got, want)
		}
	}
}

func TestOnlyFalseDeclinesASurge(t *testing.T) {
	request := &lifecycle.EvictionRequest{}
	if AsksForSurge(request) {
		t.Error("a request without the annotation asks for a surge")
	}
	for value, want := range map[string]bool{"true": true, "True": true, "yes": true, "ture": true, "": true, "false": false, "False": false} {
		if request.Annotations = map[string]string{api.SurgeAnnotation: value}; AsksForSurge(request) != want {
			t.Errorf("%q asks for a surge: got %v", value, !want)
		}
	}
}
