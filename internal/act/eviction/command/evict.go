// Package command is what podberth evict does: it files one request, and follows or withdraws it.
package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/handover"
	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/act/eviction/protocol"
	"github.com/podberth/podberth/internal/act/eviction/result"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/act/eviction/surge"
	"github.com/podberth/podberth/internal/kube/podutil"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// pickUpTimeout is how long a request may go unseen by any controller.
	pickUpTimeout = 10 * time.Second
	// cleanUpTimeout bounds the withdrawal that follows a timeout or Ctrl-C.
	cleanUpTimeout = 30 * time.Second
)

// Options are the command's arguments.
type Options struct {
	Config         *rest.Config
	Clock          clock.WithTicker
	Namespace, Pod string
	Requester      string
	Surge, RunJobs bool
	Wait           bool
	// HandoverDelay is nil for the default.
	HandoverDelay *metav1.Duration
	// ConnectionFlags end each printed command, so that it goes to the same cluster.
	ConnectionFlags string
	// Timeout is unlimited when zero.
	Timeout time.Duration
	// Updated is told of each entry as it happens.
	Updated func(result.Entry)
	// DryRun only reads, and reports what would happen. AskServer also sends the eviction as a dry run.
	DryRun, AskServer bool
	// Evidence reads the whole cluster. Only the dry run of a surge calls it.
	Evidence func(context.Context) (*snapshot.Snapshot, error)
}

// run is one invocation.
type run struct {
	Options
	pods    podstate.Client
	pod     *corev1.Pod
	request eviction.Request
	client  *eviction.Client
	report  result.Eviction
	// last is the latest progress with anything to say.
	last eviction.Progress
	// orphaned is set while the controller is known to be away.
	orphaned bool
}

func begin(ctx context.Context, options Options) (*run, error) {
	kube, err := kubernetes.NewForConfig(options.Config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	pod, err := kube.CoreV1().Pods(options.Namespace).Get(ctx, options.Pod, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("pod %s was not found in namespace %s: it is already gone, or its name or -n is wrong",
			options.Pod, options.Namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("read pod %s/%s: %w", options.Namespace, options.Pod, err)
	}
	return &run{
		Options: options, pod: pod, pods: podstate.Client{Kube: kube, Clock: options.Clock},
		request: eviction.Request{Target: store.TargetOf(pod), Requester: options.Requester, Surge: options.Surge, HandoverDelay: options.HandoverDelay},
		report: result.Eviction{
			APIVersion: "podberth.dev/v1alpha1", Kind: "EvictionResult", DryRun: options.DryRun,
			Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID), Requester: options.Requester,
		},
	}, nil
}

// Evict asks for a pod's eviction and follows it. Unless the pod goes or options.Wait is false, the
// request is withdrawn again, also when ctx ends. An error means that the command could not run.
func Evict(ctx context.Context, options Options) (result.Eviction, error) {
	if options.Timeout > 0 && !options.DryRun {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	r, err := begin(ctx, options)
	if err != nil {
		return result.Eviction{}, err
	}
	obstacle, err := r.surgeObstacle(ctx)
	if err != nil {
		return result.Eviction{}, err
	}
	if obstacle != nil {
		return r.end(result.Held, "The pod cannot surge because %s. It is left alone. "+
			"To evict it before it has a replacement, leave out --surge.", obstacle.Reason), nil
	}
	// The client must outlive ctx in order to withdraw, but not keep a user waiting while it connects.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	detach := context.AfterFunc(ctx, stop)
	r.client, err = eviction.Connect(lasting, options.Config, eviction.ConnectOptions{
		Namespace: options.Namespace, RunJobs: options.RunJobs, DryRun: options.DryRun,
	})
	if !detach() {
		return r.end(cutShort(ctx), "The command ended before it had filed a request."), nil
	}
	if err != nil {
		return result.Eviction{}, err
	}
	defer r.client.AwaitStop()
	defer stop()
	r.report.Backend = new(string(r.client.API()))
	if !options.Wait && r.client.API() == store.InProcess {
		return result.Eviction{},
			errors.New(strings.TrimSpace(fmt.Sprintf(
				"--wait=false needs a controller, and no podberth controller is handling evictions: "+
					"leave the flag out, or run 'podberth install%s' and 'podberth controller%[1]s'\n%s",
				r.ConnectionFlags, r.client.Note())))
	}
	if note := r.client.Note(); note != "" {
		r.note(note + " This command does the work itself.")
	}
	if r.DryRun {
		return r.foresee(ctx)
	}
	for _, warning := range r.handoverWarnings(ctx) {
		r.note("Warning: " + warning.String())
	}
	if err := r.client.File(ctx, r.request); err != nil && ctx.Err() == nil {
		return result.Eviction{}, err
	}
	outcome, reason := r.follow(ctx)
	if outcome == result.Evicted || outcome == result.Requested {
		return r.end(outcome, "%s", reason), nil
	}
	return r.giveUp(lasting, outcome, reason), nil
}

// surgeObstacle spares a pod that cannot surge even a request. One that is never evicted has a better reason to show.
func (r *run) surgeObstacle(ctx context.Context) (*surge.Obstacle, error) {
	if !r.Surge || !podutil.IsActive(r.pod) || protocol.Refusal(r.pod, false) != "" {
		return nil, nil
	}
	facts, err := surge.Gather(ctx, r.pods.Kube, r.pod)
	if err == nil {
		return surge.Check(facts), nil
	} else if apierrors.IsForbidden(err) {
		return nil, nil // a controller may know more, and the responder checks again anyway
	}
	return nil, err
}

func (r *run) handoverWarnings(ctx context.Context) []handover.Warning {
	if !r.Surge || r.HandoverDelay != nil && r.HandoverDelay.Duration == 0 {
		return nil
	}
	routes := handover.ReadRoutes(ctx, r.pods.Kube, r.Namespace, r.client.Controller(), r.client.API() == store.InProcess)
	return routes.Warnings(r.pod, r.ConnectionFlags)
}

func cutShort(ctx context.Context) result.Outcome {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return result.TimedOut
	}
	return result.Interrupted
}

// follow returns when there is no more to wait for.
func (r *run) follow(ctx context.Context) (result.Outcome, string) {
	changed := make(chan struct{}, 1)
	r.client.Subscribe(func(target store.Target) {
		if target == r.request.Target {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})
	ticker := r.Clock.NewTicker(time.Second)
	defer ticker.Stop()
	heard := map[string]bool{}
	for filedAt, ticks := r.Clock.Now(), 0; ctx.Err() == nil; {
		// Progress is read first, so that no last word from before it is missed.
		progress := r.client.Progress(r.request).Aimed(r.ConnectionFlags)
		for _, last := range r.client.LastWords(r.request.Target) {
			if last.Responder == progress.Responder {
				progress = eviction.Progress{State: eviction.Running} // it finished between the two reads
			}
			if r.Wait && !heard[last.Responder] {
				heard[last.Responder] = true
				r.say(last)
			}
		}
		if outcome, reason := r.judge(ctx, progress, r.Clock.Since(filedAt)); outcome != "" {
			return outcome, reason
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-ticker.C():
			if ticks++; ticks%5 == 0 && r.isGoneUnreported(ctx) {
				return result.Evicted, goneMessage
			}
		}
	}
	if cutShort(ctx) == result.TimedOut {
		return result.TimedOut, fmt.Sprintf("Timed out after %s.", r.Timeout)
	}
	return result.Interrupted, "Interrupted."
}

const goneMessage = "The pod is gone."

func (r *run) judge(ctx context.Context, progress eviction.Progress, waited time.Duration) (result.Outcome, string) {
	inProcess := r.client.API() == store.InProcess
	switch {
	case progress.State == eviction.Gone:
		if pod, found, _ := r.pods.Get(ctx, r.request.Target); found && pod.DeletionTimestamp == nil {
			return result.Evicted, fmt.Sprintf("The pod has stopped (%s), and its Pod object was not deleted.",
				pod.Status.Phase)
		}
		return result.Evicted, goneMessage
	case progress.State == eviction.Refused:
		return result.Refused, progress.Message
	case progress.State == eviction.Pending && !inProcess && waited > pickUpTimeout:
		return result.NotPickedUp,
			fmt.Sprintf("No controller took the request within %s. Is 'podberth controller' running?", pickUpTimeout)
	case !slices.Contains(r.client.Requesters(r.request.Target), r.Requester):
		return result.Withdrawn, "Someone else withdrew the request."
	case progress.State == eviction.Held && (inProcess || r.Surge && progress.CannotSurge):
		// A controller's hold is worth following, since someone may lift it. These would wait in vain.
		return result.Held, progress.Message
	case progress.State != eviction.Pending && !r.Wait:
		return result.Requested,
			fmt.Sprintf("The controller has the request. Follow it with: kubectl get %s %s -n %s -w%s",
				r.client.API().Requests().GroupResource(), r.request.Name(), r.Namespace, r.ConnectionFlags)
	}
	r.say(progress)
	return "", ""
}

// isGoneUnreported looks past the controller, and tells the user once if that has died.
func (r *run) isGoneUnreported(ctx context.Context) bool {
	if r.client.API() == store.InProcess {
		return false
	}
	if controller, err := store.Discover(ctx, r.Config, ""); err == nil {
		absent := controller.API == store.InProcess && !controller.Unreadable
		if absent && !r.orphaned {
			r.note("The controller has stopped. The request waits until it is back. Ctrl-C withdraws the request.")
		}
		r.orphaned = absent
	}
	_, found, err := r.pods.Get(ctx, r.request.Target)
	return !found && err == nil
}

func (r *run) say(progress eviction.Progress) {
	if progress.Message == "" && progress.Responder != "" && !protocol.IsBuiltIn(progress.Responder) {
		progress.Message = "Waiting for this responder, which has not reported yet."
	}
	same := progress.Responder == r.last.Responder && progress.Message == r.last.Message
	if same && (progress.Expected.IsZero() || progress.Expected.Equal(r.last.Expected)) || progress.Message == "" {
		return
	}
	r.last = progress
	entry := result.Entry{Responder: progress.Responder, Message: progress.Message}
	if !progress.Expected.IsZero() {
		entry.ExpectedCompletion = new(progress.Expected.UTC())
	}
	r.add(entry)
}

func (r *run) note(message string) { r.add(result.Entry{Message: message}) }

func (r *run) add(entry result.Entry) {
	entry.At = r.Clock.Now().UTC().Truncate(time.Second)
	r.report.Updates = append(r.report.Updates, entry)
	r.Updated(entry)
}

func (r *run) end(outcome result.Outcome, format string, args ...any) result.Eviction {
	r.report.Outcome, r.report.Message = outcome, fmt.Sprintf(format, args...)
	r.report.Reached = outcome == result.Evicted || outcome == result.Requested
	return r.report
}
