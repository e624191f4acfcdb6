// Package diagnose names the causes of missing pod addresses, missing networks and stale endpoints.
// It is pure: a snapshot in, a result out.
package diagnose

import (
	"slices"
	"sync"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/drains"
	"github.com/podberth/podberth/internal/analysis/endpoints"
	clouds "github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Options narrow a diagnosis.
type Options struct {
	// Target is the one pod, node, Service, workload or label selector to walk the checks for.
	// Without a namespace it is found by name.
	Target snapshot.Ref
	// Namespace keeps only what bears on that namespace.
	Namespace string
	// CheckManifests accepts evidence that shows no running cluster, as in CI.
	CheckManifests bool
}

// What the CNIs and the clouds declare. A pasted error may come with nothing else that shows either.
var (
	symptoms    = all.Symptoms
	cloudErrors = clouds.Providers.Errors()
)

// Run diagnoses a sealed snapshot. It fails only when the target is not in the evidence.
func Run(s *snapshot.Snapshot, options Options) (*Diagnosis, error) {
	return RunOn(all.Detect(s), options)
}

// RunOn is Run for a caller that has detected the allocators already.
func RunOn(network *cni.Network, options Options) (*Diagnosis, error) {
	s, nodes := network.Snapshot, newNodeAnalysis(network)
	// These two walk every pod and need nothing of the nodes' cases, so they run beside them.
	var side sync.WaitGroup
	var ofEndpoints endpoints.Result
	var ofDrains drains.Result
	side.Go(func() { ofEndpoints = endpoints.Check(s) })
	side.Go(func() { ofDrains = drains.Check(s) })
	nodes.check()
	risks := slices.Concat(capacity.Risks(network), driftRisks(s, network.Plugins))
	side.Wait()

	v, err := newView(nodes, options)
	if err != nil {
		return nil, err
	}
	for _, f := range slices.Concat(ofEndpoints.Findings, ofDrains.Findings) {
		nodes.findings.add(f)
	}
	for _, f := range ofDrains.Open {
		nodes.undecided = append(nodes.undecided, Undecided{
			Subject: f.Subject, Zone: f.Zone, Summary: f.Summary, Evidence: f.Evidence,
			Possible: []finding.Code{f.Code}, Affected: f.Affected, Steps: f.Steps,
		})
	}
	risks = nodes.findings.openRisks(append(risks, ofDrains.Risks...))
	d := v.result(risks, slices.Concat(nodes.notes, ofEndpoints.Notes, ofDrains.Notes))
	d.FollowUp = snapshot.FollowUp{Logs: v.logsToFetch(), Services: v.servicesToRecheck(ofEndpoints.Suspects)}
	return d, nil
}

func (v *view) result(risks []finding.Finding, notes []finding.Note) *Diagnosis {
	s := v.snapshot
	d := &Diagnosis{
		APIVersion: finding.APIVersion, Kind: "Diagnosis", ObservedAt: s.ObservedAt,
		Scope: Scope{
			Context: s.Source.Context, Demo: s.Source.Demo, Cloud: s.Cloud.Provider, Account: s.Cloud.Account,
			Namespace: v.Namespace, NodesRead: len(s.Nodes), PodsRead: len(s.Pods),
		},
	}
	for _, allocator := range v.nodes.network.Allocators() {
		d.Scope.Allocators = append(d.Scope.Allocators, allocator.Name())
	}
	for _, f := range v.nodes.findings.close() {
		if v.showsFinding(&f) {
			d.Findings = append(d.Findings, f)
		}
	}
	for _, risk := range risks {
		if v.showsRisk(&risk) {
			d.Risks = append(d.Risks, risk)
		}
	}
	for _, undecided := range v.nodes.undecided {
		if v.showsUndecided(undecided) {
			d.Undecided = append(d.Undecided, undecided)
		}
	}
	for _, n := range notes {
		if v.shows(n.About) {
			d.Notes = append(d.Notes, n.Text)
		}
	}
	d.OtherPods = v.countOthers()
	d.Gaps = v.gaps()
	if v.hasTarget() {
		d.Scope.Target, d.Checks = v.Target.Subject(), v.walk(d)
		d.Next = v.stepsForService(d)
	}
	return d
}
