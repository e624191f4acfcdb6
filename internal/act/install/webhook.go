package install

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"

	"github.com/podberth/podberth/internal/act/eviction/webhook"
)

const (
	tokenKey            = "token"
	certificateLifetime = 10 * 365 * 24 * time.Hour
	// renewWithin lets any upgrade in a certificate's last year renew it.
	renewWithin = 365 * 24 * time.Hour
)

// Webhook names the objects of the chart that Complete fills in. The Secret, the Service and the
// ValidatingWebhookConfiguration share one name.
type Webhook struct {
	Namespace, Name string
	// OwnCertificate is false where cert-manager provides the certificate and its authority.
	OwnCertificate bool
}

// Complete gives the webhook a token and a certificate, and keeps those that it has. The chart cannot make them,
// because a tool that renders it without a cluster, such as Argo CD, would get new ones each time.
func (w Webhook) Complete(ctx context.Context, client kubernetes.Interface, now time.Time) error {
	var secret *corev1.Secret
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		secrets := client.CoreV1().Secrets(w.Namespace)
		if secret, err = secrets.Get(ctx, w.Name, metav1.GetOptions{}); err != nil {
			return err
		} else if err = w.fill(secret, now); err != nil {
			return err
		}
		secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("fill in Secret %s/%s: %w", w.Namespace, w.Name, err)
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		configs := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		config, err := configs.Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for i := range config.Webhooks {
			target := &config.Webhooks[i].ClientConfig
			if target.Service == nil || target.Service.Namespace != w.Namespace || target.Service.Name != w.Name {
				return fmt.Errorf("its webhook %s does not call the Service %s", config.Webhooks[i].Name, w.Name)
			}
			if target.Service.Path = new(webhook.Path + string(secret.Data[tokenKey])); w.OwnCertificate {
				target.CABundle = secret.Data[corev1.TLSCertKey]
			}
		}
		_, err = configs.Update(ctx, config, metav1.UpdateOptions{})
		return err
	})
	if apierrors.IsInvalid(err) {
		// The server's own message would quote the token.
		err = errors.New("the token in the Secret is not valid in a URL path: delete it from the Secret, " +
			"and podberth creates a new one")
	}
	if err != nil {
		return fmt.Errorf("fill in ValidatingWebhookConfiguration %s: %w", w.Name, err)
	}
	return nil
}

func (w Webhook) fill(secret *corev1.Secret, now time.Time) (err error) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	data := secret.Data
	if len(data[tokenKey]) == 0 {
		// The API server takes only a path whose parts are DNS names.
		data[tokenKey] = []byte(strings.ToLower(rand.Text()))
	}
	pair, invalid := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if w.OwnCertificate && (invalid != nil || pair.Leaf.NotAfter.Sub(now) < renewWithin) {
		data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], err = cert.GenerateSelfSignedCertKeyWithOptions(
			cert.SelfSignedCertKeyOptions{Host: w.Name + "." + w.Namespace + ".svc", MaxAge: certificateLifetime})
	}
	return err
}
