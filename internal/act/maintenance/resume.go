package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// Unfinished is what an order inherits from the drains that it carries on.
type Unfinished struct {
	// Source is that of the maintenance of the order's name, or empty.
	Source        disruption.Source
	Surge         bool
	HandoverDelay *metav1.Duration
	Reason        string
}

func (u *Unfinished) add(plan api.Plan) {
	if plan.Drain.Surge && !u.Surge {
		u.Surge, u.HandoverDelay = true, plan.Drain.HandoverDelay
	}
	u.Reason = cmp.Or(u.Reason, plan.Reason)
}

func isResumable(hold *disruption.Hold) bool {
	return hold.IsUnfinished() || hold.Phase == api.PhaseStopped
}

func isResourceResumable(resource *api.NodeMaintenance) bool {
	isOver := isChosen(resource) && (resource.Status.Phase == api.PhaseDrained || resource.Status.Phase == api.PhaseReleased)
	return resource.DeletionTimestamp == nil && resource.Labels[sourceLabel] != "" && !isOver
}

// FindUnfinished reads the unfinished maintenance of an order's name, and the unnamed drains of its nodes:
// the same nodes, given in another way, make another name.
func (c *Cluster) FindUnfinished(ctx context.Context, order Order) (Unfinished, error) {
	resources, _, err := c.listResources(ctx)
	if err != nil {
		return Unfinished{}, err
	}
	var found Unfinished
	var others []api.Plan
	for _, object := range order.Nodes {
		n := readNode(extract.Node(object))
		n.reviewCordon(func(hold *disruption.Hold) bool { return hold.Name == order.Name || hold.ResourceUID != "" }, c.now())
		for _, hold := range pointers(slices.Concat(pendingHolds(resources, n), n.record.Holds)) {
			switch {
			case !isResumable(hold):
			case hold.Name == order.Name:
				found.Source = hold.Source
				found.add(hold.Plan)
			case hold.Source == disruption.FromCommand:
				others = append(others, hold.Plan)
			}
		}
	}
	for _, plan := range others {
		found.add(plan)
	}
	return found, nil
}

// keepsPromise refuses an order that would drop a --surge which began after the order was checked.
func (o Order) keepsPromise(unfinished api.Plan) error {
	if unfinished.Drain.Surge && !o.Plan.Drain.Surge && !o.DropsSurge {
		return refusedError{fmt.Errorf("someone has just given maintenance %s --surge: run this command again to keep that, or add --surge=false", o.Name)}
	}
	return nil
}

// resumeCommand returns the podberth drain that carries on with a hold's maintenance, or "" if it is not a command's.
func resumeCommand(hold *disruption.Hold, nodes []*snapshot.Node, resources []*api.NodeMaintenance) string {
	if IsReserved(hold.Name) || len(validation.IsDNS1123Subdomain(hold.Name)) > 0 {
		return ""
	}
	if hold.ResourceUID == "" {
		return drainCommandLine(hold.Name, holdersOf(hold.Name, nodes), hold.Plan, hold.RunJobs)
	}
	i := slices.IndexFunc(resources, func(m *api.NodeMaintenance) bool { return string(m.UID) == hold.ResourceUID })
	if i < 0 || !isResourceResumable(resources[i]) {
		return ""
	}
	// A node that has left the maintenance, or a namesake of one, must not be drained by this command.
	names := slices.DeleteFunc(slices.Clone(resources[i].Spec.NodeNames), func(name string) bool {
		return !slices.ContainsFunc(nodes, func(fact *snapshot.Node) bool {
			if fact.Name != name {
				return false
			}
			n := readNode(fact)
			return placeIn(resources[i], n) >= 0 && !n.anyHold(func(h *disruption.Hold) bool { return h.Name == hold.Name && isReleased(h) })
		})
	})
	return drainCommandLine(resources[i].Name, names, resources[i].Spec.Plan, false)
}

// holdersOf returns the names of the nodes that a maintenance still holds, in the order of its queue.
func holdersOf(name string, facts []*snapshot.Node) []string {
	var names []string
	order := map[string]int{}
	for _, fact := range facts {
		n := readNode(fact)
		if hold := n.stored.Hold(name); hold != nil && !isReleased(hold) && (!hold.WantsCordon() || !disruption.WasUncordoned(fact, &n.stored)) {
			names, order[n.Name] = append(names, n.Name), hold.Order
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(order[a], order[b]) })
	return names
}

// drainCommandLine names the nodes one by one, since a selector may match others by now.
func drainCommandLine(name string, nodes []string, plan api.Plan, runJobs bool) string {
	if len(nodes) == 0 {
		return ""
	}
	words := []string{"podberth", "drain"}
	for _, node := range nodes {
		words = append(words, text.Quote(node))
	}
	flag := func(isSet bool, flag string) {
		if isSet {
			words = append(words, "--"+flag)
		}
	}
	value := func(isSet bool, name, value string) { flag(isSet, name+"="+text.Quote(value)) }
	duration := func(name string, given *metav1.Duration) {
		if given != nil {
			value(true, name, given.Duration.String())
		}
	}
	drain := plan.Drain
	value(name != NameFor(nodes, ""), "name", name)
	flag(drain.Force, "force")
	flag(drain.IgnoreDaemonSets, "ignore-daemonsets")
	flag(drain.DeleteEmptyDirData, "delete-emptydir-data")
	if seconds := drain.GracePeriodSeconds; seconds != nil {
		value(true, "grace-period", strconv.FormatInt(*seconds, 10))
	}
	duration("timeout", drain.Timeout)
	value(drain.PodSelector != "", "pod-selector", drain.PodSelector)
	flag(drain.DisableEviction, "disable-eviction")
	value(drain.SkipWaitForDeleteTimeoutSeconds > 0, "skip-wait-for-delete-timeout", strconv.FormatInt(drain.SkipWaitForDeleteTimeoutSeconds, 10))
	flag(drain.Surge, "surge")
	duration("handover-delay", drain.HandoverDelay)
	for _, allowed := range drain.AllowDowntime {
		value(true, "allow-downtime", allowed)
	}
	flag(drain.WaitForCapacity, "wait-for-capacity")
	// In a plain drain, only this flag lifts the limit on the wait between two nodes.
	wasGiven := plan.SettleTimeoutSeconds == nil && !drain.Surge && !drain.WaitForCapacity
	value(plan.MaxParallel > 1 || wasGiven, "max-parallel", strconv.Itoa(max(1, int(plan.MaxParallel))))
	value(plan.Reason != "", "reason", plan.Reason)
	flag(runJobs, "run-jobs")
	return strings.Join(words, " ")
}
