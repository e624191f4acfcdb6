package install

import (
	"bytes"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestCredentialsAreKeptUntilTheirLastYear(t *testing.T) {
	webhook, secret := Webhook{Namespace: "ops", Name: "podberth-webhook", OwnCertificate: true}, &corev1.Secret{}
	fill := func(years int) *corev1.Secret {
		if err := webhook.fill(secret, time.Now().AddDate(years, 1, 0)); err != nil {
			t.Fatal(err)
		}
		return secret.DeepCopy()
	}
	first, later, last := fill(0), fill(8), fill(9)
	if !bytes.Equal(first.Data[corev1.TLSCertKey], later.Data[corev1.TLSCertKey]) ||
		bytes.Equal(first.Data[corev1.TLSCertKey], last.Data[corev1.TLSCertKey]) {
		t.Error("want the certificate kept for nine years, and then renewed")
	}
	if len(first.Data[tokenKey]) < 20 || !bytes.Equal(first.Data[tokenKey], last.Data[tokenKey]) {
		t.Error("want one long token throughout")
	}
}
