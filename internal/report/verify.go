package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/text"
)

// Verification writes what a test pod proved and, where it failed, the diagnosis.
func Verification(w io.Writer, terminal Terminal, r *verifyresult.Result) error {
	p := NewPage(terminal)
	p.Line(Faint, "Context "+r.Context)
	p.Blank()
	where := r.Node
	if r.Zone != "" {
		where += " in " + r.Zone
	}
	isTrafficLost := slices.ContainsFunc(r.Paths, func(path verifyresult.Path) bool {
		return path.Result == cni.Failed
	})
	switch {
	case isTrafficLost:
		p.Hang("✗ ", Bad, where+" gave a pod an IP address, but some test traffic did not arrive.")
	case r.HasFailed():
		p.Hang("✗ ", Bad, where+" failed the test.")
	case !r.Passed:
		p.Hang("? ", Warn, where+" gave a pod an IP address, but its traffic could not be tested in full.")
	case r.Allocation == verifyresult.WarmAddress:
		p.Hang("✓ ", Good, where+" gave a pod an IP address, but a warm one that was already allocated.")
	default:
		p.Hang("✓ ", Good, where+" gave a pod an IP address.")
	}
	if r.Chosen != "" {
		p.Hang("  ", Plain, "It was chosen because "+r.Chosen+".")
	}
	if len(r.AlsoFailing) > 0 {
		p.Hang("  ", Warn,
			"These nodes are failing or failed recently, and were not tested: "+text.List(r.AlsoFailing, 3)+".")
	}
	p.Blank()
	p.checkList(r.Checks, 16)
	for _, leftover := range r.Leftovers {
		p.Hang("! ", Warn, string(leftover)+" could not be removed in time; it will be deleted automatically.")
	}
	p.nextSteps(r.Next)
	if r.Diagnosis != nil {
		p.Blank()
	}
	if err := p.writeTo(w); err != nil || r.Diagnosis == nil {
		return err
	}
	// The checks above stand in for the diagnosis's own, and "nothing wrong" would contradict them.
	diagnosis := *r.Diagnosis
	if diagnosis.Checks = nil; len(diagnosis.Findings) == 0 && !diagnosis.IsInconclusive() {
		why := "it treats a failure that is under a minute old as a normal start-up delay"
		if isTrafficLost {
			why = "no Kubernetes object shows a node's routes or Service rules"
		}
		_, err := fmt.Fprintln(w, "The diagnosis found no cause: "+why+".")
		return err
	}
	return Diagnosis(w, terminal, &diagnosis, false)
}
