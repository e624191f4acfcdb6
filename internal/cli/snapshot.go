package cli

import "github.com/spf13/cobra"

// Not built yet.
func newSnapshotCommand(*app) *cobra.Command { return &cobra.Command{Use: "snapshot", Hidden: true} }
