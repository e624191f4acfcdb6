package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/status"
	"github.com/podberth/podberth/internal/report"
)

type statusOptions struct {
	watch  bool
	output *outputFlag
	fleet  *fleetFlags
	// shown is what the last status that was printed is compared by.
	shown []byte
}

func newStatusCommand(app *app) *cobra.Command {
	o := &statusOptions{}
	cmd := &cobra.Command{
		Use:   "status [NODE...]",
		Short: "Show which nodes are cordoned, draining or shutting down, and by whom",
		Long: `List every node that is cordoned, draining, drained or shutting down, whichever tool
did it: podberth, kubectl, Karpenter, Cluster Autoscaler, kured and others. For each
node it shows when that began, how many pods are left and what blocks them. Nothing
needs to be installed in the cluster.`,
		Example: `  podberth status
  podberth status -w
  podberth status worker-1 -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.fleet.isAsked(cmd) {
				return o.runFleet(cmd, app)
			}
			names, err := nodeNames(args, "")
			if err != nil {
				return err
			}
			target, err := connectMaintenance(app)
			if err == nil && len(names) > 0 {
				_, err = target.FindNodes(cmd.Context(), names, "", 0)
			}
			if err != nil {
				return err
			}
			connection := app.connectionFlags()
			return status.Watch(cmd.Context(), target, names, connection, func(status *result.Status) (bool, error) {
				return o.watch, o.show(app, status)
			})
		},
	}
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Print again at each change, until Ctrl-C")
	o.output, o.fleet = addOutputFlag(cmd), addFleetFlags(app, cmd)
	return cmd
}

// show prints a status unless it is the last one again. A terminal is redrawn, so there the ages count as a change too.
func (o *statusOptions) show(app *app, status *result.Status) error {
	redraws := o.watch && isTerminal(app.Out) && !o.output.format.IsData() && os.Getenv("TERM") != "dumb"
	compared := *status
	if !redraws {
		compared.ObservedAt = time.Time{}
	}
	var content bytes.Buffer
	if err := report.Data(&content, report.JSON, compared); err != nil || bytes.Equal(content.Bytes(), o.shown) {
		return err
	}
	switch isFirst := o.shown == nil; {
	case redraws:
		fmt.Fprint(app.Out, ansi.CursorHomePosition+ansi.EraseEntireScreen)
	case !isFirst && o.output.format == report.YAML:
		fmt.Fprintln(app.Out, "---")
	case !isFirst && o.output.format == report.Text:
		fmt.Fprintln(app.Out, "\n--- "+status.ObservedAt.Format(time.RFC3339))
	}
	o.shown = content.Bytes()
	if o.output.format.IsData() {
		return report.Data(app.Out, o.output.format, status)
	}
	return report.Status(app.Out, app.terminal(), status)
}

func (o *statusOptions) runFleet(cmd *cobra.Command, whole *app) error {
	return fleetCommand[result.Status]{
		kind: "FleetStatus",
		read: func(ctx context.Context, app *app) (cluster fleet.Cluster[result.Status], _ error) {
			target, err := connectMaintenance(app)
			if err != nil {
				return cluster, err
			}
			err = status.Watch(ctx, target, nil, app.connectionFlags(), func(status *result.Status) (bool, error) {
				cluster.Result, cluster.Outcome, cluster.Severity = status, fleet.Fine, len(status.Nodes)
				if len(status.Nodes) > 0 {
					cluster.Outcome = fleet.Noted
				}
				return false, nil
			})
			return cluster, err
		},
		unread: func(gap snapshot.Gap) *result.Status {
			return &result.Status{APIVersion: finding.APIVersion, Kind: "MaintenanceStatus",
				Notes: []string{gap.Summary}}
		},
		write: func(f *fleet.Fleet[result.Status]) error {
			return writeFleet(whole, o.output.format, f, report.FleetStatus(f))
		},
	}.run(cmd, o.fleet)
}
