package diagnose

import (
	"regexp"
	"slices"
	"strings"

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
	networkWebhook = regexp.MustCompile(`(^|[-.])(eni|vpc|ipam|ipamd|cni|terway)([-.]|$)`)
)

func (a *analysis) findOutages() {
	for _, allocator := range a.network.Allocators() {
		for _, role := range allocator.Controllers() {
			if o := a.outageOf(role); o != nil {
				a.outages[role] = o
			}
		}
	}
}

// works reports a ready pod on a node that is not known to be dead.
func (a *analysis) works(pod *snapshot.Pod) bool { return pod.IsReady() && !a.isOnSilentNode(pod) }

func (a *analysis) outageOf(role snapshot.Role) *outage {
	s := a.snapshot
	pods := s.PodsOfRole(role)
	if slices.ContainsFunc(pods, a.works) {
		return nil
	}
	workloads := s.WorkloadsOfRole(role)
	for _, pod := range pods {
		variant, fault := a.faultOf(pod)
		if pod.IsReady() {
			variant, fault = unready, "is on "+pod.Node+", which has stopped reporting"
		}
		if fault == "" || pod.IsTerminal() && len(pods) > 1 {
			continue
		}
		// One saved pod says nothing of its siblings.
		if !s.Coverage.Covers(snapshot.KindPod, pod.Namespace) && len(workloads) > 0 && workloads[0].Ready > 0 {
			return nil
		}
		f := newFinding(finding.IPAMUnhealthy, variant, pod.Subject(), "%s %s, so nodes get no more addresses than they have.", role, faultInBrief(variant))
		if role != snapshot.TKEIPAMD && role != snapshot.CiliumOperator {
			f.Summary = string(role) + " " + faultInBrief(variant) + ", so new pods are not set up for addresses."
		}
		a.describeFault(f, pod, variant, fault)
		if variant == crashing || variant == unready {
			f.Steps = append(f.Steps, finding.Cluster("Restart it only once the cause in its log is cleared",
				text.Command("kubectl -n %s delete pod %s", pod.Namespace, pod.Name), "allocation pauses on every node while it starts"))
		}
		return &outage{entry: a.findings.add(f), pod: pod}
	}
	if len(pods) > 0 || len(workloads) == 0 || workloads[0].Created.IsZero() || !s.Coverage.Covers(snapshot.KindPod, workloads[0].Namespace) {
		return nil
	}
	workload := workloads[0]
	if workload.Replicas > 0 && (workload.Ready > 0 || !a.hasLasted(workload.Created, componentStartUp)) {
		return nil
	}
	f := newFinding(finding.IPAMUnhealthy, missing, workload.Subject(), "%s has no pod, so nodes get no more addresses than they have.", role)
	f.Add(finding.FromState, "%s wants %s, and has none", workload.Key, text.Count(workload.Replicas, "replica"))
	object := strings.ToLower(string(workload.Kind)) + "/" + workload.Name
	step := finding.Read("See why it makes no pod", text.Command("kubectl -n %s describe %s", workload.Namespace, object))
	if workload.Replicas == 0 {
		step = finding.Cluster("Start it again, unless someone stopped it for a reason",
			text.Command("kubectl -n %s scale %s --replicas=1", workload.Namespace, object), finding.Nothing)
	}
	f.Steps = append(f.Steps, step)
	return &outage{entry: a.findings.add(f)}
}

// checkControllers records the state of the node's IPAM controllers, and returns those that are down.
func (a *analysis) checkControllers(c *nodeCase, allocator cni.Allocator) []*outage {
	if allocator == nil || len(allocator.Controllers()) == 0 {
		return nil
	}
	var outages []*outage
	for _, role := range allocator.Controllers() {
		if o := a.outages[role]; o != nil {
			outages = append(outages, o)
			c.Mark(cni.IPAMHealth, o.entry.Summary)
		}
		if !c.IsHarmed() {
			continue
		}
		// The controller makes the cloud calls for every node.
		for _, pod := range a.snapshot.PodsOfRole(role) {
			c.Messages = append(c.Messages, slices.DeleteFunc(a.messagesOf(pod), func(m cni.Message) bool {
				return !m.Says(slices.Concat(denied, throttled, overQuota)...)
			})...)
		}
	}
	main := allocator.Controllers()[0]
	if c.IPAMDown = a.outages[main] != nil; slices.ContainsFunc(a.snapshot.PodsOfRole(main), a.works) {
		c.Pass(cni.IPAMHealth, "%s is ready", main)
	} else {
		c.Unsure(cni.IPAMHealth, "no ready pod of %s was read", main)
	}
	return outages
}

// checkWebhooks finds pods that cannot even be created because the CNI's admission webhook does not answer.
func (a *analysis) checkWebhooks() {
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

func (a *analysis) blameWebhook(victim snapshot.Ref, message string) {
	match := failedWebhook.FindStringSubmatchIndex(message)
	if match == nil {
		return
	}
	name := message[match[2]:match[3]]
	if !networkWebhook.MatchString(name) {
		return
	}
	f := newFinding(finding.IPAMUnhealthy, "webhook", finding.About("Webhook", "", name), "The CNI's admission webhook does not answer, so pods cannot be created.")
	pod := a.podBehindWebhook(name)
	if pod != nil {
		f.Subject = pod.Subject()
		f.Steps = append(f.Steps, cni.PodLog("See why it does not answer", pod))
	}
	f.Steps = append(f.Steps, finding.Read("Check the webhook's Service and certificate",
		text.Command("kubectl get mutatingwebhookconfigurations -o yaml | grep -B25 -A5 -F %s", name)))
	e := a.findings.add(f)
	if len(e.Affected) == 0 {
		e.Add(finding.FromEvent, `%s: "%s"`, victim.Subject(), text.Shorten(message[match[0]:], 140))
	}
	e.Affected = append(e.Affected, victim.Subject())
}

// podBehindWebhook returns the pod that should answer a webhook, preferring one that is down, or nil.
func (a *analysis) podBehindWebhook(name string) *snapshot.Pod {
	s := a.snapshot
	var pods []*snapshot.Pod
	for _, config := range s.Webhooks {
		for _, webhook := range config.Webhooks {
			if service := s.Service(webhook.Service); webhook.Name == name && service != nil {
				pods = append(pods, a.selectedBy(service)...)
			}
		}
	}
	if len(pods) == 0 && strings.Contains(name, "eni-ip-limit") {
		if pods = s.PodsOfRole(snapshot.TKEWebhook); len(pods) == 0 {
			pods = s.PodsOfRole(snapshot.TKEIPAMD)
		}
	}
	if len(pods) == 0 {
		return nil
	}
	return pods[max(0, slices.IndexFunc(pods, func(pod *snapshot.Pod) bool { return !pod.IsReady() }))]
}
