package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/podberth/podberth/internal/act/install"
)

// newSetUpWebhookCommand is hidden, because only the chart's Job runs it.
func newSetUpWebhookCommand(app *app) *cobra.Command {
	var webhook install.Webhook
	cmd := &cobra.Command{
		Use:     "set-up-webhook NAME",
		Short:   "Fill in the token and the certificate of the chart's webhook",
		Example: "  podberth set-up-webhook podberth-webhook -n podberth",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := app.restConfig()
			if err != nil {
				return err
			}
			client, err := kubernetes.NewForConfig(config)
			if err != nil {
				return fmt.Errorf("connect to the cluster: %w", err)
			}
			if webhook.Namespace, err = app.namespace(); err != nil {
				return err
			}
			webhook.Name = args[0]
			return webhook.Complete(cmd.Context(), client, app.clock.Now())
		},
	}
	cmd.Flags().BoolVar(&webhook.OwnCertificate, "own-certificate", true, "Make a certificate as well as a token")
	return cmd
}
