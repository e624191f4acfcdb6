package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/overview"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/investigate"
	"github.com/podberth/podberth/internal/report"
)

// The values of --fail-on.
const (
	failOnFinding = "finding"
	failOnRisk    = "risk"
)

type diagnoseCommand struct {
	*app
	evidence *evidenceFlags
	output   *outputFlag
	details  bool
	failOn   string
}

func newDiagnoseCommand(app *app) *cobra.Command {
	c := &diagnoseCommand{app: app}
	cmd := &cobra.Command{
		Use:   "diagnose [KIND/NAME]",
		Short: "Name why pods have no address or network, or why traffic reaches a dead pod",
		Long: `Name the root causes, in the order in which they must be cleared, each with its
evidence and next steps. With pod/NAME, node/NAME, svc/NAME or deploy/NAME, walk
the checks for that one object. It only reads.

Exit codes: 0 nothing wrong, 1 causes found, 2 could not run, 3 no cause found
but a gap could be hiding one.`,
		Example: `  # A built-in incident; needs no cluster
  podberth diagnose --demo

  # The whole cluster, with its AWS or Tencent account
  podberth diagnose

  # One pod, check by check
  podberth diagnose -n shop pod/catalog-6c88c85b7c-9sj6f

  # Saved files, as Markdown for a ticket
  podberth diagnose -f cluster.yaml -f aws/ -o markdown

  # A CNI manifest, in CI
  podberth diagnose -f aws-node.yaml --fail-on=risk`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.evidence = addEvidenceFlags(app, cmd)
	c.output = addOutputFlag(cmd, report.Markdown, report.HTML)
	cmd.Flags().BoolVar(&c.details, "details", false, "Show every finding, risk and gap in full, however long the report gets")
	cmd.Flags().StringVar(&c.failOn, "fail-on", failOnFinding, "What gives exit code 1: finding, or risk for findings and risks")
	return cmd
}

func (c *diagnoseCommand) run(ctx context.Context, args []string) (err error) {
	if c.failOn != failOnFinding && c.failOn != failOnRisk {
		return fmt.Errorf("--fail-on is %q: use finding or risk", c.failOn)
	}
	options := diagnose.Options{Namespace: c.evidence.namespace(), CheckManifests: c.failOn == failOnRisk}
	if len(args) == 1 {
		if options.Target, err = c.evidence.target(args[0]); err != nil {
			return err
		}
	}
	evidence, err := c.evidence.load(ctx, options.Target)
	if err != nil {
		return err
	}
	diagnosis, network, err := investigate.Run(ctx, evidence.Snapshot, c.evidence.fetcher(evidence), options)
	if err != nil {
		return err
	}
	c.evidence.aim(evidence.Snapshot).diagnosis(diagnosis)
	if err := c.print(diagnosis, network); err != nil {
		return err
	}
	switch {
	case c.evidence.demo:
		return nil
	case len(diagnosis.Findings) > 0, c.failOn == failOnRisk && len(diagnosis.Risks) > 0:
		return exitWith(exitNotReached)
	case diagnosis.IsInconclusive():
		return exitWith(exitGap)
	}
	return nil
}

// fetcher returns nil for saved files, which spares them a second diagnosis.
func (e *evidenceFlags) fetcher(evidence *collect.Evidence) investigate.Fetch {
	if !e.readsCluster() {
		return nil
	}
	return evidence.Fetch
}

func (c *diagnoseCommand) print(diagnosis *diagnose.Diagnosis, network *cni.Network) error {
	switch c.output.format {
	case report.Text:
		return report.Diagnosis(c.Out, c.terminal(), diagnosis, c.details || c.failOn == failOnRisk)
	case report.Markdown:
		return report.DiagnosisMarkdown(c.Out, diagnosis)
	case report.HTML:
		return c.evidence.writeHTML("Diagnosis", overview.Answer{Diagnosis: diagnosis}, network)
	default:
		return report.Data(c.Out, c.output.format, diagnosis)
	}
}
