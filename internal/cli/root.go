// Package cli holds the commands: flags and wiring only.
package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Run executes a command line, program name included, and returns its exit code.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	root := NewRootCommand(streams)
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl podberth"}
	}
	root.SetArgs(argv[1:])
	return exitCodeFor(root.ExecuteContext(ctx), streams.ErrOut)
}

// NewRootCommand returns the whole command tree.
func NewRootCommand(streams genericiooptions.IOStreams) *cobra.Command {
	app := newApp(streams)
	root := &cobra.Command{
		Use:   "podberth",
		Short: "Find why pods have no address or network, make room, and empty nodes safely",
		Long: `podberth finds why pods get no IP address or network and why traffic reaches
dead pods, shows true address headroom, and empties nodes safely.

Exit codes: 0 nothing wrong, 1 causes found or goal not reached,
2 could not run, 3 no cause found but a gap could be hiding one.`,
		Example: `  podberth diagnose --demo
  podberth diagnose
  podberth drain --surge --ignore-daemonsets worker-1`,
		Version:       buildVersion().String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	app.kubeFlags.AddFlags(root.PersistentFlags())

	addGroup(root, "read", "Look (read-only):",
		newDiagnoseCommand(app), newCapacityCommand(app), newMapCommand(app), newDefragCommand(app),
		newStatusCommand(app), newSnapshotCommand(app))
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
