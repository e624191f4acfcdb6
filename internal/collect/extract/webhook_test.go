package extract

import (
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

func TestAWebhooksSelectors(t *testing.T) {
	const name = "kubernetes.io/metadata.name"
	parse := func(text string) *metav1.LabelSelector {
		if text == "invalid" {
			return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: name}}}
		}
		selector, err := metav1.ParseToLabelSelector(text)
		if err != nil {
			t.Fatal(err)
		}
		return selector
	}
	rules := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, Resources: []string{"pods/eviction"}},
	}}
	unread := snapshot.Namespace{Name: "shop"}
	read := snapshot.Namespace{Name: "shop", Labels: map[string]string{name: "shop", "team": "a"}}
	for _, c := range []struct {
		namespaces, objects string
		in                  snapshot.Namespace
		want                bool
	}{
		{"", "", unread, true},
		{name + "=shop", "", unread, true},
		{name + "=db", "", unread, false},
		{name + "=db", "", snapshot.Namespace{}, true},
		{name + " notin (shop)", "", unread, false},
		{"team=b," + name + "=db", "", unread, false},
		{"team=b", "", unread, true},
		{"team=b", "", read, false},
		{"team=a", "", read, true},
		{"!team", "", unread, true},
		{"!team", "", read, false},
		{"guarded", "", read, false},
		{"", "app=web", read, false},
		{"", "app notin (web)", read, true},
		{"invalid", "invalid", read, true},
	} {
		validating := ValidatingWebhooks(&admissionv1.ValidatingWebhookConfiguration{
			Webhooks: []admissionv1.ValidatingWebhook{
				{Rules: rules, NamespaceSelector: parse(c.namespaces), ObjectSelector: parse(c.objects)},
			},
		})
		mutating := MutatingWebhooks(&admissionv1.MutatingWebhookConfiguration{
			Webhooks: []admissionv1.MutatingWebhook{
				{Rules: rules, NamespaceSelector: parse(c.namespaces), ObjectSelector: parse(c.objects)},
				{Rules: rules},
			},
		})
		if validating.Webhooks[0].MayBlockEvictions(c.in) != c.want ||
			mutating.Webhooks[0].MayBlockEvictions(c.in) != c.want || !mutating.Webhooks[1].MayBlockEvictions(c.in) {
			t.Errorf("wrong answer for %+v", c)
		}
	}
}
