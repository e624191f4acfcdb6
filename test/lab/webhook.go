package lab

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WebhookToken is the secret of every Webhook.
const WebhookToken = "0a1b2c3d4e5f-lab-token"

// Webhook is what a controller on loopback needs to serve the webhook on evictions.
type Webhook struct {
	// Flags are the controller's.
	Flags []string
	// URL ends where the token begins, and Authority has signed its certificate.
	URL       string
	Authority []byte
}

// NewWebhook writes a certificate and a token, and reserves a port, all until the test binary ends.
func (l *Lab) NewWebhook(t testing.TB) Webhook {
	t.Helper()
	dir, err := scratchDir("webhook")
	must(t, err)
	port, err := reservePort()
	must(t, err)
	kept.Lock()
	defer kept.Unlock()
	l.ports = append(l.ports, port)
	certificate, key, err := l.authority.issue(pkix.Name{CommonName: "webhook"}, x509.ExtKeyUsageServerAuth)
	must(t, err)
	files := map[string][]byte{"tls.crt": certificate, "tls.key": key, "token": []byte(WebhookToken + "\n")}
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return Webhook{
		Flags: []string{
			"--webhook-bind-address=" + port.address(), "--webhook-cert-dir=" + dir,
			"--webhook-token-file=" + filepath.Join(dir, "token"),
		},
		URL: "https://" + port.address() + "/evictions/", Authority: encodeCertificate(l.authority.certificate.Raw),
	}
}

// Configuration builds the object that has the API server call the webhook, as the chart's does.
func (w Webhook) Configuration() *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: UniqueName("podberth")},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "evictions.podberth.dev", AdmissionReviewVersions: []string{"v1"},
			FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun),
			ClientConfig: admissionv1.WebhookClientConfig{URL: new(w.URL + WebhookToken), CABundle: w.Authority},
			// This is longer than the chart's, so that a busy machine does not let an eviction through.
			TimeoutSeconds: new(int32(25)),
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule: admissionv1.Rule{
					APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"},
				},
			}},
		}},
	}
}
