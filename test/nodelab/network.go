package nodelab

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/podberth/podberth/test/lab"
)

const maxNodes = 200

func nodeAddress(number int) netip.Addr {
	return netip.AddrFrom4([4]byte{192, 168, 77, byte(10 + number)})
}

func podCIDR(number, bits int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(number), 0}), bits)
}

// IP prepares a run of the ip command beside the control plane, where each node's Link is.
func (*Cluster) IP(args ...string) lab.Command { return lab.Command{Path: "ip", Args: args} }

// connect plugs a node into the bridge. The node gets a route for every podCIDR that the
// lab can give out, so that adding a node changes nothing on the others.
func (n *Node) connect(t testing.TB) {
	t.Helper()
	n.cluster.IP("link", "add", n.Link, "up", "master", bridge, "type", "veth",
		// A fixed MAC address keeps the other nodes' ARP entries right after a reboot.
		"peer", "name", "eth0", "address", fmt.Sprintf("02:00:00:00:00:%02x", n.number), "netns", strconv.Itoa(n.machine.Process.Pid),
	).Expect(t, 0)
	// The API server calls webhooks in pods.
	n.cluster.IP("route", "replace", podCIDR(n.number, 24).String(), "via", n.Address.String()).Expect(t, 0)

	// The control plane forwards nothing, but a packet for a ClusterIP needs some route before kube-proxy's rules see it.
	lines := []string{fmt.Sprintf("address add %s/24 dev eth0", n.Address), "link set eth0 up", "route add default via " + controlPlaneAddress}
	for other := 1; other <= maxNodes; other++ {
		if other != n.number {
			lines = append(lines, fmt.Sprintf("route add %s via %s", podCIDR(other, 24), nodeAddress(other)))
		}
	}
	batch := n.Shell("ip -batch -")
	batch.Stdin = strings.Join(lines, "\n") + "\n"
	batch.Expect(t, 0)
}
