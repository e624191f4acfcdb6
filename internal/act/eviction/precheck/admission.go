package precheck

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const askServer = "pass --dry-run=server, which asks the API server"

// ReadNamespace returns only the name if the labels cannot be read. Evicting needs no right to read them.
func ReadNamespace(ctx context.Context, client kubernetes.Interface, name string) snapshot.Namespace {
	object, err := client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return snapshot.Namespace{Name: name}
	}
	return snapshot.Namespace{Name: name, Labels: object.Labels}
}

// Admission finds the webhooks and policies that could refuse an eviction. Only the server knows their answer.
func (c Checker) Admission(ctx context.Context) []Problem {
	names, err := c.interceptors(ctx, ReadNamespace(ctx, c.Kube, c.Namespace))
	if err != nil {
		const summary = "admission webhooks and policies may refuse the eviction, and they could not be listed"
		return []Problem{{Unchecked, summary, askServer}}
	} else if len(names) > 0 {
		return []Problem{{Unchecked, text.List(names, 3) + " may refuse the eviction", askServer}}
	}
	return nil
}

func (c Checker) interceptors(ctx context.Context, in snapshot.Namespace) (names []string, err error) {
	client, all := c.Kube.AdmissionregistrationV1(), metav1.ListOptions{}
	note := func(config *snapshot.WebhookConfig) {
		for _, webhook := range config.Webhooks {
			if webhook.MayBlockEvictions(in) {
				names = append(names, "admission webhook "+webhook.Name)
			}
		}
	}
	validating, err := client.ValidatingWebhookConfigurations().List(ctx, all)
	if err != nil {
		return nil, err
	}
	for i := range validating.Items {
		note(extract.ValidatingWebhooks(&validating.Items[i]))
	}
	mutating, err := client.MutatingWebhookConfigurations().List(ctx, all)
	if err != nil {
		return nil, err
	}
	for i := range mutating.Items {
		note(extract.MutatingWebhooks(&mutating.Items[i]))
	}
	policies, err := client.ValidatingAdmissionPolicies().List(ctx, all)
	if apierrors.IsNotFound(err) {
		return names, nil // Kubernetes before 1.30 has none.
	} else if err != nil {
		return nil, err
	}
	bindings, err := client.ValidatingAdmissionPolicyBindings().List(ctx, all)
	for _, policy := range policies.Items {
		// Bindings that cannot be read may deny.
		denies := func(b admissionv1.ValidatingAdmissionPolicyBinding) bool { return mayDeny(&policy, b.Spec, in) }
		if mayMatch(policy.Spec.MatchConstraints, in) && (err != nil || slices.ContainsFunc(bindings.Items, denies)) {
			names = append(names, "ValidatingAdmissionPolicy "+policy.Name)
		}
	}
	return names, nil
}

// mayDeny reports a binding under which a policy can refuse an eviction. Even one that only warns or audits does so
// when the policy fails closed, and its parameters or its audit annotations fail.
func mayDeny(
	policy *admissionv1.ValidatingAdmissionPolicy, binding admissionv1.ValidatingAdmissionPolicyBindingSpec,
	in snapshot.Namespace,
) bool {
	spec := policy.Spec
	failsClosed := ptr.Deref(spec.FailurePolicy, admissionv1.Fail) == admissionv1.Fail
	return binding.PolicyName == policy.Name && mayMatch(binding.MatchResources, in) &&
		(slices.Contains(binding.ValidationActions, admissionv1.Deny) ||
			failsClosed && (spec.ParamKind != nil || len(spec.AuditAnnotations) > 0))
}

// mayMatch reports that an eviction may be among the requests that a policy or its binding is for.
func mayMatch(match *admissionv1.MatchResources, in snapshot.Namespace) bool {
	isOfEvictions := func(rule admissionv1.NamedRuleWithOperations) bool {
		return extract.MatchesEviction(rule.RuleWithOperations)
	}
	return match == nil || in.MayMatch(match.NamespaceSelector) && extract.SelectsEviction(match.ObjectSelector) &&
		(len(match.ResourceRules) == 0 || slices.ContainsFunc(match.ResourceRules, isOfEvictions))
}
