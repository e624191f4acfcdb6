package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/docs"
	"github.com/podberth/podberth/internal/finding"
)

func newExplainCommand(app *app) *cobra.Command {
	codes := codeNames(slices.Concat(finding.FindingCodes(), finding.RiskCodes()))
	return &cobra.Command{
		Use:   "explain [CODE]",
		Short: "Print what a finding or risk means, and how to fix it",
		Long: `Print the runbook's section for the code of a finding or a risk. Without a code,
list the codes. It needs no cluster and no network.`,
		Example: `  podberth explain subnet-fragmented
  podberth explain`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstOnly(cobra.FixedCompletions(codes, cobra.ShellCompDirectiveNoFileComp)),
		RunE: func(_ *cobra.Command, args []string) error {
			answer := strings.Join(codes, "\n")
			if len(args) == 1 {
				code := strings.ToLower(args[0])
				if !slices.Contains(codes, code) {
					return fmt.Errorf("%q is not the code of a finding or a risk: 'podberth explain' lists them", code)
				}
				answer = runbookSection(code)
			}
			_, err := fmt.Fprintln(app.Out, answer)
			return err
		},
	}
}

// runbookSection returns a code's section. A test keeps links, which a terminal cannot follow, out of the sections.
func runbookSection(code string) string {
	_, section, _ := strings.Cut(docs.Runbook, "\n## "+code+"\n")
	section, _, _ = strings.Cut(section, "\n## ")

	return code + "\n\n" + strings.TrimSpace(section)
}
