package verify

import "github.com/podberth/podberth/internal/act/verify/verifyresult"

// Result is a forwarder.
type Result = verifyresult.Result

// NewAllocation is a forwarder.
const NewAllocation = verifyresult.NewAllocation
