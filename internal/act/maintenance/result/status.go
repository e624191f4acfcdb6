package result

import (
	"time"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
)

// Status is every node that is out of ordinary service.
type Status struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	ObservedAt time.Time    `json:"observedAt"`
	Nodes      []NodeStatus `json:"nodes"`
	// Notes say what could not be read, and what waits for a person.
	Notes []string `json:"notes"`
	// Connection holds the flags that aim a printed command at this cluster, each after a space.
	Connection string `json:"-"`
}

// Aim adds the connection's flags to the commands in a status.
func (s *Status) Aim(connection string) {
	s.Connection = connection
	for n, node := range s.Nodes {
		s.Nodes[n].Blockers = AimPods(node.Blockers, connection)
		for i, activity := range node.Activities {
			if activity.Resume != "" {
				node.Activities[i].Resume += connection
			}
		}
	}
}

// NodeStatus is one node. Its own state, actor and time are those of the most severe of its activities.
type NodeStatus struct {
	Name     string           `json:"name"`
	State    disruption.State `json:"state"`
	Actor    string           `json:"actor"`
	Since    *time.Time       `json:"since"`
	Cordoned bool             `json:"cordoned"`
	// PodsLeft is nil where the pods may not be read.
	PodsLeft *int32 `json:"podsLeft"`
	// Blockers are the pods that do not simply go, with the reason.
	Blockers   []api.PodStatus `json:"blockers"`
	Activities []Activity      `json:"activities"`
	// Postponed are the evictions that the webhook is putting off.
	Postponed []PostponedEviction `json:"postponed"`
}

// StateNoAddresses is that of a node which the controller has tainted because it gives out no IP addresses.
const StateNoAddresses disruption.State = "NoAddresses"

// PostponedEviction is a drainer's eviction that waits for podberth.
type PostponedEviction struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// User sent the eviction, and Drainer is the tool whose mark the node carries.
	User      string    `json:"user"`
	Drainer   string    `json:"drainer"`
	LastTry   time.Time `json:"lastTry"`
	Responder string    `json:"responder"`
	Message   string    `json:"message"`
}

// Activity is one actor's mark on a node.
type Activity struct {
	Actor  string           `json:"actor"`
	State  disruption.State `json:"state"`
	Since  *time.Time       `json:"since"`
	Marker string           `json:"marker"`
	// Maintenance, Reason and Message are set for podberth's own.
	Maintenance string `json:"maintenance"`
	Reason      string `json:"reason"`
	Message     string `json:"message"`
	// Paused marks an unfinished maintenance of ours that is paused.
	Paused bool `json:"paused"`
	// Interrupted marks a drain of ours that is not over and that nothing is driving.
	Interrupted bool `json:"interrupted"`
	// Resume is the command that carries on with an unfinished podberth drain, and is otherwise empty.
	Resume string `json:"resume"`
	// MayNeedCommand marks a drain that may have had --then, which Resume cannot hold because it is stored nowhere.
	MayNeedCommand bool `json:"-"`
}
