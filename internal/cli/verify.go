package cli

import "github.com/spf13/cobra"

// Not built yet.
func newVerifyCommand(*app) *cobra.Command { return &cobra.Command{Use: "verify", Hidden: true} }
