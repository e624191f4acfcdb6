package cli

import "github.com/spf13/cobra"

// Not built yet.
func newFixCommand(*app) *cobra.Command { return &cobra.Command{Use: "fix", Hidden: true} }
