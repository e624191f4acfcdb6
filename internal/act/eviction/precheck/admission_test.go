package precheck

import (
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

func TestWhichBindingsMayDeny(t *testing.T) {
	type (
		policy = admissionv1.ValidatingAdmissionPolicySpec
		match  = admissionv1.MatchResources
	)
	params, ignore := &admissionv1.ParamKind{Kind: "ConfigMap"}, new(admissionv1.Ignore)
	annotations := []admissionv1.AuditAnnotation{{Key: "a"}}
	for name, c := range map[string]struct {
		policyName string
		action     admissionv1.ValidationAction
		policy     policy
		match      *match
		want       bool
	}{
		"it denies":              {"p", "Deny", policy{}, nil, true},
		"in every namespace":     {"p", "Deny", policy{}, &match{}, true},
		"another policy's":       {"q", "Deny", policy{}, nil, false},
		"for other namespaces":   {"p", "Deny", policy{}, &match{NamespaceSelector: selecting("db")}, false},
		"for labelled objects":   {"p", "Deny", policy{}, &match{ObjectSelector: selecting("db")}, false},
		"it warns":               {"p", "Warn", policy{}, nil, false},
		"it audits":              {"p", "Audit", policy{}, nil, false},
		"parameters may be gone": {"p", "Warn", policy{ParamKind: params}, nil, true},
		"and that is ignored":    {"p", "Warn", policy{ParamKind: params, FailurePolicy: ignore}, nil, false},
		"an annotation may fail": {"p", "Audit", policy{AuditAnnotations: annotations}, nil, true},
	} {
		p := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: c.policy}
		binding := admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: c.policyName, MatchResources: c.match,
			ValidationActions: []admissionv1.ValidationAction{c.action},
		}
		if mayDeny(p, binding, snapshot.Namespace{Name: "shop", Labels: map[string]string{"app": "web"}}) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
