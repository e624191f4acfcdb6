package verify

import (
	"fmt"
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

	isIncomplete bool
}

// Allocation says what it took to give the test pod its address.
type Allocation string

// The allocations.
const (
	NewAllocation     Allocation = "new"
	WarmAddress       Allocation = "warm" // the node held it already, so nothing shows that it can get more
	UnknownAllocation Allocation = "unknown"
)

// The checks.
const (
	checkAddress      cni.Topic = "address"
	checkAllocation   cni.Topic = "new allocation"
	checkConnectivity cni.Topic = "connectivity"
	checkService      cni.Topic = "Service rules"
	checkConditions   cni.Topic = "node conditions"
	checkTaints       cni.Topic = "taints"
	checkPodCIDR      cni.Topic = "podCIDR"
)

func (r *Result) check(topic cni.Topic, result cni.Result, format string, args ...any) {
	r.Checks = append(r.Checks, cni.Check{Topic: topic, Result: result, Detail: fmt.Sprintf(format, args...)})
}

// skip records a check that could not be run, which keeps the test from passing.
func (r *Result) skip(topic cni.Topic, format string, args ...any) {
	r.isIncomplete = true
	r.check(topic, cni.Unknown, "not tested: "+format, args...)
}

// HasFailed reports that a check failed. A test that neither passed nor failed is incomplete.
func (r *Result) HasFailed() bool {
	return slices.ContainsFunc(r.Checks, func(check cni.Check) bool { return check.Result == cni.Failed })
}
