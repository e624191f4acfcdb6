package handover

import (
	"time"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
)

// Options say what must hold before a pod goes. The zero value asks for nothing.
type Options struct {
	// Delay is how long the pod must have been out of its Services.
	Delay time.Duration
	Keep  protocol.Keep
	// For is the UID of the surging pod whose unwanted replacement this one is.
	For string
	// AskFirst sends the eviction as a dry run before any mark, so that a webhook which keeps refusing costs no traffic.
	AskFirst bool
}

// OptionsOf returns the strictest demands of a pod's requests. No server validates the annotations, so a typo counts as the default.
func OptionsOf(requests []*lifecycle.EvictionRequest) Options {
	var options Options
	for _, request := range requests {
		if !protocol.Wants(request) {
			continue
		}
		value, found := request.Annotations[api.HandoverDelayAnnotation]
		if delay, err := time.ParseDuration(value); err == nil && delay >= 0 {
			options.Delay = max(options.Delay, min(delay, api.MaxHandoverDelay))
		} else if found || protocol.AsksForSurge(request) {
			options.Delay = max(options.Delay, api.DefaultHandoverDelay)
		}
		switch value, found := request.Annotations[api.KeepReplicaAnnotation]; {
		case !found || value == "false" || options.Keep == protocol.KeepOnStayingNode:
		case protocol.Keep(value) == protocol.KeepOnAnyNode:
			options.Keep = protocol.KeepOnAnyNode
		default:
			options.Keep = protocol.KeepOnStayingNode
		}
	}
	return options
}
