package cli

import "github.com/spf13/cobra"

// Not built yet.
func newStatusCommand(*app) *cobra.Command { return &cobra.Command{Use: "status", Hidden: true} }
