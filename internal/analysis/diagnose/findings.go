package diagnose

import (
	"slices"

	"github.com/podberth/podberth/internal/analysis/disruption"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// unscheduledLimit bounds the unscheduled pods that one finding lists, since each of thousands of nodes may refuse them all.
const unscheduledLimit = 200

// findingSet gathers findings, one per code and subject, however many nodes lead to it.
type findingSet struct {
	entries []*entry
	byKey   map[entryKey]*entry
}

type entryKey struct {
	code    finding.Code
	subject finding.Subject
}

type entry struct {
	finding.Finding
	cases []*nodeCase
}

// add records a finding. A second one with the same code and subject adds its pods to the first,
// and replaces the rest only if it is surer.
func (l *findingSet) add(f *finding.Finding) *entry {
	e := l.find(f.Code, f.Subject)
	if e == nil {
		e = &entry{Finding: *f}
		l.byKey[entryKey{f.Code, f.Subject}], l.entries = e, append(l.entries, e)
		return e
	}
	affected, waiting := append(e.Affected, f.Affected...), e.Waiting+f.Waiting
	if e.Confidence == finding.Likely && f.Confidence == finding.Confirmed {
		e.Finding = *f
	}
	e.Affected, e.Waiting = affected, waiting
	return e
}

// find returns the entry with a code and a subject, or nil.
func (l *findingSet) find(code finding.Code, subject finding.Subject) *entry {
	return l.byKey[entryKey{code, subject}]
}

// harms records that the entry's cause lies behind a node's symptoms.
func (e *entry) harms(c *nodeCase) {
	if len(e.cases) == 0 || e.cases[len(e.cases)-1] != c {
		e.cases = append(e.cases, c)
	}
}

// close returns the findings in clearing order, with their victims and first aid.
func (l *findingSet) close() []finding.Finding {
	findings := make([]finding.Finding, 0, len(l.entries))
	// A command for one node would move its pods to the next node with the same fault.
	affected := map[finding.Code]int{}
	for _, e := range l.entries {
		for _, c := range e.cases {
			if len(c.Stuck) > 0 && !c.isDown && c.Node.WasRead() {
				affected[e.Code]++
			}
		}
	}
	for _, e := range l.entries {
		e.listVictims()
		e.addFirstAid(affected[e.Code] > len(e.cases))
		findings = append(findings, e.Finding)
	}
	finding.Sort(findings)
	return findings
}

func (e *entry) listVictims() {
	var queues []*cni.Queue
	seen := map[*cni.Queue]bool{}
	for _, c := range e.cases {
		if c.Node.Name != "" {
			e.Nodes = append(e.Nodes, c.Node.Name)
		}
		if c.Node.Zone() != e.Zone && len(e.cases) > 1 {
			e.Zone = ""
		}
		e.Affected = append(e.Affected, snapshot.Subjects(c.Stuck)...)
		e.Waiting += len(c.Stuck)
		for _, queue := range slices.Concat(c.Refused, c.barred) {
			if !seen[queue] {
				seen[queue], queues = true, append(queues, queue)
			}
		}
	}
	room := unscheduledLimit
	for _, queue := range queues {
		listed := min(room, len(queue.Pods))
		e.Affected = append(e.Affected, snapshot.Subjects(queue.Pods[:listed])...)
		e.Waiting += len(queue.Pods)
		room -= listed
	}
	slices.Sort(e.Affected)
	e.Affected = slices.Compact(e.Affected)
}

// addFirstAid puts first what helps at once: no more pods to a node that cannot network them, and a new start for those that are there.
func (e *entry) addFirstAid(hasOtherNodes bool) {
	var nodes []*snapshot.Node
	var recreate []finding.Repair
	cordons := 0
	for _, c := range e.cases {
		stuck := slices.DeleteFunc(slices.Clone(c.Stuck), (*snapshot.Pod).IsTestPod)
		movable := slices.DeleteFunc(slices.Clone(stuck), func(pod *snapshot.Pod) bool {
			return pod.Controller.Name == "" || pod.IsDaemon() || pod.IsMirror()
		})
		isClosed := c.Node.Unschedulable || disruption.HasAddressTaint(c.Node)
		if len(stuck) == 0 || c.isDown || !c.Node.WasRead() || isClosed && len(movable) == 0 {
			continue
		}
		nodes = append(nodes, c.Node)
		if !isClosed {
			cordons++
			e.Repairs = append(e.Repairs, c.Node.Repair(finding.CordonNode))
		}
		for _, pod := range movable {
			recreate = append(recreate, pod.Repair(finding.RecreatePod))
		}
	}
	if e.Repairs = append(e.Repairs, recreate...); len(nodes) == 0 {
		return
	}
	command := text.Command("podberth fix %s", "node/"+nodes[0].Name)
	if len(nodes) > 1 || hasOtherNodes {
		command = text.Command("podberth fix --only %s", string(e.Code))
	}
	advice, disrupts := "Now: cordon the "+text.Agree(cordons, "node", "nodes"), "cordons "+text.Count(cordons, "node")
	switch stuck := text.Count(len(recreate), "stuck pod"); {
	case cordons == 0:
		advice, disrupts = "Now: move "+stuck+" to other nodes", "evicts "+stuck
	case len(recreate) > 0:
		advice, disrupts = advice+" and move "+stuck+" to other nodes", disrupts+" and evicts "+stuck
	}
	if hasOtherNodes {
		disrupts += " here (and does the same for the other findings with this code)"
	}
	step := finding.Fix(advice, command, disrupts+", if other nodes have room")
	e.Steps = slices.Insert(slices.Clone(e.Steps), 0, step)
}
