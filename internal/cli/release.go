package cli

import "github.com/spf13/cobra"

// Not built yet.
func newReleaseCommand(*app) *cobra.Command { return &cobra.Command{Use: "release", Hidden: true} }
