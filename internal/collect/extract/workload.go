package extract

import (
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/snapshot"
)

func workload(kind snapshot.Kind, object *metav1.ObjectMeta, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) *snapshot.Workload {
	role := RoleOf(object, kind == snapshot.KindDaemonSet)
	if role == "" {
		role = RoleOf(&template.ObjectMeta, kind == snapshot.KindDaemonSet)
	}
	if role == "" && kind == snapshot.KindDaemonSet && isUnknownAgent(object.Name, &template.Spec) {
		role = snapshot.OtherAgent
	}
	return &snapshot.Workload{
		Meta: meta(kind, object), Selector: selector, HostNetwork: template.Spec.HostNetwork, Component: component(role, &template.Spec),
	}
}

// DaemonSet cuts down a DaemonSet.
func DaemonSet(object *appsv1.DaemonSet) *snapshot.Workload {
	w := workload(snapshot.KindDaemonSet, &object.ObjectMeta, object.Spec.Selector, &object.Spec.Template)
	w.Replicas, w.Ready, w.Updated = int(object.Status.DesiredNumberScheduled), int(object.Status.NumberReady), int(object.Status.UpdatedNumberScheduled)
	w.Strategy, w.Placement = string(object.Spec.UpdateStrategy.Type), placement(&object.Spec.Template.Spec)
	return w
}

// Deployment cuts down a Deployment.
func Deployment(object *appsv1.Deployment) *snapshot.Workload {
	w := workload(snapshot.KindDeployment, &object.ObjectMeta, object.Spec.Selector, &object.Spec.Template)
	w.Replicas, w.Ready, w.Updated = int(ptr.Deref(object.Spec.Replicas, 1)), int(object.Status.ReadyReplicas), int(object.Status.UpdatedReplicas)
	w.Strategy, w.Paused = string(object.Spec.Strategy.Type), object.Spec.Paused
	w.Template = podTemplate(&object.Spec.Template)
	for _, c := range object.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure {
			w.CreateFailure = snapshot.Condition{Type: string(c.Type), Status: c.Status, Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.UTC()}
		}
	}
	return w
}

// ReplicaSet cuts down a ReplicaSet.
func ReplicaSet(object *appsv1.ReplicaSet) *snapshot.Workload {
	w := workload(snapshot.KindReplicaSet, &object.ObjectMeta, object.Spec.Selector, &object.Spec.Template)
	w.Replicas, w.Ready = int(ptr.Deref(object.Spec.Replicas, 1)), int(object.Status.ReadyReplicas)
	for _, c := range object.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure {
			w.CreateFailure = snapshot.Condition{Type: string(c.Type), Status: c.Status, Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.UTC()}
		}
	}
	return w
}

// StatefulSet cuts down a StatefulSet.
func StatefulSet(object *appsv1.StatefulSet) *snapshot.Workload {
	w := workload(snapshot.KindStatefulSet, &object.ObjectMeta, object.Spec.Selector, &object.Spec.Template)
	w.Replicas, w.Ready, w.Updated = int(ptr.Deref(object.Spec.Replicas, 1)), int(object.Status.ReadyReplicas), int(object.Status.UpdatedReplicas)
	w.Strategy, w.Template = string(object.Spec.UpdateStrategy.Type), podTemplate(&object.Spec.Template)
	w.Template.HasVolumeClaim = w.Template.HasVolumeClaim || len(object.Spec.VolumeClaimTemplates) > 0
	return w
}

// Budget cuts down a PodDisruptionBudget.
func Budget(object *policyv1.PodDisruptionBudget) *snapshot.Budget {
	spec, status := &object.Spec, &object.Status
	budget := &snapshot.Budget{
		Meta:                 meta(snapshot.KindBudget, &object.ObjectMeta),
		Selector:             spec.Selector,
		MinAvailable:         spec.MinAvailable,
		MaxUnavailable:       spec.MaxUnavailable,
		AlwaysAllowUnhealthy: ptr.Deref(spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow,
		Synced:               status.ObservedGeneration >= object.Generation && (status.ObservedGeneration > 0 || status.ExpectedPods > 0),
		DisruptionsAllowed:   int(status.DisruptionsAllowed),
		CurrentHealthy:       int(status.CurrentHealthy),
		DesiredHealthy:       int(status.DesiredHealthy),
		ExpectedPods:         int(status.ExpectedPods),
		Disrupted:            slices.Sorted(maps.Keys(status.DisruptedPods)),
	}
	// Some operators do not mark themselves as the controller of what they own, and some only label it.
	if owners := object.OwnerReferences; budget.Controller.Name == "" && len(owners) > 0 {
		budget.Controller.Kind, budget.Controller.Name = snapshot.Kind(owners[0].Kind), owners[0].Name
	}
	if manager := object.Labels["app.kubernetes.io/managed-by"]; strings.Contains(manager, "operator") {
		budget.Operator = manager
	}
	if c := apimeta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition); c != nil {
		budget.Allowed = snapshot.Condition{
			Type: c.Type, Status: corev1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.UTC(),
		}
	}
	return budget
}

// MutatingWebhooks cuts down a mutating webhook configuration.
func MutatingWebhooks(object *admissionv1.MutatingWebhookConfiguration) *snapshot.WebhookConfig {
	config := &snapshot.WebhookConfig{Meta: meta(snapshot.KindMutatingWebhook, &object.ObjectMeta)}
	for _, w := range object.Webhooks {
		config.Webhooks = append(config.Webhooks,
			webhook(w.Name, w.ClientConfig, w.Rules, w.NamespaceSelector, w.ObjectSelector))
	}
	return config
}

// ValidatingWebhooks cuts down a validating webhook configuration.
func ValidatingWebhooks(object *admissionv1.ValidatingWebhookConfiguration) *snapshot.WebhookConfig {
	config := &snapshot.WebhookConfig{Meta: meta(snapshot.KindValidatingWebhook, &object.ObjectMeta)}
	for _, w := range object.Webhooks {
		config.Webhooks = append(config.Webhooks,
			webhook(w.Name, w.ClientConfig, w.Rules, w.NamespaceSelector, w.ObjectSelector))
	}
	return config
}

func webhook(
	name string, client admissionv1.WebhookClientConfig,
	rules []admissionv1.RuleWithOperations, namespaces, objects *metav1.LabelSelector,
) snapshot.Webhook {
	w := snapshot.Webhook{Name: name, NamespaceSelector: namespaces}
	if client.Service != nil {
		w.Service = snapshot.Key{Namespace: client.Service.Namespace, Name: client.Service.Name}
	}
	w.SeesEviction = slices.ContainsFunc(rules, MatchesEviction) && SelectsEviction(objects)
	return w
}

// MatchesEviction reports an admission rule that includes the eviction of pods.
func MatchesEviction(rule admissionv1.RuleWithOperations) bool {
	return hasAny(rule.Operations, admissionv1.Create, admissionv1.OperationAll) && hasAny(rule.APIGroups, "", "*") &&
		hasAny(rule.Resources, "pods/eviction", "pods/*", "*/eviction", "*/*")
}

// SelectsEviction reports an objectSelector that may match an eviction. The API server compares it with the Eviction
// object and not with the pod, and neither kubectl nor podberth puts labels on that.
func SelectsEviction(objects *metav1.LabelSelector) bool {
	selector, err := metav1.LabelSelectorAsSelector(objects)
	return err != nil || objects == nil || selector.Matches(labels.Set{})
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}
