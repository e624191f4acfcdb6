package handover

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// NodeState says whether a pod on a node can be counted on. It completes the sentence "The node is".
type NodeState string

// The states.
const (
	Staying NodeState = ""
	Leaving NodeState = "cordoned, being drained or shutting down"
	Down    NodeState = "NotReady or gone"
)

// Nodes reads each node once for one decision.
type Nodes struct {
	podstate.Client
	known map[string]NodeState
	// Err is the first failure to read a node. A decision that met one must not be acted on.
	Err error
}

// State takes a node that may not be read as staying, since a user of one namespace may still evict.
func (n *Nodes) State(ctx context.Context, name string) NodeState {
	if state, found := n.known[name]; found || name == "" {
		return state
	}
	state := Staying
	switch node, err := n.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); {
	case err == nil:
		state = n.stateOf(node)
	case apierrors.IsNotFound(err):
		state = Down
	case !apierrors.IsForbidden(err):
		n.Err = cmp.Or(n.Err, fmt.Errorf("read node %s: %w", name, err))
	}
	if n.known == nil {
		n.known = map[string]NodeState{}
	}
	n.known[name] = state
	return state
}

// IsNodeDown reports a pod whose node is NotReady or gone.
func (r Runner) IsNodeDown(ctx context.Context, pod *corev1.Pod) (bool, error) {
	nodes := &Nodes{Client: r.Client}
	state := nodes.State(ctx, pod.Spec.NodeName)
	return state == Down, nodes.Err
}

func (n *Nodes) stateOf(object *corev1.Node) NodeState {
	node := extract.Node(object)
	snap := &snapshot.Snapshot{ObservedAt: n.Clock.Now(), Nodes: []*snapshot.Node{node}}
	snap.Seal()
	switch {
	case disruption.IsDown(node):
		return Down
	case disruption.In(snap).IsLeaving(node):
		return Leaving
	}
	return Staying
}
