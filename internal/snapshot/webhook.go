package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// OwnWebhook is the name under which the chart installs podberth's webhook.
const OwnWebhook = "evictions.podberth.dev"

// WebhookConfig is a mutating or validating webhook configuration.
type WebhookConfig struct {
	Meta
	Webhooks []Webhook
}

// Webhook is one admission webhook.
type Webhook struct {
	Name string
	// Service is zero for a webhook that is called by URL.
	Service      Key
	SeesEviction bool
	// NamespaceSelector is nil for all namespaces.
	NamespaceSelector *metav1.LabelSelector
	// FailsClosed and SeesPods are not collected. Released archives have them.
	FailsClosed, SeesPods bool
}

// MayBlockEvictions reports another tool's webhook on the evictions in a namespace. What ours waits for shows in
// podberth status.
func (w Webhook) MayBlockEvictions(in Namespace) bool {
	return w.SeesEviction && w.Name != OwnWebhook && in.MayMatch(w.NamespaceSelector)
}

// Namespace is what is known of a namespace. Labels is nil if they were not read.
type Namespace struct {
	Name   string
	Labels map[string]string
}

// MayMatch is false only if the namespaceSelector of a webhook or an admission policy is sure to exclude the
// namespace. Without its labels, only the one that the API server sets to its name can decide.
func (n Namespace) MayMatch(selector *metav1.LabelSelector) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil || n.Name == "" {
		return true
	}
	known := labels.Merge(n.Labels, labels.Set{corev1.LabelMetadataName: n.Name})
	requirements, _ := parsed.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return (n.Labels != nil || known.Has(r.Key())) && !r.Matches(known)
	})
}
