// Package fleet joins one command's results for many clusters. It is pure.
package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/finding"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Outcome is how one cluster stands. The worst comes first.
type Outcome int

// The outcomes.
const (
	// Bad is a finding, or the answer no.
	Bad Outcome = iota
	Unread
	// Open means that a gap may hide a cause, or leaves the answer unknown.
	Open
	// Noted is nothing wrong, with something to see.
	Noted
	Fine
)

// Cluster is one cluster's result.
type Cluster[T any] struct {
	Context string `json:"context"`
	// Error says why the cluster could not be read, or is empty.
	Error string `json:"error"`
	// Result is the command's usual object. For a cluster that was not read it has only that gap.
	Result  *T      `json:",embed"` //nolint:staticcheck // It does not know this option of json/v2.
	Outcome Outcome `json:"-"`
	// Severity orders the clusters of one outcome, the highest first.
	Severity int                   `json:"-"`
	Ranges   []capacity.CloudRange `json:"-"`
	// Connection holds the flags that aim a command at the cluster, each after a space.
	Connection string `json:"-"`
}

// Fleet is the results of all the clusters.
type Fleet[T any] struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Clusters   []Cluster[T] `json:"clusters"`
	// Subnets are those that the clusters use, each once. FreeAddresses is the sum of the counts that are known.
	Subnets       []Subnet `json:"subnets"`
	FreeAddresses int      `json:"freeAddresses"`
}

// Subnet is a subnet, or a secondary range, with the clusters that use it.
type Subnet struct {
	capacity.CloudRange
	Contexts []string `json:"contexts"`
}

// Join orders some clusters, worst first, and finds the subnets that they share.
func Join[T any](kind string, clusters []Cluster[T]) *Fleet[T] {
	f := &Fleet[T]{APIVersion: finding.APIVersion, Kind: kind, Clusters: slices.Clone(clusters)}
	slices.SortFunc(f.Clusters, func(a, b Cluster[T]) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(b.Severity, a.Severity),
			cmp.Compare(a.Context, b.Context))
	})
	byKey := map[string]Subnet{}
	for _, cluster := range f.Clusters {
		for _, used := range cluster.Ranges {
			subnet := byKey[used.Key]
			// A cluster lowers the cloud's count by what only it can see, so the lowest is the truest.
			if free := used.FreeAddresses; !subnet.FreeAddresses.Known ||
				free.Known && free.Value < subnet.FreeAddresses.Value {
				subnet.CloudRange = used
			}
			subnet.Contexts = append(subnet.Contexts, cluster.Context)
			slices.Sort(subnet.Contexts)
			byKey[used.Key] = subnet
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		f.Subnets, f.FreeAddresses = append(f.Subnets, byKey[key]), f.FreeAddresses+byKey[key].FreeAddresses.Value
	}
	return f
}

// Worst returns the outcome of the whole fleet, which has at least one cluster.
func (f *Fleet[T]) Worst() Outcome { return f.Clusters[0].Outcome }

// SharesWith returns the other clusters that use one of a cluster's subnets in a zone or, for "", in any.
func (f *Fleet[T]) SharesWith(context, zone string) []string {
	others := sets.New[string]()
	for _, subnet := range f.Subnets {
		if slices.Contains(subnet.Contexts, context) && (zone == "" || subnet.Zone == "" || subnet.Zone == zone) {
			others.Insert(subnet.Contexts...)
		}
	}
	return sets.List(others.Delete(context))
}

// OfCapacity returns how a capacity report stands. It is for a single cluster too.
func OfCapacity(r *capacity.Report) Outcome {
	switch {
	case r.WhatIf != nil:
		return map[capacity.Answer]Outcome{capacity.Yes: Fine, capacity.No: Bad,
			capacity.Unknown: Open}[r.WhatIf.Answer]
	case r.IsInconclusive():
		return Open
	}
	return Fine
}

// OfDiagnosis returns how a diagnosis stands. It is for a single cluster too.
func OfDiagnosis(d *diagnose.Diagnosis, failsOnRisk bool) Outcome {
	switch {
	case len(d.Findings) > 0, failsOnRisk && len(d.Risks) > 0:
		return Bad
	case d.IsInconclusive():
		return Open
	case len(d.Risks) > 0:
		return Noted
	}
	return Fine
}
