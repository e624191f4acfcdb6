package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/report"
)

// release is set by make dist. Other builds take their version from the Go module.
var release string

type versionInfo struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Version    string `json:"version"`
	Commit     string `json:"commit"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

func buildVersion() versionInfo {
	info := versionInfo{APIVersion: finding.APIVersion, Kind: "Version", Version: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = cmp.Or(info.Version, build.Main.Version)
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				info.Commit = setting.Value
			}
		}
	}
	info.Version = cmp.Or(info.Version, "(devel)")
	return info
}

func (v versionInfo) String() string { return v.Version + " " + v.Go + " " + v.Platform }

func newVersionCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print podberth's version",
		Example: `  podberth version
  podberth version -o json`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if output.format != report.Text {
			return report.Data(app.Out, output.format, buildVersion())
		}
		_, err := fmt.Fprintln(app.Out, "podberth", buildVersion())
		return err
	}
	return cmd
}
