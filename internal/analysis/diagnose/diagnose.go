// Package diagnose names the causes of missing pod addresses, missing networks and stale endpoints.
// It is pure: a snapshot in, a result out.
package diagnose

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// Options narrow a diagnosis.
type Options struct {
	// Target is the one Pod, Node, Service or Deployment to walk the checks for.
	// Without a namespace it is found by name.
	Target snapshot.Ref
	// Namespace keeps only what bears on that namespace.
	Namespace string
	// CheckManifests accepts evidence that shows no running cluster, as in CI.
	CheckManifests bool
}

// analysis is one run over one snapshot.
type analysis struct {
	snapshot   *snapshot.Snapshot
	network    *cni.Network
	disruption *disruption.Cluster

	cases       []*nodeCase
	caseOf      map[string]*nodeCase
	agents      []*cni.Agents
	outages     map[snapshot.Role]*outage
	queues      []*queue
	others      map[*snapshot.Pod]string
	logsOf      map[snapshot.Key][]cni.Message
	newestLease time.Time
	deletions   map[snapshot.Key]time.Time
	holders     map[netip.Addr]*snapshot.Pod
	unreadPods  []*snapshot.Pod
	findings    ledger
	undecided   []Undecided
	notes       []note
	// suspects are the Services with a mismatch, however fresh.
	suspects []snapshot.Key
}

// note is a remark that is neither a finding nor a risk.
type note struct {
	about finding.Subject
	text  string
}

// Run diagnoses a sealed snapshot. It fails only when the target is not in the evidence.
func Run(s *snapshot.Snapshot, options Options) (*Diagnosis, error) {
	return RunOn(all.Detect(s), options)
}

// RunOn is Run for a caller that has detected the allocators already.
func RunOn(network *cni.Network, options Options) (*Diagnosis, error) {
	s := network.Snapshot
	a := &analysis{
		snapshot: s, network: network, disruption: disruption.In(s),
		caseOf: map[string]*nodeCase{}, outages: map[snapshot.Role]*outage{},
		others: map[*snapshot.Pod]string{}, logsOf: map[snapshot.Key][]cni.Message{},
	}
	// These two walk every pod and need nothing of the nodes' cases, so each runs beside them with state of its own.
	var side sync.WaitGroup
	var faulty []serviceFaults
	var budgetRisks []finding.Finding
	ofEndpoints := &analysis{snapshot: s}
	side.Go(func() { faulty = ofEndpoints.compareEndpoints() })
	side.Go(func() { budgetRisks = (&analysis{snapshot: s, disruption: disruption.In(s)}).budgetRisks() })

	a.openCases()
	a.sortPods()
	a.findOutages()
	for _, c := range a.cases {
		a.examine(c)
	}
	a.countUnscheduled()
	a.checkScaleUps()
	a.checkWebhooks()
	a.checkProxies()
	a.checkDrains()
	capacityRisks := capacity.Risks(network)

	side.Wait()
	a.notes = append(a.notes, ofEndpoints.notes...)
	for _, found := range faulty {
		a.reportEndpoints(found.service, found.faults)
	}
	risks := a.risks(slices.Concat(capacityRisks, budgetRisks))

	view, err := a.newView(options)
	if err != nil {
		return nil, err
	}
	return a.result(view, risks), nil
}

func (a *analysis) result(v *view, risks []finding.Finding) *Diagnosis {
	s := a.snapshot
	d := &Diagnosis{
		APIVersion: finding.APIVersion, Kind: "Diagnosis", ObservedAt: s.ObservedAt,
		Scope: Scope{
			Context: s.Source.Context, Demo: s.Source.Demo, Cloud: s.Cloud.Provider, Account: s.Cloud.Account,
			Namespace: v.Namespace, NodesRead: len(s.Nodes), PodsRead: len(s.Pods),
		},
	}
	for _, allocator := range a.network.Allocators() {
		d.Scope.Allocators = append(d.Scope.Allocators, allocator.Name())
	}
	for _, f := range a.findings.close() {
		if v.showsFinding(&f) {
			d.Findings = append(d.Findings, f)
		}
	}
	for _, risk := range risks {
		if v.showsRisk(&risk) {
			d.Risks = append(d.Risks, risk)
		}
	}
	for _, undecided := range a.undecided {
		if v.showsUndecided(undecided) {
			d.Undecided = append(d.Undecided, undecided)
		}
	}
	for _, n := range a.notes {
		if v.shows(n.about) {
			d.Notes = append(d.Notes, n.text)
		}
	}
	d.OtherPods = a.countOthers(v)
	d.Gaps = a.gaps(v)
	d.Wishes = a.wishes(v)
	if v.hasTarget() {
		d.Scope.Target, d.Checks = v.Target.Subject(), a.walk(v, d)
		d.Next = a.stepsForService(v, d)
	}
	return d
}
