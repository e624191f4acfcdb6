package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/act/install"
)

func newInstallCommand(app *app) *cobra.Command {
	var dryRun bool
	var output string
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Apply podberth's CRDs, and nothing else",
		Long: `Apply podberth's CustomResourceDefinitions (CRDs), and wait until the API server
serves them. Run it again after you upgrade podberth. Only the controller needs the
CRDs, for evictions and node maintenance. Every other command works without them.`,
		Example: `  podberth install
  podberth install --dry-run
  podberth install -o yaml > podberth-crds.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output != "" {
				return printManifests(app.Out, output)
			}
			config, err := app.restConfig()
			if err != nil {
				return err
			}
			suffix := ""
			if dryRun {
				suffix = " (dry run)"
			}
			return install.Apply(cmd.Context(), config, dryRun, func(name string, change install.Change) {
				fmt.Fprintf(app.Out, "customresourcedefinition/%s %s%s\n", name, change, suffix)
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Have the server check the CRDs, and store nothing")
	cmd.Flags().StringVarP(&output, "output", "o", "", "With yaml, print the CRDs instead of applying them; needs no cluster")
	return cmd
}

func printManifests(out io.Writer, format string) error {
	if format != "yaml" {
		return fmt.Errorf("--output is %q: use yaml, or leave it out to apply the CRDs", format)
	}
	manifests, err := install.Manifests()
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if _, err := out.Write(manifest.YAML); err != nil {
			return fmt.Errorf("print the CRDs: %w", err)
		}
	}
	return nil
}
