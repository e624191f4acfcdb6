package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

var routeFailure = []string{"failedtocreateroute"}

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

// isSilent reports a node that has stopped reporting.
func isSilent(node *snapshot.Node) bool { return node.Ready().Status == corev1.ConditionUnknown }

// readConditions decides whether the node's conditions are a symptom, or only its start-up.
func readConditions(c *nodeCase) {
	if c.isDown || networkSymptom(c.Node) == "" {
		return
	}
	since := c.Node.Ready().Since
	if condition := c.Node.NetworkUnavailable(); condition.IsTrue() {
		since = condition.Since
	}
	grace := cni.PodStartUp
	// A node whose pods got addresses earlier is not starting up, however new it is.
	lostPlugin := lacksNetworkPlugin(c.Node) && networkedPodsBy(c, since)
	if since.Sub(c.Node.Created) < cni.NodeStartUp && !lostPlugin {
		grace = cni.NodeStartUp
	}
	refused := slices.ContainsFunc(c.Messages, func(m cni.Message) bool {
		return m.Says("cidrnotavailable", "missingiampermissions") || m.Says(routeFailure...) && (m.Count >= crashLoop || m.Says("routelimitexceeded", "quota", "unauthorized"))
	})
	if c.Agent.IsDown() || refused || since.IsZero() || c.Snapshot.Age(since) >= grace {
		c.Unnetworked, c.Persistent = true, true
		return
	}
	// Pods that reached a starting node wait for nothing but its start.
	c.Persistent = false
	if lostPlugin {
		c.Unsettled = "The node has just lost its pod network. That is brief after a restart of the node or its CNI, and a fault if it lasts."
		c.Unsure(cni.Configuration, "the runtime has only just begun to report that it has no CNI configuration")
	}
}

// networkedPodsBy reports that one of the node's pods already had its network at some time.
func networkedPodsBy(c *nodeCase, at time.Time) bool {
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
func (a *analysis) checkNetworkCondition(c *nodeCase) {
	condition := c.Node.NetworkUnavailable()
	route := a.routeOf(c.Node)
	switch {
	case c.Unnetworked && c.Heard(routeFailure...) && route != routePresent && (condition.IsTrue() || c.Node.Kind == ""):
		a.failRoute(c, route)
	case route == routeAbsent && !condition.IsTrue() && condition.Reason == "RouteCreated" && a.hasLasted(condition.Since, cni.NodeStartUp):
		a.failRoute(c, route)
	case c.Node.Kind == "":
	case !condition.IsTrue():
		if condition.IsFalse() {
			c.Pass(cni.NodeNetwork, "NetworkUnavailable is False")
		}
	case !c.Unnetworked:
		c.Unsure(cni.NodeNetwork, "NetworkUnavailable was set only just now")
	case c.Has(finding.PodCIDRMissing, finding.ClusterCIDRExhausted), c.IsExplained() && !byRouteController(condition):
		c.Mark(cni.NodeNetwork, "the node is "+networkSymptom(c.Node)+", as a result")
	case route == routePresent:
		a.failStale(c, "the VPC has a working route to "+c.Node.PodCIDRs[0].String(), true)
	case byRouteController(condition), condition.Reason == "NoRouteCreated" && !a.hasOverlayAgent(c):
		a.failRoute(c, route)
	default:
		a.checkOutlived(c)
	}
}

func byRouteController(condition snapshot.Condition) bool {
	return strings.HasPrefix(condition.Message, "RouteController")
}

// hasOverlayAgent reports an agent that carries pod traffic itself, and clears the condition when it starts.
func (a *analysis) hasOverlayAgent(c *nodeCase) bool {
	if c.Agent.Pod == nil || c.Agent.Pod.Component.Settings["CALICO_NETWORKING_BACKEND"] == "none" {
		return false
	}
	return !slices.Contains([]snapshot.Role{snapshot.Netd, snapshot.Multus, snapshot.TKEBridge}, c.Agent.Role)
}

func (a *analysis) checkOutlived(c *nodeCase) {
	condition, agent := c.Node.NetworkUnavailable(), c.Agent.Pod
	if agent != nil && agent.IsReady() {
		for _, container := range agent.Containers {
			if exit := container.LastExit; exit != nil && container.Restarts >= crashLoop && !a.hasLasted(exit.At, componentStartUp) {
				c.Agent.Fault, c.agentVariant = "is ready now, but has restarted "+text.Count(container.Restarts, "time"), crashing
				a.failAgent(c)
				return
			}
		}
		if a.hasLasted(agent.Ready().Since, cni.PodStartUp) && len(c.Stuck) == 0 {
			a.failStale(c, agent.Name+" has been ready"+a.since(agent.Ready().Since), true)
			return
		}
	}
	for _, pod := range a.snapshot.PodsOn(c.Node.Name) {
		if agent == nil && len(c.Stuck) == 0 && pod.HoldsAddress() && pod.IsReady() && pod.Created.After(condition.Since) {
			a.failStale(c, pod.String()+" got an address there since, and is ready", false)
			return
		}
	}
	if agent != nil && !a.hasLasted(cmp.Or(agent.Ready().Since, agent.Created), cni.PodStartUp) {
		c.Persistent = false // The agent has only just come back.
	}
	c.Unsure(cni.NodeNetwork, "nothing shows whether the cause of NetworkUnavailable has gone")
}

func (a *analysis) failStale(c *nodeCase, proof string, proven bool) {
	condition := c.Node.NetworkUnavailable()
	f := c.Fail(cni.NodeNetwork, finding.NetworkConditionStale, "outlived", c.Subject(),
		"The node's network works, but NetworkUnavailable was never cleared, and keeps pods off it.")
	if !proven {
		f.Confidence = finding.Likely
	}
	f.Add(finding.FromState, "%s has been %s%s", c.NodeName(), networkSymptom(c.Node), a.since(condition.Since))
	f.Add(finding.FromState, "%s", proof)
	f.Repairs = append(f.Repairs, repairOf(finding.ClearNetworkCondition, c.Node.Ref))
	f.Steps = append(f.Steps, finding.Cluster("Clear the condition; its taint goes with it", text.Command("podberth fix %s", "node/"+c.NodeName()), finding.Nothing),
		finding.Cluster("Prove it with a test pod", text.Command("podberth verify --node %s --connectivity", c.NodeName()), finding.Nothing))
}

type routeState int

const (
	routeUnknown routeState = iota
	routePresent
	routeAbsent
)

// routeOf looks for a node's route in the tables that hold its neighbours'.
func (a *analysis) routeOf(node *snapshot.Node) routeState {
	s, cidrs := a.snapshot, cni.IPv4(node.PodCIDRs)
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

func (a *analysis) failRoute(c *nodeCase, route routeState) {
	message, heard := c.Find(routeFailure...)
	variant, why := "not-created", ""
	switch {
	case message.Says(throttled...):
		variant, why = "throttled", ": the cloud throttles the route controller"
	case message.Says("limitexceeded", "quota", "maximum number of routes"):
		variant, why = "table-full", ": the route table is full"
	case message.Says(denied...) || message.Says("forbidden", "permission"):
		variant, why = "denied", ": the route controller's call is denied"
	}
	f := c.Fail(cni.NodeNetwork, finding.RouteMissing, variant, c.Subject(), "No route leads to the node's pods%s.", why)
	if !heard && route != routeAbsent && !byRouteController(c.Node.NetworkUnavailable()) {
		f.Confidence = finding.Likely
	}
	if route == routeAbsent {
		f.Add(finding.FromCloud, "the VPC has routes for other nodes, and no working one to %s", c.Node.PodCIDRs[0])
	} else if len(c.Node.PodCIDRs) > 0 {
		f.Add(finding.FromState, "%s has podCIDR %s", c.NodeName(), c.Node.PodCIDRs[0])
	}
	if heard {
		f.Evidence = append(f.Evidence, message.Evidence(slices.Concat([]string{"routelimitexceeded", "quota"}, denied)...))
	}
	f.Steps = append(f.Steps, a.routeSteps(c, f)...)
}

func (a *analysis) routeSteps(c *nodeCase, f *finding.Finding) []finding.Step {
	onAWS := c.Node.Provider() == snapshot.AWS
	events := text.Command("kubectl get events -A --field-selector %s", "reason=FailedToCreateRoute,involvedObject.name="+c.NodeName())
	switch {
	case f.Variant == "table-full" && onAWS:
		return []finding.Step{
			finding.Read("Look for dead routes of nodes that are gone, and delete them", "aws ec2 describe-route-tables --filters Name=route.state,Values=blackhole"),
			finding.Cloud("Raise the quota of routes per table; for good, move to a CNI that needs no route per node",
				"aws service-quotas request-service-quota-increase --service-code vpc --quota-code L-93826ACB --desired-value 100", finding.Nothing),
		}
	case f.Variant == "table-full":
		return []finding.Step{finding.Read("See the limit; delete dead routes or raise it, and for good move to a CNI that needs no route per node", events)}
	case f.Variant == "throttled":
		return []finding.Step{finding.Read("It retries by itself; if this lasts, find what else uses up the account's rate limit", events)}
	case f.Variant == "denied":
		return []finding.Step{finding.Read("See which call is denied, and grant it to the cloud controller's identity", events)}
	}
	for _, role := range []snapshot.Role{snapshot.CloudController, snapshot.ControllerManager} {
		pods := a.snapshot.PodsOfRole(role)
		if len(pods) == 0 {
			continue
		}
		pod := pods[0]
		if _, fault := a.faultOf(pod); fault != "" {
			f.Add(finding.FromState, "%s %s", pod.Key, fault)
		} else if pod.Component.Settings["--configure-cloud-routes"] == "false" {
			f.Add(finding.FromState, "%s runs with --configure-cloud-routes=false", pod.Name)
		}
		return []finding.Step{cni.PodLog("See why the route controller creates no route", pod)}
	}
	return []finding.Step{finding.Read("See what the route controller says; it needs --configure-cloud-routes=true and the right to create routes", events)}
}
