package diagnose

import (
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/analysis/disruption"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// FirstAidVariant is that of a finding which only stands because fix's cordon keeps pods from showing it.
const FirstAidVariant = "first-aid"

// FirstAidReason returns the reason that fix records with a cordon. The diagnosis reads it back.
func FirstAidReason(cause *finding.Finding) string {
	return fmt.Sprintf(firstAidFormat, cause.Code, cause.Subject)
}

const firstAidFormat = "first aid for %s on %s"

// showsWithoutPods are the causes that the rules find on an empty node too, so that their silence proves a cure.
var showsWithoutPods = []finding.Code{
	finding.CNIAgentDown, finding.IPAMUnhealthy, finding.RouteMissing, finding.NetworkConditionStale,
	finding.PodCIDRMissing, finding.ClusterCIDRExhausted, finding.PodSubnetMissing,
}

// checkFirstAid keeps a cause in view while our own cordon hides its symptoms.
func (a *nodeAnalysis) checkFirstAid() {
	for _, c := range a.cases {
		if !c.Node.Unschedulable || len(c.Causes) > 0 || disruption.HasAddressTaint(c.Node) {
			continue
		}
		reason, found := a.disruption.FirstAidReason(c.Node)
		if !found {
			continue
		}
		var code finding.Code
		var subject finding.Subject
		_, err := fmt.Sscanf(reason, firstAidFormat, &code, &subject)
		isKnown := err == nil && slices.Contains(finding.FindingCodes(), code)
		f := finding.New(code, FirstAidVariant, subject,
			"podberth fix has cordoned the node, so no pod fails there now. The cause may still be there.")
		f.Confidence, f.Zone = finding.Likely, c.Node.Zone()
		f.Add(finding.FromState, `%s is cordoned as "%s"`, c.NodeName(), text.Shorten(reason, 140))
		f.Advise(
			finding.Cluster("Fix the cause, then check the node with a test pod",
				text.Command("podberth verify --node %s", c.NodeName()), finding.Nothing),
			finding.Release("Then uncordon the node", text.Command("podberth release %s", c.NodeName()),
				finding.Nothing))
		if isKnown && !slices.Contains(showsWithoutPods, code) && !a.hasRoomAgain(code, subject) {
			a.findings.add(f).harms(c)
			continue
		}
		a.undecided = append(a.undecided, Undecided{
			Subject: c.Subject(), Zone: f.Zone, Evidence: f.Evidence, Steps: f.Steps,
			Summary: "The node is still cordoned by podberth fix, although the cause is no longer visible.",
		})
	}
}

// TaintedVariant is that of a finding which is known from the record that the controller keeps with its taint.
const TaintedVariant = "tainted"

// checkAddressTaints keeps a cause in view for as long as the controller's taint stands.
func (a *nodeAnalysis) checkAddressTaints() {
	for _, c := range a.cases {
		if !disruption.HasAddressTaint(c.Node) {
			continue
		}
		kept, _ := disruption.AddressTaintOf(c.Node)
		f := finding.New(kept.Code, TaintedVariant, kept.Subject, "The podberth controller has tainted the node, and "+
			"keeps new pods off it until test pods get IP addresses there. It found this: %s",
			text.Shorten(kept.Summary, 300))
		f.Confidence, f.Zone = finding.Likely, c.Node.Zone()
		f.Add(finding.FromState, "%s has had the taint %s%s", c.NodeName(), disruption.NoAddresses,
			a.snapshot.For(kept.Since))
		f.Advise(
			c.DescribeNode("See what the controller found. Once you fix the cause, it removes the taint"),
			finding.Release("Or remove the taint yourself", text.Command("podberth release %s", c.NodeName()),
				"new pods may get stuck there"))
		switch e := a.findings.find(kept.Code, kept.Subject); {
		case !slices.Contains(finding.FindingCodes(), kept.Code):
			a.undecided = append(a.undecided, Undecided{
				Subject: c.Subject(), Zone: f.Zone, Evidence: f.Evidence, Steps: f.Steps,
				Summary: "The node has podberth's taint for nodes without IP addresses, but the reason was " +
					"not recorded.",
			})
		case e == nil:
			a.findings.add(f).harms(c)
		default:
			if e.Evidence = append(e.Evidence, f.Evidence...); !slices.Contains(e.cases, c) {
				e.harms(c)
			}
		}
	}
}

// hasRoomAgain reports a subnet that was full or fragmented, and now has a block's worth of addresses.
func (a *nodeAnalysis) hasRoomAgain(code finding.Code, subject finding.Subject) bool {
	return slices.ContainsFunc(a.network.Pools(), func(pool *cni.Pool) bool {
		return pool.ID == subject.Name() && (code == finding.SubnetFragmented && pool.FreeBlocks.Value > 0 ||
			code == finding.SubnetExhausted && pool.Free.Value >= blocks.Size)
	})
}
