package v1alpha1

import "time"

// The built-in responders.
const (
	// SurgeResponder brings up a Deployment's replacement pod before the old one goes.
	SurgeResponder = "podberth.dev/surge"
	// JobResponder runs the owner's migration Job before the pod goes.
	JobResponder = "podberth.dev/job"
)

const (
	// RespondersAnnotation, on a pod, lists responders as "NAME=PRIORITY,NAME=PRIORITY".
	RespondersAnnotation = "podberth.dev/eviction-responders"
	// JobAnnotation, on a pod, names the CronJob that JobResponder runs.
	JobAnnotation = "podberth.dev/eviction-job"
	// JobOptInLabel must be "true" on a CronJob before JobResponder runs it.
	JobOptInLabel = "podberth.dev/eviction-job"
	// SurgeAnnotation, on a request and with any value but "false", holds the pod until it has been replaced.
	SurgeAnnotation = "podberth.dev/surge"
	// GracePeriodAnnotation, on a request, replaces the pod's grace period, in seconds.
	GracePeriodAnnotation = "podberth.dev/grace-period-seconds"
	// HeartbeatDeadlineAnnotation, on an Eviction, tells responders of a shortened deadline.
	HeartbeatDeadlineAnnotation = "podberth.dev/heartbeat-deadline"
)

// HeartbeatDeadline is how long the protocol lets an active responder stay silent.
const HeartbeatDeadline = 20 * time.Minute
