package monitor

import (
	"context"

	"github.com/podberth/podberth/internal/snapshot"

	"github.com/go-logr/logr"

	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/finding"
)

// Repairer acts on the findings of each pass.
type Repairer interface {
	Observe(context.Context, *snapshot.Snapshot, []finding.Finding) []repair.Outcome
	// Forget is called after a pass without evidence, which cannot say that a fault has lasted.
	Forget()
}

// happensOnce tells a result that is an event from one that repeats for as long as it holds.
func happensOnce(result repair.Result) bool {
	return result == repair.Acted || result == repair.Repaired || result == repair.Failed
}

func (m *Monitor) repair(ctx context.Context, found *analysis) {
	for _, result := range repair.Results() {
		if happensOnce(result) {
			m.increase(repairsMade, 0, string(result))
		}
	}
	withheld := map[finding.Subject]repair.Result{}
	var outcomes []repair.Outcome
	for _, repairer := range m.options.Repairers {
		outcomes = append(outcomes, repairer.Observe(ctx, found.snap, found.Findings)...)
	}
	for _, outcome := range outcomes {
		if happensOnce(outcome.Result) {
			m.increase(repairsMade, 1, string(outcome.Result))
		} else {
			withheld[outcome.Subject] = outcome.Result
		}
		if m.withheld[outcome.Subject] != outcome.Result {
			logr.FromContextOrDiscard(ctx).Info("Automatic repair",
				"subject", outcome.Subject, "result", outcome.Result, "action", outcome.Action, "detail", outcome.Message)
		}
	}
	m.withheld = withheld
}

func (s samples) addWithheld(withheld map[finding.Subject]repair.Result) {
	for _, result := range repair.Results() {
		if !happensOnce(result) {
			s.add(repairsWithheld, 0, string(result))
		}
	}
	for _, result := range withheld {
		s.add(repairsWithheld, 1, string(result))
	}
}
