package repair

import (
	"context"
	"fmt"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/kube/events"
	"github.com/podberth/podberth/internal/snapshot"
)

// reasonRestarted is also how a later run knows that a restart has been tried.
const reasonRestarted = "AgentRestarted"

// deeds are the Events that repairs leave. A cordon's is left by the maintenance that holds it.
var deeds = map[finding.Action]struct{ reason, verb string }{
	finding.NudgeService:          {"EndpointsNudged", "Nudged"},
	finding.DeleteTerminalPod:     {"TerminalPodDeleted", "Deleted the terminated"},
	finding.DeleteEndpoints:       {"EndpointsDeleted", "Deleted"},
	finding.DeleteEndpointSlice:   {"EndpointSliceDeleted", "Deleted the leftover"},
	finding.MarkPodUnready:        {"PodMarkedUnready", "Set Ready=False on"},
	finding.RestartAgent:          {reasonRestarted, "Restarted the CNI agent"},
	finding.ClearNetworkCondition: {"NetworkConditionCleared", "Cleared NetworkUnavailable on"},
	finding.RecreatePod:           {"PodRecreated", "Evicted the stuck"},
	finding.RollBackSurge:         {"SurgeRolledBack", "Rolled back the surge of"},
}

// record leaves an Event on what a repair touched and, since that may be gone, on the Service or node that it was for.
func (r *review) record(ctx context.Context, p proposal) error {
	deed, found := deeds[p.action]
	if !found {
		return nil
	}
	objects := []snapshot.Ref{p.target}
	switch subject := refOf(p.cause.Subject); {
	case p.cause.Subject == p.target.Subject():
	case subject.Kind == snapshot.KindService && r.Service(subject.Key) != nil:
		objects = append(objects, r.Service(subject.Key).Ref)
	case p.action == finding.RestartAgent && r.Node(subject.Name) != nil:
		objects = append(objects, r.Node(subject.Name).Ref)
	}
	writer := events.Writer{Client: r.kube, Clock: r.clock, Component: r.component}
	message := fmt.Sprintf("%s %s %s, because of %s on %s.",
		deed.verb, p.target.Kind, p.target.Name, p.cause.Code, p.cause.Subject)
	// The write has been made, so Ctrl-C must not lose its record.
	ctx = context.WithoutCancel(ctx)
	for _, object := range objects {
		err := writer.Write(ctx, events.Event{About: object, Reason: deed.reason, Message: message})
		if err != nil {
			return err
		}
	}
	return nil
}
