package report_test

import (
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/internal/snapshot"
)

func TestCapacityShowsACaveatOnlyWhereItMatters(t *testing.T) {
	const doNotAdd, notCPU = "Do not add up", "not CPU or memory"
	twoNodes := func(total int) capacity.Report {
		node := capacity.Node{Room: capacity.Room{PodsAtLeast: 10}}
		return capacity.Report{
			Total: capacity.Group{Room: capacity.Room{PodsAtLeast: total}}, Nodes: []capacity.Node{node, node},
		}
	}
	answer := func(a capacity.Answer) capacity.Report { return capacity.Report{WhatIf: &capacity.Verdict{Answer: a}} }
	for name, test := range map[string]struct {
		report  capacity.Report
		caveat  string
		isShown bool
	}{
		"rows share addresses": {twoNodes(15), doNotAdd, true},
		"rows add up":          {twoNodes(20), doNotAdd, false},
		"yes":                  {answer(capacity.Yes), notCPU, true},
		"no":                   {answer(capacity.No), notCPU, false},
	} {
		var out strings.Builder
		err := report.Capacity(&out, report.Terminal{Width: 140}, &snapshot.Snapshot{}, &test.report, false)
		if err != nil || strings.Contains(out.String(), test.caveat) != test.isShown {
			t.Errorf("%s: want %q shown: %t, got %v:\n%s", name, test.caveat, test.isShown, err, &out)
		}
	}
}
