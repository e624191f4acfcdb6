// Package result holds what drain, release and status report. Its JSON is a contract. It imports no client.
package result

import (
	"slices"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/snapshot"
)

// Driver is who does the work of a drain.
type Driver string

// The drivers.
const (
	ThisCommand  Driver = "this-command"
	OtherCommand Driver = "other-command"
	Controller   Driver = "controller"
)

// Drain is how a podberth drain stands.
type Drain struct {
	APIVersion  string `json:"apiVersion"`
	Kind        string `json:"kind"`
	Maintenance string `json:"maintenance"`
	DryRun      bool   `json:"dryRun"`
	// Succeeded means that every node is drained or, in a dry run, that nothing is foreseen to prevent it.
	Succeeded bool        `json:"succeeded"`
	Problems  []Problem   `json:"problems"`
	Nodes     []DrainNode `json:"nodes"`
	Driver    Driver      `json:"-"`
	// Notices are about the command rather than a node.
	Notices []string `json:"-"`
	// Retrying is an error that the command tries to outlast, such as an API server that does not answer.
	Retrying error `json:"-"`
	// HasController means that a controller runs, whoever the driver is.
	HasController bool `json:"-"`
	// Recorded means that the cluster may have the order.
	Recorded bool `json:"-"`
	// Connection holds the flags that aim a printed command at this cluster, each after a space.
	Connection string `json:"-"`
}

// AimPods returns a copy of stored pod statuses, with the connection's flags added to the commands of their surges.
// A third party's responder never makes a pod Held or Surging, so its messages stay as they are.
func AimPods(pods []api.PodStatus, connection string) []api.PodStatus {
	pods = slices.Clone(pods)
	for i, pod := range pods {
		if pod.State == api.PodHeld || pod.State == api.PodSurging {
			pods[i].Message = protocol.Aim(pod.Message, connection)
		}
	}
	return pods
}

// DrainNode is how one node of a drain stands.
type DrainNode struct {
	Name        string          `json:"name"`
	Phase       api.Phase       `json:"phase"`
	Message     string          `json:"message"`
	WasCordoned bool            `json:"wasCordoned"`
	PodsLeft    *int32          `json:"podsLeft"`
	Pods        []api.PodStatus `json:"pods"`
	// Removed are the pods that went while the command ran, as namespace/name.
	Removed []string `json:"removed"`
	// Then is how far --then has come on this node, and is empty before its turn or without that flag.
	Then ThenStage `json:"then"`
	// Expected are the pods that have yet to be seen gone, by UID.
	Expected map[string]snapshot.Key `json:"-"`
}

// ThenStage is a step of drain --then.
type ThenStage string

// The stages.
const (
	ThenRunning  ThenStage = "Running" // the user's command
	ThenWaiting  ThenStage = "Waiting" // for the node to be back
	ThenReleased ThenStage = "Released"
	ThenFailed   ThenStage = "Failed"
)

// Code names a kind of problem. Codes are part of the public contract.
type Code string

// The codes.
const (
	DaemonSetPods    Code = "daemonset-pods"
	UnmanagedPods    Code = "unmanaged-pods"
	LocalData        Code = "local-data"
	BudgetNeverOpens Code = "budget-never-opens"
	BudgetsOverlap   Code = "budgets-overlap"
	BudgetClosed     Code = "budget-closed"
	BudgetBypassed   Code = "budget-bypassed"
	EvictionWebhook  Code = "eviction-webhook"
	EvictionRefused  Code = "eviction-refused"
	LastReplica      Code = "last-replica"
	DoNotDisrupt     Code = "do-not-disrupt"
	Responders       Code = "responders"
	SurgeBlocked     Code = "surge-blocked"
	ToleratesCordon  Code = "tolerates-cordon"
	NoRoom           Code = "no-room"
	NoAddresses      Code = "no-addresses"
	Unchecked        Code = "unchecked"
	UnusedDowntime   Code = "allow-downtime-unused"
	UnresponsiveNode Code = "node-not-ready"
	StuckTerminating Code = "stuck-terminating"
	OtherDrain       Code = "other-drain"
	HandoverLimited  Code = "handover-limited"
)

// Severity is what a problem does to the drain.
type Severity string

// The severities, most severe first.
const (
	Refuses Severity = "refuses" // as kubectl drain does: nothing on the node is evicted
	Blocks  Severity = "blocks"  // the drain begins, and cannot finish as things are
	Warns   Severity = "warns"
)

// Problem is something that the checks before a drain found.
type Problem struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Summary  string   `json:"summary"`
	// Pods are those concerned, as namespace/name.
	Pods   []string `json:"pods"`
	Remedy string   `json:"remedy"`
}
