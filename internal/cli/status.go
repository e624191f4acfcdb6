package cli

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/status"
	"github.com/podberth/podberth/internal/report"
)

type statusOptions struct {
	watch  bool
	output *outputFlag
	// shown is what the last status that was printed is compared by.
	shown []byte
}

func newStatusCommand(app *app) *cobra.Command {
	o := &statusOptions{}
	cmd := &cobra.Command{
		Use:   "status [NODE...]",
		Short: "Show which nodes are cordoned, draining or shutting down, and by whom",
		Long: `List every node that is cordoned, draining, drained or shutting down, whoever is
doing it: podberth, kubectl, Karpenter, Cluster Autoscaler, kured and others. For
each it shows since when, the pods left and what blocks them. It needs nothing installed.`,
		Example: `  podberth status
  podberth status -w
  podberth status worker-1 -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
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
			return status.Watch(cmd.Context(), target, names, func(status *result.Status) (bool, error) {
				status.Aim(connection)
				return o.watch, o.show(app, status)
			})
		},
	}
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Print again at each change, until Ctrl-C")
	o.output = addOutputFlag(cmd)
	return cmd
}

// show prints a status unless it is the last one again. A terminal is redrawn, so there the ages count as a change too.
func (o *statusOptions) show(app *app, status *result.Status) error {
	file, isFile := app.Out.(*os.File)
	redraws := o.watch && isFile && isTerminal(file) && !o.output.format.IsData() && os.Getenv("TERM") != "dumb"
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
