package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

// Evictor is the last responder of every pod: the ordinary eviction.
const Evictor = lifecycle.EvictionResponderImperativeEviction

const (
	evictorPriority = 100
	surgePriority   = 5000
	jobPriority     = 9000
	lowestPriority  = 1000
	highestPriority = 100000
	maxResponders   = 10
)

// Responder takes a turn in an eviction.
type Responder struct {
	Name     string
	Priority int32
}

// IsBuiltIn reports whether podberth itself is the named responder.
func IsBuiltIn(name string) bool {
	return name == Evictor || name == api.SurgeResponder || name == api.JobResponder
}

// ValidateName checks the name of a requester or a responder.
func ValidateName(name string) error {
	domain, _, prefixed := strings.Cut(name, "/")
	if !prefixed || len(content.IsLabelKey(name)) > 0 {
		return fmt.Errorf("%q is not a domain-prefixed name: write it like example.com/migrate", name)
	}
	for _, reserved := range []string{"k8s.io", "kubernetes.io"} {
		if domain == reserved || strings.HasSuffix(domain, "."+reserved) {
			return fmt.Errorf("%q is in the domain %s, which is reserved for Kubernetes", name, reserved)
		}
	}
	return nil
}

// Responders returns the responders that a pod asks for, in their order and without the evictor.
// Where its spec and its annotation name the same one, the spec's priority holds.
func Responders(pod *corev1.Pod) ([]Responder, error) {
	var responders []Responder
	for _, declared := range pod.Spec.EvictionResponders {
		if declared.Priority != nil {
			responders = with(responders, Responder{declared.Name, *declared.Priority})
		}
	}
	annotated, err := parseResponders(pod.Annotations[api.RespondersAnnotation])
	if err != nil {
		return nil, fmt.Errorf("its annotation %s is invalid: %w", api.RespondersAnnotation, err)
	}
	for _, responder := range annotated {
		responders = with(responders, responder)
	}
	if _, found := pod.Annotations[api.JobAnnotation]; found {
		responders = with(responders, Responder{api.JobResponder, jobPriority})
	}
	if len(responders) > maxResponders {
		return nil, fmt.Errorf("it names %d responders, and the limit is %d", len(responders), maxResponders)
	}
	slices.SortFunc(responders, compareResponders)
	return responders, nil
}

// NamesResponders reports a pod that asks for a responder, or tries to with an invalid list.
func NamesResponders(pod *corev1.Pod) bool {
	responders, err := Responders(pod)
	return err != nil || len(responders) > 0
}

func parseResponders(annotation string) ([]Responder, error) {
	var responders []Responder
	for entry := range strings.FieldsFuncSeq(annotation, func(r rune) bool { return r == ',' || r == '\n' }) {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		name, number, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		if err := ValidateName(name); err != nil {
			return nil, err
		}
		priority, err := strconv.ParseInt(strings.TrimSpace(number), 10, 32)
		if err != nil || priority < lowestPriority || priority > highestPriority {
			return nil, fmt.Errorf("%q needs a priority from %d to %d, as in %s=10000", entry, lowestPriority, highestPriority, name)
		}
		if Includes(responders, name) {
			return nil, fmt.Errorf("%s is listed twice", name)
		}
		responders = append(responders, Responder{name, int32(priority)})
	}
	return responders, nil
}

// Includes reports whether the named responder is among responders.
func Includes(responders []Responder, name string) bool {
	return slices.ContainsFunc(responders, func(r Responder) bool { return r.Name == name })
}

func with(responders []Responder, responder Responder) []Responder {
	if Includes(responders, responder.Name) {
		return responders
	}
	return append(responders, responder)
}

// LineUp returns every turn of an eviction that began now, or nil for a pod that is refused.
// Where no place is left for a surge, the evictor does it.
func (w World) LineUp() []Responder {
	if Refusal(w.Pod, w.BuiltInOnly) != "" {
		return nil
	}
	responders, _ := Responders(w.Pod) // Refusal has reported any error
	if slices.ContainsFunc(w.Requests, WantsSurge) && len(responders) < maxResponders {
		responders = with(responders, Responder{api.SurgeResponder, surgePriority})
	}
	responders = append(responders, Responder{Evictor, evictorPriority})
	slices.SortFunc(responders, compareResponders)
	return responders
}

// compareResponders is the API server's order: by priority, then by domain from its last label, then by key.
func compareResponders(a, b Responder) int {
	aDomain, aKey := splitName(a.Name)
	bDomain, bKey := splitName(b.Name)
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), slices.Compare(aDomain, bDomain), cmp.Compare(aKey, bKey))
}

func splitName(name string) (reversedDomain []string, key string) {
	domain, key, _ := strings.Cut(name, "/")
	reversedDomain = strings.Split(domain, ".")
	slices.Reverse(reversedDomain)
	return reversedDomain, key
}
