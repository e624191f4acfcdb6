package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podberth/podberth/internal/act/verify"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

type verifyCommand struct {
	*app
	options  verify.Options
	evidence *evidenceFlags
	output   *outputFlag
}

func newVerifyCommand(app *app) *cobra.Command {
	c := &verifyCommand{app: app}
	cmd := &cobra.Command{
		Use:   "verify --zone ZONE | --node NODE",
		Short: "Prove with a test pod that a zone or node assigns IP addresses again",
		Long: `Start one small test pod, and report how long it took to get an IP address. The report
says whether the address was newly allocated or warm (the node already had it). It also
checks the node's conditions, taints and podCIDR, and diagnoses a failure. With --zone,
a node that was failing is tested, if there is one.

With --connectivity, also test the traffic between that node and up to three others
in both directions, and through a Service whose endpoint is then replaced. A failure
names the broken pair of nodes, or the node whose Service rules are stale.

The pods pass the restricted Pod Security level. Everything is removed at the end,
after Ctrl-C too, and expires by itself if this command is killed.

Exit codes: 0 every check passed, 1 one failed, 2 the test could not be run, 3 none
failed but a part of --connectivity could not be tested.`,
		Example: `  podberth verify --zone eu-west-1a
  podberth verify --node worker-3 --connectivity
  podberth verify --node worker-3 -n ops --image registry.example.com/busybox:1.37`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("verify takes no argument such as %q: use --node NAME or --zone ZONE", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags, o := cmd.Flags(), &c.options
	flags.StringVar(&o.Zone, "zone", "", "Test a node of this zone, preferring one that was failing")
	flags.StringVar(&o.Node, "node", "", "Test this node")
	flags.BoolVar(&o.Connectivity, "connectivity", false, "Test traffic to and from other nodes, and through a Service")
	flags.StringVar(&o.Image, "image", verify.DefaultImage, "The test pod's image, for a private registry; --connectivity needs BusyBox")
	flags.StringArrayVar(&o.PullSecrets, "image-pull-secret", nil, "The `SECRET` with which to pull the image (repeatable)")
	flags.DurationVar(&o.Timeout, "timeout", 90*time.Second,
		"How long to wait for the IP address, and then for each stage of --connectivity")
	c.evidence = addLiveEvidenceFlags(app, cmd)
	c.output = addOutputFlag(cmd)
	return cmd
}

func (c *verifyCommand) complete() (err error) {
	o := &c.options
	switch o.Node = strings.TrimPrefix(strings.TrimPrefix(o.Node, "node/"), "Node/"); {
	case (o.Node == "") == (o.Zone == ""):
		return errors.New("choose where to test: pass either --zone ZONE or --node NAME")
	case o.Node != "" && len(validation.IsDNS1123Subdomain(o.Node)) > 0:
		return fmt.Errorf("--node %q is not a valid node name", o.Node)
	case o.Image == "" || strings.ContainsAny(o.Image, " \t\n"):
		return fmt.Errorf("--image %q is not a valid image: use a name such as %s", o.Image, verify.DefaultImage)
	case o.Timeout < time.Second:
		return fmt.Errorf("--timeout is %s: use at least 1s, such as 90s", o.Timeout)
	}
	if o.Evidence, err = c.evidence.request(); err != nil {
		return err
	}
	o.Namespace = o.Evidence.Scope.Home
	o.Progress = func(status string) { fmt.Fprintln(c.progress(), text.Clean(status)+"...") }
	return nil
}

func (c *verifyCommand) run(ctx context.Context) error {
	if err := c.complete(); err != nil {
		return err
	}
	result, err := verify.Run(ctx, c.options, c.clock)
	if err != nil && ctx.Err() != nil {
		return notReached(fmt.Errorf("interrupted before the test finished: %w", err))
	}
	if err != nil {
		return err
	}
	aim := c.evidence.aim(&snapshot.Snapshot{})
	aim.diagnosis(result.Diagnosis)
	result.Next = aim.Steps(result.Next)
	if c.output.format.IsData() {
		err = report.Data(c.Out, c.output.format, result)
	} else {
		err = report.Verification(c.Out, c.terminal(), result)
	}
	switch {
	case err != nil || result.Passed:
		return err
	case result.HasFailed():
		return exitWith(exitNotReached)
	}
	return exitWith(exitGap)
}
