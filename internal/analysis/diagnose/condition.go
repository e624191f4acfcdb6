package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/component"
	clouds "github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var (
	routeFailure = phrase.Network("FailedToCreateRoute", "Could not create route")
	noPodCIDR    = phrase.Network("CIDRNotAvailable")
)

// networkSymptom says how a node's conditions show that it has no pod network, or "".
func networkSymptom(node *snapshot.Node) string {
	if condition := node.NetworkUnavailable(); condition.IsTrue() {
		return strings.TrimSuffix("NetworkUnavailable ("+condition.Reason+")", " ()")
	}
	if lacksNetworkPlugin(node) {
		return "NotReady (NetworkPluginNotReady)"
	}
	return ""
}

// symptomSince returns when the node's conditions began to show that it has no pod network.
func symptomSince(node *snapshot.Node) time.Time {
	if condition := node.NetworkUnavailable(); condition.IsTrue() {
		return condition.Since
	}
	return node.Ready().Since
}

// conditionIsFault tells a node that has no pod network from one that is only starting.
func conditionIsFault(c *cni.Case) bool {
	since, grace := symptomSince(c.Node), cni.PodStartUp
	if since.Sub(c.Node.Created) < cni.NodeStartUp && !hasLostPlugin(c) {
		grace = cni.NodeStartUp
	}
	refused := slices.ContainsFunc(c.Messages, func(m cni.Message) bool {
		isFinal := m.Count >= component.CrashLoop || m.Says(cloudErrors.RouteLimit) || m.Has("quota", "unauthorized")
		return m.Says(noPodCIDR, symptoms.Denials) || m.Says(routeFailure) && isFinal
	})
	return c.Agent.IsDown() || refused || c.Snapshot.HasLasted(since, grace)
}

// checkLostPlugin shows a node that had a pod network and has just lost it, while that is waited out.
func checkLostPlugin(c *cni.Evaluation) {
	const summary = "The node has just lost its pod network. " +
		"This is normal for a short time after the node or its CNI restarts. If it lasts, it is a fault."
	isEstablished := !c.Node.Created.IsZero() && symptomSince(c.Node).Sub(c.Node.Created) >= cni.NodeStartUp
	switch {
	case c.Unnetworked || networkSymptom(c.Node) == "":
	case lacksNetworkPlugin(c.Node) && (isEstablished || hasLostPlugin(&c.Case)):
		c.Unsettled = summary
		c.Unsure(cni.Configuration, "the container runtime has just started to report that it has no CNI configuration")
	case isEstablished:
		c.Unsettled = summary
	}
}

// hasLostPlugin reports a node whose pods got addresses earlier. It is not starting up, however new it is.
func hasLostPlugin(c *cni.Case) bool {
	if !lacksNetworkPlugin(c.Node) {
		return false
	}
	at := symptomSince(c.Node)
	for _, pod := range c.Snapshot.PodsOn(c.Node.Name) {
		for _, proof := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.ContainersReady, corev1.PodReady} {
			if condition := pod.Conditions.Get(string(proof)); pod.HoldsAddress() && condition.IsTrue() && !condition.Since.After(at) {
				return true
			}
		}
	}
	return false
}

// checkNetworkCondition traces NetworkUnavailable to the route controller, or finds that its cause has gone.
func checkNetworkCondition(c *cni.Evaluation) {
	condition := c.Node.NetworkUnavailable()
	route := routeOf(c.Snapshot, c.Node)
	switch {
	case c.Unnetworked && c.HasMessage(routeFailure) && route != routePresent &&
		(condition.IsTrue() || !c.Node.WasRead()):
		failRoute(c, route)
	case route == routeAbsent && !condition.IsTrue() && condition.Reason == "RouteCreated" &&
		c.Snapshot.HasLasted(condition.Since, cni.NodeStartUp):
		failRoute(c, route)
	case !c.Node.WasRead():
	case !condition.IsTrue():
		if condition.IsFalse() {
			c.Pass(cni.NodeNetwork, "NetworkUnavailable is False")
		}
	case !c.Unnetworked:
		c.Unsure(cni.NodeNetwork, "NetworkUnavailable was set a moment ago")
	case c.IsExplained(cni.NoRoute), c.IsExplained(cni.NoNetwork) && !byRouteController(condition):
		c.Mark(cni.NodeNetwork, "the node is "+networkSymptom(c.Node)+", because of another fault in this report")
	case route == routePresent:
		failStale(c, "the VPC has a working route to "+c.Node.PodCIDRs[0].String(), true)
	case byRouteController(condition), condition.Reason == "NoRouteCreated" && !hasOverlayAgent(c):
		failRoute(c, route)
	default:
		checkOutlived(c)
	}
}

func byRouteController(condition snapshot.Condition) bool {
	return strings.HasPrefix(condition.Message, "RouteController")
}

// hasOverlayAgent reports an agent that carries pod traffic itself, and clears the condition when it starts.
func hasOverlayAgent(c *cni.Evaluation) bool {
	return c.Agent.Pod != nil && !symptoms.LeavesRouting(c.Agent.Pod.Component)
}

func checkOutlived(c *cni.Evaluation) {
	condition, agent := c.Node.NetworkUnavailable(), c.Agent.Pod
	if agent != nil && agent.IsReady() {
		for _, container := range agent.Containers {
			if exit := container.LastExit; exit != nil && container.Restarts >= component.CrashLoop &&
				!c.Snapshot.HasLasted(exit.At, component.StartUp) {
				restarts := text.Count(container.Restarts, "time")
				failAgent(c, cni.Fault{Variant: component.Crashing,
					Text: "is ready now, but has restarted " + restarts})
				return
			}
		}
		if c.Snapshot.HasLasted(agent.Ready().Since, cni.PodStartUp) && len(c.Stuck) == 0 {
			failStale(c, agent.Name+" has been ready"+c.Snapshot.For(agent.Ready().Since), true)
			return
		}
	}
	for _, pod := range c.Snapshot.PodsOn(c.Node.Name) {
		if agent == nil && len(c.Stuck) == 0 && pod.HoldsAddress() && pod.IsReady() && pod.Created.After(condition.Since) {
			failStale(c, pod.String()+" got an IP address on the node after that, and is ready", false)
			return
		}
	}
	// An agent that has only just come back is about to clear the condition.
	c.Recovering = agent != nil && !c.Snapshot.HasLasted(cmp.Or(agent.Ready().Since, agent.Created), cni.PodStartUp)
	c.Unsure(cni.NodeNetwork, "it is not known whether the cause of NetworkUnavailable is fixed")
}

func failStale(c *cni.Evaluation, proof string, proven bool) {
	condition := c.Node.NetworkUnavailable()
	f := c.Fail(cni.NodeNetwork, finding.NetworkConditionStale, "outlived", c.Subject(),
		"The node's network works, but its NetworkUnavailable condition was never cleared. "+
			"This keeps new pods off the node.")
	if !proven {
		f.Confidence = finding.Likely
	}
	f.Add(finding.FromState, "%s has been %s%s", c.NodeName(), networkSymptom(c.Node), c.Snapshot.For(condition.Since))
	f.Add(finding.FromState, "%s", proof)
	f.Repairs = append(f.Repairs, c.Node.Repair(finding.ClearNetworkCondition))
	f.Advise(finding.Fix("Clear the condition, which also removes its taint",
		text.Command("podberth fix %s", "node/"+c.NodeName()), finding.Nothing),
		verifyConnectivity("Check the node with a test pod", c.NodeName()))
}

type routeState int

const (
	routeUnknown routeState = iota
	routePresent
	routeAbsent
)

// routeOf looks for a node's route in the tables that hold its neighbours'.
func routeOf(s *snapshot.Snapshot, node *snapshot.Node) routeState {
	cidrs := cni.IPv4(node.PodCIDRs)
	if len(cidrs) == 0 {
		return routeUnknown
	}
	state := routeUnknown
	for _, table := range s.Cloud.RouteTables {
		forPods, present := false, false
		for _, route := range table.Routes {
			target := s.NodeOfInstance(route.Instance)
			forPods = forPods || target != nil && slices.Contains(target.PodCIDRs, route.Destination) || route.Destination == cidrs[0]
			present = present || route.Destination == cidrs[0] && !route.Blackhole && target == node
		}
		if forPods && !present {
			return routeAbsent
		}
		if present {
			state = routePresent
		}
	}
	return state
}

func failRoute(c *cni.Evaluation, route routeState) {
	message, heard := c.Find(routeFailure)
	variant, why := "not-created", ""
	switch {
	case message.Says(cloudErrors.Throttled):
		variant, why = "throttled", ": the cloud API is throttling the route controller"
	case message.Has("limitexceeded", "quota", "maximum number of routes"):
		variant, why = "table-full", ": the route table is full"
	case message.Says(cloudErrors.Denied) || message.Has("forbidden", "permission"):
		variant, why = "denied", ": the cloud API denies the route controller's request"
	}
	f := c.Fail(cni.NodeNetwork, finding.RouteMissing, variant, c.Subject(),
		"There is no network route to this node's pods%s.", why)
	if !heard && route != routeAbsent && !byRouteController(c.Node.NetworkUnavailable()) {
		f.Confidence = finding.Likely
	}
	if route == routeAbsent {
		f.Add(finding.FromCloud, "the VPC has routes for other nodes, but no working route to %s", c.Node.PodCIDRs[0])
	} else if len(c.Node.PodCIDRs) > 0 {
		f.Add(finding.FromState, "%s has podCIDR %s", c.NodeName(), c.Node.PodCIDRs[0])
	}
	if heard {
		phrases := slices.Concat(cloudErrors.RouteLimit.List(), []string{"quota"}, cloudErrors.Denied.List())
		f.Evidence = append(f.Evidence, message.Evidence(phrases...))
	}
	f.Advise(routeSteps(c, f)...)
}

func routeSteps(c *cni.Evaluation, f *cni.Cause) []finding.Step {
	tableFull := clouds.Providers.OfNode(c.Node).Commands.RouteTableFull
	events := text.Command("kubectl get events -A --field-selector %s", "reason=FailedToCreateRoute,involvedObject.name="+c.NodeName())
	switch {
	case f.Variant == "table-full" && tableFull != nil:
		return tableFull
	case f.Variant == "table-full":
		return []finding.Step{finding.Read("See the route limit, then delete unused routes or raise the limit. "+
			"The permanent fix is a CNI that needs no route per node", events)}
	case f.Variant == "throttled":
		return []finding.Step{finding.Read("See the errors. The controller retries by itself. "+
			"If this lasts, find what else uses up the account's API rate limit", events)}
	case f.Variant == "denied":
		return []finding.Step{finding.Read(
			"See which API call is denied, then allow it for the cloud controller's identity", events)}
	}
	for _, role := range []snapshot.Role{snapshot.CloudController, snapshot.ControllerManager} {
		pods := c.Snapshot.PodsOfRole(role)
		if len(pods) == 0 {
			continue
		}
		pod := pods[0]
		if fault := component.FaultOf(c.Snapshot, pod).Text; fault != "" {
			f.Add(finding.FromState, "%s %s", pod.Key, fault)
		} else if pod.Component.Settings["--configure-cloud-routes"] == "false" {
			f.Add(finding.FromState, "%s runs with --configure-cloud-routes=false", pod.Name)
		}
		return []finding.Step{cni.PodLog("See why the route controller creates no route", pod)}
	}
	return []finding.Step{finding.Read(
		"See the route controller's errors. It needs --configure-cloud-routes=true and permission to create routes",
		events)}
}
