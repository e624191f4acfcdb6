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
	// ProtectLabel, on a namespace and with the value "surge", has the webhook protect its pods from every drainer.
	// On a pod, as a label or an annotation, the value "none" opts out.
	ProtectLabel = "podberth.dev/protect"
	// AllowDowntimeAnnotation, on a pod and with the value "true", means what podberth drain --allow-downtime does.
	AllowDowntimeAnnotation = "podberth.dev/allow-downtime"
	// JobOptInLabel must be "true" on a CronJob before JobResponder runs it.
	JobOptInLabel = "podberth.dev/eviction-job"
	// SurgeAnnotation, on a request and with any value but "false", holds the pod until it has been replaced.
	SurgeAnnotation = "podberth.dev/surge"
	// SkipSurgeAnnotation, on every request for a pod, ends the wait for a surge that the pod names or that has begun.
	SkipSurgeAnnotation = "podberth.dev/skip-surge"
	// HandoverDelayAnnotation, on a request, is how long the pod is out of its Services before it is evicted, such as "3s".
	// Without it, a request for a surge has DefaultHandoverDelay and any other has no handover.
	HandoverDelayAnnotation = "podberth.dev/handover-delay"
	// KeepReplicaAnnotation, on a request, holds a Ready pod until its workload has another Ready replica. That replica
	// must be on a node that nobody is emptying, unless the value is "any-node".
	KeepReplicaAnnotation = "podberth.dev/keep-replica"
	// GracePeriodAnnotation, on a request, replaces the pod's grace period, in seconds.
	GracePeriodAnnotation = "podberth.dev/grace-period-seconds"
	// HeartbeatDeadlineAnnotation, on an Eviction, tells responders of a shortened deadline.
	HeartbeatDeadlineAnnotation = "podberth.dev/heartbeat-deadline"
)

const (
	// DefaultHandoverDelay leaves kube-proxy, which syncs at most once a second, time to drop an endpoint.
	DefaultHandoverDelay = 3 * time.Second
	// MaxHandoverDelay bounds how long podberth keeps a working pod out of its Services.
	MaxHandoverDelay = 5 * time.Minute
)

// HeartbeatDeadline is how long the protocol lets an active responder stay silent.
const HeartbeatDeadline = 20 * time.Minute
