package cli

import "github.com/spf13/cobra"

// Not built yet.
func newVersionCommand(*app) *cobra.Command { return &cobra.Command{Use: "version", Hidden: true} }
