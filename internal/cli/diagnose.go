package cli

import "github.com/spf13/cobra"

// Not built yet.
func newDiagnoseCommand(*app) *cobra.Command { return &cobra.Command{Use: "diagnose", Hidden: true} }
