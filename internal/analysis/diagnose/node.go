package diagnose

import (
	"maps"
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// nodeAnalysis finds why nodes cannot network their pods.
type nodeAnalysis struct {
	snapshot   *snapshot.Snapshot
	network    *cni.Network
	disruption *disruption.Cluster
	// rules are by allocator. Those under nil are for a CNI that we do not know.
	rules map[cni.Allocator]ruleSet

	cases       []*nodeCase
	caseOf      map[string]*nodeCase
	agents      []*cni.Agents
	outages     map[snapshot.Role]*outage
	queues      []*queue
	unreadPods  []*snapshot.Pod
	logsOf      map[snapshot.Key][]cni.Message
	newestLease time.Time

	findings  findingSet
	undecided []Undecided
	notes     []finding.Note
	// others are the pods that wait for a reason outside our field, with that reason.
	others map[*snapshot.Pod]string
}

// nodeCase is a node's facts, and what the rules make of them.
type nodeCase struct {
	cni.Case
	cni.Verdict
	// isDown means that the node itself is unwell, so that its pods and its agent say nothing about its network.
	isDown bool
	// waitedLong means that a pod has waited for the node longer than a pod takes to start.
	waitedLong bool
	// isStalled means that a pod has had no sandbox for minutes, and is not pulling an image.
	isStalled bool
	// barred are unscheduled pods that only the node's health or network taints keep off it.
	barred []*cni.Queue
	// accountsForPods means that the pods which wait for the node appear under a finding or an open question.
	accountsForPods bool
}

// isOverdue reports symptoms that have outlasted start-up, and are not about to end.
func (c *nodeCase) isOverdue() bool { return c.PastGrace && !c.Recovering }

func newNodeAnalysis(network *cni.Network) *nodeAnalysis {
	s := network.Snapshot
	a := &nodeAnalysis{
		snapshot: s, network: network, disruption: disruption.In(s), rules: map[cni.Allocator]ruleSet{},
		caseOf: map[string]*nodeCase{}, outages: map[snapshot.Role]*outage{}, logsOf: map[snapshot.Key][]cni.Message{},
		findings: findingSet{byKey: map[entryKey]*entry{}}, others: map[*snapshot.Pod]string{},
	}
	for _, lease := range s.Leases {
		a.newestLease = snapshot.Latest(a.newestLease, lease.Renewed)
	}
	return a
}

func (a *nodeAnalysis) check() {
	a.openCases()
	a.sortPods()
	a.findOutages()
	for _, c := range a.cases {
		a.examine(c)
	}
	a.countUnscheduled()
	a.checkScaleUps()
	a.checkFirstAid()
	a.checkAddressTaints()
	a.checkWebhooks()
	a.checkProxies()
	a.checkPastedErrors()
}

// ruleSet is the rules for a node that is down, and those for any other.
type ruleSet struct{ whenDown, whenUp []*cni.Rule }

// rulesFor declares which causes hide which. The allocator, which may be nil, looks for the deepest.
func (a *nodeAnalysis) rulesFor(allocator cni.Allocator) ruleSet {
	if rules, found := a.rules[allocator]; found {
		return rules
	}
	own, controllers := cni.WithResourceRules(), controllersOf(allocator)
	if allocator != nil {
		own = allocator.Rules()
	}
	own = append(own, cni.NewRule("controllers", func(c *cni.Evaluation) { a.checkControllers(c, controllers) }))
	known := cni.Fallback("known errors", checkKnownErrors, own...)
	config := cni.NewRule("configuration", checkConfiguration, known)
	config.Unless = cni.ConfigErrors
	calls := cni.NewRule("cloud calls", func(c *cni.Evaluation) { checkCloudCalls(c, controllers) }, config)
	agent := cni.NewRule("agent", checkAgent, calls)
	condition := cni.NewRule("network condition", checkNetworkCondition, agent)
	a.rules[allocator] = ruleSet{own, []*cni.Rule{condition, cni.NewRule("lost plugin", checkLostPlugin)}}
	return a.rules[allocator]
}

func (a *nodeAnalysis) openCases() {
	s := a.snapshot
	var roles []snapshot.Role
	note := func(component *snapshot.Component) {
		if a.network.Plugins.IsAgent(component) && !slices.Contains(roles, component.Role) {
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
			if (pod.Node != "" || pod.IsScheduled()) && s.IsUnread(pod.Node) {
				a.caseFor(pod.Node)
			}
		}
	}
	for _, event := range s.Events {
		if event.About.Kind == snapshot.KindNode && s.IsUnread(event.About.Name) && isNetworkEvent(event) {
			a.caseFor(event.About.Name).Unnetworked = true
		}
	}
	a.readLogs()
}

func (a *nodeAnalysis) open(node *snapshot.Node) *nodeCase {
	c := &nodeCase{Case: cni.Case{Snapshot: a.snapshot, Disruption: a.disruption, Node: node}}
	a.cases, a.caseOf[node.Name] = append(a.cases, c), c
	return c
}

// caseFor returns a node's case, opening one on a bare name if the node was not read.
func (a *nodeAnalysis) caseFor(name string) *nodeCase {
	if c := a.caseOf[name]; c != nil {
		return c
	}
	return a.open(&snapshot.Node{Meta: snapshot.Meta{Ref: snapshot.Ref{Key: snapshot.Key{Name: name}}}})
}

// examine completes a node's facts, and then runs the rules on them.
func (a *nodeAnalysis) examine(c *nodeCase) {
	health := &cni.Evaluation{Case: c.Case}
	c.isDown = a.checkHealth(health)
	checkShutdown(health)
	if c.isDown {
		c.Stuck = nil
		if !health.Has(finding.NodeNotReady) {
			c.Refused = nil // It is only starting, or being removed.
		}
	} else if !c.Node.IsVirtual() {
		c.Agent = a.agentOf(c)
	}
	c.Messages = a.gatherMessages(c)
	c.PastGrace = c.waitedLong || c.Agent.IsDown()
	if !c.isDown && networkSymptom(c.Node) != "" {
		// Pods that reached a starting node wait for nothing but its start.
		c.PastGrace = conditionIsFault(&c.Case)
		c.Unnetworked = c.Unnetworked || c.PastGrace
	}
	a.allowForTurnover(c)
	allocator := a.network.For(c.Node)
	controllers := controllersOf(allocator)
	c.IPAMDown = len(controllers) > 0 && a.outages[controllers[0]] != nil
	c.Messages = append(c.Messages, a.furtherMessages(c, allocator)...)
	if filter, filters := allocator.(cni.MessageFilter); filters {
		c.Messages = slices.DeleteFunc(c.Messages, func(m cni.Message) bool { return filter.IsHarmless(c.Node, m) })
	}

	if rules := a.rulesFor(allocator); c.isDown {
		c.Verdict = cni.Resolve(c.Case, health.Verdict, rules.whenDown)
		// What is wrong with the zone or the subnet holds whatever the node's health; nothing else can be told.
		c.Causes = slices.DeleteFunc(c.Causes, func(f *cni.Cause) bool {
			return !isOfHealth(f) && (f.OfController || f.Subject == c.Subject())
		})
	} else {
		c.Verdict = cni.Resolve(c.Case, health.Verdict, rules.whenUp)
	}
	a.blameOutages(c, controllers)
	a.conclude(c)
	a.noteUsedUp(c)
}

func isOfHealth(f *cni.Cause) bool {
	return f.Code == finding.NodeNotReady || f.Code == finding.ShutdownInterrupted
}

// allowForTurnover sets aside pods that have only just begun to wait on a node where another is giving its address up.
func (a *nodeAnalysis) allowForTurnover(c *nodeCase) {
	isLeaving := func(pod *snapshot.Pod) bool {
		return pod.IsDeleting() && pod.HoldsAddress() && !a.snapshot.HasLasted(pod.Deleted, cni.PodStartUp)
	}
	if c.PastGrace || !c.Waits() || !slices.ContainsFunc(a.snapshot.PodsOn(c.Node.Name), isLeaving) {
		return
	}
	for _, pod := range c.Stuck {
		a.others[pod] = reasonStarting
	}
	c.Stuck, c.Refused = nil, nil
}

// conclude files a node's findings, or the question that remains.
func (a *nodeAnalysis) conclude(c *nodeCase) {
	for _, f := range c.Causes {
		if f.OfController {
			continue
		}
		if !c.Node.WasRead() && c.Agent.Pod == nil {
			f.Confidence = finding.Likely // Only messages speak for the node.
		}
		if !isOfHealth(f) {
			addSymptoms(c, &f.Finding)
		}
		if e := a.findings.add(&f.Finding); f.Code != finding.ShutdownInterrupted {
			e.harms(c)
		}
	}
	switch {
	case len(c.Causes) > 0:
		c.accountsForPods = true
	case c.IsHarmed() || c.Unsettled != "":
		a.leaveUndecided(c)
	}
	if !c.accountsForPods && c.IsJoining() && (c.isDown || networkSymptom(c.Node) != "") {
		a.notes = append(a.notes,
			finding.NewNote(c.Subject(), "Node %s has just joined the cluster, and is still starting.",
				c.Node.Name))
	}
}

// noteUsedUp says what a described node proves by itself, since the pods that may wait for it are not in view.
func (a *nodeAnalysis) noteUsedUp(c *nodeCase) {
	for _, name := range slices.Sorted(maps.Keys(c.Node.Allocated)) {
		requested, offered := c.Node.Allocated[name], c.Node.Allocatable[name]
		if cni.IsAddressResource(name) && requested > 0 && requested >= offered && len(c.Causes) == 0 {
			a.notes = append(a.notes, finding.NewNote(c.Subject(),
				"Pods already request all %d allocatable %s on %s (its capacity is %d). "+
					"The next pod that needs one on that node must wait.", offered, name, c.NodeName(),
				c.Node.Capacity[name]))
		}
	}
}

// addSymptoms lists under a cause what follows from it, and what was ruled out.
func addSymptoms(c *nodeCase, f *finding.Finding) {
	for _, check := range c.Checks {
		if check.Result == cni.Passed {
			f.RuledOut = append(f.RuledOut, string(check.Topic))
		}
	}
	if c.Agent.IsDown() && c.Explained()&cni.AgentDown != 0 {
		f.Add(finding.FromState, "as a result, %s %s", c.Agent.Name(), c.Agent.Fault.Text)
	}
	if symptom := networkSymptom(c.Node); (c.Unnetworked || c.Unsettled != "") && symptom != "" &&
		f.Code != finding.NetworkConditionStale { // That finding has the symptom as its evidence.
		f.Add(finding.FromState, "%s is %s", c.NodeName(), symptom)
	}

	citeFailure(c, f)
	// A Warning that no rule knows may still be what explains it all.
	for _, m := range c.Messages {
		isQuote := func(e finding.Evidence) bool { return e.Reason != "" && e.Reason == m.Reason }
		if m.OnStuckPod && !m.Sandbox && !slices.ContainsFunc(f.Evidence, isQuote) {
			f.Evidence = append(f.Evidence, m.Evidence())
		}
	}
}

// citeFailure quotes the kubelet or the scheduler, unless the finding already quotes an Event.
func citeFailure(c *nodeCase, f *finding.Finding) {
	if slices.ContainsFunc(f.Evidence, func(e finding.Evidence) bool { return e.Source == finding.FromEvent }) {
		return
	}
	if message, found := c.SandboxError(); found {
		f.Evidence = append(f.Evidence, message.Evidence())
	} else if len(c.Refused) > 0 {
		if reason := c.Refused[0].Refusal.Blaming(c.Refused[0].Resource); reason != "" {
			f.Add(finding.FromEvent, `the scheduler says "%s"`, text.Shorten(reason, 100))
		}
	}
}
