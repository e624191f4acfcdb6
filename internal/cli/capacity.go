package cli

import "github.com/spf13/cobra"

// Not built yet.
func newCapacityCommand(*app) *cobra.Command { return &cobra.Command{Use: "capacity", Hidden: true} }
