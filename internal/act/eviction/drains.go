package eviction

import (
	"slices"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// NodeLabel, on a drain's request, holds the UID of the node that is drained.
const NodeLabel = "podberth.dev/node-uid"

func isFromDrain(request *lifecycle.EvictionRequest) bool {
	return protocol.Wants(request) && request.Labels[NodeLabel] != ""
}

// isConfirmed keeps a new engine from acting on what a drain decided before it began. Since then the drain may have
// been released or paused, or the pod have become the last replica. A drain that still wants it files it again at once.
func (e *Engine) isConfirmed(target store.Target, requests []*lifecycle.EvictionRequest) bool {
	_, confirmed := e.confirmed.Load(target)
	return confirmed || slices.ContainsFunc(requests, func(request *lifecycle.EvictionRequest) bool {
		return protocol.Wants(request) && !isFromDrain(request)
	})
}

func (c *Client) confirm(r Request) {
	if c.engine == nil || r.Labels[NodeLabel] == "" {
		return
	}
	if _, known := c.engine.confirmed.LoadOrStore(r.Target, true); !known {
		c.engine.queue.Add(r.Target)
	}
}
