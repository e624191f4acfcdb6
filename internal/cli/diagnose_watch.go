package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/analysis/fleet"
	"github.com/podberth/podberth/internal/report"
)

// watchInterval is the pause after each reading, so a slow API server is read less often.
const watchInterval = 10 * time.Second

// betweenReports is the line that parts one report from the next. JSON needs none, and gets an empty one.
var betweenReports = map[report.Format]string{report.Text: "\n---", report.Markdown: "\n---\n", report.YAML: "---"}

// runWatch ends with the exit code of the last reading.
func (c *diagnoseCommand) runWatch(ctx context.Context, options diagnose.Options) error {
	switch {
	case !c.evidence.readsCluster() || c.evidence.now != "" || slices.Contains(c.evidence.files, "-"):
		return errors.New("-w follows the live cluster: leave out --demo, --now and -f -, and use -f only with --live")
	case c.output.format == report.HTML:
		return errors.New("-o html writes one page: leave out -w, or choose another format")
	}
	var shown string
	last := exitWith(exitCannotRun)
	for {
		diagnosis, network, err := c.evidence.diagnose(ctx, options)
		switch {
		case ctx.Err() != nil:
		case err != nil && shown == "":
			return err
		case err != nil:
			// The last report must not stand as the present state while the cluster cannot be read.
			if last = exitWith(exitCannotRun); shown != err.Error() {
				shown = err.Error()
				printError(c.ErrOut, fmt.Errorf("the last report is out of date, trying again: %w", err))
			}
		case diagnosis.Fingerprint() != shown:
			if shown != "" {
				fmt.Fprintln(c.Out, betweenReports[c.output.format])
			}
			if err := c.print(diagnosis, network); err != nil {
				return err
			}
			shown, last = diagnosis.Fingerprint(), exitFor(fleet.OfDiagnosis(diagnosis, c.failOn == failOnRisk))
		}
		select {
		case <-ctx.Done():
			return last
		case <-c.clock.After(watchInterval):
		}
	}
}
