package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/cluster"
	"github.com/podberth/podberth/internal/act/maintenance/command"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/preflight"
	"github.com/podberth/podberth/internal/act/maintenance/result"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// courtesyWait is how long, in seconds, a plain drain lets displaced pods start before its next node. kubectl does not wait at all.
const courtesyWait = 30

type drainOptions struct {
	plan        api.Plan
	name        string
	selector    string
	dryRun      string
	gracePeriod int64
	timeout     time.Duration
	chunkSize   int64
	runJobs     bool
	then        *thenFlags
	handover    *handoverFlag
	evidence    *evidenceFlags
	output      *outputFlag
}

func newDrainCommand(app *app) *cobra.Command {
	o := &drainOptions{plan: api.Plan{Stage: api.StageDrain, CordonFirst: true, FailurePolicy: api.FailureContinue}}
	cmd := &cobra.Command{
		Use:   "drain NODE...",
		Short: "Check and drain nodes; --surge keeps their Services available",
		Long: `Check, cordon and drain nodes. Every flag of kubectl drain works the same way here,
and the same pods are refused. Nothing needs to be installed in the cluster.
If the drain is interrupted, run the same command to continue it.

With --surge no workload loses its last ready replica, and each pod leaves its
Services before it is evicted, so that new connections through kube-proxy do not
fail. A request on a kept-alive connection can still fail when its pod stops,
and so, rarely, can that client's next connection from the same source port.

The drain is recorded in the cluster. After Ctrl-C or a crash, run the command
again from any machine to continue; 'podberth status' prints it. The earlier
--surge and --reason still apply unless you override them. If the controller runs
and you may create a NodeMaintenance, the controller continues without you.

To cancel a drain, run 'podberth release'. If no command is running the drain,
'kubectl uncordon' cancels it too.

Exit codes: 0 every node is drained, 1 a node is not drained, or a dry run shows that
the drain would not finish.`,
		Example: `  podberth drain worker-1 --ignore-daemonsets --dry-run
  podberth drain worker-1 --ignore-daemonsets --surge --reason "kernel update"
  podberth drain worker-1 --ignore-daemonsets --surge --allow-downtime statefulset/shop/db
  podberth drain -l pool=old --ignore-daemonsets --max-parallel 3 --wait-for-capacity
  podberth drain -l pool=web --ignore-daemonsets --surge --wait-for-reboot \
    --then 'ssh "$PODBERTH_NODE" sudo patch-and-reboot'`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, app, args) },
	}
	flags, drain := cmd.Flags(), &o.plan.Drain
	flags.BoolVar(&drain.Force, "force", false, "Also remove pods that declare no controller, which nothing recreates")
	flags.BoolVar(&drain.IgnoreDaemonSets, "ignore-daemonsets", false, "Leave DaemonSet pods in place instead of refusing")
	flags.BoolVar(&drain.DeleteEmptyDirData, "delete-emptydir-data", false, "Also remove pods with an emptyDir volume, whose data is lost")
	flags.Int64Var(&o.gracePeriod, "grace-period", -1,
		"`SECONDS` that each pod gets to stop; if negative, the pod's own grace period is used")
	flags.DurationVar(&o.timeout, "timeout", 0,
		"Stop draining a node after this long, and leave it cordoned; 0 means never")
	flags.StringVar(&drain.PodSelector, "pod-selector", "", "Remove only the pods that match this label `SELECTOR`")
	flags.BoolVar(&drain.DisableEviction, "disable-eviction", false,
		"Delete pods instead of evicting them, ignoring their PDBs and responders")
	flags.Int64Var(&drain.SkipWaitForDeleteTimeoutSeconds, "skip-wait-for-delete-timeout", 0, "Ignore pods whose deletionTimestamp is more than this many `SECONDS` old")
	flags.StringVarP(&o.selector, "selector", "l", "", "Drain the nodes that match this label `SELECTOR`")
	flags.Int64Var(&o.chunkSize, "chunk-size", 500,
		"Read large lists in chunks of this size; 0 reads each list in one request")
	flags.StringVar(&o.dryRun, "dry-run", "none",
		"Change nothing: client runs the checks, and server also sends the cordons and evictions as dry runs")
	flags.Lookup("dry-run").NoOptDefVal = "client"

	flags.BoolVar(&drain.Surge, "surge", false, "Keep a ready replica of each workload: start a replacement first "+
		"where needed, and move traffic to it. If that is not possible, the pod is held (not evicted)")
	o.handover = addHandoverFlag(cmd)
	flags.StringSliceVar(&drain.AllowDowntime, "allow-downtime", nil, "With --surge, "+
		"accept downtime for the pod or workload `[KIND/]NAMESPACE/NAME` instead of leaving it on the node "+
		"(repeatable)")
	flags.BoolVar(&drain.WaitForCapacity, "wait-for-capacity", false,
		"Cordon, then wait to evict until other nodes have room and IP addresses for the pods")
	flags.Int32Var(&o.plan.MaxParallel, "max-parallel", 1,
		"How many nodes to drain at once; if set, the next node waits until the evicted workloads are Ready again")
	flags.Int32Var(&o.plan.MaxUnavailable, "max-unavailable", 0,
		"How many nodes may be cordoned at once; the next node waits until one is released (default: all)")
	o.then = addThenFlags(cmd)
	flags.StringVar(&o.plan.Reason, "reason", "",
		"The reason for the drain, shown in node conditions, Events and podberth status")
	flags.StringVar(&o.name, "name", "", "Name the maintenance, to keep it separate from others on the same nodes")
	flags.BoolVar(&o.runJobs, "run-jobs", false,
		"Let this command create the pods' migration Jobs when no controller does")
	flags.IntP("v", "v", 0, "Ignored; accepted so that scripts written for kubectl work")
	flags.Lookup("v").Hidden = true
	o.evidence, o.output = addLiveEvidenceFlags(app, cmd), addOutputFlag(cmd)
	return cmd
}

// nodeNames accepts NAME and node/NAME, as kubectl does, or else a selector.
func nodeNames(args []string, selector string) ([]string, error) {
	if len(args) > 0 && selector != "" {
		return nil, errors.New("give either node names or --selector, not both")
	}
	if _, err := labels.Parse(selector); err != nil {
		return nil, fmt.Errorf("--selector is not a label selector: %w", err)
	}
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg
		if kind, name, hasKind := strings.Cut(arg, "/"); hasKind && targetKinds[strings.ToLower(kind)] == snapshot.KindNode {
			names[i] = name
		}
		if len(validation.IsDNS1123Subdomain(names[i])) > 0 {
			return nil, fmt.Errorf("%q is not a node's name; kubectl get nodes lists them", arg)
		}
	}
	return plan.Unique(names), nil
}

func connectMaintenance(app *app) (*cluster.Cluster, error) {
	config, err := app.restConfig()
	if err != nil {
		return nil, err
	}
	return cluster.Connect(config, app.clock)
}

// wholeCluster reads all namespaces whatever -n says, since a node's pods and their neighbours are in all.
func wholeCluster(request collect.Request) cluster.Evidence {
	request.Scope.Namespace = ""
	return func(ctx context.Context) (*snapshot.Snapshot, error) {
		evidence, err := collect.Load(ctx, request)
		if err != nil {
			return nil, err
		}
		return evidence.Snapshot, nil
	}
}

func (o *drainOptions) complete(cmd *cobra.Command) error {
	drain := &o.plan.Drain
	var badDryRun error
	o.dryRun, badDryRun = parseDryRun(o.dryRun)
	_, badSelector := labels.Parse(drain.PodSelector)
	isMalformed := func(value string) bool {
		return strings.Count(value, "/") > 2 || slices.Contains(strings.Split(strings.TrimSpace(value), "/"), "")
	}
	switch {
	case badDryRun != nil:
		return badDryRun
	case badSelector != nil:
		return fmt.Errorf("--pod-selector is not a label selector: %w", badSelector)
	case drain.Surge && drain.DisableEviction:
		return errors.New("--surge and --disable-eviction cannot be used together, " +
			"because deleting pods directly can cause an outage: remove one of them")
	case slices.ContainsFunc(drain.AllowDowntime, isMalformed):
		return errors.New("--allow-downtime takes NAMESPACE/NAME or KIND/NAMESPACE/NAME, such as statefulset/shop/db")
	case o.plan.MaxParallel < 1:
		return fmt.Errorf("--max-parallel is %d: use 1 or more", o.plan.MaxParallel)
	case o.timeout < 0:
		return fmt.Errorf("--timeout is %s: use a duration such as 10m, or 0 for none", o.timeout)
	case utf8.RuneCountInString(o.plan.Reason) > 256:
		return errors.New("--reason is longer than 256 characters")
	case o.name != "" && len(validation.IsDNS1123Subdomain(o.name)) > 0 || state.IsReserved(o.name):
		return fmt.Errorf("--name %q is reserved or invalid: use a lowercase name such as kernel-update", o.name)
	}
	o.plan.Reason = strings.ToValidUTF8(o.plan.Reason, "?")
	o.chunkSize, drain.SkipWaitForDeleteTimeoutSeconds = max(o.chunkSize, 0), max(drain.SkipWaitForDeleteTimeoutSeconds, 0)
	if o.gracePeriod >= 0 {
		drain.GracePeriodSeconds = &o.gracePeriod
	}
	if o.timeout > 0 {
		drain.Timeout = &metav1.Duration{Duration: o.timeout}
	}
	return nil
}

// inherit keeps the promise and the reason of an unfinished drain unless a flag says otherwise, and says what it does.
func (o *drainOptions) inherit(cmd *cobra.Command, log io.Writer, unfinished command.Unfinished) error {
	drain, isGiven := &o.plan.Drain, cmd.Flags().Changed
	var kept, switches []string
	switch {
	case !unfinished.Surge || drain.Surge:
	case isGiven("surge"):
		fmt.Fprintln(log, "podberth: turning off --surge, which the unfinished drain had, so nothing prevents an outage now")
	case drain.DisableEviction:
		return errors.New("the unfinished drain has --surge, which cannot be used with --disable-eviction: " +
			"add --surge=false to turn it off and accept an outage")
	default:
		drain.Surge, kept, switches = true, append(kept, "--surge"), append(switches, "--surge=false")
	}

	var err error
	if drain.HandoverDelay, err = o.handover.value(drain.Surge); err != nil {
		return err
	}
	if drain.Surge && drain.HandoverDelay == nil && unfinished.HandoverDelay != nil {
		drain.HandoverDelay = unfinished.HandoverDelay
		kept, switches = append(kept, "--handover-delay="+drain.HandoverDelay.Duration.String()), append(switches, "--handover-delay=DURATION")
	}
	switch {
	case unfinished.Reason == "" || unfinished.Reason == o.plan.Reason:
	case isGiven("reason"):
		fmt.Fprintln(log, "podberth: dropping the unfinished drain's reason,", text.Quote(unfinished.Reason))
	default:
		o.plan.Reason = unfinished.Reason
		kept, switches = append(kept, "--reason="+text.Quote(o.plan.Reason)), append(switches, "--reason=")
	}
	if len(kept) > 0 {
		fmt.Fprintf(log, "podberth: keeping %s from the unfinished drain; to change that, pass %s\n", strings.Join(kept, " "), strings.Join(switches, " or "))
	}
	if len(drain.AllowDowntime) > 0 && !drain.Surge {
		return errors.New("--allow-downtime works only with --surge: add --surge, or remove --allow-downtime")
	}
	if !drain.Surge && !drain.WaitForCapacity && !isGiven("max-parallel") && o.plan.MaxUnavailable == 0 {
		o.plan.SettleTimeoutSeconds = new(int32(courtesyWait))
	}
	return nil
}

func (o *drainOptions) order(
	ctx context.Context, app *app, target *cluster.Cluster, names []string,
) (plan.Order, error) {
	order := plan.Order{Name: o.name, Source: disruption.FromDeclared, RunJobs: o.runJobs}
	if o.name == "" {
		order.Name, order.Source = plan.NameFor(names, o.selector), disruption.FromCommand
	}
	var err error
	if order.Nodes, err = target.FindNodes(ctx, names, o.selector, o.chunkSize); err != nil || len(names) > 0 {
		return order, err
	}
	replacements := command.Replacements(order.Name, order.Nodes)
	for _, node := range replacements {
		fmt.Fprintf(app.ErrOut, "podberth: leaving out node %s, which joined after this drain began\n", text.Clean(node.Name))
	}
	order.Nodes = slices.DeleteFunc(order.Nodes, func(node *corev1.Node) bool { return slices.Contains(replacements, node) })
	if len(order.Nodes) == 0 {
		fmt.Fprintln(app.ErrOut, "podberth: no node matches", text.Clean(o.selector))
	}
	return order, nil
}

func (o *drainOptions) run(cmd *cobra.Command, app *app, args []string) error {
	ctx := cmd.Context()
	if len(args) == 0 && strings.TrimSpace(o.selector) == "" {
		return fmt.Errorf("name a node, or pass --selector; see '%s --help'", cmd.CommandPath())
	}
	names, err := nodeNames(args, o.selector)
	if err := errors.Join(err, o.complete(cmd), o.completeInPlace(cmd)); err != nil {
		return err
	}
	request, err := o.evidence.request()
	if err != nil {
		return err
	}
	target, err := connectMaintenance(app)
	if err != nil {
		return err
	}
	order, err := o.order(ctx, app, target, names)
	if err != nil {
		return err
	}
	unfinished, err := command.FindUnfinished(ctx, target, order)
	if err == nil {
		o.inheritCap(cmd, app.ErrOut, unfinished)
		err = o.inherit(cmd, app.ErrOut, unfinished)
	}
	if err != nil {
		return err
	}
	order.Plan, order.DropsSurge = o.plan, cmd.Flags().Changed("surge") && !o.plan.Drain.Surge
	// The command that status prints gives an unnamed drain's name with --name.
	if unfinished.Source == disruption.FromCommand {
		order.Source = disruption.FromCommand
	}
	if err := o.leaveOutFinished(ctx, app, target, &order); err != nil {
		return err
	}
	evidence := wholeCluster(request)
	outcome, err := preflight.Check(ctx, target, order, preflight.Options{
		Evidence: evidence, ChunkSize: o.chunkSize, DryRun: o.dryRun != "none", AskServer: o.dryRun == "server",
		ConnectionFlags: app.connectionFlags(),
	})
	if ctx.Err() != nil {
		return notReached(errors.New("interrupted during the checks, before anything was changed"))
	}
	if err != nil {
		return err
	}
	outcome.Connection = app.connectionFlags()
	if outcome.DryRun = o.dryRun != "none"; outcome.DryRun {
		return o.printDryRun(app, outcome)
	}
	if err := report.DrainProblems(app.ErrOut, app.errorTerminal(), outcome.Problems); err != nil {
		return err
	}
	if len(order.Nodes) > 0 {
		log := o.newLog(app)
		err = command.Drain(ctx, target, order, outcome, evidence, o.thenOptions(app), log.Show)
		log.Clear()
	}
	if o.output.format.IsData() {
		err = errors.Join(err, report.Data(app.Out, o.output.format, outcome))
	}
	cancel := o.releaseCommand(outcome, names) + outcome.Connection
	if outcome.Succeeded && len(order.Nodes) > 0 && !outcome.HasController && o.then.command == "" {
		fmt.Fprintln(app.ErrOut, "podberth: no controller is running, "+
			"so kubectl uncordon would not remove the node conditions. To end the maintenance:", cancel)
	}
	return conclude(ctx, outcome, cancel, o.then.command != "", err)
}

func (o *drainOptions) newLog(app *app) *report.DrainLog {
	log := &report.DrainLog{Out: app.Out, Err: app.ErrOut, Width: app.errorTerminal().Width,
		Deletes: o.plan.Drain.DisableEviction}
	if log.CordonsInTurn = o.plan.MaxUnavailable > 0; o.output.format.IsData() {
		log.Out = app.progress()
	}
	// The live view would draw over what the user's command prints.
	if live := app.progress(); live != io.Discard && os.Getenv("TERM") != "dumb" && o.then.command == "" {
		log.Live = live
	}
	return log
}

func (o *drainOptions) printDryRun(app *app, outcome *result.Drain) error {
	var err error
	if o.output.format.IsData() {
		err = report.Data(app.Out, o.output.format, outcome)
	} else {
		suffix := map[string]string{"client": "(dry run)", "server": "(server dry run)"}[o.dryRun]
		err = errors.Join(report.DrainProblems(app.Out, app.terminal(), outcome.Problems),
			report.DrainDryRun(app.Out, outcome, suffix))
		o.describeInPlace(app.Out, suffix)
	}
	if err != nil || outcome.Succeeded {
		return err
	}
	return notReached(errors.New("this drain would not finish: fix the problems that the dry run lists"))
}

func (o *drainOptions) releaseCommand(outcome *result.Drain, names []string) string {
	if len(names) == 1 && o.name == "" {
		return text.Command("podberth release %s", names[0])
	}
	return text.Command("podberth release --maintenance %s", outcome.Maintenance)
}

// conclude says how a drain that did not succeed goes on, and how to cancel it.
func conclude(ctx context.Context, outcome *result.Drain, cancel string, hasThen bool, err error) error {
	var pending []string
	for _, node := range outcome.Nodes {
		if node.Phase == api.PhaseStopped {
			pending = append(pending, node.Name)
		}
	}
	switch {
	case outcome.Succeeded:
		return err
	case ctx.Err() != nil && !outcome.Recorded:
		return notReached(errors.New("interrupted before anything was changed"))
	case ctx.Err() != nil:
		next := map[result.Driver]string{
			result.ThisCommand: "The drain is paused, and its nodes stay cordoned. To continue, " +
				"run the same command from any machine.",
			result.OtherCommand: "Another command continues the drain. To see its progress, run podberth status.",
			result.Controller:   "The controller continues the drain. To see its progress, run podberth status.",
		}[outcome.Driver]
		if hasThen {
			next = "Run the same command to continue: it skips the nodes that are finished."
		}
		return notReached(fmt.Errorf("interrupted. %s\nTo cancel it: %s", next, cancel))
	case errors.As(err, &command.ThenError{}):
		return notReached(fmt.Errorf("%w\nRun the same command to try that node again and continue. To cancel: %s",
			err, cancel))
	case err != nil && !outcome.Recorded:
		return err
	case err != nil:
		return fmt.Errorf("%w\nRun the same command to continue. To undo what it has done: %s", err, cancel)
	case len(pending) > 0:
		return notReached(fmt.Errorf("not drained, and still cordoned: %s\nRun podberth drain again to continue. "+
			"To cancel: %s", text.List(pending, 10), cancel))
	default:
		return exitWith(exitNotReached)
	}
}
