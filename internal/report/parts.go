package report

import (
	"fmt"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// evidenceLine names the cluster and the cloud account that a report is about, as a diagnosis does.
func evidenceLine(s *snapshot.Snapshot, allocators ...string) string {
	return scopeLine(&diagnose.Diagnosis{ObservedAt: s.ObservedAt, Scope: diagnose.Scope{
		Context: s.Source.Context, Demo: s.Source.Demo, Cloud: s.Cloud.Provider, Account: s.Cloud.Account,
		Allocators: allocators, NodesRead: len(s.Nodes), PodsRead: len(s.Pods),
	}})
}

func (p *Page) checkList(checks []cni.Check, topicWidth int) {
	for _, check := range checks {
		mark, tone := "✓", Plain
		switch check.Result {
		case cni.Failed:
			mark, tone = "✗", Bad
		case cni.Unknown:
			mark, tone = "?", Warn
		}
		p.Hang(fmt.Sprintf("  %s %-8s %-*s ", mark, check.Result, topicWidth, check.Topic), tone, check.Detail)
	}
}

func (p *Page) nextSteps(steps []finding.Step) { p.stepList("Next", steps) }

func (p *Page) stepList(heading string, steps []finding.Step) {
	if len(steps) == 0 {
		return
	}
	p.Blank()
	p.Line(Strong, heading)
	for i, step := range steps {
		number := fmt.Sprintf("  %d. ", i+1)
		p.Hang(number, Plain, step.Text+" "+stepTag(step))
		p.Command(len(number), step.Command)
	}
}

func (p *Page) missingEvidence(gaps []snapshot.Gap) {
	if len(gaps) > 0 {
		p.Blank()
	}
	for _, gap := range gaps {
		p.gap(gap)
	}
}

func (p *Page) gap(gap snapshot.Gap) {
	p.Hang("? gap  ", Plain, gap.Summary+" "+gap.Remedy)
	if gap.Command != "" {
		p.Command(len("? gap  "), gap.Command)
	}
}
