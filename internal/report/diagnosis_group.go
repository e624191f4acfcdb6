package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// findingGroup is findings that differ only in their subject. The first stands for all.
type findingGroup struct {
	finding.Finding
	subjects []string
	zones    []string
	pods     []string
}

// groupFindings keeps the order. Subnets, zones and pools stay apart, since each has its own figures and remedy.
func groupFindings(findings []finding.Finding) []*findingGroup {
	type likeness struct {
		code       finding.Code
		variant    string
		confidence finding.Confidence
		subject    finding.Subject
	}
	var groups []*findingGroup
	byLikeness := map[likeness]*findingGroup{}
	pods := map[*findingGroup]map[finding.Subject]bool{}
	for _, f := range findings {
		like := likeness{f.Code, f.Variant, f.Confidence, ""}
		if kind, _, _ := f.Subject.Split(); !slices.Contains([]string{"Node", "Pod", "Service", "PodDisruptionBudget"}, kind) {
			like.subject = f.Subject
		}
		group := byLikeness[like]
		if group == nil {
			group = &findingGroup{Finding: f}
			byLikeness[like], groups, pods[group] = group, append(groups, group), map[finding.Subject]bool{}
			group.Waiting = 0
		}
		group.subjects = append(group.subjects, f.Subject.Name())
		if f.Zone != "" && !slices.Contains(group.zones, f.Zone) {
			group.zones = append(group.zones, f.Zone)
		}
		known := len(group.pods)
		for _, pod := range f.Affected {
			if !pods[group][pod] {
				pods[group][pod], group.pods = true, append(group.pods, pod.Name())
			}
		}
		// An unscheduled pod waits for every node that refuses it, and is counted once.
		group.Waiting = max(f.Waiting, group.Waiting+min(f.Waiting, len(group.pods)-known))
	}
	return groups
}

// undecidedAsFindings gives open questions the shape of findings, with the possible causes as their variant.
func undecidedAsFindings(questions []diagnose.Undecided) []finding.Finding {
	var findings []finding.Finding
	for _, u := range questions {
		possible := mapped(u.Possible, func(code finding.Code) string { return string(code) })
		findings = append(findings, finding.Finding{
			Code: undecidedTitle, Variant: text.List(possible, shownCauses), Subject: u.Subject, Zone: u.Zone,
			Summary:  u.Summary,
			Evidence: u.Evidence, RuledOut: u.RuledOut, Affected: u.Affected, Steps: u.Steps,
		})
	}
	return findings
}

// shownCauses is how many possible causes a report names. JSON has them all.
const shownCauses = 3

const undecidedTitle finding.Code = "cause unclear"

// title names the group: its code, its subjects and their zones.
func (g *findingGroup) title() string { return strings.Join(g.titleParts(), "  ") }

// titleParts begins with the code.
func (g *findingGroup) titleParts() []string {
	parts := []string{string(g.Code), g.subjects[0]}
	if g.Subject == finding.Unnamed {
		parts[1] = "(node unknown)"
	}
	if len(g.subjects) > 1 {
		kind, _, _ := g.Subject.Split()
		parts[1] = text.Count(len(g.subjects),
			strings.NewReplacer("PodDisruptionBudget", "PDB", "Node", "node", "Pod", "pod").Replace(kind))
	}
	if zones := text.List(g.zones, 3); zones != "" && zones != parts[1] {
		parts = append(parts, zones)
	}
	if g.Confidence == finding.Likely {
		parts = append(parts, "(likely)")
	}
	return parts
}

func (g *findingGroup) summary() string {
	if g.Waiting == 0 {
		return g.Summary
	}
	return fmt.Sprintf("%s %s %s.", g.Summary, text.Count(g.Waiting, "pod"),
		text.Agree(g.Waiting, "is waiting", "are waiting"))
}

// members lists the subjects of a group of several, and says whose details follow.
func (g *findingGroup) members(limit int) string {
	if len(g.subjects) == 1 {
		return ""
	}
	return text.List(g.subjects, limit) + " (the details are for the first one)"
}

// stepTag says what a step's command changes and what it disrupts.
func stepTag(step finding.Step) string {
	place := map[finding.Effect]string{
		finding.WritesCluster: "the cluster", finding.WritesCloud: "the cloud account",
		finding.WritesHost: "the machine",
	}[step.Effect]
	switch {
	case place == "":
		return "[read-only]"
	case step.Disrupts == finding.Nothing:
		return "[changes " + place + ", no disruption]"
	}
	return "[changes " + place + ": " + step.Disrupts + "]"
}

// scopeLine says what was examined: first of all the context and the cloud account.
func scopeLine(d *diagnose.Diagnosis) string {
	scope := d.Scope
	parts := []string{"Saved files"}
	switch {
	case scope.Demo:
		parts[0] = "Demo incident"
	case scope.Context != "":
		parts[0] = "Context " + scope.Context
	}
	if scope.Account != "" {
		parts = append(parts, all.Providers.Named(scope.Cloud).Title+" account "+scope.Account)
	}
	if scope.Namespace != "" && scope.Target == "" {
		parts = append(parts, "namespace "+scope.Namespace)
	}
	parts = append(parts, scope.Allocators...)
	if scope.Target == "" {
		parts = append(parts, text.Count(scope.NodesRead, "node")+", "+text.Count(scope.PodsRead, "pod"))
	}
	if d.ObservedAt.Year() > 2000 {
		parts = append(parts, d.ObservedAt.Format("2006-01-02 15:04Z"))
	}
	return strings.Join(parts, " · ")
}

// verdict is the sentence for a diagnosis with no finding.
func verdict(d *diagnose.Diagnosis) string {
	isWhole := d.Scope.Target == "" && d.Scope.Namespace == ""
	targetKind, _, _ := d.Scope.Target.Split()
	switch {
	case len(d.Findings) > 0 || len(d.Undecided) > 0:
		return ""
	case d.HasFailedCheck():
		return "A check failed, but podberth does not know the cause."
	case d.IsInconclusive() && isWhole && d.Scope.NodesRead > 0 && d.Scope.PodsRead > 0:
		return "No cause found: podberth saw no network fault in the " + text.Count(d.Scope.NodesRead, "node") +
			" and " +
			text.Count(d.Scope.PodsRead, "pod") + " that it read. The cause may be in something that it could not read."
	case d.IsInconclusive():
		return "No cause found, but the cause may be in something that podberth could not read."
	case d.Scope.NodesRead+d.Scope.PodsRead == 0, d.Scope.Target != "" && targetKind != "Service":
		return "No cause found."
	}
	return "No cause found. If traffic to a Service still fails, check kube-proxy's rules and the load balancer, " +
		"which podberth cannot see."
}

func otherPodsLine(others []diagnose.OtherPods) string {
	total := 0
	var reasons []string
	for _, other := range others {
		total += other.Count
		reasons = append(reasons, fmt.Sprintf("%s (%d)", other.Reason, other.Count))
	}
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s for other reasons: %s.", text.Count(total, "pod"),
		text.Agree(total, "is waiting", "are waiting"), text.List(reasons, 4))
}
