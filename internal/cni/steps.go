package cni

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// OnHost returns a command that runs a fixed script on the node.
func (c *Case) OnHost(script string) string { return text.Command("ssh %s %s", c.NodeName(), script) }

// HostLog returns the step that reads a file under the node's /var/log through the kubelet.
func (c *Case) HostLog(what, path string) finding.Step {
	return finding.Read(what, text.Command("kubectl get --raw %s | tail -n 200", "/api/v1/nodes/"+c.NodeName()+"/proxy/logs/"+path))
}

// InspectCNIFiles returns the step that lists the node's CNI configuration and binaries.
func (c *Case) InspectCNIFiles() finding.Step {
	return finding.Read("See which configuration and plugins the runtime finds; the first file by name wins",
		c.OnHost("ls -l /etc/cni/net.d /opt/cni/bin"))
}

// Drain returns the step that empties the node, naming the budgets in its way.
func (c *Case) Drain(what string) finding.Step {
	var moved int
	var inTheWay []string
	for _, pod := range c.Snapshot.PodsOn(c.Node.Name) {
		if c.Node.Name == "" || !disruption.MustLeave(pod) || pod.IsTerminal() {
			continue
		}
		moved++
		if verdict := c.Disruption.Eviction(pod); !verdict.Allowed() {
			for _, budget := range verdict.Budgets {
				inTheWay = append(inTheWay, budget.String())
			}
		}
	}
	disrupts := "moves " + text.Count(moved, "pod")
	if !AddressesInUse(c.Snapshot, c.Node).Known {
		disrupts = "moves the node's pods"
	}
	slices.Sort(inTheWay)
	if inTheWay = slices.Compact(inTheWay); len(inTheWay) > 0 {
		disrupts += fmt.Sprintf("; %s %s in the way", text.Agree(len(inTheWay), "budget", "budgets")+" "+text.List(inTheWay, 3),
			text.Agree(len(inTheWay), "is", "are"))
	}
	return finding.Cluster(what, text.Command("podberth drain %s --surge --ignore-daemonsets", c.NodeName()), disrupts)
}

// RestartAgent returns the step that restarts the node's agent, or none when its pod is not known.
func (c *Case) RestartAgent(what string) []finding.Step {
	pod := c.Agent.Pod
	if pod == nil {
		return nil
	}
	return []finding.Step{finding.Cluster(what, text.Command("kubectl -n %s delete pod %s", pod.Namespace, pod.Name),
		"new pods on the node wait while it starts")}
}

// PodLog returns the step that reads a component's log, from before its last crash if it has crashed.
func PodLog(what string, pod *snapshot.Pod) finding.Step {
	wish := LogOf(pod)
	command := text.Command("kubectl -n %s logs %s --tail=100", pod.Namespace, pod.Name)
	if wish.Container != "" {
		command += text.Command(" -c %s", wish.Container)
	}
	if wish.Previous {
		command += " --previous"
	}
	return finding.Read(what, command)
}

// LogOf returns the log most likely to say what is wrong with a component's pod.
func LogOf(pod *snapshot.Pod) snapshot.LogWish {
	wish := snapshot.LogWish{Pod: pod.Key}
	if pod.Component != nil {
		wish.Container = pod.Component.Container
	}
	for _, container := range pod.Containers {
		if !container.Ready && container.Restarts > 0 {
			// The kubelet serves a waiting container's last run as its current log.
			wish.Container, wish.Previous = container.Name, container.Waiting == "" && container.LastExit != nil && container.Started.After(container.LastExit.At)
			break
		}
	}
	return wish
}

// ProposeSubnet returns the step that finds a range for a new pod subnet in a zone.
func ProposeSubnet(what, zone string) finding.Step {
	return finding.Cloud(what, text.Command("podberth capacity --propose-subnet --zone %s", cmp.Or(zone, "ZONE")), finding.Nothing)
}

// SubnetSubject returns a subnet as a subject, or the node when the subnet's name is not known.
func (c *Case) SubnetSubject(id string) finding.Subject {
	if id == "" {
		return c.Subject()
	}
	return finding.About(string(snapshot.KindSubnet), "", id)
}

// ZoneSubject returns the node's zone as a subject, or the node when its zone is not known.
func (c *Case) ZoneSubject() finding.Subject {
	if c.Node.Zone() == "" {
		return c.Subject()
	}
	return finding.About("Zone", "", c.Node.Zone())
}
