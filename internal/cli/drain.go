package cli

import "github.com/spf13/cobra"

// Not built yet.
func newDrainCommand(*app) *cobra.Command { return &cobra.Command{Use: "drain", Hidden: true} }
