// Package verifyresult is what verify reports. It imports no client.
package verifyresult

import (
	"slices"
	"time"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
)

// Result is what a test pod proved. Its JSON form is part of the public contract.
type Result struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	ObservedAt time.Time `json:"observedAt"`
	Context    string    `json:"context"`
	// Passed means that no check failed, and that none which was asked for was left untested.
	Passed bool   `json:"passed"`
	Zone   string `json:"zone"`
	Node   string `json:"node"`
	// Chosen says why a zone's test ran on this node, and AlsoFailing are its other nodes that were failing.
	Chosen      string   `json:"chosen"`
	AlsoFailing []string `json:"alsoFailing"`
	// Address is "", and SecondsToAddress null, where the pod got none.
	Address          string     `json:"address"`
	SecondsToAddress *float64   `json:"secondsToAddress"`
	Allocation       Allocation `json:"allocation"`
	// PeerNode is the first of PeerNodes, the other nodes of a test of connectivity.
	PeerNode  string      `json:"peerNode"`
	PeerNodes []string    `json:"peerNodes"`
	Paths     []Path      `json:"paths"`
	Checks    []cni.Check `json:"checks"`
	// Diagnosis is null unless a check failed.
	Diagnosis *diagnose.Diagnosis `json:"diagnosis"`
	Next      []finding.Step      `json:"next"`
	// Leftovers are the Jobs and the Service that could not be removed. They expire by themselves.
	Leftovers []finding.Subject `json:"leftovers"`
}

// Allocation says what it took to give the test pod its address.
type Allocation string

// The allocations.
const (
	NewAllocation     Allocation = "new"
	WarmAddress       Allocation = "warm" // the node held it already, so nothing shows that it can get more
	UnknownAllocation Allocation = "unknown"
)

// HasFailed reports that a check failed. A test that neither passed nor failed is incomplete.
func (r *Result) HasFailed() bool {
	return slices.ContainsFunc(r.Checks, func(check cni.Check) bool { return check.Result == cni.Failed })
}

// Path is one way from a pod on one node to a pod on another, or on the same.
type Path struct {
	From   string     `json:"from"`
	To     string     `json:"to"`
	Via    Via        `json:"via"`
	Result cni.Result `json:"result"`
	// Detail says why it failed or was not tested.
	Detail string `json:"detail"`
}

// Via is how a path addresses the pod at its end.
type Via string

// The kinds of path.
const (
	Direct             Via = "pod"
	ThroughService     Via = "service"
	ThroughNewEndpoint Via = "replaced-endpoint" // the same Service, after its endpoint was replaced
)
