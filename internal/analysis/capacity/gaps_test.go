package capacity_test

import (
	"slices"
	"testing"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/eksfixture"
)

func hasGap(gaps []snapshot.Gap, kind snapshot.Kind) bool {
	return slices.ContainsFunc(gaps, func(gap snapshot.Gap) bool { return gap.Kind == kind })
}

func reportOf(t *testing.T, model *capacity.Model, zone string) *capacity.Report {
	t.Helper()
	r, err := model.Report(zone)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestGapsOfOneZoneAreNotShownForAnother(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	doubtful := c.AddSubnet("subnet-a", "10.0.0.0/25", "a")
	doubtful.AddNode("a", "m5.large", 110, 4)
	doubtful.AddNode("novel", "z99.large", 110, 5)
	doubtful.Available -= 4
	c.AddSubnet("subnet-b", "10.0.4.0/22", "b").AddNode("b", "m5.large", 110, 4)
	model := capacity.New(c.Network())
	for zone, want := range map[string]bool{"": true, "a": true, "b": false} {
		gaps := reportOf(t, model, zone).Gaps
		if hasGap(gaps, snapshot.KindInterface) != want || hasGap(gaps, snapshot.KindInstanceType) != want {
			t.Errorf("zone %q: got %+v", zone, gaps)
		}
	}
	if gaps := model.MapGaps(); !hasGap(gaps, snapshot.KindInterface) || hasGap(gaps, snapshot.KindInstanceType) {
		t.Errorf("a map needs every interface, and no instance type: got %+v", gaps)
	}
}

func TestGapsAboutNewNodesAreNotShownForPods(t *testing.T) {
	c := twoZones(nil)
	c.Gaps = []snapshot.Gap{{Kind: "PodRange"}, {Kind: snapshot.KindReservation}}
	model := capacity.New(c.Network())
	for _, change := range []capacity.Change{{Pods: 1}, {Nodes: 1}, {Pods: 1, Nodes: 1}} {
		r := reportOf(t, model, "")
		r.SetWhatIf(whatIf(t, model, change))
		if hasGap(r.Gaps, "PodRange") != (change.Nodes > 0) || !hasGap(r.Gaps, snapshot.KindReservation) {
			t.Errorf("%+v: got %s with %+v", change, r.WhatIf.Answer, r.Gaps)
		}
	}
}
