package cli

import (
	"context"
	"fmt"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"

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
	fleet    *fleetFlags
	details  bool
	failOn   string
	selector string
	watch    bool
}

func newDiagnoseCommand(app *app) *cobra.Command {
	c := &diagnoseCommand{app: app}
	cmd := &cobra.Command{
		Use:   "diagnose [KIND/NAME]",
		Short: "Find why pods have no IP address or network, or why traffic reaches a dead pod",
		Long: `Show the root causes in the order in which to fix them, each with its evidence
and next steps. It only reads.

To check one object step by step, name it as pod/NAME, node/NAME, svc/NAME,
deploy/NAME, sts/NAME or ds/NAME, or choose pods with -l.

Exit codes: 0 nothing is wrong, 1 a cause was found, 2 could not run, 3 no cause
was found but some evidence could not be read.`,
		Example: `  # A built-in incident; needs no cluster
  podberth diagnose --demo

  # The whole cluster, with its cloud account
  podberth diagnose

  # Several clusters, a row for each
  podberth diagnose --contexts 'prod-*'

  # One pod, check by check
  podberth diagnose -n shop pod/catalog-6c88c85b7c-9sj6f

  # The pods of an application, again whenever the result changes
  podberth diagnose -n shop -l app=catalog -w

  # Saved files, as Markdown for a ticket
  podberth diagnose -f cluster.yaml -f aws/ -o markdown

  # A CNI manifest, in CI
  podberth diagnose -f aws-node.yaml --fail-on=risk`,
		Args: cobra.MaximumNArgs(1),
		RunE: c.run,
	}
	c.evidence, c.fleet = addEvidenceFlags(app, cmd), addFleetFlags(app, cmd)
	c.output = addOutputFlag(cmd, report.Markdown, report.HTML)
	cmd.Flags().BoolVar(&c.details, "details", false, "Show every finding, risk and gap in full, however long the report gets")
	cmd.Flags().StringVar(&c.failOn, "fail-on", failOnFinding,
		"Exit with code 1 on a finding, or with 'risk' on a risk too")
	cmd.Flags().StringVarP(&c.selector, "selector", "l", "", "Check the pods that match this label `SELECTOR`")
	cmd.Flags().BoolVarP(&c.watch, "watch", "w", false, fmt.Sprintf(
		"Diagnose again every %s until Ctrl-C, and print each result that differs from the last", watchInterval))
	return cmd
}

func (c *diagnoseCommand) run(cmd *cobra.Command, args []string) (err error) {
	if c.failOn != failOnFinding && c.failOn != failOnRisk {
		return fmt.Errorf("--fail-on is %q: use finding or risk", c.failOn)
	}
	options := diagnose.Options{Namespace: c.evidence.namespace(), CheckManifests: c.failOn == failOnRisk}
	if c.fleet.isAsked(cmd) {
		return c.runFleet(cmd, options)
	}
	switch hasSelector := cmd.Flags().Changed("selector"); {
	case hasSelector && len(args) == 1:
		err = fmt.Errorf("pass either %s or -l, not both", args[0])
	case hasSelector:
		options.Target, err = c.evidence.selectorTarget(c.selector)
	case len(args) == 1:
		options.Target, err = c.evidence.target(args[0])
	}
	if err != nil {
		return err
	}
	if c.watch {
		return c.runWatch(cmd.Context(), options)
	}
	diagnosis, network, err := c.evidence.diagnose(cmd.Context(), options)
	if err != nil {
		return err
	}
	if err := c.print(diagnosis, network); err != nil || c.evidence.demo {
		return err
	}
	return exitFor(fleet.OfDiagnosis(diagnosis, c.failOn == failOnRisk))
}

func (e *evidenceFlags) diagnose(
	ctx context.Context, options diagnose.Options,
) (*diagnose.Diagnosis, *cni.Network, error) {
	evidence, err := e.load(ctx, options.Target)
	if err != nil {
		return nil, nil, err
	}
	diagnosis, network, err := investigate.Run(ctx, evidence.Snapshot, e.fetcher(evidence), options)
	if err == nil {
		e.aim(evidence.Snapshot).diagnosis(diagnosis)
	}
	return diagnosis, network, err
}

func (c *diagnoseCommand) runFleet(cmd *cobra.Command, options diagnose.Options) error {
	evidenceOf, err := c.evidence.forFleet()
	if err != nil {
		return err
	}
	return fleetCommand[diagnose.Diagnosis]{
		kind: "FleetDiagnosis",
		read: func(ctx context.Context, app *app) (cluster fleet.Cluster[diagnose.Diagnosis], _ error) {
			d, network, err := evidenceOf(app).diagnose(ctx, options)
			if err == nil {
				cluster.Result, cluster.Outcome, cluster.Severity = d, fleet.OfDiagnosis(d, c.failOn == failOnRisk),
					len(d.Findings)
				cluster.Ranges = capacity.New(network).CloudRanges()
			}
			return cluster, err
		},
		unread: func(gap snapshot.Gap) *diagnose.Diagnosis {
			return &diagnose.Diagnosis{APIVersion: finding.APIVersion, Kind: "Diagnosis", Gaps: []snapshot.Gap{gap}}
		},
		write: func(f *fleet.Fleet[diagnose.Diagnosis]) error {
			return writeFleet(c.app, c.output.format, f, report.FleetDiagnosis(f))
		},
	}.run(cmd, c.fleet)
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
