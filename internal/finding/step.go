package finding

// Effect says what a step's command touches. It says nothing of what the step's text goes on to advise.
type Effect string

// The effects.
const (
	Reads         Effect = "read"
	WritesCluster Effect = "write-kubernetes"
	WritesCloud   Effect = "write-cloud"
	WritesHost    Effect = "write-host"
)

// Step is one thing to do, with its command filled in.
type Step struct {
	Text string `json:"text"`
	// Command is for a POSIX shell. Build it with text.Command, which quotes what the cluster named.
	Command string `json:"command"`
	Effect  Effect `json:"effect"`
	// Disrupts says what the step interrupts, or "nothing".
	Disrupts string `json:"disrupts"`
	// Purpose and Pod tell code what the command does, so that nothing has to read the command.
	Purpose Purpose `json:"-"`
	// Pod is the pod that the command reads or deletes. It is always set for a component, such as a CNI agent.
	Pod Subject `json:"-"`
}

// Purpose marks the steps that fix treats differently from the rest.
type Purpose int

// The purposes.
const (
	Other    Purpose = iota
	Plans            // podberth capacity or defrag, which lead to a change in the cloud account
	Fixes            // podberth fix
	Releases         // podberth release
)

// Nothing is the Disrupts of a harmless step.
const Nothing = "nothing"

// Read returns a step that only looks.
func Read(text, command string) Step {
	return Step{Text: text, Command: command, Effect: Reads, Disrupts: Nothing}
}

// Cluster returns a step that writes to Kubernetes.
func Cluster(text, command, disrupts string) Step {
	return Step{Text: text, Command: command, Effect: WritesCluster, Disrupts: disrupts}
}

// Plan returns a step that runs podberth capacity or podberth defrag.
func Plan(text, command string) Step {
	return Step{Text: text, Command: command, Effect: Reads, Disrupts: Nothing, Purpose: Plans}
}

// Fix returns a step that runs podberth fix.
func Fix(text, command, disrupts string) Step {
	return Step{Text: text, Command: command, Effect: WritesCluster, Disrupts: disrupts, Purpose: Fixes}
}

// Release returns a step that runs podberth release.
func Release(text, command, disrupts string) Step {
	return Step{Text: text, Command: command, Effect: WritesCluster, Disrupts: disrupts, Purpose: Releases}
}

// Cloud returns a step that writes to the cloud account.
func Cloud(text, command, disrupts string) Step {
	return Step{Text: text, Command: command, Effect: WritesCloud, Disrupts: disrupts}
}

// Host returns a step that changes a machine.
func Host(text, command, disrupts string) Step {
	return Step{Text: text, Command: command, Effect: WritesHost, Disrupts: disrupts}
}

// OnPod returns the step, marked as one whose command names this pod.
func (s Step) OnPod(pod Subject) Step {
	s.Pod = pod
	return s
}

// Action is a kind of in-cluster repair.
type Action string

// The actions. A diagnosis proposes them; whoever acts must check that they are safe at that moment.
const (
	NudgeService          Action = "nudge-service"           // Service
	DeleteTerminalPod     Action = "delete-terminal-pod"     // Pod, if the nudge did not work
	DeleteEndpoints       Action = "delete-endpoints"        // Endpoints, if the nudge did not work
	DeleteEndpointSlice   Action = "delete-endpointslice"    // EndpointSlice that nothing maintains
	MarkPodUnready        Action = "mark-pod-unready"        // Pod on a dead node; opt-in
	RestartAgent          Action = "restart-agent"           // the agent's Pod
	ClearNetworkCondition Action = "clear-network-condition" // Node
	CordonNode            Action = "cordon-node"             // Node that cannot give out addresses
	RecreatePod           Action = "recreate-pod"            // Pod stuck without an address
	RollBackSurge         Action = "roll-back-surge"         // the released Pod
)

// Repair is an action on one object, pinned to the UID that was seen. A finding lists the gentlest first.
type Repair struct {
	Action Action  `json:"action"`
	Target Subject `json:"target"`
	UID    string  `json:"uid"`
}
