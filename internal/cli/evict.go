package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podberth/podberth/internal/act/eviction/command"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	evictresult "github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
)

type evictOptions struct {
	command.Options
	withdraw bool
	dryRun   string
	evidence *evidenceFlags
	handover *handoverFlag
	output   *outputFlag
}

func newEvictCommand(app *app) *cobra.Command {
	o := &evictOptions{}
	cmd := &cobra.Command{
		Use:   "evict POD",
		Short: "Evict one pod gracefully, and show the progress",
		Long: `Evict one pod, and show the progress. A pod can name responders: steps that must run
before it is evicted, such as a surge or a migration Job. They run one at a time.
The ordinary eviction comes last, and respects the pod's PodDisruptionBudget (PDB).

If a podberth controller is running, the request is stored in the cluster and the
controller does the work. If not, this command does it, and nothing needs installing.
A timeout or Ctrl-C withdraws the request and undoes what was done for it.

--dry-run changes nothing. It lists the steps, and what would stop them. To see whether
a surge's replacement fits, it reads the cluster and the cloud as 'podberth drain' does.

Exits 0 when the pod is gone, 1 when it is not, and 2 when no pod has that name.
A dry run exits 1 if something would stop the eviction, and 3 if it cannot tell.`,
		Example: `  podberth evict db-0 -n shop
  podberth evict web-7d4b9c-x2x8q --surge --dry-run
  podberth evict web-7d4b9c-x2x8q --surge --timeout 10m
  podberth evict db-0 --requester example.com/upgrade --wait=false
  podberth evict db-0 --requester example.com/upgrade --withdraw`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one pod, as in 'podberth evict web-0 -n shop'; 'podberth drain' empties a node")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.complete(app, args[0]); err != nil {
				return err
			}
			return o.run(cmd.Context(), app)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Surge, "surge", false,
		"First start a replacement on another node and move the traffic to it; if that fails, keep the pod")
	o.handover = addHandoverFlag(cmd)
	flags.StringVar(&o.Requester, "requester", "podberth.dev/evict",
		"Who asks for the eviction, such as example.com/upgrade; --withdraw removes only this requester's request")
	flags.BoolVar(&o.withdraw, "withdraw", false,
		"Cancel the request; if no other request is left, also undo its surge and stop its migration Job")
	flags.DurationVar(&o.Timeout, "timeout", 0,
		"Withdraw the request if the pod is not gone after this long; 0 means no limit")
	flags.BoolVar(&o.Wait, "wait", true, "Wait until the pod is gone; if false, exit once a controller has the request")
	flags.BoolVar(&o.RunJobs, "run-jobs", false,
		"If no controller is running, create the pod's migration Job with your own credentials")
	flags.StringVar(&o.dryRun, "dry-run", "none",
		"Only say what would happen: client, or server to also send the eviction as a dry run")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	o.evidence, o.output = addLiveEvidenceFlags(app, cmd), addOutputFlag(cmd)
	return cmd
}

func (o *evictOptions) complete(app *app, argument string) error {
	switch err := protocol.ValidateName(o.Requester); {
	case err != nil:
		return fmt.Errorf("--requester: %w", err)
	case o.Timeout < 0:
		return fmt.Errorf("--timeout is %s: use a positive duration, or 0 for none", o.Timeout)
	case o.withdraw && (o.Surge || o.RunJobs):
		return errors.New("--withdraw cannot be combined with --surge or --run-jobs: leave those out")
	case !o.Wait && !o.withdraw && o.Timeout > 0:
		return errors.New("--timeout cannot be combined with --wait=false: " +
			"leave one out; --withdraw cancels a request later")
	}
	var err error
	if o.dryRun, err = parseDryRun(o.dryRun); err != nil {
		return err
	}
	o.DryRun, o.AskServer = o.dryRun != "none", o.dryRun == "server"
	if o.HandoverDelay, err = o.handover.value(o.Surge); err != nil {
		return err
	}
	if o.Namespace, o.Pod, err = parsePodArgument(argument); err != nil {
		return err
	}
	if chosen := *app.kubeFlags.Namespace; o.Namespace != "" && chosen != "" && chosen != o.Namespace {
		return fmt.Errorf("%s is not in the namespace %s, which -n names: leave out -n, or write only the pod's name",
			argument, chosen)
	}
	if o.Config, err = app.restConfig(); err == nil && o.Namespace == "" {
		o.Namespace, err = app.namespace()
	}
	return err
}

// parseDryRun reads kubectl's values of --dry-run, and returns none, client or server.
func parseDryRun(value string) (string, error) {
	if isDry, err := strconv.ParseBool(value); err == nil {
		value = map[bool]string{true: "client", false: "none"}[isDry]
	}
	if !slices.Contains([]string{"none", "client", "server"}, value) {
		return "", fmt.Errorf("--dry-run is %q: use none, client or server", value)
	}
	return value, nil
}

// parsePodArgument reads NAME, pod/NAME as kubectl prints it, or Pod/NAMESPACE/NAME as we do.
func parsePodArgument(argument string) (namespace, name string, err error) {
	parts := strings.Split(argument, "/")
	name = parts[len(parts)-1]
	isPod := len(parts) == 1 || len(parts) <= 3 && targetKinds[strings.ToLower(parts[0])] == snapshot.KindPod
	if len(parts) == 3 {
		namespace = parts[1]
		isPod = isPod && len(validation.IsDNS1123Label(namespace)) == 0
	}
	if !isPod || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", "", fmt.Errorf("%q is not a pod: write NAME, pod/NAME or pod/NAMESPACE/NAME", argument)
	}
	return namespace, name, nil
}

func (o *evictOptions) run(ctx context.Context, app *app) error {
	out := app.Out
	if o.output.format.IsData() {
		out = app.progress()
	}
	o.Clock, o.ConnectionFlags = app.clock, app.connectionFlags()
	o.Updated = func(entry evictresult.Entry) { report.EvictionEntry(out, app.terminal(), entry) }
	if o.DryRun {
		request, err := o.evidence.request()
		if err != nil {
			return err
		}
		o.Evidence = wholeCluster(request)
	}
	do := command.Evict
	if o.withdraw {
		do = command.Withdraw
	}
	result, err := do(ctx, o.Options)
	if err != nil {
		return err
	}
	switch {
	case o.output.format.IsData():
		err = report.Data(app.Out, o.output.format, result)
	case o.DryRun:
		err = report.EvictionDryRun(app.Out, app.terminal(), result)
	default:
		report.EvictionResult(app.Out, app.terminal(), result)
	}
	switch {
	case err != nil:
		return err
	case result.Outcome == evictresult.Unknown:
		return exitWith(exitGap)
	case !result.Reached:
		return exitWith(exitNotReached)
	}
	return nil
}
