package deploy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/podberth/podberth/internal/snapshot"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/test/lab"
)

// rendering is a chart's documents by kind.
type rendering map[string][]string

func helmTemplate(t *testing.T, values ...string) lab.Command {
	t.Helper()
	return lab.Tool(t, "helm", "template", "podberth", "chart", "--namespace=ops", "--set="+strings.Join(values, ","))
}

func render(t *testing.T, values ...string) rendering {
	t.Helper()
	documents := rendering{}
	for document := range strings.SplitSeq(helmTemplate(t, values...).Expect(t, 0).Stdout, "\n---\n") {
		kind := decode[struct{ Kind string }](t, document).Kind
		documents[kind] = append(documents[kind], document)
	}
	return documents
}

func decode[T any](t *testing.T, document string) (object T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(document), &object); err != nil {
		t.Fatal(err, document)
	}
	return object
}

// writes returns what the controller may do beyond reading and leader election, as "verb resource" or "verb resource in namespace".
func (r rendering) writes(t *testing.T) (rights []string) {
	t.Helper()
	for _, document := range slices.Concat(r["ClusterRole"], r["Role"]) {
		role := decode[rbacv1.Role](t, document)
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				if resource == "secrets" || resource == "*" || resource == "configmaps" && len(rule.ResourceNames) == 0 {
					t.Errorf("%s grants %s", role.Name, resource)
				}
				for _, verb := range rule.Verbs {
					if !slices.Contains(lab.Read, verb) && role.Name != "podberth-election" {
						rights = append(rights, strings.TrimSuffix(verb+" "+resource+" in "+role.Namespace, " in "))
					}
				}
			}
		}
	}
	return rights
}

func TestChartLints(t *testing.T) { lab.Tool(t, "helm", "lint", "--strict", "chart").Expect(t, 0) }

func TestRightsGrowOnlyWithFeatures(t *testing.T) {
	for values, want := range map[string][]string{
		"monitor.events=false":       nil,
		"monitor.events=true":        {"create events"},
		"repair.staleEndpoints=true": {"create endpoints", "create events", "delete endpoints", "delete pods", "patch services"},
	} {
		chart := render(t, "monitorOnly=true", values)
		if got := slices.Sorted(slices.Values(chart.writes(t))); !slices.Equal(got, want) || len(chart["CustomResourceDefinition"]) > 0 {
			t.Errorf("%s may %q, with %d CRDs; want %q and none", values, got, len(chart["CustomResourceDefinition"]), want)
		}
	}
	full, withJobs := render(t, "installUserRoles=false").writes(t), render(t, "eviction.jobNamespaces={db}").writes(t)
	if slices.Contains(full, "patch services") || strings.Contains(strings.Join(full, ","), "jobs") || !slices.Contains(withJobs, "create jobs in db") {
		t.Errorf("by default it may %q, and with Jobs %q", full, withJobs)
	}
}

func TestOptionalParts(t *testing.T) {
	if plain := render(t); len(plain["ServiceMonitor"])+len(plain["PrometheusRule"])+len(plain["ConfigMap"]) > 0 {
		t.Error("the default needs the Prometheus operator or Grafana")
	}
	chart := render(t, "serviceMonitor.enabled=true", "prometheusRule.enabled=true", "prometheusRule.labels.release=kps", "dashboard.enabled=true",
		"hostNetwork=true", `serviceAccount.annotations.eks\.amazonaws\.com/role-arn=arn`, "cloud.vpc=vpc-1", "shutdownGuard=off")
	type withGroups struct{ Groups []struct{ Name string } }
	rule := decode[struct{ Spec withGroups }](t, chart["PrometheusRule"][0])
	if !slices.Equal(rule.Spec.Groups, decode[withGroups](t, read(t, alerts)).Groups) || !strings.Contains(chart["PrometheusRule"][0], "release: kps") {
		t.Error("the PrometheusRule lacks rules or its label")
	}
	if decode[corev1.ConfigMap](t, chart["ConfigMap"][0]).Data["podberth.json"] != read(t, "chart/files/dashboard.json") {
		t.Error("the dashboard was changed on its way into the ConfigMap")
	}
	if decode[corev1.ServiceAccount](t, chart["ServiceAccount"][0]).Annotations["eks.amazonaws.com/role-arn"] != "arn" || len(chart["ServiceMonitor"]) != 1 {
		t.Error("the cloud identity or the ServiceMonitor is missing")
	}
	pod := decode[appsv1.Deployment](t, chart["Deployment"][0]).Spec.Template.Spec
	tolerates := slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeNetworkUnavailable })
	if args := pod.Containers[0].Args; !pod.HostNetwork || pod.DNSPolicy != corev1.DNSDefault || !tolerates || !slices.Contains(args, "--vpc=vpc-1") {
		t.Errorf("the pod is %+v", pod)
	}
}

func TestMistakenValuesAreRefused(t *testing.T) {
	for values, words := range map[string]string{
		"monitoronly=true": "monitoronly", "cloud.provider=other": "provider", "monitor.interval=soon": "interval",
		"monitorOnly=true,webhook.enabled=true": "evicts nothing",
		"monitorOnly=true,shutdownGuard=resume": "drains nothing", "serviceAccount.create=false": "serviceAccount.name",
	} {
		if result := helmTemplate(t, values).Expect(t, 1); !strings.Contains(result.Stderr, words) {
			t.Errorf("%s: %s", values, result.Stderr)
		}
	}
}

// Whoever may write a NodeMaintenance may drain any node.
func TestNoBuiltInRoleGainsMaintenances(t *testing.T) {
	roles, err := os.ReadFile("roles.yaml")
	if err != nil {
		t.Fatal(err)
	}
	aggregated := 0
	for _, document := range append(strings.Split(string(roles), "\n---\n"), render(t)["ClusterRole"]...) {
		if !strings.Contains(document, "aggregate-to-") {
			continue
		}
		aggregated++
		role := decode[rbacv1.ClusterRole](t, document)
		for _, rule := range role.Rules {
			if !slices.Equal(rule.APIGroups, []string{"lifecycle.podberth.dev"}) {
				t.Errorf("%s adds %+v to a built-in role", role.Name, rule)
			}
		}
	}
	if aggregated == 0 {
		t.Error("found no aggregated role to check")
	}
}

// Argo CD renders the chart again and again, with no cluster to look anything up in.
func TestTheWebhookRendersTheSameEachTime(t *testing.T) {
	for _, certManager := range []bool{false, true} {
		values := []string{"webhook.enabled=true", fmt.Sprint("webhook.certManager.enabled=", certManager)}
		chart := render(t, values...)
		if diff := cmp.Diff(chart, render(t, values...)); diff != "" {
			t.Error(diff)
		}
		config := decode[admissionv1.ValidatingWebhookConfiguration](t, chart["ValidatingWebhookConfiguration"][0])
		webhook := config.Webhooks[0]
		if left := webhook.NamespaceSelector.MatchExpressions[0].Values; *webhook.FailurePolicy != admissionv1.Ignore ||
			webhook.Name != snapshot.OwnWebhook || !slices.Contains(left, "ops") ||
			!slices.Contains(left, "kube-system") {
			t.Errorf("the webhook is %+v", webhook)
		}
		isInjected := config.Annotations["cert-manager.io/inject-ca-from"] == "ops/podberth-webhook"
		mountsIt := strings.Contains(chart["Deployment"][0], "podberth-webhook-tls")
		if isInjected != certManager || mountsIt != certManager || (len(chart["Certificate"]) == 1) != certManager {
			t.Errorf("with cert-manager %t, the chart has %q", certManager, chart["Certificate"])
		}
	}
}

func TestOnlyTheSetUpJobMayTouchASecret(t *testing.T) {
	chart := render(t, "webhook.enabled=true", "repair.nodeAddresses=true")
	for _, kind := range []string{"Role", "ClusterRole"} {
		chart[kind] = slices.DeleteFunc(chart[kind], func(document string) bool {
			role := decode[rbacv1.Role](t, document)
			return role.Name == "podberth-webhook-setup" && len(role.Rules[0].ResourceNames) == 1
		})
	}
	if rights := chart.writes(t); !slices.Contains(rights, "create jobs in ops") ||
		slices.Contains(rights, "create jobs") {
		t.Errorf("the controller may %q", rights)
	}
}
