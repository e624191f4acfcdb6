package snapshot

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// KindSelector is the kind of a target that stands for the pods which match a label selector. The selector is its
// name. Without a namespace it matches pods in any.
const KindSelector Kind = "Pods"

// BelongsTo returns a test for the pods of a target. The snapshot need not be sealed.
func (s *Snapshot) BelongsTo(target Ref) func(*Pod) bool {
	switch target.Kind {
	case KindNode:
		return func(pod *Pod) bool { return pod.Node == target.Name }
	case KindPod:
		return func(pod *Pod) bool { return pod.Key == target.Key }
	}
	selector, err := s.selectorOf(target)
	return func(pod *Pod) bool {
		// The API server accepts no invalid selector, so one in a file selects nothing.
		return err == nil && (target.Namespace == "" || pod.Namespace == target.Namespace) &&
			selector.Matches(labels.Set(pod.Labels))
	}
}

func (s *Snapshot) selectorOf(target Ref) (labels.Selector, error) {
	if target.Kind == KindSelector {
		return labels.Parse(target.Name)
	}
	for _, service := range s.Services {
		if target.Kind == KindService && service.Key == target.Key && len(service.Selector) > 0 {
			return labels.SelectorFromSet(labels.Set(service.Selector)), nil
		}
	}
	for _, workload := range s.Workloads {
		if workload.Kind == target.Kind && workload.Key == target.Key {
			return metav1.LabelSelectorAsSelector(workload.Selector)
		}
	}
	return labels.Nothing(), nil
}
