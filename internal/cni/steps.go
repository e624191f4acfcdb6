package cni

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/podberth/podberth/internal/analysis/drains"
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
	host := HostOf(c.Node)
	script := "sudo ls -l " + host.ConfigDir + " " + host.BinDir
	if c.Node.IsWindows() {
		script = "crictl info" // The folders differ from one Windows image to the next.
	}
	return finding.Read(
		"List the node's CNI configuration files and plugins. The runtime uses the first file in alphabetical order",
		c.OnHost(script))
}

// ReadCNIFiles returns the step that prints the node's CNI configuration.
func (c *Case) ReadCNIFiles(what string) finding.Step {
	if c.Node.IsWindows() {
		return finding.Read(what, c.OnHost("crictl info"))
	}
	return finding.Read(what, c.OnHost(`sudo grep -rs "" `+HostOf(c.Node).ConfigDir))
}

// MoveOldCNIFile returns the step that takes a leftover configuration file away from the runtime.
func (c *Case) MoveOldCNIFile() finding.Step {
	what, folder := "Move the old file out of the directory. The runtime then loads the next file", configDir
	if HostOf(c.Node).Distribution == "k3s" {
		what += ". FOLDER is " + k3sConfigDir + " if k3s runs its built-in flannel, and otherwise " + configDir
		folder = "FOLDER"
	}
	return finding.Host(what, c.OnHost("sudo mv "+folder+"/OLD_FILE /var/tmp/"), finding.Nothing)
}

// Drain returns the step that empties the node, naming the budgets in its way.
func (c *Case) Drain(what string) finding.Step {
	return drains.Step(c.Snapshot, c.Disruption, c.Node, what)
}

// DescribeNode returns the step that shows the node.
func (c *Case) DescribeNode(what string) finding.Step {
	return finding.Read(what, text.Command("kubectl describe node %s", c.NodeName()))
}

// AskAgent returns the step that reads the agent's log, or shows the node when the agent's pod is not known.
func (c *Case) AskAgent(what string) finding.Step {
	if c.Agent.Pod == nil {
		return c.DescribeNode(what)
	}
	return PodLog(what, c.Agent.Pod)
}

// RestartAgent returns the step that restarts the node's agent, or none when its pod is not known.
func (c *Case) RestartAgent(what string) []finding.Step {
	pod := c.Agent.Pod
	if pod == nil {
		return nil
	}
	return []finding.Step{DeletePod(what, pod, "new pods on the node wait until the agent is ready")}
}

// generatesNames are the controllers that give each pod a new name.
var generatesNames = []snapshot.Kind{snapshot.KindReplicaSet, snapshot.KindDaemonSet, snapshot.KindJob}

// DeletePod returns the step that deletes a pod. Where a successor could take the pod's name, it is pinned to the UID.
func DeletePod(what string, pod *snapshot.Pod, disrupts string) finding.Step {
	command := text.Command("kubectl -n %s delete pod %s", pod.NamespaceInCommand(), pod.Name)
	if pod.UID != "" && pod.Namespace != "" && !slices.Contains(generatesNames, pod.Controller.Kind) {
		// kubectl delete has no flag for a precondition, and no field selector matches a UID.
		// The reply is the whole pod, whose environment may hold secrets.
		command = text.Command("echo %s | kubectl delete --raw %s -f - > /dev/null",
			fmt.Sprintf(`{"preconditions":{"uid":%q}}`, pod.UID),
			"/api/v1/namespaces/"+url.PathEscape(pod.Namespace)+"/pods/"+url.PathEscape(pod.Name))
	}
	return finding.Cluster(what, command, disrupts).OnPod(pod.Subject())
}

// PodLog returns the step that reads a component's log, from before its last crash if it has crashed.
func PodLog(what string, pod *snapshot.Pod) finding.Step {
	wanted := LogOf(pod)
	command := text.Command("kubectl -n %s logs %s --tail=100", pod.NamespaceInCommand(), pod.Name)
	if wanted.Container != "" {
		command += text.Command(" -c %s", wanted.Container)
	}
	if wanted.Previous {
		command += " --previous"
	}
	return finding.Read(what, command).OnPod(pod.Subject())
}

// LogOf returns the log most likely to say what is wrong with a component's pod.
func LogOf(pod *snapshot.Pod) snapshot.LogRequest {
	wanted := snapshot.LogRequest{Pod: pod.Key}
	if pod.Component != nil {
		wanted.Container = pod.Component.Container
	}
	for _, container := range pod.Containers {
		if !container.Ready && container.Restarts > 0 {
			// The kubelet serves a waiting container's last run as its current log.
			wanted.Container = container.Name
			wanted.Previous = container.Waiting == "" && container.LastExit != nil &&
				container.Started.After(container.LastExit.At)
			break
		}
	}
	return wanted
}

// ProposeSubnet returns the step that finds a range for a new pod subnet in a zone.
func ProposeSubnet(what, zone string) finding.Step {
	return finding.Plan(what, CapacityCommand(" --propose-subnet", cmp.Or(zone, "ZONE")))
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
