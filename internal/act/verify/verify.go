// Package verify proves with a test pod that a node gives out addresses, and that pods there can be reached.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/repair"
	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/investigate"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// requestTimeout keeps one lost request from hanging a test.
const requestTimeout = 15 * time.Second

// Options are the choices of one test.
type Options struct {
	// Evidence says how to read the live cluster.
	Evidence collect.Request
	// One of Node and Zone is set.
	Node, Zone string
	// Namespace is where the test pods run.
	Namespace   string
	Image       string
	PullSecrets []string
	// Connectivity adds pods on other nodes and a Service, and tests the traffic between them.
	Connectivity bool
	// Timeout is how long the address may take, and then each stage of the traffic.
	Timeout time.Duration
	// Progress is told what the test waits for.
	Progress func(string)
}

// run is one test.
type run struct {
	Options
	kube   kubernetes.Interface
	clock  clock.PassiveClock
	survey *survey
	result *recorder
	probes []*probe
	// service is nil unless one may exist.
	service *service
}

func newRun(options Options, clock clock.PassiveClock) (*run, error) {
	config := rest.CopyConfig(options.Evidence.Cluster)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return &run{Options: options, kube: client, clock: clock}, nil
}

// Run tests one node, and removes what it created however it ends. An error means that the test could not be run.
func Run(ctx context.Context, options Options, clock clock.PassiveClock) (*verifyresult.Result, error) {
	r, err := newRun(options, clock)
	if err != nil {
		return nil, err
	}
	if err := r.takeSurvey(ctx); err != nil {
		return nil, err
	}
	r.result = &recorder{Result: verifyresult.Result{
		APIVersion: finding.APIVersion, Kind: "Verification", ObservedAt: r.survey.ObservedAt,
		Context: r.survey.Source.Context, Allocation: verifyresult.UnknownAllocation,
	}}
	err = r.test(ctx)
	if len(r.probes) > 0 {
		r.Progress("Removing the test pods")
	}
	r.result.Leftovers, r.result.Passed = r.cleanUp(ctx), !r.result.HasFailed() && !r.result.isIncomplete
	if err == nil {
		return &r.result.Result, nil
	}
	for _, leftover := range r.result.Leftovers {
		err = fmt.Errorf("%w\n%s may still exist; it is deleted automatically within %s", err, leftover,
			text.Duration(r.lifetime()+keptFor))
	}
	return nil, err
}

func (r *run) takeSurvey(ctx context.Context) error {
	request := r.Evidence
	if r.Node != "" && !r.Connectivity {
		request.Scope.Target = snapshot.Ref{Kind: snapshot.KindNode, Key: snapshot.Key{Name: r.Node}}
	}
	r.Progress("Reading " + request.Context)
	evidence, err := collect.Load(ctx, request)
	if err != nil {
		return err
	}
	diagnosis, network, err := investigate.Run(ctx, evidence.Snapshot, nil, diagnose.Options{})
	if err == nil {
		r.survey = newSurvey(network, diagnosis, r.repairedNodes(ctx))
	}
	return err
}

// repairedNodes returns the nodes on which fix has left an Event, which no snapshot holds.
// They only guide a choice among nodes, so a failure to read them is no error.
func (r *run) repairedNodes(ctx context.Context) (nodes []string) {
	list, err := r.kube.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,source=" + repair.FixComponent})
	if err != nil {
		return nil
	}
	for i := range list.Items {
		nodes = append(nodes, list.Items[i].InvolvedObject.Name)
	}
	return nodes
}

func (r *run) test(ctx context.Context) error {
	node, err := r.survey.choose(r.Options, r.result)
	if err != nil {
		return err
	}
	r.result.Node, r.result.Zone = node.Name, node.Zone()
	var peers []*snapshot.Node
	if r.Connectivity {
		if peers = r.survey.choosePeers(node); len(peers) == 0 {
			return fmt.Errorf("--connectivity needs a second Linux node that is Ready and has room, and %s is the only one", node.Name)
		}
	}
	subject, err := r.testAddress(ctx, node)
	if err != nil {
		return err
	}
	suspect, address := node.Ref, netip.Addr{}
	switch {
	case subject == nil:
	case len(subject.pod.IPs) == 0:
		suspect = subject.pod.Ref
	default:
		address = subject.pod.IPs[0]
		r.survey.checkAllocation(r.result, node, address)
		if r.Connectivity {
			if err := r.testTraffic(ctx, subject, peers); err != nil {
				return err
			}
			if stale := r.result.paths(cni.Failed, verifyresult.ThroughService,
				verifyresult.ThroughNewEndpoint); len(stale) > 0 {
				suspect = r.survey.Node(stale[0].From).Ref
			}
		}
	}
	latest, err := r.kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reread node %s: %w", node.Name, err)
	}
	if r.survey.checkNode(r.result, extract.Node(latest), address); r.result.HasFailed() {
		r.diagnose(ctx, suspect, node.Ref)
	} else if !r.result.isIncomplete {
		r.result.Next = append(r.result.Next, r.survey.stepsAfterPass(node, r.result.Allocation)...)
	}
	return ctx.Err()
}

// testAddress returns the test pod's Job, or nil if the node could not be given one.
func (r *run) testAddress(ctx context.Context, node *snapshot.Node) (*probe, error) {
	if obstacle := r.survey.obstacle(node, 1); obstacle != "" {
		r.result.check(checkAddress, cni.Failed, "no pod was started: %s", obstacle)
		return nil, nil
	}
	subject, container := newProbe(node), r.sleeper(mainContainer)
	if r.Connectivity {
		container = r.server(subject.name)
	}
	r.Progress("Waiting for a test pod on " + node.Name + " to get an IP address")
	if err := r.start(ctx, subject, container); err != nil {
		return nil, err
	}
	if err := r.await(ctx, subject.hasAddress); err != nil {
		return nil, err
	}
	if !subject.hasAddress() {
		r.result.check(checkAddress, cni.Failed, "no IP address after %s; %s", r.Timeout, r.describe(ctx, subject.pod))
		return subject, nil
	}
	seconds := r.clock.Since(subject.started).Round(100 * time.Millisecond).Seconds()
	r.result.Address, r.result.SecondsToAddress = subject.address().String(), &seconds
	r.result.check(checkAddress, cni.Passed, "%s after %.1f s", r.result.Address, seconds)
	return subject, nil
}

// diagnose explains a failure by the first target that can be diagnosed. The failure stands without it.
func (r *run) diagnose(ctx context.Context, targets ...snapshot.Ref) {
	r.Progress("Diagnosing")
	for _, target := range targets {
		target.UID = ""
		request, options := r.Evidence, diagnose.Options{Target: target}
		request.Scope.Target = target
		evidence, err := collect.Load(ctx, request)
		if err != nil {
			break
		}
		if r.result.Diagnosis, _, err = investigate.Run(ctx, evidence.Snapshot, evidence.Fetch, options); err == nil {
			return
		}
	}
	r.result.Next = append(r.result.Next, finding.Read("The cluster could not be diagnosed; try again", text.Command("podberth diagnose %s", "node/"+r.result.Node)))
}
