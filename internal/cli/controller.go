package cli

import "github.com/spf13/cobra"

// Not built yet.
func newControllerCommand(*app) *cobra.Command {
	return &cobra.Command{Use: "controller", Hidden: true}
}
