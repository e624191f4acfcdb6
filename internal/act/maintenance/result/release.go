package result

// Release is the result of podberth release.
type Release struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	DryRun     bool           `json:"dryRun"`
	Nodes      []ReleasedNode `json:"nodes"`
	// MayMissMaintenance means that the user may not list NodeMaintenances, so one that has not reached
	// its nodes yet goes on.
	MayMissMaintenance bool `json:"mayMissMaintenance"`
}

// ReleasedNode is what a release did to one node.
type ReleasedNode struct {
	Name string `json:"name"`
	// Ended are the maintenances that this release ends, and HeldBy those that go on.
	Ended  []string `json:"ended"`
	HeldBy []string `json:"heldBy"`
	// ShutdownDismissed means that an interrupted shutdown is no longer reported.
	ShutdownDismissed bool `json:"shutdownDismissed"`
	// TaintRemoved means that the taint of a node without IP addresses is gone.
	TaintRemoved bool `json:"taintRemoved"`
	Cordoned     bool `json:"cordoned"`
	// RolledBack are the pods, as namespace/name, whose surge had outlived its node's record.
	RolledBack []string `json:"rolledBack"`
	// Waiting says why the release is not complete, or is empty.
	Waiting string `json:"waiting"`
}
