package cli

import "github.com/spf13/cobra"

// Not built yet.
func newEvictCommand(*app) *cobra.Command { return &cobra.Command{Use: "evict", Hidden: true} }
