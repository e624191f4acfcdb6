package diagnose

import (
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const saveCluster = "kubectl get nodes,pods,events,daemonsets,deployments,replicasets,statefulsets,services,endpointslices,endpoints,pdb -A -o yaml > cluster.yaml"

// gaps returns what the collectors could not read, and what the evidence simply does not hold.
func (v *view) gaps() []snapshot.Gap {
	s := v.snapshot
	gaps := slices.Clone(s.Gaps)
	for i, gap := range gaps {
		// A check of manifests must not pass one that is broken, whatever its kind.
		gaps[i].MayHideCause = gap.MayHideCause || v.CheckManifests && gap.Kind == snapshot.KindFile
	}
	if len(s.Nodes)+len(s.Pods)+len(s.Events)+len(s.EndpointSets)+len(s.Logs) == 0 && s.Source.Context == "" {
		return append(gaps, snapshot.Gap{
			Kind: snapshot.KindNode, Summary: "The files do not show a running cluster, so only settings were checked.",
			Remedy: "To diagnose an incident, run this and pass the file with -f:", Command: saveCluster,
			MayHideCause: !v.CheckManifests || len(s.Workloads)+len(s.Budgets) == 0,
		})
	}
	if missing := v.missingKinds(); len(missing) > 0 {
		names := cloud.Convert(missing, func(kind snapshot.Kind) string { return string(kind) + "s" })
		gaps = append(gaps, snapshot.Gap{
			Kind: missing[0], Summary: "podberth has no complete list of " + text.List(names, 5) + ".",
			Remedy: "Run this and pass the file with -f:", Command: saveMissing(missing), MayHideCause: true,
		})
	}
	if v.isEmptyNamespace() {
		gaps = append(gaps, snapshot.Gap{
			Kind: "Namespace", MayHideCause: true, Remedy: "Check the spelling of the namespace:",
			Command: "kubectl get namespaces",
			Summary: "No pod, workload or Service was found in namespace " + v.Namespace +
				", so nothing there was checked.",
		})
	}
	needsAddresses := !v.hasTarget() || slices.ContainsFunc(v.nodes.cases, func(c *nodeCase) bool {
		return v.waitsOn[c.Node.Name]
	})
	if needsAddresses {
		gaps = append(gaps, v.nodes.network.Gaps()...)
	} else {
		// The cloud has nothing to say about pods that have their addresses.
		for i, gap := range gaps {
			gaps[i].MayHideCause = gap.MayHideCause && !gap.Kind.IsOfCloud()
		}
	}
	if needsAddresses && slices.ContainsFunc(s.Nodes, v.nodes.network.IsUnknown) {
		gaps = append(gaps, snapshot.Gap{
			Kind: "CNI", Summary: "podberth does not recognise this CNI, so it ran only the generic checks.",
			Remedy: "If pods are stuck, read the CNI agent's log.",
		})
	}
	return gaps
}

// missingKinds returns the kinds without which a cause could go unseen, and for which no collector has named a gap.
func (v *view) missingKinds() []snapshot.Kind {
	s := v.snapshot
	has := func(kind snapshot.Kind) bool {
		return s.Coverage.Spans(kind) || v.Namespace != "" && s.Coverage.Covers(kind, v.Namespace) || v.hasTarget() && s.Coverage.Touches(kind)
	}
	var missing []snapshot.Kind
	need := func(kind snapshot.Kind, present bool) {
		if !present && !slices.ContainsFunc(s.Gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind && gap.MayHideCause }) {
			missing = append(missing, kind)
		}
	}
	need(snapshot.KindNode, s.Coverage.Covers(snapshot.KindNode, "") || v.Target.Kind == snapshot.KindNode && s.Node(v.Target.Name) != nil)
	need(snapshot.KindPod, has(snapshot.KindPod))
	// A quiet namespace has no events, so any list of them will do.
	need(snapshot.KindEvent, s.Coverage.Touches(snapshot.KindEvent) || v.hasTarget() && s.Source.Context != "")
	if !v.hasTarget() || v.Target.Kind == snapshot.KindService {
		need(snapshot.KindEndpointSlice, has(snapshot.KindEndpointSlice) || has(snapshot.KindEndpoints))
	}
	if !v.hasTarget() && slices.ContainsFunc(s.Nodes, v.nodes.disruption.IsBeingEmptied) {
		need(snapshot.KindBudget, s.Coverage.Touches(snapshot.KindBudget))
	}
	return missing
}

// saveMissing returns the command that saves some kinds, with those that their checks also read.
func saveMissing(kinds []snapshot.Kind) string {
	if slices.Contains(kinds, snapshot.KindPod) {
		return saveCluster
	}
	resources := map[snapshot.Kind]string{
		snapshot.KindNode: "nodes", snapshot.KindEvent: "events",
		snapshot.KindEndpointSlice: "services,endpointslices,endpoints", snapshot.KindBudget: "pdb",
	}
	names := cloud.Convert(kinds, func(kind snapshot.Kind) string { return resources[kind] })
	return "kubectl get " + strings.Join(names, ",") + " -A -o yaml > missing.yaml"
}

func (v *view) isEmptyNamespace() bool {
	s := v.snapshot
	return v.Namespace != "" && !v.hasTarget() && len(v.pods) == 0 && len(s.BudgetsIn(v.Namespace)) == 0 &&
		!hasNamespace(s.Workloads, v.Namespace) && !hasNamespace(s.Services, v.Namespace) &&
		!hasNamespace(s.EndpointSets, v.Namespace) && !hasNamespace(s.Events, v.Namespace)
}

func hasNamespace[F snapshot.Fact](facts []F, namespace string) bool {
	return slices.ContainsFunc(facts, func(fact F) bool { return fact.Metadata().Namespace == namespace })
}
