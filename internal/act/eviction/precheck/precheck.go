// Package precheck finds out beforehand what would keep a pod's responders from finishing. It only reads.
package precheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	lifecycle "k8s.io/api/lifecycle/v1alpha1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
	"github.com/podberth/podberth/internal/act/eviction/job"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/kube"
	"github.com/podberth/podberth/internal/snapshot"
)

// Severity says how sure a Problem is to stop the eviction.
type Severity = result.Severity

// The severities.
const (
	Blocks    = result.Blocks
	Warns     = result.Warns
	Unchecked = result.Unchecked
)

// Problem is one result of a check. Its words name no pod, so that the pods of a workload share them.
type Problem struct {
	Severity        Severity
	Summary, Remedy string
}

// Checker checks the pods of one drain, or one pod that is evicted alone. It is safe for concurrent use.
type Checker struct {
	Config *rest.Config
	Kube   kubernetes.Interface
	// Controller is who would evict. Its API is InProcess if that is this process.
	Controller store.Controller
	Snapshot   *snapshot.Snapshot
	// IsLeaving reports a node that the drain will cordon.
	IsLeaving func(node string) bool
	// MayAddNode is set if an autoscaler or a person will add a node for a pod that finds none.
	MayAddNode bool
	// IsAlone is set when only the checked pod leaves its node.
	IsAlone bool
	// Namespace is that pod's. Without it, no namespaceSelector rules out a webhook or a policy.
	Namespace string

	// moved holds, by UID, the nodes of the replacements that Surge has placed so far. "" is one that exists already.
	moved map[string]string
}

// Responder checks that one of a pod's responders can do its part.
func (c Checker) Responder(ctx context.Context, pod *corev1.Pod, name string) []Problem {
	if name == api.JobResponder {
		return slices.Concat(c.checkCronJob(ctx, pod), c.checkJobRights(ctx, pod.Namespace))
	} else if !protocol.IsBuiltIn(name) {
		return c.checkAnswers(ctx, pod.Namespace, name)
	}
	return nil
}

func unchecked(what string, err error) []Problem {
	summary := "podberth could not check " + what + ": " + err.Error()
	return []Problem{{Unchecked, summary, "if this error names a missing right, ask for it"}}
}

func (c Checker) checkCronJob(ctx context.Context, pod *corev1.Pod) []Problem {
	_, why, err := job.ReadCronJob(ctx, c.Kube, pod)
	if err != nil {
		return unchecked("whether the migration's CronJob may be run", err)
	} else if why != "" {
		return []Problem{{Blocks, why, "correct that, or remove the annotation " + api.JobAnnotation}}
	}
	return nil
}

func (c Checker) checkJobRights(ctx context.Context, namespace string) []Problem {
	who, remedy := "you", "ask for the rights to get CronJobs, and to get, create and delete Jobs, in that namespace"
	if c.Controller.API != store.InProcess {
		who, remedy = "the controller", "add the namespace to the chart's eviction.jobNamespaces"
	}
	question := "whether " + who + " may run Jobs in namespace " + namespace
	if c.Controller.API != store.InProcess && c.Controller.User == nil {
		return unchecked(question, errors.New("its Lease does not say which user it runs as"))
	}
	for _, right := range []kube.Right{
		{Verb: "create", Resource: "jobs"}, {Verb: "get", Resource: "jobs"}, {Verb: "get", Resource: "cronjobs"},
	} {
		right.Group, right.Namespace = batchv1.GroupName, namespace
		if allowed, err := kube.IsUserAllowed(ctx, c.Kube, c.Controller.User, right); err != nil {
			return unchecked(question, err)
		} else if !allowed {
			const format = "a migration Job must run first, and %s may not %s %s in namespace %s"
			return []Problem{{Blocks, fmt.Sprintf(format, who, right.Verb, right.Resource, namespace), remedy}}
		}
	}
	return nil
}

// checkAnswers goes by the stored Evictions, because a responder registers nowhere.
func (c Checker) checkAnswers(ctx context.Context, namespace, name string) []Problem {
	const effect = ", podberth waits until its heartbeat deadline and then evicts the pod without it"
	const remedy = "check the name's spelling, and that the responder runs"
	if strings.HasPrefix(name, "podberth.dev/") {
		return []Problem{{Blocks, "podberth has no responder " + name + "; as a result" + effect, "correct the name"}}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return unchecked("whether responder "+name+" runs", err)
	}
	server := store.NewServer(client, c.Controller.API, namespace)
	if err := server.StartAsResponder(ctx, name); err != nil {
		return unchecked("whether responder "+name+" runs", err)
	}
	for _, eviction := range slices.Backward(server.Evictions().All()) {
		if state, report := protocol.Standing(eviction, name); report.HeartbeatTime != nil ||
			report.CompletionTime != nil {
			return nil
		} else if state == lifecycle.ResponderStateInterrupted && wasPassedOver(eviction, report) {
			summary := "responder " + name + " never answered in its last eviction; if that happens again" + effect
			return []Problem{{Blocks, summary, remedy}}
		}
	}
	return []Problem{{Warns, "nothing shows that responder " + name + " runs; if it does not" + effect, remedy}}
}

// wasPassedOver tells a turn that ran out, after which the next began, from one that a withdrawal or a deletion ended.
func wasPassedOver(eviction *lifecycle.Eviction, turn lifecycle.ResponderStatus) bool {
	return turn.StartTime != nil &&
		slices.ContainsFunc(eviction.Status.Responders, func(next lifecycle.ResponderStatus) bool {
			return next.StartTime != nil && next.StartTime.After(turn.StartTime.Time)
		})
}
