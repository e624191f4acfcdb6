package eviction

import (
	"strings"

	lifecycle "k8s.io/api/lifecycle/v1alpha1"

	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/store"
)

// WebhookRequester begins the requester of each request that the webhook files. The rest stands for the user.
const WebhookRequester = "podberth.dev/webhook-"

func isFromWebhook(request *lifecycle.EvictionRequest) bool {
	return strings.HasPrefix(request.Spec.Requester, WebhookRequester)
}

// Asked is a request that the webhook has filed for a drainer.
type Asked struct {
	Request
	protocol.Ask
	Progress Progress
}

// Asks returns the webhook's requests in the cache.
func (c *Client) Asks() (asks []Asked) {
	for _, request := range c.Requests() {
		if ask, found := protocol.AskOf(request.Annotations); found &&
			strings.HasPrefix(request.Requester, WebhookRequester) {
			asks = append(asks, Asked{request, ask, c.Progress(request)})
		}
	}
	return asks
}

// Stored returns what the cache holds about one pod. The objects must not be changed.
func (c *Client) Stored(target store.Target) protocol.World {
	return protocol.World{Requests: c.backend.Requests().For(target), Evictions: c.backend.Evictions().For(target)}
}

// Describe says in a sentence what is being done, or waited for.
func (p Progress) Describe() string {
	message := protocol.ParseMessage(p.Message).WithoutAttempts()
	switch {
	case p.State == Gone:
		return "The pod has gone."
	case message != "" && (p.Responder == "" || p.Responder == protocol.Evictor):
		return message
	case message != "":
		return p.Responder + ": " + message
	case p.Responder != "" && p.Responder != protocol.Evictor:
		return "Waiting for " + p.Responder + "."
	}
	return "Its eviction is being prepared."
}
