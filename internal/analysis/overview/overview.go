// Package overview joins the results of all the analyses, for a report that shows a whole cluster on one page.
package overview

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Answer is the result of the command that was run. It has one field set, or none.
type Answer struct {
	Diagnosis *diagnose.Diagnosis
	Capacity  *capacity.Report
	Subnets   []*blocks.Map
	Plan      *defrag.Plan
}

// Overview is an answer, with the other analyses' results around it.
type Overview struct {
	// IsDiagnosis means that the user asked for the diagnosis.
	IsDiagnosis bool
	Diagnosis   *diagnose.Diagnosis
	Capacity    *capacity.Report
	Subnets     []Subnet
}

// Subnet is the map of one subnet.
type Subnet struct {
	Picture *blocks.Picture
	// Plan is nil for a subnet that needs none.
	Plan *defrag.Plan
}

// Around runs the analyses whose results an answer lacks.
func Around(answer Answer, network *cni.Network) (o *Overview, err error) {
	o = &Overview{IsDiagnosis: answer.Diagnosis != nil, Diagnosis: answer.Diagnosis, Capacity: answer.Capacity}
	model := capacity.New(network)
	if o.Diagnosis == nil {
		if o.Diagnosis, err = diagnose.RunOn(network, diagnose.Options{}); err != nil {
			return nil, err
		}
	}
	if o.Capacity == nil {
		if o.Capacity, err = model.Report(""); err != nil {
			return nil, err
		}
	}
	subnets, err := answer.subnets(model, o.Capacity.Zone)
	if err != nil {
		return nil, err
	}
	for _, subnet := range subnets {
		plan := answer.Plan
		if plan == nil {
			plan = sketch(network, subnet)
		}
		o.Subnets = append(o.Subnets, Subnet{blocks.Draw(network.Snapshot, subnet, netip.Prefix{}), plan})
	}
	return o, nil
}

// subnets returns those that the user asked about, or else those in use, fullest first.
func (a Answer) subnets(model *capacity.Model, zone string) ([]*blocks.Map, error) {
	switch {
	case a.Plan != nil:
		return model.Accounts(a.Plan.Subnet, netip.Prefix{})
	case a.Subnets != nil:
		return a.Subnets, nil
	}
	subnets := slices.DeleteFunc(model.SubnetsInUse(), func(m *blocks.Map) bool {
		return !m.Known || len(m.Blocks) == 0 || zone != "" && m.Subnet.Zone != zone
	})
	slices.SortStableFunc(subnets, func(a, b *blocks.Map) int { return cmp.Compare(a.Free, b.Free) })
	return subnets, nil
}

// sketch returns a plan for a subnet that is short of the prefixes that its nodes use, and otherwise nil.
func sketch(network *cni.Network, subnet *blocks.Map) *defrag.Plan {
	usesPrefixes := func(node *snapshot.Node) bool { return network.Count(node).UsesPrefixes() }
	if !subnet.IsFragmented() || !slices.ContainsFunc(network.Snapshot.Nodes, usesPrefixes) {
		return nil
	}
	// Where the evidence allows no plan, the gaps say what is missing.
	plan, err := defrag.Make(network, defrag.Request{Subnet: subnet.Subnet.ID, Sketch: true})
	if err != nil || len(plan.Freed) == 0 {
		return nil
	}
	return plan
}
