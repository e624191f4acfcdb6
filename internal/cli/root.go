// Package cli holds the commands: flags and wiring only.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Run executes a command line, program name included, and returns its exit code.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	app := newApp(streams)
	root := newRootCommand(app)
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl podberth"}
	}
	root.SetArgs(argv[1:])
	return exitCodeFor(cmp.Or(root.ExecuteContext(ctx), app.strict.verdict()), streams.ErrOut)
}

// NewRootCommand returns the whole command tree.
func NewRootCommand(streams genericiooptions.IOStreams) *cobra.Command {
	return newRootCommand(newApp(streams))
}

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "podberth",
		Short: "Find why pods have no IP address or network, make room, and drain nodes safely",
		Long: `podberth finds why pods get no IP address or network, and why traffic reaches
dead pods. It shows how many more pods can get an IP address, and drains nodes
without an outage.

Exit codes: 0 nothing is wrong, 1 a cause was found or the goal was not reached,
2 could not run, 3 no cause was found but some evidence could not be read.`,
		Example: `  podberth diagnose --demo
  podberth diagnose
  podberth drain --surge --ignore-daemonsets worker-1`,
		Version:       buildVersion().String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(app.In)
	root.SetOut(app.Out)
	root.SetErr(app.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	app.kubeFlags.AddFlags(root.PersistentFlags())
	app.strict.addFlags(root.PersistentFlags())

	addGroup(root, "read", "Look (read-only):",
		newDiagnoseCommand(app), newCapacityCommand(app), newMapCommand(app), newDefragCommand(app),
		newStatusCommand(app), newSnapshotCommand(app), newExplainCommand(app))
	addGroup(root, "write", "Act (writes to Kubernetes, never to a cloud):",
		newFixCommand(app), newVerifyCommand(app), newEvictCommand(app), newDrainCommand(app), newReleaseCommand(app))
	addGroup(root, "operate", "Run in the cluster:", newInstallCommand(app), newControllerCommand(app))
	root.AddCommand(newVersionCommand(app), newSetUpWebhookCommand(app))
	registerCompletions(app, root)
	addCompletionCommand(root)
	return root
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = id
		root.AddCommand(cmd)
	}
}
