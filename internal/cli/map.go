package cli

import "github.com/spf13/cobra"

// Not built yet.
func newMapCommand(*app) *cobra.Command { return &cobra.Command{Use: "map", Hidden: true} }
