package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/maintenance/plan"
	"github.com/podberth/podberth/internal/act/maintenance/state"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/text"
)

// resumeCommand returns the podberth drain that carries on with a hold's maintenance, or "" if it is not a command's.
func resumeCommand(hold *state.Hold, nodes []*state.Node, resources []*api.NodeMaintenance) string {
	if state.IsReserved(hold.Name) || len(validation.IsDNS1123Subdomain(hold.Name)) > 0 {
		return ""
	}
	i := slices.IndexFunc(resources, func(m *api.NodeMaintenance) bool { return string(m.UID) == hold.ResourceUID })
	if hold.ResourceUID != "" && (i < 0 || !isResumable(resources[i])) {
		return ""
	}
	var names []string
	places := map[string]int{}
	for _, n := range nodes {
		// A node that has left the maintenance, or a new one with its name, must not be drained by this command.
		switch own := n.Stored.Hold(hold.Name); {
		case own != nil && own.IsReleased():
		case i >= 0 && n.PlaceIn(resources[i]) >= 0 && slices.Contains(resources[i].Spec.NodeNames, n.Name):
			names, places[n.Name] = append(names, n.Name), slices.Index(resources[i].Spec.NodeNames, n.Name)
		case i < 0 && own != nil && (!own.WantsCordon() || !disruption.WasUncordoned(n.Node, &n.Stored)):
			names, places[n.Name] = append(names, n.Name), own.Order
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(places[a], places[b]) })
	if len(names) == 0 {
		return ""
	} else if i >= 0 {
		return commandLine(resources[i].Name, names, resources[i].Spec.Plan, false)
	}
	return commandLine(hold.Name, names, hold.Plan, hold.RunJobs)
}

func isResumable(m *api.NodeMaintenance) bool {
	isOver := state.HasChosen(m) && (m.Status.Phase == api.PhaseDrained || m.Status.Phase == api.PhaseReleased)
	return m.DeletionTimestamp == nil && m.Labels[state.SourceLabel] != "" && !isOver
}

// commandLine names the nodes one by one, since a selector may match others by now.
func commandLine(name string, nodes []string, wanted api.Plan, runJobs bool) string {
	words, drain := []string{"podberth", "drain"}, wanted.Drain
	for _, node := range nodes {
		words = append(words, text.Quote(node))
	}
	flag := func(isSet bool, flag string) {
		if isSet {
			words = append(words, "--"+flag)
		}
	}
	value := func(isSet bool, name string, value any) { flag(isSet, name+"="+text.Quote(fmt.Sprint(value))) }
	value(name != plan.NameFor(nodes, ""), "name", name)
	flag(drain.Force, "force")
	flag(drain.IgnoreDaemonSets, "ignore-daemonsets")
	flag(drain.DeleteEmptyDirData, "delete-emptydir-data")
	if drain.GracePeriodSeconds != nil {
		value(true, "grace-period", *drain.GracePeriodSeconds)
	}
	if drain.Timeout != nil {
		value(true, "timeout", drain.Timeout.Duration)
	}
	value(drain.PodSelector != "", "pod-selector", drain.PodSelector)
	flag(drain.DisableEviction, "disable-eviction")
	value(drain.SkipWaitForDeleteTimeoutSeconds > 0, "skip-wait-for-delete-timeout",
		drain.SkipWaitForDeleteTimeoutSeconds)
	flag(drain.Surge, "surge")
	if drain.HandoverDelay != nil {
		value(true, "handover-delay", drain.HandoverDelay.Duration)
	}
	for _, allowed := range drain.AllowDowntime {
		value(true, "allow-downtime", allowed)
	}
	flag(drain.WaitForCapacity, "wait-for-capacity")
	// In a plain drain, only this flag lifts the limit on the wait between two nodes.
	wasGiven := wanted.SettleTimeoutSeconds == nil && !drain.Surge && !drain.WaitForCapacity &&
		wanted.MaxUnavailable == 0
	value(wanted.MaxParallel > 1 || wasGiven, "max-parallel", max(1, wanted.MaxParallel))
	value(wanted.MaxUnavailable > 0, "max-unavailable", wanted.MaxUnavailable)
	value(wanted.Reason != "", "reason", wanted.Reason)
	flag(runJobs, "run-jobs")
	return strings.Join(words, " ")
}
