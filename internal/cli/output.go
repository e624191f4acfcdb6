package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/report"
)

// outputFlag is -o, limited to the formats that one command can print.
type outputFlag struct {
	format  report.Format
	allowed []string
}

// addOutputFlag adds -o with text, JSON, YAML and any further formats.
func addOutputFlag(cmd *cobra.Command, further ...report.Format) *outputFlag {
	output := &outputFlag{format: report.Text}
	for _, format := range append([]report.Format{report.Text, report.JSON, report.YAML}, further...) {
		output.allowed = append(output.allowed, string(format))
	}
	cmd.Flags().VarP(output, "output", "o", "Output format: "+strings.Join(output.allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(output.allowed, cobra.ShellCompDirectiveNoFileComp)))
	return output
}

func (o *outputFlag) String() string { return string(o.format) }
func (o *outputFlag) Type() string   { return "format" }

func (o *outputFlag) Set(value string) error {
	value = strings.ToLower(value)
	if value == "md" {
		value = string(report.Markdown)
	}
	if !slices.Contains(o.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(o.allowed, ", "))
	}
	o.format = report.Format(value)
	return nil
}

// writeHTML prints a command's answer on one page with the results of the other analyses.
func (e *evidenceFlags) writeHTML(title string, answer overview.Answer, network *cni.Network) error {
	page, err := overview.Around(answer, network)
	if err != nil {
		return err
	}
	aim := e.aim(network.Snapshot)
	aim.diagnosis(page.Diagnosis)
	aim.capacity(page.Capacity)
	for _, subnet := range page.Subnets {
		aim.plan(subnet.Plan)
	}
	return report.WriteOverview(e.app.Out, title, page)
}
