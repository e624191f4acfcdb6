package repair

import "github.com/podberth/podberth/internal/act/repair/fixresult"

// Forwarders.
type (
	Report  = fixresult.Report
	Refusal = fixresult.Refusal
)
