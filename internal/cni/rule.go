package cni

import (
	"cmp"
	"maps"
	"slices"
)

// Rule is one question about a node. It sees the node's facts, and of other rules only what those that it
// depends on explain. So the order in which rules are listed or run has no meaning.
type Rule struct {
	// Name settles a tie between two rules that say the same thing, where neither depends on the other.
	Name  string
	Check func(*Evaluation)
	// DependsOn are the rules that look for deeper causes. The rules that those depend on count too.
	// Where one of them gives the same finding or check as this rule, its wording is used.
	DependsOn []*Rule
	// Unless skips the rule when a cause from one of DependsOn explains this symptom.
	Unless Symptom
}

// NewRule returns a rule that always runs.
func NewRule(name string, check func(*Evaluation), dependsOn ...*Rule) *Rule {
	return &Rule{Name: name, Check: check, DependsOn: dependsOn}
}

// Fallback returns a rule that runs only when some other rules have found no cause.
func Fallback(name string, check func(*Evaluation), dependsOn ...*Rule) *Rule {
	return &Rule{Name: name, Check: check, DependsOn: dependsOn, Unless: NoNetwork}
}

// Evaluation is one run of a rule: its own copy of the facts, and the verdict that it returns.
type Evaluation struct {
	Case
	Verdict
	rule  *Rule
	depth int
	// explained and checked sum up the rules that it depends on. checked has a bit for each topic's rank.
	explained Symptom
	checked   uint32
}

// IsExplained reports that a cause from a rule that this one depends on accounts for a symptom.
func (c *Evaluation) IsExplained(symptom Symptom) bool { return c.explained&symptom != 0 }

// WasChecked reports that a rule that this one depends on has a result on a topic.
func (c *Evaluation) WasChecked(topic Topic) bool { return c.checked&(1<<topic.Rank()) != 0 }

func (c *Evaluation) dependOn(deeper *Evaluation) {
	c.depth = max(c.depth, deeper.depth+1)
	c.explained |= deeper.explained | deeper.Explained()
	c.checked |= deeper.checked
	for _, check := range deeper.Checks {
		c.checked |= 1 << check.Topic.Rank()
	}
}

// Resolve runs some rules and all that they depend on, and combines their verdicts, the deepest first.
// Every rule depends on the node's own health, whose verdict is given.
func Resolve(c Case, health Verdict, rules []*Rule) Verdict {
	done := map[*Rule]*Evaluation{}
	var run func(*Rule) *Evaluation
	run = func(rule *Rule) *Evaluation {
		if e := done[rule]; e != nil {
			return e
		}
		e := &Evaluation{Case: c, rule: rule, explained: health.Explained()}
		for _, dependency := range rule.DependsOn {
			e.dependOn(run(dependency))
		}
		if !e.IsExplained(rule.Unless) {
			rule.Check(e)
		}
		done[rule] = e
		return e
	}
	for _, rule := range rules {
		run(rule)
	}
	combined := health
	for _, e := range slices.SortedFunc(maps.Values(done), func(x, y *Evaluation) int {
		return cmp.Or(x.depth-y.depth, cmp.Compare(x.rule.Name, y.rule.Name))
	}) {
		combined.Causes = append(combined.Causes, e.Causes...)
		combined.Checks = MergeChecks(combined.Checks, e.Checks)
		combined.Unsettled = cmp.Or(combined.Unsettled, e.Unsettled)
		combined.Recovering = combined.Recovering || e.Recovering
	}
	return combined
}
