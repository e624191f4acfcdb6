package verify

import (
	"fmt"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
)

// recorder fills in the result of a run.
type recorder struct {
	verifyresult.Result
	isIncomplete bool
}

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

func (r *recorder) check(topic cni.Topic, result cni.Result, format string, args ...any) {
	r.Checks = append(r.Checks, cni.Check{Topic: topic, Result: result, Detail: fmt.Sprintf(format, args...)})
}

// skip records a check that could not be run, which keeps the test from passing.
func (r *recorder) skip(topic cni.Topic, format string, args ...any) {
	r.isIncomplete = true
	r.check(topic, cni.Unknown, "not tested: "+format, args...)
}
