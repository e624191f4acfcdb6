package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/investigate"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/archive"
)

type snapshotCommand struct {
	*app
	evidence *evidenceFlags
	output   *outputFlag
}

func newSnapshotCommand(app *app) *cobra.Command {
	c := &snapshotCommand{app: app}
	cmd := &cobra.Command{
		Use:   "snapshot FILE",
		Short: "Save the evidence, without secrets, for later or for someone else",
		Long: `Save the evidence in a small archive. Pass the archive with -f to get the same diagnosis,
capacity, map or plan later. It contains only the fields that podberth uses. It leaves out
Secrets, and the environment values, arguments, logs and unrelated annotations of workloads.

FILE is written as gzipped JSON that only you can read. Use - for standard output.
podberth overwrites an earlier archive, but never any other file.`,
		Example: `  # The cluster and its cloud account, before you change anything
  podberth snapshot incident.json.gz

  # Later, or on another machine
  podberth diagnose -f incident.json.gz

  # Reduce a dump to what podberth uses, before you share it
  podberth snapshot -f dump/ -f subnets.json incident.json.gz`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name one file to save, as in: podberth snapshot incident.json.gz")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	c.evidence = addEvidenceFlags(app, cmd)
	c.output = addOutputFlag(cmd)
	return cmd
}

func (c *snapshotCommand) run(ctx context.Context, path string) error {
	toStdout := path == "-" || c.isStdout(path)
	if toStdout && isTerminal(c.Out) {
		return errors.New("an archive is binary: name a file, or redirect standard output")
	}
	if !toStdout {
		if err := archive.CheckPath(path); err != nil {
			return err
		}
	}
	evidence, err := c.evidence.load(ctx, snapshot.Ref{})
	if err != nil {
		return err
	}
	// The diagnosis fetches the logs and second looks that it needs, which a reader of the archive could not.
	options := diagnose.Options{Namespace: c.evidence.namespace()}
	diagnosis, _, err := investigate.Run(ctx, evidence.Snapshot, c.evidence.fetcher(evidence), options)
	if err != nil {
		return err
	}
	saved := report.NewSavedSnapshot(evidence.Snapshot)
	saved.File, saved.ArchiveVersion, saved.Namespace = path, archive.Version, c.evidence.namespace()
	saved.Gaps = c.evidence.aim(evidence.Snapshot).gaps(diagnosis.Gaps)
	summary := c.Out
	if toStdout {
		summary, err = c.ErrOut, archive.Encode(c.Out, evidence.Snapshot)
	} else {
		err = archive.Save(path, evidence.Snapshot)
	}
	switch {
	case err != nil:
		return err
	case c.output.format.IsData():
		return report.Data(summary, c.output.format, saved)
	}
	return report.Snapshot(summary, c.terminal(), saved)
}

// isStdout reports another name for standard output, such as /dev/stdout, where the summary would spoil the archive.
func (c *snapshotCommand) isStdout(path string) bool {
	out, ok := c.Out.(*os.File)
	if !ok {
		return false
	}
	own, ownErr := out.Stat()
	named, namedErr := os.Stat(path)
	return ownErr == nil && namedErr == nil && os.SameFile(own, named)
}
