package cli

import "github.com/spf13/cobra"

// Not built yet.
func newDefragCommand(*app) *cobra.Command { return &cobra.Command{Use: "defrag", Hidden: true} }
