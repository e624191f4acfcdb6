package cli

import "github.com/spf13/cobra"

// Not built yet.
func registerCompletions(*app, *cobra.Command) {}
