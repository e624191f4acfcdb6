package controller

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/podberth/podberth/internal/act/eviction/webhook"
	"github.com/podberth/podberth/internal/monitor"
)

// WebhookOptions are the settings of the webhook on evictions.
type WebhookOptions struct {
	webhook.Options
	// Address is "0" to serve nothing. CertDir holds tls.crt and tls.key.
	Address, CertDir string
}

// IsOn reports that the webhook is served.
func (o WebhookOptions) IsOn() bool { return o.Address != "0" && o.Address != "" }

// Validate checks the flags of a webhook that is on.
func (o WebhookOptions) Validate() error {
	if o.CertDir == "" || o.TokenFile == "" {
		return errors.New("--webhook-bind-address needs --webhook-cert-dir and --webhook-token-file")
	} else if _, err := tls.LoadX509KeyPair(filepath.Join(o.CertDir, "tls.crt"),
		filepath.Join(o.CertDir, "tls.key")); err != nil {
		return fmt.Errorf("--webhook-cert-dir must hold a certificate and its key, as tls.crt and tls.key: %w", err)
	}
	_, _, badAddress := o.hostAndPort()
	_, badToken := webhook.ReadToken(o.TokenFile)
	return errors.Join(badAddress, badToken)
}

func (o WebhookOptions) hostAndPort() (string, int, error) {
	host, digits, _ := net.SplitHostPort(o.Address) // After an error there are no digits.
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("--webhook-bind-address is %q: use an address such as :9782, or 0 for none", o.Address)
	}
	return host, int(port), nil
}

// addWebhook has every replica answer reviews, whether or not it leads.
func (o Options) addWebhook(m manager.Manager, watcher *monitor.Monitor) error {
	options := o.Webhook.Options
	options.API = o.EvictionAPI
	options.Count = func(drainer string, result webhook.Result) { watcher.CountReview(drainer, string(result)) }
	reviews, err := webhook.NewServer(o.Config, o.Clock, options)
	if err != nil {
		return err
	}
	host, port, err := o.Webhook.hostAndPort()
	if err != nil {
		return err
	}
	server := ctrlwebhook.NewServer(ctrlwebhook.Options{Host: host, Port: port, CertDir: o.Webhook.CertDir})
	server.Register(webhook.Path, reviews.Handler(m.GetLogger()))
	return errors.Join(m.Add(server), m.Add(reviews),
		m.AddReadyzCheck("webhook", server.StartedChecker()), m.AddReadyzCheck("reviews", reviews.Ready))
}
