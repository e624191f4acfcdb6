package hostlocal

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/text"
)

// leaseRoot holds a folder for each network, and in it a file for each address, which names its container.
const leaseRoot = "/var/lib/cni/networks"

// lowerMaxPods returns the step that stops the scheduler at the node's last address.
//
// A kubelet that starts with more pods than maxPods admits the oldest and fails the rest, even
// if they run. So the command changes nothing until the pods fit and no more can arrive.
func lowerMaxPods(c *cni.Evaluation, addresses, hostNetwork int) finding.Step {
	node, maxPods := c.NodeName(), strconv.Itoa(addresses+hostNetwork)
	if name := cni.HostOf(c.Node).Distribution; name != "" {
		return finding.Host("Once the node is drained, add max-pods="+maxPods+" to kubelet-arg, and restart "+name,
			text.Command("ssh -t %s sudoedit %s", node, "/etc/rancher/"+name+"/config.yaml"),
			"if the node has more pods than that, the kubelet fails the extra ones")
	}
	listPods := text.Command("kubectl get pods -A -o name --field-selector %s", "spec.nodeName="+node+",status.phase!=Succeeded,status.phase!=Failed")
	isSafe := text.Command(`[ "$(echo "$pods" | wc -l)" -le %s ] && kubectl get node %s -o 'jsonpath={.spec.unschedulable}' | grep -q true`, maxPods, node)
	change := c.OnHost(`sudo sed -i -e "/^maxPods:/d" -e "/^kind: KubeletConfiguration/a maxPods: ` + maxPods +
		`" /var/lib/kubelet/config.yaml && sudo systemctl restart kubelet`)
	confirm := text.Command("kubectl wait --timeout=2m --for %s %s", "jsonpath={.status.capacity.pods}="+maxPods, "node/"+node)
	refuse := text.Command("echo %s >&2; false", "Nothing was changed. Cordon the node and remove its waiting pods first.")
	return finding.Host(
		fmt.Sprintf("Once the node is cordoned and its waiting pods are gone, set maxPods to %s: %d with an IP address and %d on the host network", maxPods, addresses, hostNetwork),
		fmt.Sprintf("pods=$(%s) && if %s; then %s && %s; else %s; fi", listPods, isSafe, change, confirm, refuse),
		"restarts the kubelet; containers keep running, but pods can be unready until their next probe")
}

// removeStaleLeases returns the step that frees the addresses of sandboxes that are gone. It is safe while pods run and start.
func removeStaleLeases(c *cni.Evaluation, podCIDR netip.Prefix) finding.Step {
	first := podCIDR.Addr().Next().String()
	ownLeases := first[:strings.LastIndexAny(first, ".:")+1] + "*"
	script := strings.Join([]string{
		"cd " + leaseRoot,
		// The pods' network is the one with leases from the podCIDR. Other folders belong to other tools.
		"leases=$(ls */" + ownLeases + ")",
		// This is the lock that host-local takes.
		`for dir in $(echo "$leases" | cut -d/ -f1 | uniq); do exec 9>>"$dir/lock"`, "flock 9",
		"sandboxes=$(crictl pods -q)",
		// Another tool's container can join the pods' network, and crictl does not list it.
		"pids=$(lsns -t net -no PID)", "used=$(for pid in $pids; do nsenter -t $pid -n ip -o addr || exit; done)",
		// The runtime lists a sandbox only once it is set up, which the kubelet allows four minutes.
		`for lease in $(find "$dir" -type f -name "*[.:]*" ! -name "last_*" -mmin +5); do ` +
			// An empty pattern would match every lease, and a drained node has no sandbox.
			`grep -qF "${sandboxes:-none}" "$lease" || echo "$used" | grep -qwF "${lease#*/}" || rm -v "$lease"`, "done", "done",
	}, "; ")
	return finding.Host("Remove the leaked leases: those that are over 5 minutes old, and that no pod sandbox or "+
		"network interface uses",
		text.Command("echo %s | ssh %s sudo sh -e", script, c.NodeName()), finding.Nothing)
}

func releaseNode(c *cni.Evaluation) finding.Step {
	return finding.Release("If podberth has cordoned the node, uncordon it",
		text.Command("podberth release %s", c.NodeName()), finding.Nothing)
}
