package cli

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// completionLimit is how long a Tab may take. After it, or on any error, nothing is offered.
const completionLimit = 5 * time.Second

// plainName keeps names that a shell could act on, from a file or a cloud, out of its command line.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:/@-]*$`)

// nameSource returns the candidates for a word.
type nameSource func(ctx context.Context, cmd *cobra.Command) []string

// registerCompletions offers names from wherever each command would read its evidence.
func registerCompletions(app *app, root *cobra.Command) {
	c := completer{app}
	nodes := offer(c.objects(snapshot.KindNode))
	arguments := map[string]cobra.CompletionFunc{
		"diagnose": firstOnly(c.targets), "fix": firstOnly(c.targets),
		"evict": firstOnly(offer(c.objects(snapshot.KindPod))), "map": firstOnly(offer(c.subnets)),
		"drain": nodes, "release": nodes, "status": nodes,
		"snapshot": nil, // a file's name
	}
	flags := map[string]cobra.CompletionFunc{
		"node": nodes, "subnet": offer(c.subnets), "zone": offer(c.zones), "namespace": offer(c.namespaces), "context": offer(c.contexts),
		"cloud": cobra.FixedCompletions(cloud.Choices(), cobra.ShellCompDirectiveNoFileComp),
	}
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		if complete, listed := arguments[cmd.Name()]; listed {
			cmd.ValidArgsFunction = complete
		} else if cmd != root && cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
		for name, complete := range flags {
			if _, has := cmd.GetFlagCompletionFunc(name); !has && cmd.Flag(name) != nil {
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
			}
		}
	}
}

// addCompletionCommand adds cobra's command, with examples. By itself it would print help as the script of an unknown shell, and succeed.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	cmd.Use, cmd.Short = "completion SHELL", "Print the Tab completion script for bash, zsh, fish or powershell"
	cmd.Long = ""
	cmd.Example = `  source <(podberth completion bash)
  source <(podberth completion zsh)
  podberth completion fish | source
  podberth completion powershell | Out-String | Invoke-Expression`
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("name one of bash, zsh, fish and powershell, as in: podberth completion bash")
	}
}

func offer(source nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
		defer cancel()
		// A credential plugin that waits for a login takes no notice of the context.
		found := make(chan []string, 1)
		go func() { found <- source(ctx, cmd) }()
		var names []string
		select {
		case names = <-found:
		case <-ctx.Done():
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, typed) || !plainName.MatchString(name) || slices.Contains(args, name)
		})
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

func firstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

type completer struct{ app *app }

func (c completer) targets(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	prefix, name, hasKind := strings.Cut(typed, "/")
	if !hasKind {
		kinds := slices.DeleteFunc([]string{"deploy/", "ds/", "node/", "pod/", "sts/", "svc/"},
			func(kind string) bool { return !strings.HasPrefix(kind, typed) })
		return kinds, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	kind, known := targetKinds[strings.ToLower(prefix)]
	if !known {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names, directive := offer(c.objects(kind))(cmd, args, name)
	for i := range names {
		names[i] = prefix + "/" + names[i]
	}
	return names, directive
}

func (c completer) objects(kind snapshot.Kind) nameSource {
	return func(ctx context.Context, cmd *cobra.Command) []string {
		evidence := c.evidenceOf(cmd)
		if evidence.readsCluster() {
			resource, _ := extract.ResourceFor("", string(kind))
			return c.listNames(ctx, resource.GroupVersionResource, resource.Namespaced)
		}
		snap := c.snapshot(ctx, evidence)
		var names []string
		for _, meta := range slices.Concat(metadataOf(snap.Nodes), metadataOf(snap.Pods), metadataOf(snap.Services), metadataOf(snap.Workloads)) {
			if meta.Kind == kind && (evidence.namespace() == "" || meta.Namespace == "" || meta.Namespace == evidence.namespace()) {
				names = append(names, meta.Name)
			}
		}
		return names
	}
}

func metadataOf[F snapshot.Fact](facts []F) []*snapshot.Meta {
	metas := make([]*snapshot.Meta, len(facts))
	for i, fact := range facts {
		metas[i] = fact.Metadata()
	}
	return metas
}

func (c completer) namespaces(ctx context.Context, cmd *cobra.Command) []string {
	evidence := c.evidenceOf(cmd)
	if evidence.readsCluster() {
		return c.listNames(ctx, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, false)
	}
	var names []string
	for _, pod := range c.snapshot(ctx, evidence).Pods {
		names = append(names, pod.Namespace)
	}
	return names
}

func (c completer) subnets(ctx context.Context, cmd *cobra.Command) []string {
	var ids []string
	for _, subnet := range c.snapshot(ctx, c.evidenceOf(cmd)).Cloud.Subnets {
		ids = append(ids, subnet.ID)
	}
	return ids
}

func (c completer) zones(ctx context.Context, cmd *cobra.Command) []string {
	evidence := c.evidenceOf(cmd)
	evidence.cloud.Provider = cloud.None
	var zones []string
	for _, node := range c.snapshot(ctx, evidence).Nodes {
		zones = append(zones, node.Zone())
	}
	return zones
}

func (c completer) contexts(context.Context, *cobra.Command) []string {
	raw, err := c.app.kubeFlags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil
	}
	return slices.Collect(maps.Keys(raw.Contexts))
}

// evidenceOf returns the evidence flags typed so far, whichever of them the command has.
func (c completer) evidenceOf(cmd *cobra.Command) *evidenceFlags {
	scratch := &cobra.Command{}
	evidence := addEvidenceFlags(c.app, scratch)
	scratch.Flags().VisitAll(func(flag *pflag.Flag) {
		if typed := cmd.Flags().Lookup(flag.Name); typed != nil && typed.Changed && flag.Value.Type() != "stringSlice" {
			if paths, isList := typed.Value.(pflag.SliceValue); isList {
				// Cobra parses twice while completing, and stdin is the user's keyboard.
				evidence.files = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths.GetSlice()))), func(path string) bool { return path == "-" })
				return
			}
			_ = flag.Value.Set(typed.Value.String()) // the same type of flag has just accepted it
		}
	})
	return evidence
}

// snapshot returns the files' facts, or else only the live nodes and their cloud.
func (c completer) snapshot(ctx context.Context, evidence *evidenceFlags) *snapshot.Snapshot {
	request, err := evidence.request()
	if err != nil {
		return &snapshot.Snapshot{}
	}
	request.Scope.Kinds = []snapshot.Kind{snapshot.KindNode}
	loaded, err := collect.Load(ctx, request)
	if err != nil {
		return &snapshot.Snapshot{}
	}
	return loaded.Snapshot
}

func (c completer) listNames(ctx context.Context, resource schema.GroupVersionResource, namespaced bool) []string {
	config, err := c.app.restConfig()
	if err != nil {
		return nil
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil
	}
	namespace := metav1.NamespaceAll
	if namespaced {
		if namespace, err = c.app.namespace(); err != nil {
			return nil
		}
	}
	list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}
