package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// nodeCase is a node's case with what only the generic checks need.
type nodeCase struct {
	*cni.Case
	// isDown means that the node itself is unwell, so that its pods and its agent say nothing about its network.
	isDown bool
	// barred are unscheduled pods that only the node's health or network taints keep off it.
	barred       []*cni.Queue
	agentVariant string
	// accountsForPods means that the pods which wait for the node appear under a finding or an open question.
	accountsForPods bool
}

func (a *analysis) openCases() {
	s := a.snapshot
	var roles []snapshot.Role
	note := func(component *snapshot.Component) {
		if component != nil && component.Role.IsAgent() && !slices.Contains(roles, component.Role) {
			roles = append(roles, component.Role)
		}
	}
	for _, pod := range s.Pods {
		note(pod.Component)
	}
	for _, workload := range s.Workloads {
		note(workload.Component)
	}
	slices.Sort(roles)
	for _, role := range roles {
		a.agents = append(a.agents, cni.NewAgents(s, role))
	}
	for _, node := range s.Nodes {
		a.open(node)
	}
	// An agent's pod, an event or a log can speak for a node that was not read.
	for _, role := range roles {
		for _, pod := range s.PodsOfRole(role) {
			if pod.Node != "" && a.isUnread(pod.Node) {
				a.caseFor(pod.Node)
			}
		}
	}
	for _, event := range s.Events {
		if event.About.Kind == snapshot.KindNode && a.isUnread(event.About.Name) && isNetworkEvent(event) {
			a.caseFor(event.About.Name).Unnetworked = true
		}
	}
	a.readLogs()
}

func (a *analysis) isUnread(node string) bool {
	return a.snapshot.Node(node) == nil && !a.snapshot.Coverage.Covers(snapshot.KindNode, "")
}

func (a *analysis) open(node *snapshot.Node) *nodeCase {
	c := &nodeCase{Case: &cni.Case{Snapshot: a.snapshot, Disruption: a.disruption, Node: node}}
	a.cases, a.caseOf[node.Name] = append(a.cases, c), c
	return c
}

// caseFor returns a node's case, opening one on a bare name if the node was not read.
func (a *analysis) caseFor(name string) *nodeCase {
	if c := a.caseOf[name]; c != nil {
		return c
	}
	return a.open(&snapshot.Node{Meta: snapshot.Meta{Ref: snapshot.Ref{Key: snapshot.Key{Name: name}}}})
}

// examine runs a node's checks in the order in which causes must be cleared.
func (a *analysis) examine(c *nodeCase) {
	a.checkHealth(c)
	a.checkShutdown(c)
	if !c.isDown && !c.Node.IsVirtual() {
		a.readAgent(c)
	}
	a.gatherMessages(c)
	readConditions(c)
	a.allowForTurnover(c)

	allocator := a.network.For(c.Node)
	outages := a.checkControllers(c, allocator)
	ofHealth := len(c.Findings)
	if allocator != nil {
		allocator.Explain(c.Case)
	} else {
		c.CheckResources()
	}
	if c.isDown {
		// What is wrong with the zone or the subnet holds whatever the node's health; nothing else can be told.
		c.Findings = append(c.Findings[:ofHealth:ofHealth], slices.DeleteFunc(c.Findings[ofHealth:], func(f *finding.Finding) bool {
			return f.Subject == c.Subject()
		})...)
		c.IPAMBlame = ""
	} else {
		checkKnownErrors(c)
		a.checkConfiguration(c)
		checkCloudCalls(c)
		a.checkAgent(c)
		a.checkNetworkCondition(c)
		if len(outages) > 0 && c.Waits() && !c.IsExplained() {
			c.IPAMBlame = "pods wait for an address of " + c.NodeName()
		}
	}
	a.conclude(c, outages)
	a.noteUsedUp(c)
}

// allowForTurnover sets aside pods that have only just begun to wait on a node where another is giving its address up.
func (a *analysis) allowForTurnover(c *nodeCase) {
	if c.Persistent || !c.Waits() || !slices.ContainsFunc(a.snapshot.PodsOn(c.Node.Name), func(pod *snapshot.Pod) bool {
		return pod.IsDeleting() && pod.HoldsAddress() && !a.hasLasted(pod.Deleted, cni.PodStartUp)
	}) {
		return
	}
	for _, pod := range c.Stuck {
		a.others[pod] = reasonStarting
	}
	c.Stuck, c.Refused = nil, nil
}

// conclude files a node's findings, or the question that remains.
func (a *analysis) conclude(c *nodeCase, outages []*outage) {
	slices.SortStableFunc(c.Checks, func(x, y cni.Check) int { return x.Topic.Rank() - y.Topic.Rank() })
	for _, f := range c.Findings {
		if c.Node.Kind == "" && c.Agent.Pod == nil {
			f.Confidence = finding.Likely // Only messages speak for the node.
		}
		if f.Code != finding.NodeNotReady && f.Code != finding.ShutdownInterrupted {
			addSymptoms(c, f)
			f.RuledOut = ruledOut(c)
		}
		if e := a.findings.add(f); f.Code != finding.ShutdownInterrupted {
			e.harms(c)
		}
	}
	for _, o := range outages {
		if c.IPAMBlame == "" {
			break
		}
		if len(o.entry.cases) == 0 {
			o.entry.Add(finding.FromState, "%s", c.IPAMBlame)
			addSymptoms(c, &o.entry.Finding)
			o.entry.RuledOut = ruledOut(c)
		}
		o.entry.harms(c)
	}
	if !c.IsExplained() && (c.IsHarmed() || c.Unsettled != "") {
		a.leaveUndecided(c)
	}
	c.accountsForPods = c.accountsForPods || c.IsExplained()
}

// noteUsedUp says what a described node proves by itself, since the pods that may wait for it are not in view.
func (a *analysis) noteUsedUp(c *nodeCase) {
	for _, name := range slices.Sorted(maps.Keys(c.Node.Allocated)) {
		requested, offered := c.Node.Allocated[name], c.Node.Allocatable[name]
		if cni.IsAddressResource(name) && requested > 0 && requested >= offered && !c.IsExplained() {
			a.notes = append(a.notes, note{c.Subject(), fmt.Sprintf("Pods request all %d allocatable %s of %s, whose capacity is %d. The next pod that needs one there must wait.",
				offered, name, c.NodeName(), c.Node.Capacity[name])})
		}
	}
}

func ruledOut(c *nodeCase) []string {
	var topics []string
	for _, check := range c.Checks {
		if check.Result == cni.Passed {
			topics = append(topics, string(check.Topic))
		}
	}
	return topics
}

// addSymptoms lists under a cause what follows from it.
func addSymptoms(c *nodeCase, f *finding.Finding) {
	if c.Agent.IsDown() && c.AgentExplained {
		f.Add(finding.FromState, "as a result, %s %s", agentName(c.Agent), c.Agent.Fault)
	}
	if symptom := networkSymptom(c.Node); (c.Unnetworked || c.Unsettled != "") && symptom != "" &&
		!slices.ContainsFunc(f.Evidence, func(e finding.Evidence) bool { return strings.Contains(e.Text, symptom) }) {
		f.Add(finding.FromState, "%s is %s", c.NodeName(), symptom)
	}
	if slices.ContainsFunc(f.Evidence, func(e finding.Evidence) bool { return e.Source == finding.FromEvent }) {
		return
	}
	if i := slices.IndexFunc(c.Messages, func(m cni.Message) bool { return m.Sandbox }); i >= 0 {
		f.Evidence = append(f.Evidence, c.Messages[i].Evidence())
	} else if len(c.Refused) > 0 {
		if reason := addressRefusal(schedulerMessage(c.Snapshot, c.Refused[0].Pods[0]), c.Refused[0].Resource); reason != "" {
			f.Add(finding.FromEvent, `the scheduler says "%s"`, text.Shorten(reason, 100))
		}
	}
}
