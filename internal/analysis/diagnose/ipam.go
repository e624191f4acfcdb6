package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/analysis/component"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// outage is a central component that has no working pod.
type outage struct {
	entry *entry
	pod   *snapshot.Pod
}

var (
	failedWebhook  = regexp.MustCompile(`failed calling (?:admission )?webhook "([^"]+)"`)
	networkWebhook = regexp.MustCompile(`(^|[-.])(eni|vpc|ipam\w*|cni)([-.]|$)`)
)

func (a *nodeAnalysis) findOutages() {
	for _, allocator := range a.network.Allocators() {
		for i, role := range allocator.Controllers() {
			if o := a.outageOf(role, i == 0); o != nil {
				a.outages[role] = o
			}
		}
	}
}

// outageOf returns the outage of a role, or nil. The main controller is the one that gives out addresses.
func (a *nodeAnalysis) outageOf(role snapshot.Role, isMain bool) *outage {
	down := component.OutageOf(a.snapshot, role)
	if down == nil {
		return nil
	} else if down.Pod == nil {
		return a.outageWithoutPods(role, down.Workload)
	}
	effect := "new pods are not prepared for getting an IP address"
	if isMain {
		effect = "nodes cannot get more IP addresses"
	}
	pod, fault := down.Pod, down.Fault
	f := finding.New(finding.IPAMUnhealthy, fault.Variant, pod.Subject(),
		"%s %s, so %s.", role, component.InBrief[fault.Variant], effect)
	describeFault(f, pod, fault, a.messagesOf(pod))
	if fault.Variant == component.Crashing || fault.Variant == component.Unready {
		f.Advise(cni.DeletePod("First fix the error that its log shows, then restart it", pod,
			"IP address allocation pauses on every node while it starts"))
	}
	return &outage{entry: a.findings.add(f), pod: pod}
}

func (a *nodeAnalysis) outageWithoutPods(role snapshot.Role, workload *snapshot.Workload) *outage {
	f := finding.New(finding.IPAMUnhealthy, component.Missing, workload.Subject(),
		"%s has no pod, so nodes cannot get more IP addresses.", role)
	f.Add(finding.FromState, "%s is set to %s, and has no pod", workload.Key, text.Count(workload.Replicas, "replica"))
	object := strings.ToLower(string(workload.Kind)) + "/" + workload.Name
	step := finding.Read("See why it creates no pod",
		text.Command("kubectl -n %s describe %s", workload.Namespace, object))
	if workload.Replicas == 0 {
		step = finding.Cluster("Scale it up again, unless someone stopped it on purpose",
			text.Command("kubectl -n %s scale %s --replicas=1", workload.Namespace, object), finding.Nothing)
	}
	f.Advise(step)
	return &outage{entry: a.findings.add(f)}
}

func controllersOf(allocator cni.Allocator) []snapshot.Role {
	if allocator == nil {
		return nil
	}
	return allocator.Controllers()
}

// checkControllers records the state of the node's IPAM controllers.
func (a *nodeAnalysis) checkControllers(c *cni.Evaluation, roles []snapshot.Role) {
	for _, role := range roles {
		if o := a.outages[role]; o != nil {
			c.Mark(cni.IPAMHealth, o.entry.Summary)
		}
	}
	works := func(pod *snapshot.Pod) bool { return component.Works(a.snapshot, pod) }
	switch {
	case len(roles) == 0:
	case slices.ContainsFunc(a.snapshot.PodsOfRole(roles[0]), works):
		c.Pass(cni.IPAMHealth, "%s is ready", roles[0])
	default:
		c.Unsure(cni.IPAMHealth, "no ready pod of %s was read", roles[0])
	}
}

// blameOutages lists a node under its controllers' outages, if a rule blames them or nothing else explains a wait.
func (a *nodeAnalysis) blameOutages(c *nodeCase, roles []snapshot.Role) {
	for _, role := range roles {
		o := a.outages[role]
		if o != nil && len(c.Causes) == 0 && c.Waits() {
			c.BlameController("pods are waiting for an IP address on " + c.NodeName())
		}
		i := slices.IndexFunc(c.Causes, func(f *cni.Cause) bool { return f.OfController })
		if o == nil || i < 0 {
			continue
		}
		if len(o.entry.cases) == 0 {
			o.entry.Add(finding.FromState, "%s", c.Causes[i].Summary)
			addSymptoms(c, &o.entry.Finding)
		}
		o.entry.harms(c)
	}
}

// checkWebhooks finds pods that cannot even be created because the CNI's admission webhook does not answer.
func (a *nodeAnalysis) checkWebhooks() {
	s := a.snapshot
	for _, workload := range s.Workloads {
		if workload.CreateFailure.IsTrue() && workload.Kind == snapshot.KindReplicaSet {
			a.blameWebhook(workload.Ref, workload.CreateFailure.Message)
		}
	}
	for _, event := range s.Events {
		if event.Reason != "FailedCreate" || s.Age(event.Last) > eventLife {
			continue
		}
		// A workload that has all its pods has got past it.
		if workload := s.Workload(event.About.Kind, event.About.Key); workload == nil || workload.Ready < workload.Replicas {
			a.blameWebhook(event.About, event.Message)
		}
	}
}

func (a *nodeAnalysis) blameWebhook(victim snapshot.Ref, message string) {
	match := failedWebhook.FindStringSubmatchIndex(message)
	if match == nil {
		return
	}
	name := message[match[2]:match[3]]
	var roles []snapshot.Role
	i := slices.IndexFunc(symptoms.Webhooks, func(w cni.Webhook) bool { return strings.Contains(name, w.Name) })
	if i >= 0 {
		roles = symptoms.Webhooks[i].Roles
	} else if !networkWebhook.MatchString(name) {
		return
	}
	f := finding.New(finding.IPAMUnhealthy, "webhook", finding.About("Webhook", "", name),
		"The CNI's admission webhook does not answer, so pods cannot be created.")
	pod := a.podBehindWebhook(name, roles)
	if pod != nil {
		f.Subject = pod.Subject()
		f.Advise(cni.PodLog("Read the webhook's log to see why it does not answer", pod))
	}
	f.Advise(finding.Read("Check the webhook's Service and certificate",
		text.Command("kubectl get mutatingwebhookconfigurations -o yaml | grep -B25 -A5 -F %s", name)))
	e := a.findings.add(f)
	if len(e.Affected) == 0 {
		e.Add(finding.FromEvent, `%s: "%s"`, victim.Subject(), text.Shorten(message[match[0]:], 140))
	}
	e.Affected = append(e.Affected, victim.Subject())
}

// podBehindWebhook returns the pod that should answer a webhook, preferring one that is down, or nil.
func (a *nodeAnalysis) podBehindWebhook(name string, roles []snapshot.Role) *snapshot.Pod {
	s := a.snapshot
	var pods []*snapshot.Pod
	for _, config := range s.Webhooks {
		for _, webhook := range config.Webhooks {
			if service := s.Service(webhook.Service); webhook.Name == name && service != nil {
				pods = append(pods, s.SelectedBy(service)...)
			}
		}
	}
	for _, role := range roles {
		if len(pods) == 0 {
			pods = s.PodsOfRole(role)
		}
	}
	if len(pods) == 0 {
		return nil
	}
	return pods[max(0, slices.IndexFunc(pods, func(pod *snapshot.Pod) bool { return !pod.IsReady() }))]
}
