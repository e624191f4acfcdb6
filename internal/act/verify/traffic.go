package verify

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// podsOnSubject are the tested node's pods: the Service's two endpoints, and a client that is neither,
	// because a pod that reaches itself through a Service needs hairpin mode.
	podsOnSubject = 3
	// fairTrial is how long a container must have tried before its silence counts against a path.
	fairTrial = 10 * time.Second
)

// trial is one path as it is tested: a container that turns ready once it has fetched a server's file.
// The kubelets do the fetching, and we dial nothing ourselves.
type trial struct {
	verifyresult.Path
	client, server *probe
	container      string
	// serverAddress is the one that the server had when the client was made.
	serverAddress netip.Addr
	// since is when the container was first seen running.
	since time.Time
}

// traffic is the test of connectivity.
type traffic struct {
	*run
	// subject is the first pod on the tested node and the Service's first endpoint, and successor its second.
	subject, successor *probe
	trials             []*trial
	// serviceProblem is why the Service's paths, or the rest of them, cannot be tested.
	serviceProblem error
}

// testTraffic tests the paths between the subject's node and each peer in both directions, and from all of them through a Service.
func (r *run) testTraffic(ctx context.Context, subject *probe, peers []*snapshot.Node) error {
	for _, peer := range peers {
		r.result.PeerNode, r.result.PeerNodes = peers[0].Name, append(r.result.PeerNodes, peer.Name)
	}
	if obstacle := r.survey.obstacle(subject.node, podsOnSubject); obstacle != "" {
		r.result.skip(checkConnectivity, "the test needs %d pods on %s, but %s", podsOnSubject, subject.node.Name,
			obstacle)
		return nil
	}
	t := &traffic{run: r, subject: subject, successor: newProbe(subject.node)}
	r.Progress("Starting test pods on " + text.List(r.result.PeerNodes, maxPeers))
	remotes, err := t.startServers(ctx, peers)
	if err != nil {
		return err
	}
	if !subject.serves() {
		r.result.check(checkConnectivity, cni.Failed, "not tested, since the test pod's HTTP server is not running "+
			"(--image must be a BusyBox with wget, and httpd or nc): %s", r.describe(ctx, subject.pod))
		return nil
	}
	if err := t.startLocalClient(ctx, remotes); err != nil {
		return err
	}
	r.Progress("Waiting for the pods to reach each other")
	if err := t.settle(ctx, subject, verifyresult.Direct, verifyresult.ThroughService); err != nil {
		return err
	}
	if err := t.testReplacement(ctx); err != nil {
		return err
	}
	for _, trial := range t.trials {
		r.result.Paths = append(r.result.Paths, trial.Path)
	}
	r.result.checkPaths(r.Namespace)
	if errors.Is(t.serviceProblem, errNotPublished) {
		r.result.check(checkService, cni.Failed, "%v", t.serviceProblem)
	} else {
		r.result.checkServiceRules(t.serviceProblem)
	}
	t.advise()
	return nil
}

// startServers makes the Service, its second endpoint and a pod on each peer, and gives them time to serve.
func (t *traffic) startServers(ctx context.Context, peers []*snapshot.Node) (remotes []*probe, err error) {
	if t.serviceProblem = t.createService(ctx, t.subject); t.serviceProblem == nil {
		if err := t.start(ctx, t.successor, t.server(t.successor.name)); err != nil {
			return nil, err
		}
	}
	for _, peer := range peers {
		remote := newProbe(peer)
		if err := t.start(ctx, remote, append([]corev1.Container{t.server(remote.name)}, t.clientsOfSubject(remote)...)...); err != nil {
			return nil, err
		}
		remotes = append(remotes, remote)
	}
	return remotes, t.await(ctx, func() bool { return !slices.ContainsFunc(t.probes, func(p *probe) bool { return !p.serves() }) })
}

// startLocalClient makes the pod that tests the way out of the tested node. It must come last, to know the peers' addresses.
func (t *traffic) startLocalClient(ctx context.Context, remotes []*probe) error {
	client := newProbe(t.subject.node)
	containers := t.clientsOfSubject(client)
	for i, remote := range remotes {
		trial := t.addTrial(client, remote, verifyresult.Direct, fmt.Sprint("peer-", i+1))
		if remote.serves() {
			containers = append(containers, t.containerFor(trial, remote.address()))
			continue
		}
		// Its pod has had its time, so no path waits for it again.
		for _, other := range t.trials {
			if other.client == remote || other.server == remote {
				other.skip("the test pod on %s did not start: %s", remote.node.Name, t.describe(ctx, remote.pod))
			}
		}
	}
	return t.start(ctx, client, containers...)
}

// clientsOfSubject returns the containers with which a pod reaches the tested node, directly and through the Service.
func (t *traffic) clientsOfSubject(client *probe) []corev1.Container {
	containers := []corev1.Container{t.containerFor(t.addTrial(client, t.subject, verifyresult.Direct, "direct"),
		t.subject.address())}
	if t.serviceProblem != nil {
		return containers
	}
	return append(containers,
		t.containerFor(t.addTrial(client, t.subject, verifyresult.ThroughService, "service"), t.service.address),
		t.containerFor(t.addTrial(client, t.successor, verifyresult.ThroughNewEndpoint, "new-endpoint"),
			t.service.address))
}

func (t *traffic) addTrial(client, server *probe, via verifyresult.Via, container string) *trial {
	added := &trial{
		Path:   verifyresult.Path{From: client.node.Name, To: server.node.Name, Via: via},
		client: client, server: server, container: container, serverAddress: server.address(),
	}
	t.trials = append(t.trials, added)
	return added
}

func (t *traffic) containerFor(trial *trial, address netip.Addr) corev1.Container {
	container := t.sleeper(trial.container)
	container.StartupProbe = t.fetching(address, trial.server.name)
	return container
}

func (t *trial) skip(format string, args ...any) {
	t.Result, t.Detail = cni.Unknown, fmt.Sprintf(format, args...)
}

// open returns the trials of some kinds that have no result yet.
func (t *traffic) open(kinds ...verifyresult.Via) []*trial {
	return slices.DeleteFunc(slices.Clone(t.trials), func(trial *trial) bool { return trial.Result != "" || !slices.Contains(kinds, trial.Via) })
}

// resultOf returns how a client's trial of the way to the tested node came out.
func (t *traffic) resultOf(client *probe, via verifyresult.Via) cni.Result {
	return t.trials[slices.IndexFunc(t.trials, func(trial *trial) bool {
		return trial.client == client && trial.Via == via && trial.server == t.subject
	})].Result
}

// testReplacement replaces the Service's endpoint, and waits for each node that could use the Service to follow.
func (t *traffic) testReplacement(ctx context.Context) error {
	for _, trial := range t.open(verifyresult.ThroughNewEndpoint) {
		if t.resultOf(trial.client, verifyresult.ThroughService) != cni.Passed {
			trial.skip("it did not reach the Service's first endpoint")
		}
	}
	switch {
	case len(t.open(verifyresult.ThroughNewEndpoint)) == 0:
		return nil
	case !t.successor.serves():
		t.serviceProblem = fmt.Errorf("the second endpoint on %s did not start: %s", t.successor.node.Name, t.describe(ctx, t.successor.pod))
	default:
		t.serviceProblem = t.replaceEndpoint(ctx, t.successor)
	}
	for _, trial := range t.open(verifyresult.ThroughNewEndpoint) {
		if trial.serverAddress = t.successor.address(); t.serviceProblem != nil {
			trial.skip("%v", t.serviceProblem)
		}
	}
	t.Progress("Waiting for the nodes to reach the Service's new endpoint")
	return t.settle(ctx, t.successor, verifyresult.ThroughNewEndpoint)
}

// settle gives the open trials of some kinds a result. The endpoint is the pod that the Service should list meanwhile.
func (t *traffic) settle(ctx context.Context, endpoint *probe, kinds ...verifyresult.Via) error {
	hasService := t.serviceProblem == nil
	var unpublished error
	err := t.await(ctx, func() bool {
		if hasService {
			unpublished = t.checkPublished(ctx, endpoint)
		}
		for _, trial := range t.open(kinds...) {
			switch status := trial.client.container(trial.container); {
			case status.Ready:
				trial.Result = cni.Passed
			case status.State.Running == nil:
				trial.since = time.Time{}
			case trial.since.IsZero():
				trial.since = t.clock.Now()
			}
		}
		return len(t.open(kinds...)) == 0 && (unpublished == nil || apierrors.IsForbidden(unpublished))
	})
	if err != nil {
		return err
	}
	if hasService {
		t.serviceProblem = unpublished
	}
	// A client's direct trial comes before those through the Service, which are judged by it.
	for _, trial := range t.open(kinds...) {
		t.judge(ctx, trial)
	}
	return nil
}

// judge blames a path that stayed silent only if everything else that it needs was in order.
func (t *traffic) judge(ctx context.Context, trial *trial) {
	switch {
	case trial.since.IsZero() || t.clock.Since(trial.since) < min(fairTrial, t.Timeout/2):
		trial.skip("the test pod on %s did not start in time: %s", trial.From, t.describe(ctx, trial.client.pod))
	case !trial.server.serves() || trial.server.address() != trial.serverAddress:
		trial.skip("the test pod on %s stopped serving", trial.To)
	case trial.Via != verifyresult.Direct && t.serviceProblem != nil:
		trial.skip("%v", t.serviceProblem)
	case trial.Via != verifyresult.Direct && t.resultOf(trial.client, verifyresult.Direct) != cni.Passed:
		trial.skip("it does not reach the endpoint directly either")
	default:
		trial.Result, trial.Detail = cni.Failed, "no reply within "+t.Timeout.String()
		about := fields.Set{"involvedObject.uid": trial.client.pod.UID, "involvedObject.fieldPath": "spec.containers{" + trial.container + "}"}
		if event := t.lastWarning(ctx, about); event != nil {
			trial.Detail += "; " + text.Shorten(event.Message, 200)
		}
	}
}
